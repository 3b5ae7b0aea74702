package testcluster

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// Annotations on a pod stand in for what its image would do.
const (
	// HotReloadAnnotation, set to "true", makes a server follow its Secret. Others load their pair once.
	HotReloadAnnotation = "testcluster/hot-reload"
	// KeysAnnotation names the Secret's certificate and key, as "server.pem,server-key.pem".
	// Without it a server tries tls.crt and tls.key, then cert and key.
	KeysAnnotation = "testcluster/keys"
	// PortsAnnotation lists the ports on which a server listens, as "8443,9443", in place of
	// those that its containers declare. With "none" the pod is no TLS server, and needs no pair.
	PortsAnnotation = "testcluster/ports"
	// ReadyAfterAnnotation is the Go duration from a pod's start until it is ready.
	ReadyAfterAnnotation = "testcluster/ready-after"
)

// Long enough for a prober to meet old and new pods side by side in every rollout.
const defaultReadyAfter = 200 * time.Millisecond

type pod struct {
	*corev1.Pod // as first seen
	terminate   context.CancelFunc

	// Guarded by node.mu.
	secret string
	pair   *tls.Certificate
	ready  bool
}

// pairOn returns the pair that answers a connection to a port. It needs node.mu to be held.
func (p *pod) pairOn(port int32) (*tls.Certificate, error) {
	if p.pair == nil || !slices.Contains(tlsPorts(p.Pod), port) {
		return nil, fmt.Errorf("dial tcp4 127.0.0.1:%d: connect: connection refused", port)
	}
	return p.pair, nil
}

func (n *node) podChanged(ctx context.Context, obj *corev1.Pod, gone bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.pods[obj.UID]
	if p == nil {
		life, terminate := context.WithCancel(ctx)
		p = &pod{Pod: obj, terminate: terminate}
		n.pods[obj.UID] = p
		n.tasks.Go(func() {
			n.runPod(life, p)
			<-life.Done()
			n.removePod(ctx, p)
		})
	}
	if gone || obj.DeletionTimestamp != nil {
		p.terminate()
		p.ready = false
	}
	if gone {
		delete(n.pods, obj.UID)
	}
}

func (n *node) secretChanged(_ context.Context, secret *corev1.Secret, gone bool) {
	defer n.wake(secret.Namespace)
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		if gone || p.Namespace != secret.Namespace || p.secret != secret.Name || p.Annotations[HotReloadAnnotation] != "true" {
			continue
		}
		// A reloading server keeps its last good pair.
		if pair, err := loadPair(p.Pod, secret); err == nil {
			p.pair = pair
		}
	}
}

// runPod takes a pod from unscheduled to ready, unless it is terminated on the way.
func (n *node) runPod(ctx context.Context, p *pod) {
	n.bind(ctx, p)
	var reported corev1.ContainerStateWaiting
	started := n.await(ctx, p.Namespace, func() bool {
		waiting := n.start(ctx, p)
		if waiting != nil && *waiting != reported {
			reported = *waiting
			n.report(ctx, p, corev1.ContainerState{Waiting: waiting}, false)
		}
		return waiting == nil
	})
	if !started {
		return
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	n.report(ctx, p, running, false)

	readyAfter, err := time.ParseDuration(p.Annotations[ReadyAfterAnnotation])
	if err != nil {
		readyAfter = defaultReadyAfter
	}
	enterService := func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		p.ready = n.namespace(p.Namespace).held == 0 && ctx.Err() == nil
		return p.ready
	}
	if sleep(ctx, readyAfter) && n.await(ctx, p.Namespace, enterService) {
		n.report(ctx, p, running, true)
	}
}

// start returns why the pod cannot start yet, or nil once it has.
func (n *node) start(ctx context.Context, p *pod) *corev1.ContainerStateWaiting {
	secrets, err := n.mount(ctx, p.Pod)
	if err != nil {
		return &corev1.ContainerStateWaiting{Reason: "ContainerCreating", Message: err.Error()}
	}
	secret, pair, err := servingPair(p.Pod, secrets)
	if err != nil {
		return &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: err.Error()}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	p.secret, p.pair = secret, pair
	state := n.namespace(p.Namespace)
	state.started = append(state.started, StartedPod{Namespace: p.Namespace, Name: p.Name, Workload: workloadOf(p.Pod)})
	return nil
}

func (n *node) bind(ctx context.Context, p *pod) {
	if p.Spec.NodeName != "" {
		return
	}
	binding := Ref("v1", "Binding", p.Namespace, p.Name)
	binding.SetUID(p.UID)
	_ = unstructured.SetNestedField(binding.Object, chooseNode(p.Pod), "target", "name") // Fails only over a non-map.
	persist(ctx, func() error {
		_, err := n.podClient(p).Create(ctx, binding, metav1.CreateOptions{}, "binding")
		return err
	})
}

// chooseNode honours the one affinity that matters here: a DaemonSet's.
func chooseNode(p *corev1.Pod) string {
	if a := p.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				return first(field.Values)
			}
		}
	}
	return nodeName(rand.IntN(NodeCount))
}

func (n *node) report(ctx context.Context, p *pod, state corev1.ContainerState, ready bool) {
	readiness := corev1.ConditionFalse
	if ready {
		readiness = corev1.ConditionTrue
	}
	status := corev1.PodStatus{
		Phase:     corev1.PodPending,
		StartTime: &p.CreationTimestamp,
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: p.CreationTimestamp},
			{Type: corev1.ContainersReady, Status: readiness, LastTransitionTime: metav1.Now()},
			{Type: corev1.PodReady, Status: readiness, LastTransitionTime: metav1.Now()},
		},
	}
	if state.Running != nil {
		status.Phase = corev1.PodRunning
		// Endpoints refuse loopback addresses. Nothing dials this one, which is reserved for documentation.
		status.PodIP = fmt.Sprintf("192.0.2.%d", 1+p.UID[0])
	}
	for _, c := range p.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, State: state, Ready: ready, Started: new(state.Running != nil),
		})
	}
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

func (n *node) removePod(ctx context.Context, p *pod) {
	persist(ctx, func() error {
		return n.podClient(p).Delete(ctx, p.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      &metav1.Preconditions{UID: &p.UID},
		})
	})
}

func (n *node) podClient(p *pod) dynamic.ResourceInterface {
	return n.cluster.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(p.Namespace)
}

// persist repeats a request about a pod until it succeeds or no longer matters.
func persist(ctx context.Context, request func() error) {
	_ = Eventually(ctx, func() error {
		if err := request(); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
		return nil
	})
}

func workloadOf(p *corev1.Pod) string {
	owner := metav1.GetControllerOf(p)
	if owner == nil {
		return ""
	}
	return strings.TrimSuffix(owner.Name, "-"+p.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}
