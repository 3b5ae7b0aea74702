package acceptance

import (
	"fmt"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// These tests follow the take-over guide's steps. None runs the other tool: each makes the objects that it would leave.

// newMigration is a fixture's own webhook under the module, with these further inputs.
func newMigration(f *fixture, inputs string) *example {
	f.t.Helper()
	f.check(f.workspace.CopyFrom("examples/modules/webhook-tls", "webhook-tls"))
	f.configureHCL(fmt.Sprintf(`
variable "ca_generation" { default = 1 }

module "tls" {
  source               = "./webhook-tls"
  namespace            = "$NS"
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = var.ca_generation }
  %s
}`, inputs))
	return &example{fixture: f}
}

func TestMigrationFromSimulatedCertgenFailsNoAdmission(t *testing.T) {
	t.Parallel()
	e := newMigration(newFixture(t), `secret_keys = { cert = "cert", key = "key", ca = "ca" }`+"\nca_overlap = \"0s\"")
	century := testcert.Options{NotAfter: time.Now().AddDate(100, 0, 0)}
	ca := e.foreignCA(century)
	leaf := e.foreignLeaf(ca, century)
	e.createSecret(corev1.SecretTypeOpaque, map[string]string{"ca": ca.CertPEM, "cert": leaf.CertPEM, "key": leaf.KeyPEM})
	patchJob := func() { e.setCABundle(e.secretValue("ca")) }
	patchJob()
	e.awaitRollout()
	e.awaitAdmissions()

	e.underProber(func() {
		e.apply()
		patchJob()
		e.expectEmptyPlan()
		if e.secretValue("cert") != leaf.CertPEM {
			t.Fatal("the running pair was replaced")
		}
		e.expectRollouts(0)

		e.setVariable("ca_generation", "2")
		e.apply()
		patchJob()
	})
	e.converge(1)

	e.expectRollouts(1)
	if e.bundleHas(e.caBundle(), ca.CertPEM) {
		t.Error("the old CA is still trusted")
	}
}

func TestMigrationFromSimulatedCertManagerFailsNoAdmission(t *testing.T) {
	t.Parallel()
	const claim, inject = "cert-manager.io/certificate-name", "cert-manager.io/inject-ca-from"
	e := newMigration(newFixture(t), "")
	e.installForeignTLS(testcert.Options{RSABits: helmRSABits, NotAfter: time.Now().AddDate(0, 0, 90)})
	// Any owner shows what the garbage collector does, so a ConfigMap stands in for the Certificate.
	certificate := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: "certificate"}}
	e.create(certificate)
	edit(e.fixture, e.secretNamed(secretName), func(s *corev1.Secret) {
		s.Annotations = map[string]string{claim: certificate.Name}
		s.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: certificate.Name, UID: certificate.UID}}
	})
	edit(e.fixture, e.webhook.Validating(), func(c *admissionregistrationv1.ValidatingWebhookConfiguration) {
		c.Annotations = map[string]string{inject: e.ns + "/" + certificate.Name}
	})

	adoption := e.adoptRunningPair()
	e.expectWarning(adoption, "--cascade=orphan")
	e.expectWarning(adoption, inject)

	e.underProber(func() {
		// This is what the injector does when the Secret changes.
		e.setCABundle(e.secretValue("ca.crt"))
		for _, args := range [][]string{
			{"delete", "configmap", certificate.Name, "--cascade=orphan"},
			{"annotate", "secret", secretName, claim + "-"},
			{"annotate", "validatingwebhookconfiguration", e.ns, inject + "-"},
		} {
			_, err := e.tryTool("kubectl", append(args, "--namespace", e.ns, "--kubeconfig", e.identity.Kubeconfig)...)
			e.check(err)
		}
	})
	e.expectQuietPlan()

	e.rotateTo(2)
	e.expectRollouts(1)
}

func TestMigrationFromAServerThatManagesItsSecretFailsNoAdmission(t *testing.T) {
	t.Parallel()
	e := newMigration(newFixture(t, ownRotation), "")
	e.installSelfManagedTLS()

	e.expectWarning(e.adoptRunningPair(), "ca.key")
	e.underProber(func() {
		edit(e.fixture, e.webhook.Deployment(), func(d *appsv1.Deployment) {
			delete(d.Spec.Template.Annotations, testcluster.OwnRotationAnnotation)
		})
		e.awaitRollout()
		edit(e.fixture, e.secretNamed(secretName), func(s *corev1.Secret) { delete(s.Data, "ca.key") })
	})
	e.rotateTo(2)

	if got := e.ownRotations(); got != 1 {
		t.Errorf("the server made %d CAs, want only its first", got)
	}
	e.expectEmptyPlan()
}
