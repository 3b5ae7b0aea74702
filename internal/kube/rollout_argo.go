package kube

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// argoPodLabel is on every pod that Argo Rollouts makes. During a migration, a Deployment's pods share the others.
const argoPodLabel = "rollouts-pod-template-hash"

// argoFacts is what only an Argo Rollout has.
type argoFacts struct {
	// template names the Deployment that it takes its pod template from.
	template  string
	blueGreen bool
	// The controller evicts the pods that were created before restartAt, and then copies that time to restartedAt.
	created, restartAt, restartedAt time.Time
}

type argoStrategy struct {
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
}

func inspectRollout(r *customWorkload) view {
	v, want := inspectCustom(r), orOne(r.Spec.Replicas)
	v.argo = argoFacts{
		template:  when(r.Spec.WorkloadRef.Kind == "Deployment", r.Spec.WorkloadRef.Name),
		blueGreen: r.Spec.Strategy.BlueGreen != nil,
		created:   r.Metadata.CreationTimestamp.Time,
	}
	// A time that is absent is zero.
	v.argo.restartAt, _ = time.Parse(time.RFC3339, r.Spec.RestartAt)
	v.argo.restartedAt, _ = time.Parse(time.RFC3339, r.Status.RestartedAt)

	// A restart evicts pods, so it never surges.
	strategy := cmp.Or(r.Spec.Strategy.BlueGreen, r.Spec.Strategy.Canary, &argoStrategy{})
	v.Downtime = downtimeWithoutSurge(want, scaled(strategy.MaxUnavailable, want, false))
	v.Opaque, v.Wanted = false, int(want)
	v.obstacle = when(r.Status.Phase == "Degraded", r.Status.Message)
	v.Waiting = when(v.argo.restartedAt.Before(v.argo.restartAt), Shortfall{Lack: NotRestarted})
	available := r.Status.AvailableReplicas
	if r.Status.Phase != "" {
		// The controller leaves a count of 0 out.
		setDefault(&available, 0)
	}
	if v.Finished() && available != nil {
		v.Waiting = counts(want, want, want, *available)
	}
	return v
}

// restartTime is a restartAt that spares none of a Rollout's pods. It goes by times that the API server
// stamped, because a gateway's Date may be behind. That is only used if the pods cannot be seen.
func (c *Client) restartTime(ctx context.Context, w Workload) (time.Time, error) {
	pods, err := c.Snapshot().PodsOf(ctx, w)
	_, refused := MissingPermission(err)
	if err != nil && !refused {
		return time.Time{}, err
	}
	// The controller ignores a time that it has handled already.
	times := []time.Time{w.argo.created, w.argo.restartedAt}
	for _, pod := range pods {
		times = append(times, pod.Created)
	}
	if refused || !w.HasFindablePods() {
		times = append(times, c.GuessTime())
	}
	return slices.MaxFunc(times, time.Time.Compare).Add(time.Second).UTC(), nil
}

// confirmedByPods returns w with what its pods still lack. A blue-green Rollout reports its restart as done
// in the pass that evicts its last pod, and still counts that pod as available.
func (s Snapshot) confirmedByPods(ctx context.Context, w Workload) (*Workload, error) {
	if !w.argo.blueGreen || w.argo.restartAt.IsZero() || !w.Finished() || !w.HasFindablePods() {
		return &w, nil
	}
	pods, err := s.PodsOf(ctx, w)
	if _, refused := MissingPermission(err); refused {
		return &w, nil
	}
	if err != nil {
		return nil, err
	}
	var old, ready int32
	for _, pod := range pods {
		switch {
		case pod.Labels[argoPodLabel] == "":
		case pod.Created.Before(w.argo.restartAt):
			old++
		case pod.Ready:
			ready++
		}
	}
	want := int32(w.Wanted)
	w.Waiting = counts(want, want, want+old, ready)
	return &w, nil
}
