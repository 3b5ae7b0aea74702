package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Shortfall is what a rollout still lacks. The zero value means that it is done.
type Shortfall struct {
	Lack Lack
	// Have and Want are counts of pods, where Lack is about one.
	Have, Want int32
}

// Lack is the kind of a [Shortfall].
type Lack string

// The kinds of shortfall, in the order that a rollout passes through them.
const (
	Unobserved    Lack = "unobserved"
	NotRestarted  Lack = "not-restarted"
	TooFewUpdated Lack = "too-few-updated"
	OldPodsRemain Lack = "old-pods-remain"
	TooFewReady   Lack = "too-few-ready"
)

// Manual is why a restart does not replace every pod by itself.
type Manual string

// The strategies that need a hand.
const (
	Paused      Manual = "paused"
	OnDelete    Manual = "on-delete"
	Partitioned Manual = "partitioned"
)

// Downtime is why a restart leaves a moment with no pod.
type Downtime string

// The strategies that cause downtime.
const (
	Recreate       Downtime = "recreate"
	NoSurge        Downtime = "no-surge"
	AllUnavailable Downtime = "all-unavailable"
)

// Progress is what a workload's spec and status say about a restart.
type Progress struct {
	Waiting Shortfall
	// Failed is set once the controller has given up.
	Failed bool
	// Manual and Downtime are empty for a plain rolling update.
	Manual   Manual
	Downtime Downtime
	// Partition is a StatefulSet's.
	Partition int32
	// Idle is set if it wants no pods, and Empty if it has none either.
	Idle, Empty bool
	// Opaque is set if the status does not tell when a rollout is done.
	Opaque bool
	// Wanted is how many pods an Opaque kind or an Argo Rollout asks for. If it does not say, it is more than any count.
	Wanted   int
	obstacle string
}

type view struct {
	Progress
	meta     metav1.ObjectMeta
	pod      corev1.PodSpec
	selector string
	argo     argoFacts
}

type workloadKind struct {
	resource
	inspect func(json.RawMessage) view
	owns    func(Workload, Pod) bool
	// restartAt is set if spec.restartAt restarts it, not an annotation.
	restartAt bool
}

var workloadKinds = []*workloadKind{
	{resource: resource{"Deployment", "apps/v1", "deployments"}, inspect: decoding(inspectDeployment),
		owns: ownsThroughReplicaSet},
	{resource: resource{"StatefulSet", "apps/v1", "statefulsets"}, inspect: decoding(inspectStatefulSet),
		owns: ownsDirectly},
	{resource: resource{"DaemonSet", "apps/v1", "daemonsets"}, inspect: decoding(inspectDaemonSet), owns: ownsDirectly},
}

func customKind(res resource) *workloadKind {
	if res.kind == "Rollout" && strings.HasPrefix(res.apiVersion, "argoproj.io/") {
		return &workloadKind{resource: res, inspect: decoding(inspectRollout), owns: ownsBySelector, restartAt: true}
	}
	return &workloadKind{resource: res, inspect: decoding(inspectCustom), owns: ownsBySelector}
}

// ParseWorkloadKind reads a kind as kubectl would. For a built-in kind it returns an empty API version.
func ParseWorkloadKind(apiVersion, name string) (version, kind string, err error) {
	for _, batch := range []resource{{"Job", "batch/v1", "jobs"}, {"CronJob", "batch/v1", "cronjobs"}} {
		if batch.isCalled(name) && (apiVersion == "" || strings.HasPrefix(apiVersion, "batch/")) {
			return "", "", errors.New("a Job or CronJob is never restarted, since each run loads the certificate afresh; " +
				"remove this workload")
		}
	}
	for _, known := range workloadKinds {
		if known.isCalled(name) && (apiVersion == "" || apiVersion == known.apiVersion) {
			return "", known.kind, nil
		}
	}
	if group, _, _ := strings.Cut(apiVersion, "/"); !strings.Contains(group, ".") {
		return "", "", fmt.Errorf("%q is not a workload kind; use Deployment, StatefulSet or DaemonSet, or set "+
			"api_version to GROUP/VERSION for an operator's kind", name)
	}
	return apiVersion, strings.TrimSpace(name), nil
}

