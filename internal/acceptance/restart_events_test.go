package acceptance

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

func TestRestartOnCreateAndForNewMatchesOnlyWhereAPodIsOlderThanTheRevision(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	old := f.createPlain(f.plainServers("old", 1).Deployment(), f.plainServers("old-unlabelled", 1).Deployment())
	label := func(value string) {
		edit(f, f.plainServers("old-unlabelled", 1).Deployment(), func(d *appsv1.Deployment) { d.Labels["restart"] = value })
	}
	label("false")
	// This pod is created before the revision, but has to wait for its ConfigMap until after it.
	waiter := f.clientOf("waiter", trustVolume)
	waiter.Labels["restart"] = "true"
	f.create(waiter)
	f.eventually(func() error { return f.hasPods(f.workload("Deployment", "waiter")) })
	revision := freshRevision()
	f.create(f.trustMap("trust"))
	fresh := append(f.createPlain(f.plainServers("fresh", 1).Deployment()), f.workload("Deployment", "waiter"))
	f.awaitRollout(fresh...)

	f.configureHCL(triggerOf("this", revision, labelledWorkloads))
	created := f.apply()
	f.expectWarning(created, "may restart", f.expand("Deployment/$NS/old"))
	f.expectLacks(strings.Join(warningsOf(created), "\n"), "/waiter", "/fresh")
	f.expectRollouts(1, old[0])
	f.expectRollouts(0, append(fresh, old[1])...)

	label("true")
	fresh = append(fresh, f.createPlain(f.plainServers("later", 1).Deployment())...)
	plan := f.plan()
	f.expectContains(plan.Text(), f.expand("Deployment/$NS/old-unlabelled needs a restart"))
	f.expectWarning(plan.Result, "may restart", "old-unlabelled")
	f.expectLacks(strings.Join(warningsOf(plan.Result), "\n"), "/later", "/fresh")
	f.apply(plan.File)
	f.expectRollouts(1, old...)
	f.expectRollouts(0, fresh...)

	// One that was found by its labels just leaves.
	f.delete(waiter)
	f.expectNoWrites(func() {
		f.configureHCL(triggerOf("this", revision, labelledWorkloads, `annotation = "example.com/other"`))
		f.apply()
		f.expectMatchedObjects(restartAddress, "Deployment/$NS/fresh", "Deployment/$NS/later", "Deployment/$NS/old", "Deployment/$NS/old-unlabelled")
		f.apply("-replace=" + restartAddress)
		f.destroy()
	})
}

func TestRestartWithAnUntimedRevisionWarnsOnCreateAndActsOnChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	deployment := f.plainServers("server", 1).Deployment()
	workloads := f.createPlain(deployment)
	f.configureHCL(triggerOf("this", `"v1"`, namedWorkload("Deployment", "server", `annotation = "example.com/version"`)))
	f.expectWarning(f.apply(), f.expand("Deployment/$NS/server was not restarted"), "does not start with a time")
	f.expectRollouts(0, workloads...)

	f.configureHCL(triggerOf("this", `"v2"`, namedWorkload("Deployment", "server", `annotation = "example.com/version"`)))
	f.apply()
	f.expectRollouts(1, workloads...)
	if got := live(f, deployment).Spec.Template.Annotations; len(got) != 1 || got["example.com/version"] != "v2" {
		t.Errorf("the pod template has the annotations %v", got)
	}
	f.configureHCL(triggerOf("this", `"v2"`, namedWorkload("deploy", "server", `annotation = "example.com/version"`)))
	f.expectEmptyPlan()
}

