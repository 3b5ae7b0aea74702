package acceptance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const healthAddress = "data.webhooktls_health.this"

// healthOf is the data source for the fixture's webhook.
func healthOf(body string) string {
	return fmt.Sprintf("data \"webhooktls_health\" \"this\" {\nnamespace = \"$NS\"\nservice_name = %q\nsecret_name = %q\n%s\n}\n", webhookName, secretName, body)
}

// expectProblems reads the health, and wants one sentence for each part, in order.
func (f *fixture) expectProblems(body string, parts ...string) {
	f.t.Helper()
	f.configureHCL(healthOf(body))
	f.expectNoWrites(func() { f.apply() })
	problems := attributeAs[[]string](f, healthAddress, "problems")
	if healthy := attributeAs[bool](f, healthAddress, "healthy"); len(problems) != len(parts) || healthy != (len(parts) == 0) {
		f.t.Fatalf("healthy is %t, and the problems are %q; want one for each of %q", healthy, problems, parts)
	}
	for i, part := range parts {
		f.expectContains(problems[i], f.expand(part))
	}
}

func TestHealthNamesFaultsThatWillFailAdmissionsLater(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca := f.foreignCA(testcert.Options{NotAfter: time.Now().Add(20 * 24 * time.Hour)})
	leaf := f.foreignLeaf(ca, testcert.Options{NotAfter: time.Now().Add(60 * 24 * time.Hour)})
	f.createSecret(corev1.SecretTypeTLS, tlsData(ca, leaf))
	f.setCABundle(ca.CertPEM)
	f.awaitRollout()
	f.awaitAdmissions()
	const soon = `min_remaining = "10d"`
	f.underProber(func() {
		f.expectProblems(soon)
		if got, want := f.attribute(healthAddress, "not_after"), leaf.Cert.NotAfter.UTC().Format(time.RFC3339); got != want {
			t.Errorf("not_after is %s, want %s", got, want)
		}
		f.expectProblems("", "stops trusting the certificate within min_remaining")
		f.expectProblems(`min_remaining = "90d"`, "expires at")
		f.overwriteSecret(map[string]string{"tls.key": ca.KeyPEM})
		f.expectProblems(soon+"\nhot_reload = true", "do not match")
		f.delete(f.secretNamed(secretName))
		f.expectProblems(soon, "Secret/$NS/webhook-tls is missing")
	})
}

func TestHealthSeesAPodThatStillServesAnOlderPair(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), withKeys("server.pem", "server-key.pem"))
	const keys = "secret_keys {\ncert = \"server.pem\"\nkey = \"server-key.pem\"\n}\n"
	generate := func() map[string]string {
		ca := f.foreignCA(testcert.Options{})
		leaf := f.foreignLeaf(ca, testcert.Options{})
		f.setCABundle(ca.CertPEM)
		return map[string]string{"server.pem": leaf.CertPEM, "server-key.pem": leaf.KeyPEM}
	}
	f.createSecret(corev1.SecretTypeOpaque, generate())
	f.awaitRollout()
	f.awaitAdmissions()
	nextSecond()
	// As after a chart's upgrade: Secret and caBundle agree, and only the pod is behind.
	f.overwriteSecret(generate())
	f.awaitFailedAdmissions()
	f.expectProblems(keys, "refuses the certificate 'test-leaf'")
	asking := f.connection
	byAge.setUp(f)
	f.expectProblems(keys, "was created before the certificate")
	f.connection = asking

	f.restartPods()
	f.awaitAdmissions()
	f.expectProblems(keys)

	f.delete(f.webhook.Validating())
	f.expectProblems(keys, "nothing calls Service/$NS/webhook")
}

func TestHealthExamplesWatchAManagedWebhookAndAllItsCallers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	examples := f.snippets("data-sources/webhooktls_health/*.tf")
	const failed = "Check block assertion failed"
	// The first plan finds no Secret, and the check is read again at the end of the apply.
	_, applying, _ := strings.Cut(f.install(stack{extra: examples}).Text(), "Creating...")
	f.expectContains(applying, healthAddress+": Read complete")
	f.expectLacks(applying, failed)
	f.configure(stack{ca: rotated(1), extra: examples})
	f.expectLacks(f.applyUnderProber().Text(), failed)
	f.plan().expectUpdates()

	// The bundle names only the webhook configuration, so these two are forgotten.
	f.applyYAML(f.webhook.CRDManifest() + "---\n" + f.webhook.APIServiceManifest())
	_, warning, _ := strings.Cut(f.apply().Text(), failed)
	warning, _, _ = strings.Cut(warning, "Apply complete")
	f.expectContains(warning, "CustomResourceDefinition/widgets.", "APIService/v1.metrics.")
	if problems := outputAs[[]string](f, "problems"); len(problems) != 2 {
		t.Errorf("want a problem for each forgotten caller, got %q", problems)
	}
	if got, want := f.attribute("data.webhooktls_health."+f.ns, "fingerprint"), f.attribute(certificateAddress, "fingerprint"); got != want {
		t.Errorf("the fingerprint is %s, want the certificate's, %s", got, want)
	}
}
