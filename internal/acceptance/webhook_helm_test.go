package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

func TestWebhookJobGoesBeforeAReleaseThatTakesOnlyASecret(t *testing.T) {
	t.Parallel()
	e := newExample(t, "helm-release")
	e.writeFile("keys_override.tf", `resource "webhooktls_webhook" "this" { key_storage = "secret" }`)
	install := e.apply()
	if warnings := warningsOf(install); len(warnings) != 1 {
		t.Fatalf("want one warning, got %q", warnings)
	}
	e.expectWarning(install, "does not exist, and is created", "A caller that is created later", "webhooktls_ready")
	e.expectLacks(install.Text(), "will fail", "restart once")
	e.awaitAdmissions()
	e.expectRollouts(0)

	e.rotateTo(2)
	e.expectRollouts(1)

	// The chart's ConfigMap passes through the webhook, so this upgrade needs the repair first.
	e.setVariable("values", fmt.Sprintf("{logLevel: debug, tls: {caBundle: %q}}", e.caBundle()))
	e.setCABundle("")
	e.awaitFailedAdmissions()
	e.apply()

	// All is well when this is planned. Then Helm deletes the caBundle that it no longer renders.
	e.setVariable("values", "{logLevel: debug}")
	if writes := e.requestsDuring(func() { e.apply() }).Writes(); len(writes) != 1 {
		t.Fatalf("want one write, to put the caBundle back, got %v", writes)
	}
	e.awaitAdmissions()
	e.expectRollouts(1)
	e.expectEmptyPlan()

	e.expectWarning(e.destroy(), "deleted only if this apply first removes all that needs them")
	if e.exists(e.secretNamed(secretName)) || e.exists(e.secretNamed(secretName+"-ca")) {
		t.Error("a Secret has outlasted its release")
	}
}

func TestWebhookJobGivesItsPEMToAChartThatRendersTheSecret(t *testing.T) {
	t.Parallel()
	e := newExample(t, "helm-values")
	e.apply()
	e.awaitAdmissions()
	e.expectRollouts(0)

	e.rotateTo(2)

	e.expectRollouts(1)
	e.awaitServed(e.attribute(webhookAddress, "cert_pem"))
	e.expectEmptyPlan()
}

func TestWebhookJobLendsAChartTheCAOfAPairThatIsOnlyInMemory(t *testing.T) {
	t.Parallel()
	e := newExample(t, "helm-values")
	example, err := os.ReadFile(filepath.Join(e.workspace.Dir, "main.tf"))
	e.check(err)
	// The pods load their pair from a Secret that then goes. The test writes caBundle, as such a server would.
	theirs, data := e.chartPair()
	scratch := e.secretNamed("scratch")
	scratch.Type, scratch.StringData = corev1.SecretTypeTLS, data
	e.create(scratch)
	e.writeFile("main.tf", `resource "helm_release" "webhook" {
  name      = "webhook"
  namespace = "$NS"
  chart     = "../charts/webhook"
  values    = [yamlencode({ tls = { secretName = "scratch" } })]
}`)
	e.apply()
	e.awaitRollout()
	e.delete(scratch)
	e.setCABundle(theirs.CertPEM)
	e.awaitAdmissions()

	e.writeFile("main.tf", string(example))
	plan := e.plan()
	e.expectWarning(plan.Result, "ca_bundle_pem includes another tool's CA", theirs.Cert.Subject.CommonName)
	e.underProber(func() {
		e.apply(plan.File)
		e.awaitRollout()
	})
	if !e.bundleHas(e.attribute(webhookAddress, "ca_bundle_pem"), theirs.CertPEM) {
		t.Fatal("the chart was not given the CA that its pods needed")
	}

	e.converge(1)
	e.expectRollouts(1)
	if e.bundleHas(e.caBundle()+e.secretValue("ca.crt"), theirs.CertPEM) {
		t.Error("the CA stays though no pod needs it")
	}
}

func TestWebhookJobsOfOneReleaseShareADeployment(t *testing.T) {
	t.Parallel()
	e := newExample(t, "helm-several")
	shared, own := e.workload("Deployment", "admission"), e.workload("Deployment", "audit")
	e.apply()
	// A probe passes through all three webhooks.
	e.awaitAdmissions()
	e.expectRollouts(0, shared, own)

	// With no overlap, a pod that had missed either new pair would fail admissions.
	e.writeFile("override.tf", `resource "webhooktls_webhook" "this" { ca_overlap = "0s" }`)
	e.setVariable("ca_generation", "2")
	e.applyUnderProber()

	for workload, webhooks := range map[testcluster.Workload]int{shared: 2, own: 1} {
		rollouts, err := e.cluster.Rollouts(e.ctx, workload)
		e.check(err)
		if rollouts < 1 || rollouts > webhooks {
			t.Errorf("%s had %d rollouts for %d webhooks", workload.Name, rollouts, webhooks)
		}
	}
	for _, entry := range live(e.fixture, e.webhook.Validating()).Webhooks {
		if cas := e.certificates(string(entry.ClientConfig.CABundle)); len(cas) != 1 {
			t.Errorf("%s trusts %d CAs, want only the new one", entry.Name, len(cas))
		}
	}
	e.expectEmptyPlan()
}