func TestRestartAnswersARemovedAnnotationOnlyWhileAnOldPodRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	undone, replaced := f.plainServers("undone", 1).Deployment(), f.plainServers("replaced", 1).Deployment()
	workloads := f.createPlain(undone, replaced)
	revision := freshRevision()
	f.configureHCL(triggerOf("this", revision, labelledWorkloads, "wait_for_rollout = false"))
	release := f.holdPods()
	f.apply()
	f.expectRollouts(1, workloads...)
	// Its first pod never left, and now it stays.
	edit(f, undone, func(d *appsv1.Deployment) { d.Spec.Template.Annotations = nil })
	f.awaitRollout(workloads[0])
	release()
	f.awaitRollout(workloads[1])
	edit(f, replaced, func(d *appsv1.Deployment) { d.Spec.Template.Annotations[restartAnnotation] = "changed" })

	result := f.apply()
	f.expectContains(result.Text(), f.expand("Deployment/$NS/undone needs a restart"))
	if got := f.stampOn(undone) + f.stampOn(replaced); got != revision+`"changed"` {
		t.Errorf("the annotations are %s, want the revision only where an old pod ran", got)
	}
}

func TestRestartScopeIsStrict(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	unrelated := f.secretNamed("unrelated")
	unrelated.StringData = map[string]string{"ca.crt": "1"}
	f.create(unrelated, f.clientOf("client", trustVolume),
		f.clientOf("bystander", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "unrelated"}}))
	batch := f.webhook.PodTemplate()
	batch.Labels, batch.Spec.RestartPolicy = nil, corev1.RestartPolicyNever
	meta := metav1.ObjectMeta{Namespace: f.ns, Name: "batch"}
	f.create(&batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: batch}},
		&batchv1.CronJob{ObjectMeta: meta, Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: batch}}}})
	stackAt := func(ca, leaf int) stack {
		return stack{
			ca: rotated(ca), certificate: rotated(leaf),
			bundle:  validatingTarget() + configMapTarget("trust"),
			restart: workloadOf(`uses = "Secret/` + secretName + `"`),
			extra:   triggerOf("clients", "webhooktls_ca_bundle.this.revision", workloadOf(`uses = "ConfigMap/trust"`)),
		}
	}
	expect := func(servers, clients int) {
		t.Helper()
		f.expectRollouts(servers)
		f.expectRollouts(clients, f.workload("Deployment", "client"))
		f.expectRollouts(0, f.workload("Deployment", "bystander"))
	}
	f.install(stackAt(0, 0))
	expect(0, 0)

	f.configure(stackAt(0, 1))
	f.expectLacks(strings.Join(warningsOf(f.apply()), "\n"), "/client", "/bystander")
	expect(1, 0)

	f.configure(stackAt(1, 1))
	plan := f.plan()
	f.expectWarning(plan.Result, "may restart", f.expand("Deployment/$NS/webhook"))
	f.expectWarning(plan.Result, "may restart", f.expand("Deployment/$NS/client"))
	f.applyUnderProber(plan.File)
	expect(2, 1)

	edit(f, unrelated, func(s *corev1.Secret) { s.Data["ca.crt"] = []byte("2") })
	f.expectEmptyPlan()
	if touched := f.requests().Where(func(r testcluster.Request) bool { return strings.HasSuffix(r.Resource, "jobs") }); len(touched) > 0 {
		t.Errorf("Jobs or CronJobs were touched: %v", touched)
	}
}

func TestNoOpPlanOfTheMainJobMakesFiveRequestsBesideTheSharedListingsAndOneForEachPod(t *testing.T) {
	eachWay(t, bothWays, func(f *fixture, w way) {
		// All webhooks of a plan share the listings of the four kinds of caller.
		want := 5 + 4
		if w.asks {
			want += int(f.webhook.Replicas)
		}
		for generation, moment := range []string{"the first apply", "a rotation"} {
			f.install(stack{ca: rotated(generation)})
			if requests := f.requestsDuring(func() { f.expectEmptyPlan() }); len(requests) != want || len(requests.Writes()) > 0 {
				f.t.Errorf("after %s, want %d reads, got %v", moment, want, requests)
			}
		}
	}, withReplicas(1))
}
