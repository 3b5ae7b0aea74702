package engine

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

const (
	day  = 24 * time.Hour
	year = 365 * day

	namespace = "policy"
	testHost  = "webhook.policy.svc"
)

var (
	// epoch is every test's present, so that none depends on the calendar.
	epoch = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

	secretRef     = kube.SecretRef(namespace, "webhook-tls")
	serviceRef    = kube.ServiceRef(namespace, "webhook")
	deploymentRef = kube.Ref{Kind: "Deployment", Namespace: namespace, Name: "webhook"}
	validating    = must(kube.ParseHolderKind("ValidatingWebhookConfiguration"))
	callerRef     = validating.Ref("", "policy")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testCA(now time.Time) pki.CA { return must(pki.NewCA("test", pki.ECDSAP256, 10*year, now)) }

// customCA makes a root as others would.
func customCA(now time.Time, change func(*x509.Certificate)) pki.CA {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "company"}, NotBefore: now.Add(-day), NotAfter: now.Add(10 * year),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	change(template)
	return pki.CA{Cert: must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))), Key: key}
}

func pathLenZero(c *x509.Certificate) { c.MaxPathLenZero = true }

// certificateSpec has the provider's defaults, but for a validity of 90 days.
func certificateSpec(ca pki.CA) CertificateSpec {
	return CertificateSpec{
		Request: pki.Request{
			CA: ca, Algorithm: pki.ECDSAP256, Lifetime: pki.Lifetime{Validity: 90 * day},
			Names: pki.Names{Service: serviceRef.Name, Namespace: namespace, ClusterDomain: "cluster.local"},
		},
		Secret: secretRef, Keys: webhook.DefaultKeys, Existing: ExistingAdopt,
	}
}

func caSpec() CASpec {
	return CASpec{CommonName: "test", Algorithm: pki.ECDSAP256, Lifetime: pki.Lifetime{Validity: 10 * year}}
}

// issued is a first leaf from this CA, as a chart would make one.
func issued(ca pki.CA, now time.Time) pki.Serving {
	return must(pki.First(certificateSpec(ca).Request, now))
}

// secretData is the content of a kubernetes.io/tls Secret.
type secretData = map[string][]byte

func dataOf(s pki.Serving) secretData {
	return secretData{"tls.crt": []byte(s.CertPEM), "tls.key": []byte(s.KeyPEM), "ca.crt": []byte(s.Bundle().PEM())}
}

// secretWith is a live Secret. An empty mark is none.
func secretWith(data secretData, mark string) *kube.Secret {
	secret := &kube.Secret{}
	if secret.Data = data; mark != "" {
		secret.Annotations = map[string]string{kube.OwnerAnnotation: mark}
	}
	return secret
}

// parsed is the webhook's Secret, which may be nil, under the default data keys.
func parsed(live *kube.Secret) webhook.Secret {
	return observe.ParseSecret(secretRef, live, webhook.DefaultKeys)
}

// codeOf is empty for nil, and the text of an error that is not the engine's.
func codeOf(err error) report.Code {
	if failure, ok := errors.AsType[*report.Error](err); ok {
		return failure.Code
	}
	if err != nil {
		return report.Code(err.Error())
	}
	return ""
}

// textOf is all that the findings say.
func textOf(findings ...report.Finding) string { return strings.Join(report.Texts(findings), "\n") }
