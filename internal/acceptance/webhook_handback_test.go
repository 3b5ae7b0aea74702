package acceptance

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// These tests hand a webhook to another tool. cert-manager does not run here: where
// the comments name it or its injector, the test makes the write that it would make.

// newManagedWebhook is a working webhook under webhooktls_webhook.
func newManagedWebhook(t *testing.T, options ...fixtureOption) *fixture {
	t.Helper()
	f := newFixture(t, options...)
	f.configureHCL(webhookOf(""))
	f.apply()
	f.awaitRollout()
	f.awaitAdmissions()
	return f
}

// leave removes the resource from the configuration, and our marks from the Secret.
func (f *fixture) leave(remaining string) {
	f.t.Helper()
	f.configureHCL(remaining)
	f.apply()
	edit(f, f.secretNamed(secretName), func(s *corev1.Secret) {
		delete(s.Annotations, "webhooktls/owner")
		delete(s.Annotations, "webhooktls/revision")
	})
}

func TestHandingBackToASimulatedCertManagerCAIssuerFailsNoAdmission(t *testing.T) {
	t.Parallel()
	f := newManagedWebhook(t)
	ca := f.foreignCA(testcert.Options{})
	issuer := f.secretNamed("ca")
	issuer.StringData = tlsData(ca, ca)
	f.create(issuer)

	f.underProber(func() {
		f.configureHCL(webhookOf(fmt.Sprintf("ca_cert_pem = %q\n", ca.CertPEM) + byCASecret + `ca_overlap = "0s"`))
		f.apply()
		f.expectOnlyCA(ca.CertPEM)
		f.leave("")

		// cert-manager issues, and its injector follows. One pod loads the new pair, and then the other.
		leaf := f.foreignLeaf(ca, testcert.Options{})
		f.overwriteSecret(tlsData(ca, leaf))
		f.askInjector("serving")
		f.setCABundle(f.secretValue("ca.crt"))
		f.restartPods()
		f.awaitServed(leaf.CertPEM)
	})
}

func TestHandingBackToAnySimulatedIssuerThroughANewSecretFailsNoAdmission(t *testing.T) {
	t.Parallel()
	f := newManagedWebhook(t)
	ours := f.caBundle()
	// cert-manager issues into a Secret that no pod mounts yet.
	ca, data := f.chartPair()
	next := f.secretNamed("next-tls")
	next.Type, next.StringData = corev1.SecretTypeTLS, data
	f.create(next)

	f.underProber(func() {
		f.leave(bundleOf("handover", ours+ca.CertPEM, bundleByService))
		edit(f, f.webhook.Deployment(), func(d *appsv1.Deployment) { d.Spec.Template.Spec.Volumes[0].Secret.SecretName = next.Name })
		f.awaitRollout()
		f.awaitServed(data["tls.crt"])
		f.configureHCL("")
		f.apply()

		// The injector.
		f.askInjector("serving")
		f.setCABundle(data["ca.crt"])
		f.delete(f.secretNamed(secretName))
		f.awaitAdmissions()
	})

	// The control: what the injector would have done to pods that still had the earlier pair.
	f.setCABundle(ours)
	f.expectContains(f.awaitFailedAdmissions(), "unknown authority")
}

func TestHandingBackToAServersOwnRotationFailsNoAdmission(t *testing.T) {
	t.Parallel()
	f := newManagedWebhook(t)
	ca := f.foreignCA(testcert.Options{RSABits: helmRSABits})

	f.underProber(func() {
		f.configureHCL(webhookOf(signedBy(ca) + `ca_overlap = "0s"`))
		f.apply()
		f.expectOnlyCA(ca.CertPEM)
		f.leave("")

		f.overwriteSecret(map[string]string{"ca.key": ca.KeyPEM})
		edit(f, f.webhook.Deployment(), func(d *appsv1.Deployment) {
			d.Spec.Template.Annotations[testcluster.OwnRotationAnnotation] = f.webhook.ServerName()
		})
		f.awaitRollout()
	})
	if got := f.ownRotations(); got != 0 {
		t.Fatalf("the server made %d CAs, want it to go on with the one that it was given", got)
	}

	// The control: a server that does not find its CA's key makes another CA, which nobody trusts.
	f.overwriteSecret(map[string]string{"ca.key": f.foreignCA(testcert.Options{}).KeyPEM})
	f.expectContains(f.awaitFailedAdmissions(), "unknown authority")
}
