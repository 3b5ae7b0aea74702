package acceptance

import (
	"fmt"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// callersTemplate takes the place of the example chart's webhook. It renders caBundle only if that value is given.
const callersTemplate = `{{- if lookup "v1" "Secret" .Release.Namespace "fail-the-upgrade" }}
{{- fail "this upgrade fails" }}
{{- end }}
{{- $caBundle := hasKey .Values "caBundle" | ternary (printf "caBundle: %q" .Values.caBundle) "" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
  - name: {{ .Values.entry | default "first" }}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
    objectSelector: {matchLabels: {` + testcluster.ProbeLabel + `: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
    clientConfig:
      service: {namespace: $NS, name: webhook, port: 8443}
      {{ $caBundle }}
`

// newChartOfCallers has the example chart with callersTemplate and, if asked, a CRD and an APIService like it.
func newChartOfCallers(t *testing.T, allKinds bool) *example {
	t.Helper()
	e := newExample(t, ".", cleaningPolicy)
	template := callersTemplate
	if allKinds {
		template += "---\n" + e.webhook.CRDManifest() + "        {{ $caBundle }}\n" +
			"---\n" + e.webhook.APIServiceManifest() + "  {{ $caBundle }}\n"
		for _, caller := range e.otherCallers() {
			e.deleteAtEnd(caller)
		}
	}
	e.writeFile("charts/webhook/templates/webhook.yaml", template)
	return e
}

// withAndWithoutPolicy runs a test with the policy, and again without it as the control.
func withAndWithoutPolicy(t *testing.T, test func(t *testing.T, policy bool)) {
	for name, policy := range map[string]bool{"with the policy": true, "control": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, policy)
		})
	}
}

func policySetTo(policy bool) string { return fmt.Sprintf("admission_policy = %t\n", policy) }

// expectSurvival runs an overwrite of caBundle. With the policy no admission may fail.
// Without it admissions must fail, and caBundle is then put back for the next overwrite.
func (f *fixture) expectSurvival(policy bool, overwrite func()) {
	f.t.Helper()
	if policy {
		// A configuration that is deleted lets a few probes bypass the webhook.
		if tally := f.probeDuring(overwrite); tally.Failed > 0 || tally.Admitted == 0 {
			f.t.Fatalf("admissions: %s", tally)
		}
		f.awaitAdmissions()
		return
	}
	overwrite()
	f.awaitFailedAdmissions()
	f.setCABundle(f.secretValue("ca.crt"))
	f.awaitAdmissions()
}

func TestPolicyFillsWhatKubectlEmpties(t *testing.T) {
	t.Parallel()
	withAndWithoutPolicy(t, func(t *testing.T, policy bool) {
		e := newChartOfCallers(t, true)
		e.argoSync(argoServerSide, "--set=replicas=1")
		e.configureHCL(webhookOf(policySetTo(policy)))
		e.apply()
		e.awaitAdmissions()
		e.expectOtherCallersFilled(true)

		e.expectSurvival(policy, func() { e.argoSync(argoServerSide, "--set=replicas=1,entry=renamed") })

		e.writeFile("callers.yaml", e.helm("template", "--show-only=templates/webhook.yaml").Stdout)
		// With force, kubectl deletes each object and creates it again.
		for _, force := range []string{"--force=false", "--force=true"} {
			e.expectSurvival(policy, func() {
				_, err := e.tryTool("kubectl", "replace", force, "--filename=callers.yaml")
				e.check(err)
			})
			e.expectOtherCallersFilled(policy)
			if policy {
				e.awaitOtherCalls()
				e.expectEmptyPlan()
			}
		}
	})
}

func TestPolicyServesAChartThatComesAfterTheApplyAndEveryUpgradeOfIt(t *testing.T) {
	t.Parallel()
	forBothHelmMethods(t, func(t *testing.T, method string) {
		withAndWithoutPolicy(t, func(t *testing.T, policy bool) {
			e := newChartOfCallers(t, true)
			e.configureHCL(webhookOf(policySetTo(policy)))
			e.apply()

			flags := []string{method, "--set=replicas=1"}
			e.helm("install", flags...)
			e.awaitRollout()
			e.expectSurvival(policy, func() {})
			if policy {
				// The policy covers a CRD only from the first apply that finds it.
				e.expectContains(e.apply().Text(), "does not cover exactly the CRDs")
			}

			if method == helmServerSide {
				// Whoever has patched caBundle owns the field, and Helm may not change it unasked.
				flags = append(flags, "--force-conflicts")
			}
			for _, values := range []string{"caBundle=", "entry=renamed"} {
				e.expectSurvival(policy, func() { e.helm("upgrade", append(flags, "--set="+values)...) })
				e.expectOtherCallersFilled(policy)
			}

			placeholder := append(flags, "--set=caBundle=Cg==")
			if !policy {
				// The API server refuses the placeholder in a CRD that is in use.
				result, _ := e.tryHelm("upgrade", placeholder...)
				e.expectContains(result.Stderr, "caBundle: Invalid value")
				return
			}
			e.underProber(func() { e.helm("upgrade", placeholder...) })
			e.expectOtherCallersFilled(true)
			e.awaitOtherCalls()
			e.expectEmptyPlan()
			e.expectRollouts(0)
		})
	})
}

const releaseOfCallers = `
variable "entry" { default = "first" }

resource "helm_release" "this" {
  name      = "webhook"
  namespace = webhooktls_webhook.this.namespace
  chart     = "./charts/webhook"
  wait      = false
  values    = [yamlencode({ replicas = 1, entry = var.entry })]
}

resource "webhooktls_ready" "this" {
  namespace    = "$NS"
  service_name = "webhook"
  triggers     = { release = helm_release.this.metadata.revision }
}
`

// The failed apply has recorded release_inputs, so nothing watches caBundle during the retry.
func TestPolicyCoversTheRetryOfAFailedRelease(t *testing.T) {
	t.Parallel()
	withAndWithoutPolicy(t, func(t *testing.T, policy bool) {
		e := newChartOfCallers(t, false)
		e.configureHCL(webhookOf(policySetTo(policy)+"release_inputs = { entry = var.entry }") + releaseOfCallers)
		e.apply()
		e.setVariable("entry", "renamed")
		e.create(e.secretNamed("fail-the-upgrade"))
		e.expectApplyError("this upgrade fails")
		e.delete(e.secretNamed("fail-the-upgrade"))

		var args []string
		if !policy {
			// The gate would wait for its whole timeout.
			args = []string{"-target=helm_release.this"}
		}
		e.expectSurvival(policy, func() { e.apply(args...) })

		e.expectContains(live(e.fixture, e.webhook.Validating()).Webhooks[0].Name, "renamed")
		if policy {
			e.expectEmptyPlan()
		}
	})
}
