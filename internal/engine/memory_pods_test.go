package engine

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const podSelector = "app=webhook"

// deployment is the memory cluster's one workload, with the node that runs it. Its pods mount secretRef.
type deployment struct {
	pods  []*memoryPod
	stamp string
	// stuck keeps a rollout from replacing any pod.
	stuck bool
	// hotReload makes running pods follow the Secret at once.
	hotReload bool
	// staleMounts is how many of the next pods load the pair before the Secret's, if that has only just been replaced.
	staleMounts int

	replaced   pki.Certs
	replacedAt time.Time
	created    int
}

// memoryPod is a pod with the chain that it serves, which is nil while it waits for its Secret.
type memoryPod struct {
	kube.Pod
	chain pki.Certs
	stamp string
}

// mountable is the chain that a server would load from the Secret, or nil.
func (m *memoryCluster) mountable() pki.Certs {
	found := DefaultKeys.found(m.secrets[secretRef])
	pair, _ := pki.LoadPair(found.Cert, found.Key)
	return pair.Chain
}

func (m *memoryCluster) noteReplaced() { m.replaced, m.replacedAt = m.mountable(), m.Now() }

func (m *memoryCluster) newPod() *memoryPod {
	m.created++
	name := "webhook-" + strconv.Itoa(m.created)
	pod := &memoryPod{stamp: m.stamp, Pod: kube.Pod{
		Ref: kube.Ref{Kind: "Pod", Namespace: namespace, Name: name}, UID: name, Used: []kube.Use{secretRef.Use()},
	}}
	m.start(pod)
	if m.staleMounts > 0 && pod.Ready && m.replaced != nil && m.Now().Sub(m.replacedAt) < time.Minute {
		pod.chain = m.replaced
		m.staleMounts--
	}
	return pod
}

func (m *memoryCluster) start(pod *memoryPod) {
	if pod.chain = m.mountable(); pod.chain != nil {
		pod.Ready, pod.Since = true, m.Now()
	}
}

// runPods starts the pods that waited for their Secret, and rolls those that lack the stamp.
func (m *memoryCluster) runPods() {
	for i, pod := range m.pods {
		switch {
		case pod.stamp != m.stamp && !m.stuck && m.mountable() != nil:
			m.pods[i] = m.newPod()
		case !pod.Ready:
			m.start(pod)
		case m.hotReload:
			m.reload(i)
		}
	}
}

// evict replaces one pod.
func (m *memoryCluster) evict(i int) { m.pods[i] = m.newPod() }

// reload has a running pod load what the Secret holds, as a hot-reloading server does.
func (m *memoryCluster) reload(i int) {
	if chain := m.mountable(); chain != nil && m.pods[i].Ready {
		m.pods[i].chain = chain
	}
}

// served is the chain of each ready pod.
func (m *memoryCluster) served() (chains []pki.Certs) {
	for _, pod := range m.pods {
		if pod.Ready {
			chains = append(chains, pod.chain)
		}
	}
	return chains
}

func (m *memoryCluster) workload() kube.Workload {
	w := kube.Workload{Ref: deploymentRef, UID: "deployment", Stamp: m.stamp, PodSelector: podSelector}
	switch {
	case slices.ContainsFunc(m.pods, func(pod *memoryPod) bool { return pod.stamp != m.stamp }):
		w.Waiting.Lack = kube.OldPodsRemain
	case len(m.served()) < len(m.pods):
		w.Waiting.Lack = kube.TooFewReady
	}
	return w
}

func (m *memoryCluster) Workloads(_ context.Context, q kube.WorkloadQuery) ([]kube.Workload, bool, error) {
	if q.Namespace != namespace || q.Name != "" && q.Name != deploymentRef.Name {
		return nil, true, nil
	}
	return []kube.Workload{m.workload()}, true, nil
}

func (m *memoryCluster) Restart(_ context.Context, w kube.Workload, stamp string) error {
	m.write(w.Ref, func() { m.stamp = stamp })
	return nil
}

func (m *memoryCluster) Reread(context.Context, kube.Workload) (*kube.Workload, error) {
	return new(m.workload()), nil
}

func (m *memoryCluster) Obstacle(context.Context, kube.Workload) kube.Obstacle {
	return kube.Obstacle{}
}

func (m *memoryCluster) Pods(_ context.Context, in, selector string) (pods []kube.Pod, err error) {
	if err := m.permit("list", "pods"); err != nil || in != namespace || selector != "" && selector != podSelector {
		return nil, err
	}
	for _, pod := range m.pods {
		pods = append(pods, pod.Pod)
	}
	return pods, nil
}

func (m *memoryCluster) PodsOf(ctx context.Context, w kube.Workload) ([]kube.Pod, error) {
	return m.Pods(ctx, w.Namespace, w.PodSelector)
}

func (m *memoryCluster) SomePods(ctx context.Context, in string) ([]kube.Pod, bool, error) {
	pods, err := m.Pods(ctx, in, "")
	return pods, err == nil, err
}

func (m *memoryCluster) Service(_ context.Context, ref kube.Ref) (*kube.Service, error) {
	if ref != serviceRef {
		return nil, nil
	}
	return &kube.Service{Selector: podSelector, Ports: []int32{443}}, nil
}
