package acceptance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// moduleAroundRelease takes the place of main.tf in examples/helm-release.
const moduleAroundRelease = `
module "tls" {
  source = "../modules/webhook-tls"

  namespace      = var.namespace
  service_name   = "webhook"
  secret_name    = "webhook-tls"
  release_inputs = { values = var.values }
  release        = { revision = helm_release.webhook.metadata.revision }
}

resource "helm_release" "webhook" {
  name      = "webhook"
  namespace = module.tls.namespace
  chart     = "../charts/webhook"
  values    = [yamlencode({ tls = { secretName = module.tls.secret_name } }), var.values]
}
`

func newModuleAroundRelease(t *testing.T) *example {
	t.Helper()
	e := newExample(t, "helm-release")
	e.writeFile("main.tf", moduleAroundRelease)
	return e
}

func TestModuleRepairsTargetsBeforeAndAfterTheRelease(t *testing.T) {
	t.Parallel()
	e := newModuleAroundRelease(t)
	e.expectLacks(e.apply().Text(), "will fail", "may restart")
	e.awaitAdmissions()
	bundle := e.caBundle()

	// The chart's ConfigMap passes through the webhook, so this upgrade needs the repair first.
	e.setCABundle("")
	e.awaitFailedAdmissions()
	e.setVariable("values", fmt.Sprintf("{logLevel: debug, tls: {caBundle: %q}}", bundle))
	e.apply()
	e.awaitAdmissions()

	// All is well when this is planned. Then Helm deletes the caBundle that it no longer renders.
	e.setVariable("values", "{logLevel: debug}")
	if writes := e.requestsDuring(func() { e.apply() }).Writes(); len(writes) != 1 {
		t.Fatalf("want one write, to put the caBundle back, got %v", writes)
	}
	e.awaitAdmissions()
	e.expectBundleInStep()
	e.expectRollouts(0)
	e.expectEmptyPlan()
}

func TestModuleRotatesEveryReleaseUnderASharedCA(t *testing.T) {
	t.Parallel()
	e := newExample(t, "shared-ca")
	other := newFixture(t, bareNamespace)
	other.deleteAtEnd(other.webhook.Validating())
	e.setVariable("namespaces", fmt.Sprintf("[%q, %q]", e.ns, other.ns))
	e.apply()
	e.awaitAdmissions()
	other.awaitAdmissions()

	other.underProber(func() { e.rotateTo(2) })

	for _, f := range []*fixture{e.fixture, other} {
		f.expectRollouts(1)
		f.check(f.verifyChain(f.secretValue("tls.crt"), e.attribute("webhooktls_ca.shared", "cert_pem")))
	}
	e.expectEmptyPlan()
}

// moduleForEach calls the module for webhooks that something else installed.
const moduleForEach = `
module "tls" {
  source   = "./webhook-tls"
  for_each = toset(%s)

  namespace            = each.key
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = %d }
}

output "targets" {
  value = module.tls["$NS"].targets
}

output "workloads" {
  value = module.tls["$NS"].workloads
}
`

func TestModuleFindsTheTargetsAndWorkloadsOfEachInstance(t *testing.T) {
	t.Parallel()
	f, other := newFixture(t), newFixture(t)
	f.create(f.webhook.Mutating())
	f.applyYAML(f.webhook.CRDManifest())
	worker := testcluster.Webhook{Namespace: f.ns, Name: "worker", SecretName: secretName, Replicas: 1}
	unrelated := testcluster.Webhook{Namespace: f.ns, Name: "unrelated", SecretName: "unrelated-tls"}
	f.create(worker.StatefulSet(), unrelated.Deployment())
	f.check(f.workspace.CopyFrom("examples/modules/webhook-tls", "webhook-tls"))
	namespaces := fmt.Sprintf("[%q, %q]", f.ns, other.ns)

	f.configureHCL(fmt.Sprintf(moduleForEach, namespaces, 1))
	f.apply()
	f.awaitRollout(f.workload("Deployment", webhookName), f.workload("StatefulSet", worker.Name))
	f.awaitAdmissions()
	other.awaitAdmissions()
	for name, want := range map[string][]string{
		"targets": {
			"CustomResourceDefinition/widgets." + f.webhook.Group(),
			"MutatingWebhookConfiguration/" + f.ns,
			"ValidatingWebhookConfiguration/" + f.ns,
		},
		"workloads": {"Deployment/" + f.ns + "/webhook", "StatefulSet/" + f.ns + "/worker"},
	} {
		if got := outputAs[[]string](f, name); !slices.Equal(got, want) {
			t.Errorf("%s = %v, want %v", name, got, want)
		}
	}
	if f.bundleHas(other.caBundle(), f.caBundle()) {
		t.Error("two instances have the same CA")
	}

	f.configureHCL(fmt.Sprintf(moduleForEach, namespaces, 2))
	other.underProber(func() { f.applyUnderProber() })

	f.check(f.cluster.ProbeConversion(f.ctx, f.webhook))
	f.expectRollouts(1, f.workload("Deployment", webhookName), f.workload("StatefulSet", worker.Name), other.workload("Deployment", webhookName))
	f.expectRollouts(0, f.workload("Deployment", unrelated.Name))
	f.expectEmptyPlan()
}

// The module checks its targets twice in one apply. The second check has nothing
// to add, and must still keep the CA that the pods serve under until they restart.
func TestModuleKeepsAForeignCAUntilThePodsHaveLeftIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.check(f.workspace.CopyFrom("examples/modules/webhook-tls", "webhook-tls"))
	f.configureHCL(fmt.Sprintf(moduleForEach, `["$NS"]`, 1))
	f.apply()
	f.awaitRollout()

	ca := f.foreignCA(testcert.Options{})
	f.overwriteSecret(tlsData(ca, f.foreignLeaf(ca, testcert.Options{})))
	f.setCABundle(ca.CertPEM)
	f.restartPods()
	f.awaitAdmissions()

	f.converge(3)

	f.expectRollouts(2)
	if f.bundleHas(f.caBundle(), ca.CertPEM) {
		t.Error("the foreign CA is still trusted")
	}
}

// Not named TestModule, which the version matrix runs: Terraform 1.5 has no `terraform test`.
func TestTerraformTestPassesOnTheModule(t *testing.T) {
	t.Parallel()
	e := newExample(t, "modules/webhook-tls", withCLI(cli.Terraform))
	delete(e.workspace.Env, "TF_VAR_namespace")

	result := e.run("test", "-no-color")

	e.expectContains(result.Text(), "lifecycle.tftest.hcl... pass", "options.tftest.hcl... pass")
}
