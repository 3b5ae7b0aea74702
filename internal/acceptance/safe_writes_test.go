package acceptance

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// Named TestMainJob so that the version matrix runs it: the verifier is each API server's own Go.
func TestMainJobEveryShapeOfChainVerifiesThroughItsBridge(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading, withReplicas(1))
	f.install(stack{restart: omitted})
	root := f.foreignCA(testcert.Options{})
	intermediate := func() string {
		ca, err := root.IssueCA(testcert.Options{})
		f.check(err)
		return fmt.Sprintf("ca_cert_pem = %q\nca_private_key_pem = %q\n", ca.CertPEM+root.CertPEM, ca.KeyPEM)
	}
	for i, shape := range []struct{ algorithm, certificate string }{
		{"ECDSA-P256", `dns_names = ["*.example.com"]`},
		{"ECDSA-P384", `dns_names = ["*.$NS.svc", "*.webhook.$NS.svc", "*.a.$NS", "*.b.svc.cluster.local", "*.c.$NS.svc.cluster.local"]`},
		{"RSA-2048", `dns_names = ["example.com", "a.example.com", "*.b.example.com", "single"]`},
		{"ED25519", `ip_addresses = ["10.0.0.1", "fd00::1"]`},
		{"RSA-3072", "ip_addresses = [\"10.0.0.1\"]\ndns_names = [\"*.example.org\"]"},
		{"RSA-4096", intermediate() + `dns_names = ["*.example.com"]`},
		{"ECDSA-P256", intermediate()},
		{"ECDSA-P256", ""},
	} {
		algorithm := fmt.Sprintf("key_algorithm = %q\n", shape.algorithm)
		f.configure(stack{ca: algorithm + rotated(i), certificate: algorithm + shape.certificate, restart: omitted})
		bundle, before := f.caBundle(), f.secretValue("tls.crt")
		f.underProber(func() {
			f.apply("-target=" + certificateAddress)
			f.awaitServed(f.secretValue("tls.crt"))
		})
		if f.caBundle() != bundle || f.secretValue("tls.crt") == before {
			t.Fatalf("%v: want a new leaf under the old caBundle", shape)
		}
		f.applyUnderProber()
	}
}

// chartPair is what a chart generates for itself.
func (f *fixture) chartPair() (ca *testcert.Pair, data map[string]string) {
	ca = f.foreignCA(testcert.Options{})
	return ca, tlsData(ca, f.foreignLeaf(ca, testcert.Options{}))
}

// serveChartPair has the pods serve a chart's pair, under a caBundle of the chart's CA and also. It counts as one rollout.
func (f *fixture) serveChartPair(also string) *testcert.Pair {
	f.t.Helper()
	ca, data := f.chartPair()
	f.overwriteSecret(data)
	f.setCABundle(also + ca.CertPEM)
	f.restartPods()
	f.awaitAdmissions()
	return ca
}

func TestAChartsPairIsReplacedOnlyAfterTheBundleHasGoneFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	f.install(stack{})
	ours := f.secretValue("tls.crt")
	chart := f.serveChartPair("")
	theirs, key := f.secretValue("tls.crt"), f.secretValue("tls.key")

	f.expectContains(f.plan().pending(certificateAddress), "ValidatingWebhookConfiguration/"+f.ns, "would refuse")
	// These pods follow the Secret, and would fail at once if it were written now.
	f.expectWarning(f.applyUnderProber(), "repair waits")
	f.expectPair(theirs, key)
	f.converge(2)

	f.awaitServed(ours)
	if f.bundleHas(f.caBundle(), chart.CertPEM) {
		f.t.Error("the chart's CA is still trusted")
	}
}

func TestAChartsCAStaysWhileItsPodsRunThoughTheRolloutIsStuck(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	chart := f.serveChartPair(f.caBundle())
	release := f.holdPods()
	f.configure(stack{restart: "timeouts {\nupdate = \"2s\"\n}"})

	f.underProber(func() {
		f.expectApplyError("did not finish")
		f.expectWarning(f.expectApplyError("did not finish"), "while pods need it", "Pod/"+f.ns+"/webhook-")
	})
	if !f.bundleHas(f.caBundle(), chart.CertPEM) {
		f.t.Fatal("the CA was removed from under its pods")
	}

	f.configure(stack{})
	release()
	f.converge(2)
	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
}

func TestAPlanFromBeforeTheChartWroteBreaksNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	f.install(stack{})
	// The plan has a new leaf, and the removal of a CA that is about to be in service.
	chart, data := f.chartPair()
	f.setCABundle(f.caBundle() + chart.CertPEM)
	f.configure(stack{certificate: rotated(1)})
	saved := f.plan()
	f.overwriteSecret(data)
	f.setCABundle(chart.CertPEM)
	f.awaitServed(data["tls.crt"])
	f.awaitAdmissions()

	f.applyUnderProber(saved.File)
	f.expectPair(data["tls.crt"], data["tls.key"])
	f.converge(3)
	f.expectOurLeaf("tls.crt")
	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
}

