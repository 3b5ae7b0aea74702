package acceptance

import (
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// keepsServing fails the test if action fails an admission, changes the pair or starts a pod.
func (f *fixture) keepsServing(action func()) {
	f.t.Helper()
	chain, key, pods := f.secretValue("tls.crt"), f.secretValue("tls.key"), f.podsStarted()
	rollouts, err := f.cluster.Rollouts(f.ctx, f.workload("Deployment", webhookName))
	f.check(err)
	f.underProber(action)
	f.expectPair(chain, key)
	f.expectRollouts(rollouts)
	if f.podsStarted() != pods {
		f.t.Fatal("a pod was started")
	}
}

// expectBridgedRotation gives the webhook a new CA, and shows by the bridge that it had the key of the one in service.
func (f *fixture) expectBridgedRotation(hcl string) {
	f.t.Helper()
	before := f.caBundle()
	f.configureHCL(hcl)
	f.applyUnderProber()
	chain := f.secretValue("tls.crt")
	f.check(f.verifyChain(chain, before))
	if len(f.certificates(chain)) < 2 || f.caBundle() == before {
		f.t.Fatal("the CA was not rotated over a bridge")
	}
}

const movedFromModule = "moved {\nfrom = module.tls.webhooktls_certificate.this\nto = webhooktls_webhook.this\n}\n"

// The version matrix must not run this test: a move across types needs Terraform 1.8 or OpenTofu 1.10.
func TestAMovedBlockTurnsTheModuleIntoAWebhook(t *testing.T) {
	t.Parallel()
	const removed = "removed {\nfrom = module.tls.webhooktls_ca.this\nlifecycle {\ndestroy = false\n}\n}\n"
	for name, c := range map[string]struct{ program, module, webhook, blocks, says string }{
		"keys in state": {
			program: cli.OpenTofu, blocks: movedFromModule, says: "takes over the CA and the certificate as they are",
		},
		"keys in Secrets": {
			program: cli.Terraform, module: `ca_secret = { namespace = "$NS", name = "ca" }`, webhook: inSecret,
			blocks: movedFromModule + removed, says: "Add a removed block",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withCLI(c.program), withReplicas(1))
			newMigration(f, c.module+"\ncertificate_rotation_triggers = { from = \"module\" }").apply()
			f.awaitAdmissions()
			bundle := f.caBundle()

			f.configureHCL(webhookOf(c.webhook+"ca_"+rotated(1)+rotated(1)) + c.blocks)
			f.keepsServing(func() {
				plan := f.plan()
				f.expectLacks(plan.Text(), "is replaced", "are replaced", "restart once")
				f.expectWarning(plan.Result, c.says)
				f.apply(plan.File)
			})
			f.expectOnlyCA(bundle)
			f.expectEmptyPlan()
			if c.webhook == inSecret {
				f.expectLacks(unpacked(f.stateText()), "PRIVATE KEY")
			}

			f.expectBridgedRotation(webhookOf(c.webhook + "ca_" + rotated(2) + rotated(1)))
			f.expectRollouts(1)
		})
	}
}

func TestWebhookJobIsImportedWithItsPairAndItsTriggers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.installForeignTLS(testcert.Options{})
	arguments := "ca_" + rotated(1) + rotated(1) + `existing_secret = "fail"`
	f.configureHCL(webhookOf(arguments) + importOf(webhookAddress, "$NS/absent"))
	f.expectCommandError("plan", "does not exist")

	f.configureHCL(webhookOf(arguments) + importOf(webhookAddress, "$NS/"+secretName))
	f.keepsServing(func() {
		f.expectWarning(f.apply(), "is adopted and stays in service")
		f.expectEmptyPlan()
	})

	// Only its history, and no longer a pod or a caller, keeps this Secret.
	f.removeWebhook()
	f.destroy()
	if !f.exists(f.secretNamed(secretName)) {
		t.Error("destroy deleted a Secret that was there before us")
	}
}

func (f *fixture) removeWebhook() {
	f.t.Helper()
	f.delete(f.webhook.Validating())
	f.delete(f.webhook.Deployment())
}

func TestWebhookJobSurvivesARenameATaintAndAChangeOfWorkspace(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]string{"keys in state": "", "keys in Secrets": inSecret} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first := newFixture(t, withReplicas(1))
			second := first.fork()
			first.configureHCL(strings.Replace(webhookOf(keys), `"this"`, `"old"`, 1))
			first.apply()
			first.awaitAdmissions()

			first.keepsServing(func() {
				first.configureHCL(webhookOf(keys))
				first.expectWarning(first.apply(), "A Secret stays", "Deployment/"+first.ns+"/webhook")
				first.run("taint", webhookAddress)
				first.apply()
				first.expectEmptyPlan()

				// The new workspace goes first. The old one then writes nothing, whatever it is asked for.
				second.configureHCL(webhookOf(keys))
				second.expectWarning(second.apply(), "Another workspace may manage this Secret", "remove it there")
				first.configureHCL(webhookOf(keys + "ca_" + rotated(1)))
				first.expectNoWrites(func() {
					first.expectWarning(first.expectApplyError("taken over by another"), "The apply will fail")
					first.expectLacks(first.destroy().Text(), "will fail")
				})
				second.expectEmptyPlan()

				// And back, with the old workspace going first.
				second.expectNoWrites(func() { second.expectWarning(second.destroy(), "is not deleted") })
				first.apply()
			})

			first.expectBridgedRotation(webhookOf(keys + "ca_" + rotated(2)))
			first.expectRollouts(1)
			first.expectEmptyPlan()
		})
	}
}
