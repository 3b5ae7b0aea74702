package acceptance

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// No real operator runs here. Each kind is a small CRD with the real one's field
// names, its pods belong to a Deployment, and the test plays the controller.

const (
	anyFields = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
	// prometheusFields, like the real schema, drops what it does not know.
	prometheusFields = "{type: object, properties: {status: " + anyFields + ", spec: {type: object, properties: {podMetadata: " + anyFields + "}}}}"
)

// createCustom creates a CRD and one object of it, whose spec and status are body.
func (f *fixture) createCustom(apiVersion, kind, plural, schema, name, body string) *unstructured.Unstructured {
	f.t.Helper()
	group, version, _ := strings.Cut(apiVersion, "/")
	f.applyYAML(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[1]s}
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: %[5]s}}]
`, plural, group, kind, version, schema))
	f.eventually(func() error {
		return f.cluster.ApplyYAML(f.ctx, "owner", f.ns, fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s", apiVersion, kind, name, body))
	})
	return testcluster.Ref(apiVersion, kind, f.ns, name)
}

func (f *fixture) customField(object *unstructured.Unstructured, path ...string) string {
	f.t.Helper()
	value, _, err := unstructured.NestedString(live(f, object).Object, path...)
	f.check(err)
	return value
}

// operatorExample is an example of the restart trigger, with this revision and nothing to depend on.
func (f *fixture) operatorExample(file, revision string) string {
	return strings.NewReplacer(
		"webhooktls_certificate.this.revision", revision, "webhooktls_ca_bundle.clients.revision", revision, "webhooktls_ca_bundle.this", "",
	).Replace(f.snippets("resources/webhooktls_restart_trigger/" + file))
}

func TestRestartGoesThroughAnOperatorAndWaitsForItsPods(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	pods := f.plainServers("pods", 2).Deployment()
	workloads := f.createPlain(pods)
	prometheus := f.createCustom("monitoring.coreos.com/v1", "Prometheus", "prometheuses", prometheusFields, "main", "spec: {}\nstatus: {selector: app=pods}")
	operate := func() {
		stamp := f.customField(prometheus, "spec", "podMetadata", "annotations", restartAnnotation)
		edit(f, pods, func(d *appsv1.Deployment) { d.Spec.Template.Annotations = map[string]string{restartAnnotation: stamp} })
	}
	revision := freshRevision()
	f.configureHCL(triggerOf("prometheus", revision, namedWorkload("prometheuses", "main", `api_version = "monitoring.coreos.com/v1"`)))
	f.expectApplyError("did not keep the annotation", "annotations_path")

	f.configureHCL(f.operatorExample("operator.tf", revision))
	apply := f.startApplyUntilLogged("has not been replaced by its operator")
	operate()
	_, err := apply.Wait()
	f.check(err)
	f.expectRolledOut(revision, workloads...)
	f.expectMatchedObjects("webhooktls_restart_trigger.prometheus", "Prometheus/$NS/main")

	// A retry must still wait for the old pods, though this revision does not tell their age.
	nextSecond()
	f.configureHCL(f.operatorExample("operator.tf", `"v2"`))
	apply = f.startApplyUntilLogged("has not been replaced by its operator")
	f.check(apply.Interrupt())
	result, err := apply.Wait()
	f.expectFailure(result, err, "interrupted")
	apply = f.startApplyUntilLogged("has not been replaced by its operator")
	operate()
	_, err = apply.Wait()
	f.check(err)
	f.expectRolledOut(`"v2"`, workloads...)
}

func TestRestartWarnsOfAKindWhosePodsCannotBeFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	thing := f.createCustom(f.ns+".example.com/v1", "Thing", "things", anyFields, "server", "spec: {}")
	block := namedWorkload("Thing", "server", `api_version = "$NS.example.com/v1"`)
	f.configureHCL(triggerOf("this", pastRevision, block))
	f.expectNoWrites(func() { f.expectWarning(f.apply(), "was not restarted", "its pods cannot be found") })

	revision := freshRevision()
	f.configureHCL(triggerOf("this", revision, block))
	f.expectWarning(f.apply(), "has the new revision", "not waited for")
	if got := strconv.Quote(f.customField(thing, "spec", "template", "metadata", "annotations", restartAnnotation)); got != revision {
		t.Errorf("the annotation is %s, want %s", got, revision)
	}
}

func TestRestartOfAnArgoRolloutSetsRestartAtAndStartsNoRelease(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.createPlain(f.plainServers("pods", 2).Deployment())
	rollout := f.createCustom("argoproj.io/v1alpha1", "Rollout", "rollouts", anyFields, webhookName,
		"spec: {replicas: 2, selector: {matchLabels: {app: pods}}, template: {metadata: {labels: {app: pods}}}}\nstatus: {phase: Healthy, availableReplicas: 2}")
	template := func() string {
		field, _, _ := unstructured.NestedMap(live(f, rollout).Object, "spec", "template")
		return fmt.Sprint(field)
	}
	report := func(status string) {
		f.check(f.cluster.Patch(f.ctx, rollout, types.MergePatchType, `{"status":{`+status+`}}`))
	}
	before, revision := template(), freshRevision()
	f.configureHCL(f.operatorExample("argo-rollout.tf", revision))
	apply := f.startApplyUntilLogged("status.restartedAt has not reached spec.restartAt")
	restartAt := f.customField(rollout, "spec", "restartAt")
	pods, err := f.cluster.Pods(f.ctx, f.workload("Deployment", "pods"))
	f.check(err)
	for _, pod := range pods {
		if created := pod.CreationTimestamp.UTC().Format(time.RFC3339); restartAt <= created {
			t.Errorf("restartAt is %s, which spares a pod from %s", restartAt, created)
		}
	}
	// The old pods are gone and no new one is available: the controller leaves that count out.
	report(`"phase":"Progressing","availableReplicas":null,"restartedAt":"` + restartAt + `"`)
	f.eventually(func() error {
		if output := apply.Output(); !strings.Contains(output, "0 of 2 pods are available") {
			return fmt.Errorf("the apply does not wait for the new pods:\n%s", output)
		}
		return nil
	})
	report(`"phase":"Healthy","availableReplicas":2`)
	_, err = apply.Wait()
	f.check(err)
	if after := template(); after != before {
		t.Errorf("the pod template went from %s to %s, which would start a release", before, after)
	}
	f.expectEmptyPlan()

	rolloutWithWorkloadRefRestartsInPlaceOfItsDeployment(f.fork())
}