func TestATakeoverWithAMistypedSecretNameLeavesTheCAInService(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ca, _ := f.installForeignTLS(testcert.Options{})
	f.configure(stack{certificate: `secret_name = "webhook-tsl"`})

	f.converge(3)

	plan := f.plan()
	f.expectWarning(plan.Result, "while pods need it", "Pod/"+f.ns+"/webhook-")
	f.expectWarning(plan.Result, "does not mount Secret/"+f.ns+"/webhook-tsl, but webhook-tls", "Check secret_name")
	if !f.bundleHas(f.caBundle(), ca.CertPEM) {
		f.t.Error("the CA in service was removed")
	}
}

func TestATakeoverWithoutSecretKeysIsRefusedWithTheBlockToWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ca, data := f.chartPair()
	f.createSecret(corev1.SecretTypeOpaque, map[string]string{"cert": data["tls.crt"], "key": data["tls.key"], "ca": data["ca.crt"]})
	f.setCABundle(ca.CertPEM)
	f.awaitAdmissions()
	f.configure(stack{})

	f.expectNoWrites(func() {
		f.expectApplyError(`secret_keys { cert = "cert" key = "key" ca = "ca" }`, "Nothing was written")
	})
}

// expectWaitsThenFails applies three times. The pair stays, and the third apply says what to do.
func (f *fixture) expectWaitsThenFails(parts ...string) {
	f.t.Helper()
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")
	f.underProber(func() {
		f.expectWarning(f.apply(), "another apply is needed")
		f.expectContains(f.apply().Text(), parts...)
		f.expectApplyError(append(parts, "Make that caller a target")...)
	})
	f.expectPair(cert, key)
}

func TestAServiceNameThatNothingCallsDoesNotReplaceTheWorkingLeaf(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	f.install(stack{})
	f.configure(stack{certificate: `service_name = "webhok"`})

	f.expectWaitsThenFails("ValidatingWebhookConfiguration/"+f.ns, "calls webhook."+f.ns+".svc, which the new certificate is not for")

	f.configure(stack{certificate: "service_name = \"webhok\"\ndns_names = [\"webhook.$NS.svc\"]"})
	f.converge(1)
	f.check(f.certificates(f.secretValue("tls.crt"))[0].VerifyHostname("webhok." + f.ns + ".svc"))
}

func TestABridgeStaysAsLongAsACallerLivesOnIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	f.install(stack{})
	forgotten := f.webhook.Mutating()
	forgotten.Webhooks[0].ClientConfig.CABundle = []byte(f.caBundle())
	f.create(forgotten)
	f.configure(stack{ca: rotated(1), certificate: noOverlap})
	f.converge(2)

	f.configure(stack{ca: rotated(1), certificate: noOverlap + rotated(1)})
	f.expectWaitsThenFails("MutatingWebhookConfiguration/" + f.ns)

	f.configure(stack{ca: rotated(1), certificate: noOverlap + rotated(1), bundle: bundleByService})
	f.converge(2)
	if chain := f.certificates(f.secretValue("tls.crt")); len(chain) != 1 {
		t.Errorf("the chain still has %d certificates", len(chain))
	}
}

func TestACallerThatLivesOnABridgeIsNamedBeforeTheBridgeEnds(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	f.install(stack{certificate: `validity = "20d"`})
	end := f.certificates(f.secretValue("tls.crt"))[0].NotAfter
	forgotten := f.webhook.Mutating()
	forgotten.Webhooks[0].ClientConfig.CABundle = []byte(f.caBundle())
	f.create(forgotten)
	f.configure(stack{ca: rotated(1)})
	f.converge(1)

	f.expectWarning(f.plan().Result, "MutatingWebhookConfiguration/"+f.ns, "only until "+end.UTC().Format(time.RFC3339))
}

func TestAStagedRotationWaitsForCallersByURLAndByASecondService(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	old := f.foreignCA(testcert.Options{PathLenZero: true})
	names := fmt.Sprintf("dns_names = [\"second.$NS.svc\"]\nip_addresses = [%q]\n", f.clusterIP())
	f.install(stack{certificate: signedBy(old) + names})
	byURL, second := f.addURLCaller(old.CertPEM), f.addSecondService("second", old.CertPEM)
	f.awaitAdmissions()
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")
	f.configure(stack{certificate: names})
	f.applyUnderProber()

	for _, waitedFor := range []*validatingConfig{second, byURL} {
		f.expectWarning(f.applyUnderProber(), "ValidatingWebhookConfiguration/"+waitedFor.Name, "would refuse")
		f.expectPair(cert, key)
		edit(f, waitedFor, func(c *validatingConfig) { c.Webhooks[0].ClientConfig.CABundle = []byte(f.caBundle()) })
	}
	f.converge(1)
	f.expectOurLeaf("tls.crt")
}

func TestTheNamedRolesStillDropANameAndSayWhatWasNotChecked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	asNamedRole.setUp(f)
	f.install(stack{certificate: `dns_names = ["a.example.com"]`})
	f.configure(stack{})

	f.expectWarning(f.applyUnderProber(), "permission to list mutatingwebhookconfigurations")

	f.expectQuietPlan()
}
