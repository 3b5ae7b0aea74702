package testcluster

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload names a Deployment, StatefulSet or DaemonSet.
type Workload struct{ Kind, Namespace, Name string }

// progress is what the three kinds' statuses have in common.
type progress struct {
	object                         Object
	observed                       int64
	desired, updated, ready, total int32
}

// Rollouts counts how often a workload's controller has begun to roll out a
// changed pod template. The first template does not count.
func (c *Cluster) Rollouts(ctx context.Context, w Workload) (int, error) {
	var p progress
	err := c.eventually(ctx, func() (err error) {
		p, err = c.progress(ctx, w)
		return err
	})
	if err != nil {
		return 0, err
	}
	var latest int64
	if w.Kind == "Deployment" {
		sets, err := List[appsv1.ReplicaSet](ctx, c, w.Namespace, "")
		if err != nil {
			return 0, err
		}
		for _, set := range sets {
			var revision int64
			if _, err := fmt.Sscan(set.Annotations["deployment.kubernetes.io/revision"], &revision); err == nil && metav1.IsControlledBy(&set, p.object) {
				latest = max(latest, revision)
			}
		}
	} else {
		revisions, err := List[appsv1.ControllerRevision](ctx, c, w.Namespace, "")
		if err != nil {
			return 0, err
		}
		for _, revision := range revisions {
			if metav1.IsControlledBy(&revision, p.object) {
				latest = max(latest, revision.Revision)
			}
		}
	}
	return int(max(latest-1, 0)), nil
}

// AwaitRollout waits until all of a workload's pods are current and ready, and the old ones are gone.
func (c *Cluster) AwaitRollout(ctx context.Context, w Workload) error {
	return c.eventually(ctx, func() error {
		p, err := c.progress(ctx, w)
		if err != nil {
			return err
		}
		if p.updated != p.desired || p.ready != p.desired || p.total != p.desired {
			return fmt.Errorf("%v wants %d pods and has %d: %d current, %d ready", w, p.desired, p.total, p.updated, p.ready)
		}
		pods, err := c.Pods(ctx, w)
		if err == nil && len(pods) != int(p.desired) {
			return fmt.Errorf("%v wants %d pods and has %d", w, p.desired, len(pods))
		}
		return err
	})
}

// Pods lists a workload's pods.
func (c *Cluster) Pods(ctx context.Context, w Workload) ([]corev1.Pod, error) {
	pods, err := List[corev1.Pod](ctx, c, w.Namespace, "")
	return slices.DeleteFunc(pods, func(p corev1.Pod) bool {
		if workloadOf(&p) != w.Name {
			return true
		}
		owner := metav1.GetControllerOf(&p).Kind
		return owner != w.Kind && (owner != "ReplicaSet" || w.Kind != "Deployment")
	}), err
}

// progress fails while the controller has not seen the workload's latest spec.
func (c *Cluster) progress(ctx context.Context, w Workload) (progress, error) {
	var p progress
	switch w.Kind {
	case "Deployment":
		d, err := Get[appsv1.Deployment](ctx, c, w.Namespace, w.Name)
		if err != nil {
			return p, err
		}
		p = progress{d, d.Status.ObservedGeneration, *d.Spec.Replicas, d.Status.UpdatedReplicas, d.Status.ReadyReplicas, d.Status.Replicas}
	case "StatefulSet":
		s, err := Get[appsv1.StatefulSet](ctx, c, w.Namespace, w.Name)
		if err != nil {
			return p, err
		}
		p = progress{s, s.Status.ObservedGeneration, *s.Spec.Replicas, s.Status.UpdatedReplicas, s.Status.ReadyReplicas, s.Status.Replicas}
	case "DaemonSet":
		d, err := Get[appsv1.DaemonSet](ctx, c, w.Namespace, w.Name)
		if err != nil {
			return p, err
		}
		s := d.Status
		p = progress{d, s.ObservedGeneration, s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberReady, s.CurrentNumberScheduled}
	default:
		return p, fmt.Errorf("%q is not Deployment, StatefulSet or DaemonSet", w.Kind)
	}
	if p.observed < p.object.GetGeneration() {
		return p, fmt.Errorf("the controller has not seen generation %d of %v", p.object.GetGeneration(), w)
	}
	return p, nil
}
