package testcluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"math/rand/v2"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

// Long enough for a prober to meet old and new pods side by side in every rollout.
const defaultReadyAfter = 200 * time.Millisecond

type pod struct {
	*corev1.Pod // as first seen
	terminate   context.CancelFunc

	// Only for the goroutine of runPod.
	mounted                  []*corev1.Secret
	mountedAt, initializedAt metav1.Time
	restarts                 int32

	// Guarded by node.mu.
	stale     []*staleMount
	delayed   bool
	loaded    *material // nil unless a server runs
	listeners map[listener]*tls.Certificate
	crash     context.CancelFunc
	ready     bool
}

func (n *node) podChanged(ctx context.Context, obj *corev1.Pod, gone bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.pods[obj.UID]
	if p == nil {
		life, terminate := context.WithCancel(ctx)
		p = &pod{Pod: obj, terminate: terminate, stale: n.namespace(obj.Namespace).claimStale(obj)}
		n.pods[obj.UID] = p
		n.tasks.Go(func() {
			n.runPod(life, p)
			n.removePod(ctx, p)
		})
	}
	if gone || obj.DeletionTimestamp != nil {
		p.terminate()
		// It takes no new call, but a port-forward reaches it until it has gone.
		p.ready = false
	}
	if gone {
		delete(n.pods, obj.UID)
	}
}

// runPod schedules a pod and keeps its containers running until ctx ends.
func (n *node) runPod(ctx context.Context, p *pod) {
	n.bind(ctx, p)
	for ; ctx.Err() == nil; p.restarts++ {
		n.runContainers(ctx, p)
	}
}

// runContainers takes a pod from waiting to ready, and returns when it crashes or is terminated.
func (n *node) runContainers(ctx context.Context, p *pod) {
	var loaded *material
	var reported corev1.ContainerStateWaiting
	started := n.await(ctx, p.Namespace, func() bool {
		var waiting *corev1.ContainerStateWaiting
		loaded, waiting = n.prepare(ctx, p)
		if waiting != nil && *waiting != reported {
			reported = *waiting
			n.report(ctx, p, corev1.ContainerState{Waiting: waiting}, false)
		}
		return waiting == nil
	})
	if !started {
		return
	}
	ctx, crash := context.WithCancel(ctx)
	defer crash()
	n.start(ctx, p, loaded, crash)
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
	<-ctx.Done()
}

// prepare returns what a pod's server starts with, or why the pod cannot start yet.
func (n *node) prepare(ctx context.Context, p *pod) (*material, *corev1.ContainerStateWaiting) {
	// A delayed pod keeps its first mount. One whose server has failed sees each new version.
	if p.mountedAt.IsZero() || !p.initializedAt.IsZero() {
		mounted, err := n.mount(ctx, p)
		if err != nil {
			return nil, &corev1.ContainerStateWaiting{Reason: "ContainerCreating", Message: err.Error()}
		}
		p.mounted, p.mountedAt = mounted, cmp.Or(p.mountedAt, metav1.Now())
	}
	if p.initializedAt.IsZero() {
		if n.isDelayed(p) {
			return nil, &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
		}
		p.initializedAt = metav1.Now()
	}
	mounted := p.mounted
	if p.Annotations[OwnRotationAnnotation] != "" {
		n.rotateIfInvalid(ctx, p.Pod)
		if rotated, err := n.mount(ctx, p); err == nil {
			mounted = rotated
		}
	}
	loaded, err := n.load(ctx, p.Pod, mounted)
	if err != nil {
		return nil, &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: err.Error()}
	}
	listeners, err := n.loadListeners(ctx, p)
	if err != nil {
		return nil, &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: err.Error()}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	p.listeners = listeners
	return loaded, nil
}

// start lets a pod serve, and runs what its server does in the background until ctx ends.
func (n *node) start(ctx context.Context, p *pod, loaded *material, crash context.CancelFunc) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p.loaded, p.crash = loaded, crash
	state := n.namespace(p.Namespace)
	state.started = append(state.started, StartedPod{Namespace: p.Namespace, Name: p.Name, Workload: workloadOf(p.Pod)})
	if loaded != nil && reloads(p.Pod) {
		n.tasks.Go(func() { n.catchUp(ctx, p, loaded.secret) })
	}
	if p.Annotations[OwnRotationAnnotation] != "" {
		n.tasks.Go(func() {
			n.await(ctx, p.Namespace, func() bool {
				n.rotateIfInvalid(ctx, p.Pod)
				return false
			})
		})
	}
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

// persist repeats a request until it succeeds or no longer matters.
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
