package acceptance

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// renew runs the scheduled workflow's script in the workspace.
func (f *fixture) renew() (cli.Result, error) {
	f.t.Helper()
	jq, err := programs.Path("jq")
	f.check(err)
	f.check(f.workspace.CopyFrom("examples/scheduled-renewal", "."))
	f.workspace.Env["PATH"], f.workspace.Env["TERRAFORM"] = filepath.Dir(jq)+":/usr/bin:/bin", f.workspace.Program
	return f.workspace.RunProgram(f.ctx, "/bin/sh", "renew.sh", "-lock-timeout=10m")
}

func TestScheduledRenewalAppliesOnlyAPlanOfThisProvidersResources(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	clock := f.serveWithClock()
	clock.setBehind(600 * 24 * time.Hour)
	const other = `resource "terraform_data" "other" { input = 1 }` + "\n"
	f.install(stack{extra: other})
	result, err := f.renew()
	f.check(err)
	f.expectContains(result.Stdout, "No changes")

	clock.setBehind(0)
	before := f.stateText()
	for refusal, s := range map[string]stack{
		"terraform_data.other: update": {extra: strings.Replace(other, "1", "2", 1)},
		"terraform_data.new: move":     {extra: strings.Replace(other, "other", "new", 1) + "moved {\nfrom = terraform_data.other\nto = terraform_data.new\n}"},
		"terraform_data.found: import": {extra: other + "resource \"terraform_data\" \"found\" {}\nimport {\nto = terraform_data.found\nid = \"a\"\n}"},
		restartAddress + ": delete":    {extra: other, restart: omitted},
		"Unsupported argument":         {extra: other, ca: "colour = 1"},
	} {
		f.configure(s)
		f.expectNoWrites(func() { result, err = f.renew() })
		f.expectFailure(result, err, refusal)
	}
	if f.stateText() != before {
		t.Fatal("a refused plan changed the state")
	}

	f.configure(stack{extra: other + healthOf("depends_on = [webhooktls_restart_trigger.this]")})
	old := f.secretValue("tls.crt")
	f.underProber(func() {
		result, err = f.renew()
		f.check(err)
	})
	if f.secretValue("tls.crt") == old {
		t.Fatalf("the certificate was not renewed:\n%s", result.Output)
	}
	f.expectLacks(result.Output, "PRIVATE KEY")
	if plans, err := filepath.Glob(filepath.Join(f.workspace.Env["TMPDIR"], "*", "plan*")); err != nil || len(plans) > 0 {
		t.Errorf("saved plans were left behind: %q (%v)", plans, err)
	}
}

func TestHealthGateFailsAJobForAWebhookThatIsBrokenNearItsEndOrHidden(t *testing.T) {
	t.Parallel()
	e := newExample(t, "health-gate", withReplicas(1))
	e.create(e.webhook.Service(), e.webhook.Deployment(), e.webhook.Validating())
	ca, leaf := e.installForeignTLS(testcert.Options{NotAfter: time.Now().Add(40 * 24 * time.Hour)})
	e.expectContains(e.plan().Stdout, e.key())

	e.setVariable("min_remaining", "45d")
	e.expectCommandError("plan", e.key()+": the certificate in", "expires at "+endOf(leaf))
	// The whole cluster has the other tests' webhooks, which may fail it too.
	byURL := e.webhook.ValidatingByURL(e.clusterIP())
	byURL.Webhooks[0].Rules = nil
	e.addCaller(byURL, ca.CertPEM)
	delete(e.workspace.Env, "TF_VAR_namespace")
	e.expectCommandError("plan", e.key()+": the certificate in", e.ns+"-url/url.example.com: ", "lasts beyond "+endOf(ca))
	e.setVariable("namespace", e.ns)
	delete(e.workspace.Env, "TF_VAR_min_remaining")

	e.setCABundle("")
	e.expectCommandError("plan", "has no CA in its caBundle")
	e.setVariable("ignore", fmt.Sprintf("[%q]", e.key()))
	e.plan()

	e.workspace.Env["KUBE_CONFIG_PATH"] = e.newIdentity("nobody").Kubeconfig
	e.expectCommandError("plan", "its webhooks could not be listed")
}

// promtool checks a rule file, and runs tests against it. Their clock starts in 1970.
func (e *example) promtool(rules, tests string) (cli.Result, error) {
	e.t.Helper()
	e.writeFile("rules.yml", rules)
	e.writeFile("tests.yml", "rule_files: [rules.yml]\nevaluation_interval: 1d\ntests:\n- interval: 1d\n"+tests)
	_, err := e.tryTool("promtool", "check", "rules", "rules.yml")
	e.check(err)
	return e.tryTool("promtool", "test", "rules", "tests.yml")
}

func TestExpiryAlertFiresOnlyIfNobodyHasApplied(t *testing.T) {
	t.Parallel()
	e := newExample(t, "expiry-alert", withReplicas(1))
	e.create(e.webhook.Service(), e.webhook.Deployment(), e.webhook.Validating())
	// A provider in this process does not see the workspace's environment.
	e.writeFile("provider.tf", renderBlock(`provider "webhooktls"`, e.connection))
	clock := e.serveWithClock()
	clock.setBehind(600 * 24 * time.Hour)
	e.apply()
	stale := outputAs[string](e.fixture, "prometheus_rules")
	lastDay := e.certificates(e.secretValue("tls.crt"))[0].NotAfter.Unix() / (24 * 60 * 60)
	quiet := func(day int64) string {
		return fmt.Sprintf("  - {alertname: WebhookCertificateNotRenewed, eval_time: %dd}\n", day)
	}
	firing := func(day int64) string {
		return fmt.Sprintf(`  - alertname: WebhookCertificateNotRenewed
    eval_time: %dd
    exp_alerts:
    - exp_labels: {webhook: $NS/webhook, severity: warning}
      exp_annotations: {summary: "The certificate of $NS/webhook has under 30 days left. Run terraform apply, and publish this rule again."}
`, day)
	}
	const alerts = "  alert_rule_test:\n"
	_, err := e.promtool(stale, alerts+quiet(lastDay-30)+firing(lastDay-29)+firing(lastDay+1))
	e.check(err)

	clock.setBehind(0)
	e.apply()
	_, err = e.promtool(outputAs[string](e.fixture, "prometheus_rules"), alerts+quiet(lastDay+1))
	e.check(err)
}

func TestExpiryRuleHasEachEndToTheSecond(t *testing.T) {
	t.Parallel()
	e := newExample(t, "modules/expiry-rule")
	ends, samples := "", ""
	for _, end := range []string{"2027-01-01T00:00:00Z", "2028-02-29T23:59:59Z", "2028-03-01T08:09:08Z", "2031-12-31T13:00:01Z", "2100-03-01T00:00:00Z"} {
		at, err := time.Parse(time.RFC3339, end)
		e.check(err)
		ends += fmt.Sprintf("%[1]q = %[1]q,", end)
		samples += fmt.Sprintf("    - {labels: 'webhooktls_not_after_timestamp_seconds{webhook=%q}', value: %d}\n", end, at.Unix())
	}
	e.setVariable("not_after", "{"+ends+"}")
	e.apply()
	_, err := e.promtool(outputAs[string](e.fixture, "yaml"),
		"  promql_expr_test:\n  - expr: webhooktls_not_after_timestamp_seconds\n    eval_time: 0s\n    exp_samples:\n"+samples)
	e.check(err)

	e.setVariable("not_after", `{ a = "2027-01-01T00:00:00+02:00" }`)
	e.expectCommandError("plan", "must be a time in UTC")
}
