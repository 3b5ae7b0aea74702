package engine

import (
	"maps"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// A webhook is the whole job in one resource. It is made of a CA, a certificate, a bundle and a
// trigger, and has no rule of its own about any of them: see [Engine.UpdateWebhook] for the loop.

// The defaults of a CA.
const (
	DefaultCAName     = "webhooktls-ca"
	DefaultCAValidity = 3650 * 24 * time.Hour
)

// WebhookSpec is the configuration of a webhook.
type WebhookSpec struct {
	// Certificate has no CA if OwnCA is set.
	Certificate CertificateSpec
	OwnCA       bool
	CATriggers  map[string]string
	// HelmRelease, if set, marks the Secret as that release's.
	HelmRelease                   string
	PatchBundles, Restart, Policy bool
	// Workloads are restarted beside those that use the Secret.
	Workloads []kube.WorkloadQuery
	// Patience is how long a rollout may take.
	Patience time.Duration
}

func (s WebhookSpec) service() kube.Ref {
	return kube.ServiceRef(s.Certificate.Names.Namespace, s.Certificate.Names.Service)
}

// ca is the configuration of the webhook's own CA.
func (s WebhookSpec) ca() CASpec {
	spec := CASpec{
		CommonName: DefaultCAName, Algorithm: pki.ECDSAP256, Lifetime: pki.Lifetime{Validity: DefaultCAValidity},
		Triggers: s.CATriggers,
	}
	if c := s.Certificate; c.KeyInSecret {
		spec.Secret, spec.KeyInSecret = kube.SecretRef(c.Secret.Namespace, c.Secret.Name+"-ca"), true
		spec.Labels, spec.CreateNamespace = c.Labels, c.CreateNamespace
	}
	return spec
}

// certificate is the configuration of the webhook's certificate. own is the webhook's own CA, if it has one yet.
func (s WebhookSpec) certificate(own *CA) CertificateSpec {
	spec := s.Certificate
	spec.KeepsInherited, spec.YieldsToControllers = true, true
	if s.HelmRelease != "" {
		// Helm refuses a Secret that its chart renders, unless that has these marks.
		spec.Labels = withEntries(spec.Labels, map[string]string{"app.kubernetes.io/managed-by": "Helm"})
		spec.Annotations = withEntries(spec.Annotations, map[string]string{
			"meta.helm.sh/release-name": s.HelmRelease, "meta.helm.sh/release-namespace": spec.Secret.Namespace,
		})
	}
	if s.OwnCA && own != nil {
		// Restoring the CA has checked its PEM. If that fails all the same, the certificate reports that it has no CA.
		spec.CA, _ = pki.ParseCA(own.CertPEM)
		if own.Spec.KeyInSecret {
			spec.CASecret = own.Spec.Secret
		} else if spec.CA.Cert != nil {
			spec.CA = spec.CA.WithKeyFrom([]byte(own.KeyPEM))
		}
	}
	return spec
}

func withEntries(base, more map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, base)
	maps.Copy(merged, more)
	return merged
}

// bundle finds the callers of a certificate. It never waits for one, so that the webhook can go before its chart.
func (s WebhookSpec) bundle(c Certificate) BundleSpec {
	return BundleSpec{
		Certs: c.Serving.Bundle(), Service: s.service(), Hosts: c.Hosts(),
		AllowMissing: true, Policy: s.Policy,
	}
}

// trigger restarts the pods that use the Secret for a certificate.
func (s WebhookSpec) trigger(c Certificate) RestartSpec {
	secret := s.Certificate.Secret
	users := kube.WorkloadQuery{
		Namespace: secret.Namespace, Uses: secret.Use(),
		Annotation: kube.RevisionAnnotation, AnnotationsPath: kube.TemplateAnnotations(),
	}
	return RestartSpec{
		Revision: c.Revision, Hosts: c.Serving.Chain.Hosts(),
		Queries: append([]kube.WorkloadQuery{users}, s.Workloads...),
		Wait:    true, SkipUnhealthy: true, AllowMissing: true, Patience: s.Patience,
	}
}
