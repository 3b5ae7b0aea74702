package testcluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// NodeCount is the number of Nodes, and so of a DaemonSet's pods.
const NodeCount = 2

func nodeName(i int) string { return fmt.Sprintf("node-%d", i%NodeCount) }

// node stands in for the scheduler, and for the kubelet and kube-proxy of every Node.
type node struct {
	cluster *Cluster
	tasks   sync.WaitGroup

	mu         sync.Mutex
	pods       map[types.UID]*pod
	services   map[types.UID]*service
	namespaces map[string]*namespaceState
}

// namespaceState is what tests have asked of the node for one namespace, and what it has counted there.
type namespaceState struct {
	changed    chan struct{} // closed and replaced when a waiting pod should look again
	held       int
	delays     int
	stale      []*staleMount
	routeFault RouteFault

	started      []StartedPod
	handshakes   map[string]int // by pod name
	crashes      []string
	ownRotations int
}

// namespace needs n.mu to be held, as does its result.
func (n *node) namespace(name string) *namespaceState {
	if n.namespaces[name] == nil {
		n.namespaces[name] = &namespaceState{changed: make(chan struct{}), handshakes: map[string]int{}}
	}
	return n.namespaces[name]
}

// StartedPod records that a pod's containers started.
type StartedPod struct {
	Namespace, Name string
	// Workload is the name of the pod's Deployment, StatefulSet or DaemonSet.
	Workload string
}

// PodsStarted lists every pod that has ever started in a namespace, oldest first.
func (c *Cluster) PodsStarted(namespace string) []StartedPod {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	return slices.Clone(c.node.namespace(namespace).started)
}

// HoldPods keeps pods of a namespace that are not ready yet from becoming so
// until release is called. They still start and load their pair.
func (c *Cluster) HoldPods(namespace string) (release func()) {
	c.node.change(namespace, func(s *namespaceState) { s.held++ })
	return sync.OnceFunc(func() { c.node.change(namespace, func(s *namespaceState) { s.held-- }) })
}

func (c *Cluster) startNode(startCtx context.Context) error {
	n := &node{cluster: c, pods: map[types.UID]*pod{}, services: map[types.UID]*service{}, namespaces: map[string]*namespaceState{}}
	c.node = n
	ctx, cancel := context.WithCancel(context.WithoutCancel(startCtx))
	c.onStop(func() {
		cancel()
		n.tasks.Wait()
	})
	kubeletPort, err := n.serveKubeletAPI(ctx)
	if err != nil {
		return err
	}
	for i := range NodeCount {
		err := c.Create(startCtx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: nodeName(i), Labels: map[string]string{corev1.LabelOSStable: "linux"}},
			Status: corev1.NodeStatus{
				Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: c.address.String()}},
				DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
			},
		})
		if err != nil {
			return err
		}
	}
	syncing, stop := c.Context(startCtx)
	defer stop()
	synced := cache.WaitForCacheSync(syncing.Done(),
		follow(ctx, n, "pods", n.podChanged),
		follow(ctx, n, "services", n.serviceChanged),
		follow(ctx, n, "secrets", n.secretChanged),
		follow(ctx, n, "configmaps", func(_ context.Context, m *corev1.ConfigMap, _ bool) { n.wake(m.Namespace) }),
	)
	if !synced {
		return fmt.Errorf("the node could not list the cluster's objects: %w", context.Cause(syncing))
	}
	return nil
}

// follow calls handle for every change to a core resource until ctx ends.
func follow[T any, P Pointer[T]](ctx context.Context, n *node, resource string, handle func(ctx context.Context, obj P, gone bool)) cache.InformerSynced {
	client := n.cluster.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource(resource))
	deliver := func(event any, gone bool) {
		if missed, ok := event.(cache.DeletedFinalStateUnknown); ok {
			event = missed.Obj
		}
		obj := P(new(T))
		if u, ok := event.(*unstructured.Unstructured); ok && decode(u, obj) == nil {
			handle(ctx, obj, gone)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: listThenWatch{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
				return client.List(ctx, opts)
			},
			WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				return client.Watch(ctx, opts)
			},
		}},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { deliver(obj, false) },
			UpdateFunc: func(_, obj any) { deliver(obj, false) },
			DeleteFunc: func(obj any) { deliver(obj, true) },
		},
	})
	n.tasks.Go(func() { informer.RunWithContext(ctx) })
	return informer.HasSynced
}

// listThenWatch turns streaming lists off: they need a newer etcd than the pinned one.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (n *node) wake(namespace string) { n.change(namespace, func(*namespaceState) {}) }

// change edits a namespace's state, and has its waiting pods look again.
func (n *node) change(namespace string, edit func(*namespaceState)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	state := n.namespace(namespace)
	edit(state)
	close(state.changed)
	state.changed = make(chan struct{})
}

// await checks done after each change in a namespace, and reports whether it held before ctx ended.
func (n *node) await(ctx context.Context, namespace string, done func() bool) bool {
	for {
		n.mu.Lock()
		changed := n.namespace(namespace).changed
		n.mu.Unlock()
		if done() {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-changed:
		case <-time.After(2 * time.Second): // The check may have failed only because the API server was away.
		}
	}
}
