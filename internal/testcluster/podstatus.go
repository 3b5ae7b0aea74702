package testcluster

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// report writes a pod's status, in which all its containers have one state.
func (n *node) report(ctx context.Context, p *pod, state corev1.ContainerState, ready bool) {
	status := p.status(state, ready)
	persist(ctx, func() error {
		// The uid keeps a late report off a StatefulSet's next pod of the same name.
		patch, err := json.Marshal(struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   corev1.PodStatus  `json:"status"`
		}{metav1.ObjectMeta{UID: p.UID}, status})
		if err == nil {
			_, err = n.podClient(p).Patch(ctx, p.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		}
		return err
	})
}

func (p *pod) status(state corev1.ContainerState, ready bool) corev1.PodStatus {
	initialized := p.initializedAt
	if len(p.Spec.InitContainers) == 0 {
		initialized = p.CreationTimestamp
	}
	readiness := corev1.ConditionFalse
	if ready {
		readiness = corev1.ConditionTrue
	}
	status := corev1.PodStatus{
		Phase:     corev1.PodPending,
		StartTime: &p.CreationTimestamp,
		Conditions: []corev1.PodCondition{
			p.conditionSince(corev1.PodScheduled, p.CreationTimestamp),
			p.conditionSince(corev1.PodReadyToStartContainers, p.mountedAt),
			p.conditionSince(corev1.PodInitialized, initialized),
			{Type: corev1.ContainersReady, Status: readiness, LastTransitionTime: metav1.Now()},
			{Type: corev1.PodReady, Status: readiness, LastTransitionTime: metav1.Now()},
		},
	}
	if state.Running != nil || p.restarts > 0 {
		status.Phase = corev1.PodRunning
		// Endpoints refuse loopback addresses. Nothing dials this one, which is reserved for documentation.
		status.PodIP = fmt.Sprintf("192.0.2.%d", 1+p.UID[0])
	}
	if initialized.IsZero() {
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing", Message: state.Waiting.Message}}
	}
	for _, c := range p.Spec.InitContainers {
		s := corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: state, Ready: !initialized.IsZero()}
		if s.Ready && isSidecar(c) {
			s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: initialized}}
		} else if s.Ready {
			s.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: initialized, FinishedAt: initialized}}
		}
		s.Started = new(s.State.Running != nil)
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	for _, c := range p.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, State: state, Ready: ready, Started: new(state.Running != nil), RestartCount: p.restarts,
		})
	}
	return status
}

// conditionSince returns a condition that has been true since a time, or is false if that time is zero.
func (p *pod) conditionSince(kind corev1.PodConditionType, since metav1.Time) corev1.PodCondition {
	if since.IsZero() {
		return corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: p.CreationTimestamp}
	}
	return corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: since}
}
