package acceptance

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

var usesSecret = workloadOf(`uses = "Secret/` + secretName + `"`)

func TestATakeoversPlanSaysWhatWillHappen(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	edit(f, f.webhook.Deployment(), func(d *appsv1.Deployment) {
		d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	})
	f.configure(stack{bundle: bundleByService, restart: usesSecret})
	f.expectWarning(f.plan().Result, f.expand("Secret/$NS/webhook-tls does not exist, and is created"))

	f.installForeignTLS(testcert.Options{})
	var plan *savedPlan
	f.expectNoWrites(func() { plan = f.plan() })
	f.expectWarning(plan.Result, "is adopted and stays in service", "need no restart")
	f.expectLacks(plan.Text(), "may restart")
	f.expectWarning(plan.Result, "The bundle goes into ValidatingWebhookConfiguration/"+f.ns)
	f.expectWarning(plan.Result, f.expand("Deployment/$NS/webhook"), "takes it down for a moment")

	nextSecond()
	_, data := f.chartPair()
	f.overwriteSecret(data)
	f.expectWarning(f.plan().Result, "may serve an earlier certificate")
	f.configure(stack{certificate: `existing_secret = "fail"`})
	f.expectWarning(f.plan().Result, "The apply will fail", "existing_secret")
}

func TestAPlanWithMistypedNamesSaysWhatIsThereInstead(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.installForeignTLS(testcert.Options{})
	f.configure(stack{
		certificate: "service_name = \"webhok\"\nsecret_name = \"tsl\"",
		bundle:      strings.ReplaceAll(bundleByService, webhookName, "webhok"), restart: workloadOf(`uses = "Secret/tsl"`),
	})

	plan := f.plan().Result

	f.expectWarning(plan, "No pod mounts it; pods there mount webhook-tls", f.expand("Nothing calls Service/$NS/webhok; what is called is Service/$NS/webhook."))
	f.expectWarning(plan, "The apply will wait", f.expand("What is there: Service/$NS/webhook"))
	f.expectWarning(plan, "that uses Secret/tsl", f.expand("What is there: Deployment/$NS/webhook"))
}

func TestAClusterThatCannotBeReadYetFailsNoPlan(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.connectThroughProxy().Add(faultproxy.Rule{Fault: faultproxy.Reset()})
	for _, provider := range []string{f.connection + "\nretry_timeout = \"1s\"", `config_path = "not-written-yet"`} {
		f.configure(stack{provider: provider})
		f.expectContains(f.plan().Text(), "4 to add")
	}
}

func TestARotationsPlanSaysWhyOnceAndRemovesNoTarget(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{})

	f.configure(stack{ca: rotated(1)})
	plan := f.plan()
	f.expectWarning(plan.Result, "The CA is rotated", "because rotation_triggers changed")
	if warnings := warningsOf(plan.Result); len(warnings) != 2 {
		t.Errorf("want the reason and the restart, got %q", warnings)
	}
	if plan.unknown(bundleAddress, "matched") || plan.unknown(restartAddress, "matched") {
		t.Errorf("matched reads as if its elements went:\n%s", plan.Output)
	}

	f.configure(stack{certificate: `validity = "90d"`})
	f.expectWarning(f.plan().Result, "must be replaced", "because validity changed")
}

func TestAHealthyTakeoverAndRotationWarnOfNothingInTheirApplies(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.installForeignTLS(testcert.Options{})
	edit(f, f.webhook.Validating(), func(c *validatingConfig) { c.Annotations = map[string]string{"cert-manager.io/inject-ca-from": "none"} })

	for _, s := range []stack{{}, {ca: rotated(1)}} {
		f.configure(s)
		for _, warning := range warningsOf(f.apply(f.plan().File)) {
			// Terraform plans each change again as it applies it, and repeats what that says.
			repeats := []string{"trigger covers", "may restart", "is rotated", "must be replaced"}
			if !slices.ContainsFunc(repeats, func(part string) bool { return strings.Contains(warning, part) }) {
				t.Errorf("the apply warns: %s", warning)
			}
		}
		f.expectQuietPlan()
	}
}

func TestAnAPIServiceThatSkipsVerificationIsNoMissingTarget(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.applyYAML(f.webhook.APIServiceManifest() + "  insecureSkipTLSVerify: true\n")
	f.configureHCL(bundleOf("this", f.anyCAPEM(), bundleByService, givingUpAfter("5s")))

	result := f.apply()

	f.expectWarning(result, "insecureSkipTLSVerify")
	f.expectLacks(result.Text(), "nothing matches")
	f.expectEmptyPlan()
}

func TestAnEarlierDeadlineDoesNotFailARecreateDeploymentsNextRollout(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	deployment := f.plainServers("server", 1).Deployment()
	deployment.Spec.Strategy.Type, deployment.Spec.ProgressDeadlineSeconds = appsv1.RecreateDeploymentStrategyType, new(int32(5))
	workloads := f.createPlain(deployment)
	release := f.holdPods()
	f.configureHCL(triggerOf("this", freshRevision(), labelledWorkloads))
	first := f.startApplyUntilLogged("0 of 1 pods are available")
	// Under Recreate, a busy controller can miss that a rollout has begun, and then applies no deadline to it.
	f.check(f.cluster.Patch(f.ctx, deployment, types.StrategicMergePatchType,
		`{"status": {"conditions": [{"type": "Progressing", "reason": "ReplicaSetUpdated"}]}}`, "status"))
	result, err := first.Wait()
	f.expectFailure(result, err, "progress deadline has passed")
	edit(f, deployment, func(d *appsv1.Deployment) { d.Spec.ProgressDeadlineSeconds = new(int32(600)) })

	revision := freshRevision()
	f.configureHCL(triggerOf("this", revision, labelledWorkloads))
	apply := f.startApplyUntilLogged("0 of 1 pods are available")
	release()
	_, err = apply.Wait()

	f.check(err)
	f.expectRollouts(2, workloads...)
}

func TestAMachineWhoseClockIsAheadIssuesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	clock := f.serveWithClock()
	ca := signedBy(f.foreignCA(testcert.Options{}))
	f.configure(stack{ca: omitted, certificate: ca, bundle: omitted, restart: omitted})
	clock.setBehind(-2 * time.Hour)
	f.expectNoWrites(func() { f.expectApplyError("clock is 2h0m0s ahead", "Correct the clock") })
	clock.setBehind(-50 * time.Minute)
	f.apply()

	clock.setBehind(-2 * time.Hour)
	f.configure(stack{ca: omitted, certificate: ca + rotated(1), bundle: omitted, restart: omitted})
	f.expectNoWrites(func() { f.expectApplyError("ahead of the API server's") })
}