// decoding lets a field of another type go: an operator's kind may give a familiar name any shape.
func decoding[T any](inspect func(*T) view) func(json.RawMessage) view {
	return func(raw json.RawMessage) view {
		object := new(T)
		_ = json.Unmarshal(raw, object)
		return inspect(object)
	}
}

func ownsDirectly(w Workload, pod Pod) bool {
	return pod.owner != nil && string(pod.owner.UID) == w.UID
}

// ownsBySelector is for an operator's kind, whose pods can have any owner. A Job's pods only share their labels.
func ownsBySelector(w Workload, pod Pod) bool {
	if !w.HasFindablePods() || pod.owner != nil && pod.owner.Kind == "Job" {
		return false
	}
	selector, err := labels.Parse(w.PodSelector)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}

// ownsThroughReplicaSet goes by the ReplicaSet's name, which spares a right and a request.
func ownsThroughReplicaSet(w Workload, pod Pod) bool {
	if pod.owner == nil || pod.owner.Kind != "ReplicaSet" {
		return false
	}
	// The controller cuts a name that would be too long with the hash.
	const longest = 253
	stem := strings.TrimSuffix(pod.owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	return stem == w.Name || len(pod.owner.Name) == longest && strings.HasPrefix(w.Name, stem)
}

// Finished reports whether the status shows no rollout under way.
func (p Progress) Finished() bool { return p.Waiting == Shortfall{} }

var unobserved = Shortfall{Lack: Unobserved}

// counts returns the first shortfall of a rollout.
func counts(want, updated, total, available int32) Shortfall {
	switch {
	case updated < want:
		return Shortfall{TooFewUpdated, updated, want}
	case total > updated:
		return Shortfall{Lack: OldPodsRemain, Have: total - updated}
	case available < want:
		return Shortfall{TooFewReady, available, want}
	}
	return Shortfall{}
}

// when returns value or its zero.
func when[T any](condition bool, value T) (chosen T) {
	if condition {
		return value
	}
	return chosen
}

func orOne(replicas *int32) int32 {
	setDefault(&replicas, 1)
	return *replicas
}

func scaled(value *intstr.IntOrString, total int32, roundUp bool) int {
	// A value that is absent or malformed counts as none.
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, int(total), roundUp)
	return n
}

func inspectDeployment(d *appsv1.Deployment) view {
	want, status, observed := orOne(d.Spec.Replicas), d.Status, d.Status.ObservedGeneration >= d.Generation
	p := Progress{
		Waiting: cmp.Or(when(!observed, unobserved),
			counts(want, status.UpdatedReplicas, status.Replicas, status.AvailableReplicas)),
		Manual: when(d.Spec.Paused, Paused),
		Idle:   want == 0,
		Empty:  want == 0 && status.Replicas == 0,
	}
	switch rolling := d.Spec.Strategy.RollingUpdate; {
	case rolling == nil:
		p.Downtime = Recreate
	case want == 1 && scaled(rolling.MaxSurge, want, true) == 0:
		p.Downtime = NoSurge
	case scaled(rolling.MaxUnavailable, want, false) >= int(want):
		p.Downtime = AllUnavailable
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			p.obstacle = condition.Message
		}
		// Under Recreate an earlier rollout's verdict stays until the old pods are gone and the new ones are made.
		stale := d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && status.UpdatedReplicas == 0
		if condition.Reason == "ProgressDeadlineExceeded" && observed && !p.Finished() && !stale {
			p.Failed = true
		}
	}
	return view{Progress: p, meta: d.ObjectMeta, pod: d.Spec.Template.Spec, selector: selectorText(d.Spec.Selector)}
}

