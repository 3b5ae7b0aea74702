package acceptance

import (
	"fmt"
	"strings"
	"testing"
)

// These tests use webhooktls_webhook in the less common ways that Terraform allows.

func TestAWebhookIsRotatedWithNoRefreshAndReplacedByANewOneFirst(t *testing.T) {
	t.Parallel()
	j := &job{fixture: newFixture(t, withReplicas(1), cleaningPolicy), storage: "secret"}
	j.always = policyOn + "lifecycle {\ncreate_before_destroy = true\n}\n"
	j.install()

	j.set(caGeneration(1), noOverlap, "bridge = false")
	j.applyUnderProber("-refresh=false")
	j.expectCAs(1)

	j.keepsServing(func() { j.apply("-replace", webhookAddress) })
	j.expectDone()
	j.expectRefill()
	j.expectRollouts(1)
}

func TestAWebhooksArgumentsThatAreUnknownAtPlanAndUnchangedDoNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	var arguments []string
	for name, value := range map[string]string{
		"namespace": `"$NS"`, "secret_name": `"webhook-tls"`, "dns_names": `["a.example.com"]`, "validity": `"90d"`,
		"key_storage": `"secret"`, "ca_rotation_triggers": `{ a = "b" }`, "ca_overlap": `"0s"`,
		"patch_bundles": "true", "restart": "true", "admission_policy": "false",
	} {
		arguments = append(arguments, fmt.Sprintf(`%s = terraform_data.late.id == "" ? null : %s`, name, value))
	}
	f.configureHCL(`resource "terraform_data" "late" {}` + "\n" + webhookOf(strings.Join(arguments, "\n")))
	f.apply()
	f.awaitRollout()
	f.awaitAdmissions()

	plan := f.plan("-replace", "terraform_data.late")
	if !plan.unknown(webhookAddress, "cert_pem") {
		t.Fatalf("the arguments were not unknown:\n%s", plan.Output)
	}
	f.expectLacks(plan.Text(), "old Secret stays")
	f.expectNoWrites(func() { f.apply(plan.File) })
	f.expectQuietPlan()
}

func TestAWebhookWarnsOfAnEntryThatCallsSomewhereElseUntilThatIsAccepted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.configureHCL(webhookOf(""))
	f.apply()
	f.awaitRollout()
	edit(f, f.webhook.Validating(), func(c *validatingConfig) { c.Webhooks[0].ClientConfig.Service.Name = "elsewhere" })

	f.expectNoWrites(func() {
		f.expectWarning(f.apply(), f.expand("now calls Service/$NS/elsewhere"), "release_inputs on a webhooktls_webhook")
		f.configureHCL(webhookOf(`release_inputs = { accept = "1" }`))
		f.apply()
	})
	f.expectQuietPlan()
}
