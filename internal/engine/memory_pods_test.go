package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	podSelector = "app=webhook"
	podPort     = 8443
)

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

	// answers is what pods have told this run of the provider. Pods are asked side by side.
	answers   []kube.Answer
	answering sync.Mutex
}

// memoryPod is a pod with the chain that it serves, which is nil while it waits for its Secret.
type memoryPod struct {
	kube.Pod
	chain pki.Certs
	stamp string
	// stale is set if its node gave it the pair before the Secret's.
	stale bool
}

// mountable is the chain that a server would load from the Secret, or nil.
func (m *memoryCluster) mountable() pki.Certs {
	found := DefaultKeys.found(m.secrets[secretRef])
	pair, _ := pki.LoadPair(found.Cert, found.Key)
	return pair.Chain
}

func (m *memoryCluster) noteReplaced() { m.replaced, m.replacedAt = m.mountable(), m.now() }

func (m *memoryCluster) newPod() *memoryPod {
	m.created++
	name := "webhook-" + strconv.Itoa(m.created)
	pod := &memoryPod{stamp: m.stamp, Pod: kube.Pod{
		Ref: kube.Ref{Kind: "Pod", Namespace: namespace, Name: name}, UID: name, Used: []kube.Use{secretRef.Use()},
		Created: m.now(), Scheduled: true, Ports: map[string]int32{"https": podPort},
	}}
	m.start(pod)
	if m.staleMounts > 0 && pod.Ready && m.replaced != nil && m.now().Sub(m.replacedAt) < time.Minute {
		pod.chain, pod.stale = m.replaced, true
		m.staleMounts--
	}
	return pod
}

func (m *memoryCluster) start(pod *memoryPod) {
	if pod.chain = m.mountable(); pod.chain != nil {
		pod.Ready, pod.Since, pod.Reported = true, m.now(), m.now()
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

func (m *memoryCluster) FollowWorkload(ctx context.Context, w kube.Workload, _ bool) kube.NextWorkload {
	return func() (*kube.Workload, error) { return m.Reread(ctx, w) }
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
	return &kube.Service{Selector: podSelector, Ports: []kube.ServicePort{{Port: 443, Target: intstr.FromString("https")}}}, nil
}

func (m *memoryCluster) Handshake(_ context.Context, pod kube.Pod, port int32, _ string) (chain [][]byte, err error) {
	if err := m.permit("get", "pods/portforward"); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(m.pods, func(live *memoryPod) bool { return live.UID == pod.UID })
	if i < 0 || !m.pods[i].Ready || port != podPort {
		return nil, &rest.PodError{Namespace: pod.Namespace, Pod: pod.Name, Cause: errors.New("connection refused")}
	}
	for _, cert := range m.pods[i].chain {
		chain = append(chain, cert.Raw)
	}
	m.answering.Lock()
	defer m.answering.Unlock()
	m.answers = append(slices.DeleteFunc(m.answers, func(a kube.Answer) bool { return a.Pod.UID == pod.UID }), kube.Answer{Pod: pod, Chain: chain})
	return chain, nil
}

func (m *memoryCluster) Answers(kube.Workload) []kube.Answer { return slices.Clone(m.answers) }