// downtimeWithoutSurge is for a workload that stops up to unavailable pods, and at least one, before it starts others.
func downtimeWithoutSurge(want int32, unavailable int) Downtime {
	switch {
	case want == 1:
		return NoSurge
	case want > 1 && unavailable >= int(want):
		return AllUnavailable
	}
	return ""
}

func inspectStatefulSet(s *appsv1.StatefulSet) view {
	want, status, strategy := orOne(s.Spec.Replicas), s.Status, s.Spec.UpdateStrategy
	p := Progress{
		Waiting: cmp.Or(when(status.ObservedGeneration < s.Generation, unobserved),
			counts(want, status.UpdatedReplicas, status.Replicas, status.AvailableReplicas)),
		Manual: when(strategy.Type == appsv1.OnDeleteStatefulSetStrategyType, OnDelete),
		Idle:   want == 0,
		Empty:  want == 0 && status.Replicas == 0,
	}
	rolling := cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{})
	p.Downtime = downtimeWithoutSurge(want, scaled(rolling.MaxUnavailable, want, false))
	if rolling.Partition != nil && *rolling.Partition > 0 {
		p.Manual, p.Partition = Partitioned, *rolling.Partition
	}
	return view{Progress: p, meta: s.ObjectMeta, pod: s.Spec.Template.Spec, selector: selectorText(s.Spec.Selector)}
}

func inspectDaemonSet(d *appsv1.DaemonSet) view {
	want, status, strategy := d.Status.DesiredNumberScheduled, d.Status, d.Spec.UpdateStrategy
	p := Progress{
		Waiting: cmp.Or(when(status.ObservedGeneration < d.Generation, unobserved),
			counts(want, status.UpdatedNumberScheduled, status.CurrentNumberScheduled, status.NumberAvailable)),
		Manual: when(strategy.Type == appsv1.OnDeleteDaemonSetStrategyType, OnDelete),
	}
	rolling := strategy.RollingUpdate
	if rolling != nil && scaled(rolling.MaxSurge, want, true) == 0 {
		// Unlike the other kinds, a DaemonSet rounds maxUnavailable up.
		p.Downtime = downtimeWithoutSurge(want, scaled(rolling.MaxUnavailable, want, true))
	}
	return view{Progress: p, meta: d.ObjectMeta, pod: d.Spec.Template.Spec, selector: selectorText(d.Spec.Selector)}
}

// customWorkload has the fields that operators commonly borrow from Deployment, and an Argo Rollout's.
type customWorkload struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas    *int32                 `json:"replicas"`
		Selector    json.RawMessage        `json:"selector"`
		Template    corev1.PodTemplateSpec `json:"template"`
		RestartAt   string                 `json:"restartAt"`
		WorkloadRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"workloadRef"`
		Strategy struct {
			Canary    *argoStrategy `json:"canary"`
			BlueGreen *argoStrategy `json:"blueGreen"`
		} `json:"strategy"`
	} `json:"spec"`
	Status struct {
		// Selector is what a scale subresource reports.
		Selector          string `json:"selector"`
		RestartedAt       string `json:"restartedAt"`
		AvailableReplicas *int32 `json:"availableReplicas"`
		Phase             string `json:"phase"`
		Message           string `json:"message"`
	} `json:"status"`
}

func inspectCustom(w *customWorkload) view {
	var selector metav1.LabelSelector
	if json.Unmarshal(w.Spec.Selector, &selector) != nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		// Some kinds, like a Service, have a plain map of labels.
		if selector = (metav1.LabelSelector{}); json.Unmarshal(w.Spec.Selector, &selector.MatchLabels) != nil {
			selector.MatchLabels = nil
		}
	}
	p := Progress{Opaque: true, Wanted: math.MaxInt}
	if replicas := w.Spec.Replicas; replicas != nil {
		p.Wanted, p.Idle = int(*replicas), *replicas == 0
	}
	podSelector := cmp.Or(selectorText(&selector), w.Status.Selector)
	return view{Progress: p, meta: w.Metadata, pod: w.Spec.Template.Spec, selector: podSelector}
}
