package acceptance

import (
	"fmt"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// addonRelease installs testdata/charts/addon. Nothing but the namespace orders it after the Secret.
const addonRelease = requiredProviders + `
variable "name" { default = "webhook" }
variable "secret" { default = "mounted" }
variable "timeout" { default = 120 }

module "tls" {
  source = "../modules/webhook-tls"

  namespace         = "$NS"
  create_namespace  = true
  service_name      = var.name
  secret_name       = "${var.name}-tls"
  helm_release_name = var.secret == "rendered" ? var.name : null
  release_inputs    = { secret = var.secret }
  release           = { revision = helm_release.this.metadata.revision }
}

resource "helm_release" "this" {
  name             = var.name
  namespace        = module.tls.namespace
  create_namespace = true
  chart            = "${path.module}/chart"
  values           = [yamlencode({ secret = var.secret })]
  timeout          = var.timeout
  atomic           = true
}
`

// watchAgain is what the guide gives for a retry whose inputs have not changed.
const watchAgain = "-replace=module.tls.webhooktls_ca_bundle.before_release[0]"

// newAddon begins in a folder with addonRelease, whose namespace does not exist yet.
func newAddon(t *testing.T, releases ...string) *example {
	t.Helper()
	e := newExample(t, "addon")
	e.ns += "-new"
	e.webhook.Namespace = e.ns
	e.check(e.workspace.CopyFrom("internal/acceptance/testdata/charts/addon", "chart"))
	e.writeFile("main.tf", addonRelease)
	for _, name := range releases {
		e.deleteAtEnd(testcluster.Ref("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", e.ns+"-"+name))
	}
	return e
}

func TestAwkwardChartsInstallInOneApplyIntoANewNamespace(t *testing.T) {
	t.Parallel()
	for _, secret := range []string{"mounted", "rendered", "looked-up"} {
		t.Run("its Secret is "+secret, func(t *testing.T) {
			t.Parallel()
			e := newAddon(t, webhookName)
			e.setVariable("secret", secret)

			e.apply()

			e.awaitRollout(e.workload("Deployment", webhookName+"-worker"))
			e.awaitAdmissions()
			e.expectRollouts(0)
			e.expectEmptyPlan()
		})
	}
}

// The targeted apply leaves the state of a failed install. The failure after it is the
// control for the test above: with no watch, the worker's pod is never admitted.
func TestRetryOfAFirstInstallIsWatchedOnceTheBundleIsReplaced(t *testing.T) {
	t.Parallel()
	e := newAddon(t, webhookName)
	e.apply("-target=module.tls.webhooktls_ca_bundle.before_release")
	e.setVariable("timeout", "5")
	e.expectApplyError("context deadline exceeded")

	e.setVariable("timeout", "120")
	e.apply(watchAgain)

	e.awaitAdmissions()
	e.expectEmptyPlan()
}

// Each release holds one of Terraform's ten slots until its webhook works.
func TestTwentyReleasesDoNotStarveEachOther(t *testing.T) {
	t.Parallel()
	var names []string
	for i := range 20 {
		names = append(names, "addon-"+strconv.Itoa(i))
	}
	e := newAddon(t, names...)
	e.enter("twenty")
	e.writeFile("main.tf", `module "addon" {
  source   = "../addon"
  for_each = toset([for i in range(20) : "addon-${i}"])
  name     = each.key
}`)

	e.expectOneWatchForEachKind(e.requestsDuring(func() { e.apply() }))

	// A probe passes through all twenty webhooks.
	e.awaitAdmissions()
	e.expectEmptyPlan()
}

func TestModuleServesOneReleaseThoughAnotherFails(t *testing.T) {
	t.Parallel()
	e := newExample(t, "shared-ca")
	failing := newFixture(t, bareNamespace)
	failing.deleteAtEnd(failing.webhook.Validating())
	obstacle := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: failing.ns, Name: webhookName}}
	failing.create(obstacle)
	e.setVariable("namespaces", fmt.Sprintf("[%q, %q]", e.ns, failing.ns))

	e.expectApplyError("cannot be imported into the current release")
	e.awaitAdmissions()

	failing.delete(obstacle)
	e.applyUnderProber()
	failing.awaitAdmissions()
	e.expectEmptyPlan()
}

func TestUpgradeThatDropsCABundleAndTimesOutLeavesTheWebhookWorking(t *testing.T) {
	t.Parallel()
	e := newModuleAroundRelease(t)
	e.apply()
	e.setVariable("values", fmt.Sprintf("{tls: {caBundle: %q}}", e.caBundle()))
	e.apply()
	e.awaitAdmissions()

	release := e.holdPods()
	e.writeFile("override.tf", `resource "helm_release" "webhook" { timeout = 5 }`)
	e.setVariable("values", "{image: example.com/webhook:2}")
	// Helm compares with the last release that succeeded, so the retry drops the field again.
	for _, args := range [][]string{nil, {watchAgain}} {
		writes := e.requestsDuring(func() {
			result, err := e.tryApply(args...)
			e.expectFailure(result, err, "context deadline exceeded")
		}).Writes()
		if len(writes) != 1 {
			t.Fatalf("apply %v: want one write, to put the caBundle back, got %v", args, writes)
		}
		e.expectBundleInStep()
		e.awaitAdmissions()
	}

	release()
	e.writeFile("override.tf", "")
	e.apply(watchAgain)
	e.awaitAdmissions()
	e.expectEmptyPlan()
}
