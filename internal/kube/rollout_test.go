package kube

import (
	"encoding/json"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// inspectAs reads a workload of generation 2.
func inspectAs(kind, spec, status string) view {
	k := customKind(resource{kind: kind, apiVersion: "argoproj.io/v1alpha1"})
	for _, builtIn := range workloadKinds {
		if builtIn.kind == kind {
			k = builtIn
		}
	}
	return k.inspect(json.RawMessage(fmt.Sprintf(`{"metadata": {"generation": 2}, "spec": {%s}, "status": {%s}}`, spec, status)))
}

func TestRolloutIsDoneOnlyWhenAllPodsAreNewAndAvailable(t *testing.T) {
	const (
		two       = `"replicas": 2`
		restarted = two + `, "restartAt": "2030-01-01T00:00:00Z"`
	)
	replicas := func(observed, total, updated, available int) string {
		return fmt.Sprintf(`"observedGeneration": %d, "replicas": %d, "updatedReplicas": %d, "availableReplicas": %d`, observed, total, updated, available)
	}
	nodes := func(observed, updated, available int) string {
		return fmt.Sprintf(`"observedGeneration": %d, "desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": %d, "numberAvailable": %d`,
			observed, updated, available)
	}
	for _, c := range []struct {
		kind, spec, status string
		waiting            Shortfall
	}{
		{"Deployment", two, replicas(1, 2, 2, 2), unobserved},
		{"Deployment", two, replicas(2, 3, 1, 2), Shortfall{TooFewUpdated, 1, 2}},
		{"Deployment", two, replicas(2, 3, 2, 2), Shortfall{Lack: OldPodsRemain, Have: 1}},
		{"Deployment", two, replicas(2, 2, 2, 1), Shortfall{TooFewReady, 1, 2}},
		{"Deployment", two, replicas(2, 2, 2, 2), Shortfall{}},
		{"Deployment", "", replicas(2, 0, 0, 0), Shortfall{TooFewUpdated, 0, 1}},
		{"Deployment", `"replicas": 0`, replicas(2, 1, 0, 1), Shortfall{Lack: OldPodsRemain, Have: 1}},
		{"StatefulSet", two, replicas(1, 2, 2, 2), unobserved},
		{"StatefulSet", two, replicas(2, 2, 1, 2), Shortfall{TooFewUpdated, 1, 2}},
		{"StatefulSet", two, replicas(2, 2, 2, 1), Shortfall{TooFewReady, 1, 2}},
		{"StatefulSet", two, replicas(2, 2, 2, 2), Shortfall{}},
		{"DaemonSet", "", nodes(1, 2, 2), unobserved},
		{"DaemonSet", "", nodes(2, 1, 2), Shortfall{TooFewUpdated, 1, 2}},
		{"DaemonSet", "", nodes(2, 2, 1), Shortfall{TooFewReady, 1, 2}},
		{"DaemonSet", "", nodes(2, 2, 2), Shortfall{}},
		{"DaemonSet", "", `"observedGeneration": 2`, Shortfall{}},
		{"Rollout", restarted, `"phase": "Healthy", "availableReplicas": 2`, Shortfall{Lack: NotRestarted}},
		{"Rollout", restarted, `"restartedAt": "2029-01-01T00:00:00Z", "availableReplicas": 2`, Shortfall{Lack: NotRestarted}},
		{"Rollout", restarted, `"restartedAt": "2030-01-01T00:00:00Z", "phase": "Progressing"`, Shortfall{TooFewReady, 0, 2}},
		// Unlike the built-in kinds', a Rollout's observedGeneration is a string.
		{"Rollout", restarted, `"observedGeneration": "2", "restartedAt": "2030-01-01T00:00:00Z", "phase": "Healthy", "availableReplicas": 2`, Shortfall{}},
	} {
		if got := inspectAs(c.kind, c.spec, c.status).Waiting; got != c.waiting {
			t.Errorf("%+v: it waits for %v", c, got)
		}
	}
}

func TestAnEarlierRolloutsDeadlineDoesNotFailOurs(t *testing.T) {
	for observed, want := range map[int]bool{1: false, 2: true} {
		status := fmt.Sprintf(`"observedGeneration": %d, "conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]`, observed)
		if got := inspectAs("Deployment", "", status).Failed; got != want {
			t.Errorf("with generation %d of 2 observed, failed is %t", observed, got)
		}
	}
}

func TestStrategiesThatNeedAHandOrCauseDowntimeAreNamed(t *testing.T) {
	rolling := func(replicas int, surge, unavailable string) string {
		return fmt.Sprintf(`"replicas": %d, "strategy": {"rollingUpdate": {"maxSurge": %s, "maxUnavailable": %s}}`, replicas, surge, unavailable)
	}
	for _, c := range []struct {
		kind, spec string
		manual     Manual
		downtime   Downtime
	}{
		{"Deployment", rolling(1, `"25%"`, `"25%"`), "", ""},
		{"Deployment", rolling(2, "0", "1"), "", ""},
		{"Deployment", rolling(1, `"0%"`, "1"), "", NoSurge},
		{"Deployment", rolling(3, "1", `"100%"`), "", AllUnavailable},
		{"Deployment", `"replicas": 3, "strategy": {"type": "Recreate"}`, "", Recreate},
		{"Deployment", rolling(2, "1", "0") + `, "paused": true`, Paused, ""},
		{"StatefulSet", `"replicas": 1`, "", NoSurge},
		{"StatefulSet", `"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 0}}`, "", ""},
		{"StatefulSet", `"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}`, Partitioned, ""},
		{"StatefulSet", `"replicas": 2, "updateStrategy": {"type": "OnDelete"}`, OnDelete, ""},
		{"DaemonSet", `"updateStrategy": {"type": "OnDelete"}`, OnDelete, ""},
		{"DaemonSet", `"updateStrategy": {"rollingUpdate": {"maxSurge": 0}}`, "", NoSurge},
		{"DaemonSet", `"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}`, "", ""},
		{"Rollout", `"replicas": 1`, "", NoSurge},
	} {
		if got := inspectAs(c.kind, c.spec, `"desiredNumberScheduled": 1`); got.Manual != c.manual || got.Downtime != c.downtime {
			t.Errorf("%+v: manual is %q, and downtime %q", c, got.Manual, got.Downtime)
		}
	}
}

func TestAWorkloadThatMayStopAllItsPodsAtOnceHasDowntime(t *testing.T) {
	updating := func(unavailable string) string {
		return `"replicas": 3, "updateStrategy": {"rollingUpdate": {"maxUnavailable": ` + unavailable + `}}`
	}
	for _, c := range []struct {
		kind, spec string
		want       Downtime
	}{
		{"StatefulSet", updating(`"100%"`), AllUnavailable},
		{"StatefulSet", updating("3"), AllUnavailable},
		{"StatefulSet", updating(`"99%"`), ""},
		{"StatefulSet", updating("2"), ""},
		{"StatefulSet", `"replicas": 0`, ""},
		{"DaemonSet", updating(`"100%"`), AllUnavailable},
		{"DaemonSet", updating("5"), AllUnavailable},
		{"DaemonSet", updating(`"70%"`), AllUnavailable},
		{"DaemonSet", updating(`"60%"`), ""},
		{"Rollout", `"replicas": 3, "strategy": {"canary": {"maxUnavailable": "100%"}}`, AllUnavailable},
		{"Rollout", `"replicas": 3, "strategy": {"blueGreen": {"maxUnavailable": 3}}`, AllUnavailable},
		{"Rollout", `"replicas": 3, "strategy": {"canary": {}}`, ""},
	} {
		if got := inspectAs(c.kind, c.spec, `"desiredNumberScheduled": 3`).Downtime; got != c.want {
			t.Errorf("%+v: the downtime is %q", c, got)
		}
	}
}

func TestAnOperatorsKindRunsOnlyThePodsOfItsSelector(t *testing.T) {
	for _, c := range []struct {
		selector, owner string
		want            bool
	}{
		{"app=web", "ReplicaSet", true},
		{"app=other", "ReplicaSet", false},
		{"", "ReplicaSet", false},
		{"app=web", "Job", false},
	} {
		for _, kind := range []string{"Rollout", "Thing"} {
			w := Workload{PodSelector: c.selector, kind: customKind(resource{kind: kind, apiVersion: "argoproj.io/v1alpha1"})}
			pod := Pod{owner: &metav1.OwnerReference{Kind: c.owner}, Labels: map[string]string{"app": "web"}}
			if got := w.Runs(pod); got != c.want {
				t.Errorf("%+v: a %s runs the pod: %t", c, kind, got)
			}
		}
	}
}

func TestAnOperatorsPodsAreFoundByAnyUsualSelector(t *testing.T) {
	for _, c := range []struct{ spec, status, want string }{
		{`"selector": {"matchLabels": {"app": "a"}}`, "", "app=a"},
		{`"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}`, "", "app"},
		{`"selector": {"app": "a"}`, "", "app=a"},
		{"", `"selector": "app=a"`, "app=a"},
		{`"replicas": "many", "selector": {"app": "a"}`, "", "app=a"},
		{`"selector": {}`, "", ""},
		{`"selector": "something else"`, `"selector": {"app": "a"}`, ""},
	} {
		if got := inspectAs("Thing", c.spec, c.status).selector; got != c.want {
			t.Errorf("%+v: the selector is %q", c, got)
		}
	}
}

func TestADeploymentDoesNotClaimPodsThatOnlyShareItsLabels(t *testing.T) {
	for _, c := range []struct {
		owner *metav1.OwnerReference
		want  bool
	}{
		{&metav1.OwnerReference{Kind: "ReplicaSet", Name: "web-abc"}, true},
		{&metav1.OwnerReference{Kind: "ReplicaSet", Name: "web-canary-abc"}, false},
		{&metav1.OwnerReference{Kind: "Job", Name: "web-abc"}, false},
		{nil, false},
	} {
		if got := ownsThroughReplicaSet(Workload{Ref: Ref{Name: "web"}}, Pod{owner: c.owner, Labels: map[string]string{"pod-template-hash": "abc"}}); got != c.want {
			t.Errorf("a pod of %v is claimed: %t", c.owner, got)
		}
	}
}
