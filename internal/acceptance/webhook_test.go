package acceptance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// The tests named TestWebhookJob are the main cases of webhooktls_webhook, which .ci/matrix runs on every CLI.

// threeHours makes a leaf due after an hour and a half.
const threeHours = "validity = \"3h\"\nrenew_before = \"90m\"\n"

// job is a fixture whose only resource is a webhooktls_webhook.
type job struct {
	*fixture
	// storage is the resource's key_storage, and always holds its other arguments for the whole test.
	storage, always string
}

// withBothKeyStorages runs a test with keys in state and with keys in Secrets.
func withBothKeyStorages(t *testing.T, test func(*job), options ...fixtureOption) {
	t.Parallel()
	for _, storage := range []string{"state", "secret"} {
		t.Run("keys in "+storage, func(t *testing.T) {
			t.Parallel()
			test(&job{fixture: newFixture(t, options...), storage: storage})
		})
	}
}

// set writes the configuration, with these further arguments.
func (j *job) set(arguments ...string) {
	j.t.Helper()
	j.configureHCL(webhookOf(fmt.Sprintf("key_storage = %q\n%s\n%s", j.storage, j.always, strings.Join(arguments, "\n"))))
}

// install applies, and waits until the webhook admits requests.
func (j *job) install() {
	j.t.Helper()
	j.set()
	j.apply()
	j.awaitRollout()
	j.awaitAdmissions()
}

func caGeneration(n int) string { return "ca_" + rotated(n) }

// expectDone fails the test unless the last apply has left nothing to do: the pods serve the leaf
// in state, caBundle verifies it, and the next plan is empty and has no warning.
func (j *job) expectDone() {
	j.t.Helper()
	chain := j.attribute(webhookAddress, "cert_pem")
	if j.secretValue("tls.crt") != chain {
		j.t.Fatal("the Secret and the state have different certificates")
	}
	j.awaitServed(chain)
	j.check(j.verifyChain(chain, j.caBundle()))
	if bundle := j.attribute(webhookAddress, "ca_bundle_pem"); j.caBundle() != bundle {
		j.t.Fatalf("caBundle is\n%s\nand ca_bundle_pem is\n%s", j.caBundle(), bundle)
	}
	j.expectQuietPlan()
	if hasKey := strings.Contains(unpacked(j.stateText()), "PRIVATE KEY"); hasKey != (j.storage == "state") {
		j.t.Fatalf("with key_storage = %q, state has a private key: %t", j.storage, hasKey)
	}
}

// replaceLeaf applies under the prober, and expects a new leaf and a finished job.
func (j *job) replaceLeaf() cli.Result {
	j.t.Helper()
	before := j.secretValue("tls.key")
	result := j.applyUnderProber()
	if j.secretValue("tls.key") == before {
		j.t.Fatalf("the apply kept the pair:\n%s", result.Output)
	}
	j.expectDone()
	return result
}

// expectCAs fails the test unless caBundle and ca.crt hold this many CAs.
func (j *job) expectCAs(want int) {
	j.t.Helper()
	if got := len(j.certificates(j.caBundle())); got != want || j.caBundle() != j.secretValue("ca.crt") {
		j.t.Fatalf("caBundle has %d CAs; want %d, and the same in ca.crt", got, want)
	}
}

// callingDuring asks for conversions and for the aggregated API while action runs. None may fail.
func (j *job) callingDuring(action func()) {
	j.t.Helper()
	stop, failure := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-stop:
				failure <- j.convertsAndAggregates()
				return
			case <-time.After(3 * probeInterval):
			}
			if err := j.convertsAndAggregates(); err != nil {
				failure <- err
				return
			}
		}
	}()
	action()
	close(stop)
	j.check(<-failure)
}

func TestWebhookJobInstallsRenewsAndRotates(t *testing.T) {
	withBothKeyStorages(t, func(j *job) {
		j.applyYAML(j.webhook.CRDManifest() + "---\n" + j.webhook.APIServiceManifest())
		clock := j.serveWithClock()
		clock.setBehind(2 * time.Hour)
		j.always = threeHours
		j.install()
		j.eventually(j.convertsAndAggregates)
		j.expectRollouts(0)
		j.expectNoWrites(func() { j.expectContains(j.apply().Text(), "0 added, 0 changed") })
		first := j.caBundle()

		// The provider's own process has the real time, by which the leaf is due.
		delete(j.workspace.Env, "TF_REATTACH_PROVIDERS")
		j.callingDuring(func() { j.expectWarning(j.replaceLeaf(), "renewal has been due") })
		j.expectRollouts(1)
		j.expectOnlyCA(first)

		j.set(caGeneration(1))
		plan := j.plan()
		j.expectOneWarning(plan, "The CA and the certificate are replaced", "Deployment/"+j.ns+"/"+webhookName)
		if lines := strings.Count(plan.Output, "\n"); lines > 90 {
			j.t.Errorf("the plan has %d lines, want at most 90:\n%s", lines, plan.Output)
		}
		j.callingDuring(func() { j.applyUnderProber(plan.File) })
		j.expectDone()
		j.expectRollouts(2)
		j.expectCAs(2)
		leaked := j.caBundle()

		j.set(caGeneration(2), noOverlap)
		plan = j.plan()
		j.expectOneWarning(plan, "The old CA then leaves every caBundle")
		j.callingDuring(func() { j.applyUnderProber(plan.File) })
		j.expectDone()
		j.expectRollouts(3)
		j.expectCAs(1)
		if j.bundleHas(leaked, j.caBundle()) {
			j.t.Error("a leaked CA is still trusted")
		}
	})
}

// expectOneWarning fails the test unless a plan has one warning, which says the parts.
func (j *job) expectOneWarning(plan *savedPlan, parts ...string) {
	j.t.Helper()
	j.expectWarning(plan.Result, parts...)
	if len(warningsOf(plan.Result)) != 1 || strings.Contains(plan.Text(), "more similar warning") {
		j.t.Errorf("the plan has more than one warning:\n%s", plan.Output)
	}
}

// These pods load a new pair at once, so one that comes before its CA fails admissions.
func TestWebhookJobAdoptsAndRotatesWithNoBridge(t *testing.T) {
	withBothKeyStorages(t, func(j *job) {
		_, leaf := j.installForeignTLS(testcert.Options{RSABits: helmRSABits})
		nextSecond()
		j.always = "bridge = false\n"
		j.set()
		j.applyUnderProber()
		j.expectPair(leaf.CertPEM, leaf.KeyPEM)
		j.expectRollouts(0)
		j.expectDone()

		j.set(rotated(1), "restart = false")
		j.replaceLeaf()
		j.expectRollouts(0)

		j.set(rotated(1), caGeneration(1), noOverlap)
		j.replaceLeaf()
		j.expectCAs(1)
		j.expectRolloutsAtMost(1)
		j.expectNoCrashes()
	}, hotReloading, strictServer(testcluster.OneCertificate))
}

// expectRolloutsAtMost returns how often the Deployment has been restarted.
func (j *job) expectRolloutsAtMost(limit int) int {
	j.t.Helper()
	got, err := j.cluster.Rollouts(j.ctx, j.workload("Deployment", webhookName))
	j.check(err)
	if got > limit {
		j.t.Fatalf("the Deployment had %d rollouts, want at most %d", got, limit)
	}
	return got
}
