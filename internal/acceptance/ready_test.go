package acceptance

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const (
	readyAddress = "webhooktls_ready.this"
	// probedManifest is an object that the fixture's webhook sees.
	probedManifest = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ready\n  labels: {" + testcluster.ProbeLabel + ": 'true'}\n"
)

// readyWith is the gate for the fixture's webhook. manifest may be empty.
func readyWith(manifest, limit string) string {
	body := fmt.Sprintf("timeouts {\ncreate = %[1]q\nupdate = %[1]q\n}\n", limit)
	if manifest != "" {
		body += fmt.Sprintf("dry_run_manifest = %q\n", manifest)
	}
	return renderBlock(`resource "webhooktls_ready" "this"`, body, `namespace = "$NS"`, `service_name = "`+webhookName+`"`)
}

// awaitOutput waits until a running command has printed part.
func (f *fixture) awaitOutput(command *cli.Command, part string) {
	f.t.Helper()
	f.eventually(func() error {
		if !strings.Contains(command.Output(), part) {
			return fmt.Errorf("%q is missing from:\n%s", part, command.Output())
		}
		return nil
	})
}

func TestReadySaysAtTheTimeoutWhatWasLacking(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	lacks := func(manifest string, parts ...string) {
		t.Helper()
		f.configureHCL(readyWith(manifest, "3s"))
		f.expectApplyError(append(parts, "The webhook is not ready", "after 3s", "-parallelism")...)
	}
	lacks("", f.expand("no pod behind Service/$NS/webhook is ready; Secret/$NS/webhook-tls, which Pod/"))

	f.installForeignTLS(testcert.Options{})
	edit(f, f.webhook.Validating(), func(v *validatingConfig) { v.Webhooks[0].ClientConfig.Service.Path = new(testcluster.DenyPath) })
	f.awaitFailedAdmissions()
	lacks(probedManifest, "dry_run_manifest is not admitted", testcluster.DenyMessage)
	lacks(`{"apiVersion": "example.org/v1", "kind": "Gadget", "metadata": {"name": "a"}}`, "serves no kind Gadget in example.org/v1")
}

func TestReadyHoldsBackWhatDependsOnTheModule(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.check(f.workspace.CopyFrom("examples/modules/webhook-tls", "webhook-tls"))
	config := fmt.Sprintf(`module "tls" {
  source           = "./webhook-tls"
  namespace        = "$NS"
  service_name     = "webhook"
  secret_name      = "webhook-tls"
  restart          = false
  release          = { revision = 1 }
  wait_until_ready = true
  dry_run_manifest = %q
}
resource "terraform_data" "admitted" {
  depends_on = [module.tls.ready]
}`, probedManifest)
	f.configureHCL(strings.Replace(config, "wait_until_ready = true", "", 1))
	f.expectCommandError("plan", "dry_run_manifest has no effect without wait_until_ready")

	f.configureHCL(config)
	f.workspace.Env["TF_LOG_PROVIDER"] = "INFO"
	release := f.holdPods()
	apply := f.startApply()
	f.awaitOutput(apply, "Waiting: no pod behind")
	f.expectLacks(apply.Output(), "terraform_data.admitted: Creating")
	release()
	result, err := apply.Wait()
	f.check(err)
	if tally := f.cluster.Probe(f.ctx, f.ns, 2); !tally.Clean() {
		t.Fatalf("admissions right after the apply: %s", tally)
	}
	f.expectLacks(result.Stdout, "with module.tls."+readyAddress)
	if f.exists(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.ns, Name: "ready"}}) {
		t.Error("the dry run stored its object")
	}
	f.expectEmptyPlan()

	f.configureHCL(strings.Replace(config, "revision = 1", "revision = 2", 1))
	if got := f.plan().action("module.tls." + readyAddress + "[0]"); got != "update" {
		t.Errorf("after an upgrade the gate's plan is %s, want update", got)
	}
}

func TestReadyWorksUnderTheDiscoveryRolesWithoutAskingPods(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	roles := f.bindExampleRoles("discovery")
	s := stack{bundle: bundleByService, restart: workloadOf(`uses = "Secret/` + secretName + `"`), extra: f.snippets("resources/webhooktls_ready/resource.tf")}
	roles.run(s)
	f.awaitAdmissions()

	f.workspace.Env["KUBE_CONFIG_PATH"] = roles.applier.Kubeconfig
	s.provider, s.ca = "probe_pods = false", rotated(1)
	f.configure(s)
	requests := f.requestsDuring(func() { f.expectContains(f.applyUnderProber().Text(), readyAddress+": Modifications complete") })
	if len(requests.Where(testcluster.Request.IsPortForward)) > 0 {
		t.Errorf("pods were asked: %v", requests)
	}
}

func TestReadyDryRunsAnyKindAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, _ := f.installForeignTLS(testcert.Options{})
	f.applyYAML(f.webhook.CRDManifest() + "        caBundle: " + inBase64(ca.CertPEM))
	for resource, manifest := range map[string]string{
		"widgets":    `{"apiVersion": "` + f.webhook.Group() + `/v2", "kind": "Widget", "metadata": {"generateName": "try-"}}`,
		"namespaces": "---\n# Its name is taken.\n{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}\n---\n",
	} {
		f.configureHCL(readyWith(manifest, "1m"))
		requests := f.requestsDuring(func() { f.apply() })
		if len(requests.Writes()) > 0 || len(requests.Where(func(r testcluster.Request) bool { return r.Verb == "create" && r.Resource == resource })) == 0 {
			t.Errorf("want dry runs of %s, and no write: %v", resource, requests)
		}
	}
}

func TestReadyRefusesAtOnceWhatWaitingCannotMendAndQuotesNoSecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.installForeignTLS(testcert.Options{})
	const password = "correct-horse-battery"
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: try}\n"
	f.configureHCL(readyWith(secret+"stringData: {a: *"+password+"}", "1h"))
	output := f.expectCommandError("validate", "dry_run_manifest: it is not valid YAML or JSON").Output
	// The API server quotes a key that it refuses.
	f.configureHCL(readyWith(secret+"stringData: {'"+password+"!': b}", "1h"))
	output += f.expectApplyError("The dry run is refused", "422", "withheld").Output
	f.expectLacks(output, password)

	f.connectAs(f.newIdentity("reader", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list"}}))
	f.configureHCL(readyWith(probedManifest, "1h"))
	f.expectApplyError("The dry run is refused", "create configmaps in namespace "+f.ns)
	f.connectAs(f.newIdentity("nobody"))
	f.configureHCL(readyWith("", "1h"))
	f.expectApplyError("without the permission to get services in namespace " + f.ns)

	result, err := f.workspace.Run(f.ctx, "import", "-no-color", readyAddress, f.key())
	f.expectFailure(result, err, "No import is needed")
}

func TestReadyWarnsWhenItCouldSeeNoCertificate(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), readingSecret)
	f.installForeignTLS(testcert.Options{})
	f.connection += "\nprobe_pods = false"
	f.configureHCL(readyWith("", "1m"))
	f.expectWarning(f.apply(), "probe_pods is false", "Set dry_run_manifest")

	// Only the dry run can see this fault. An update that fails is still owed.
	f.setCABundle(f.anyCAPEM())
	f.awaitFailedAdmissions()
	f.configureHCL(readyWith(probedManifest, "3s"))
	f.expectApplyError("could not call the webhook validate.example.com", "unknown authority")
	f.plan().expectUpdates(readyAddress)
}
