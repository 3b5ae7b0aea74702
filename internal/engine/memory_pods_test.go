package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

const (
	podSelector = "app=webhook"
	podPort     = 8443
	metricsPort = 9090
)

// metricsRef is a second Secret that pods may mount. They serve its pair on their metrics port.
var metricsRef = kube.SecretRef(namespace, "metrics-tls")

// deployment is the memory cluster's one workload, with its Service and the node that runs it.
// Its pods mount secretRef. While it has no uid, neither it nor the Service exists.
type deployment struct {
	pods       []*memoryPod
	uid, stamp string
	// metrics is the chain in metricsRef, if new pods mount that.
	metrics pki.Certs
	// stuck keeps a rollout from replacing any pod.
	stuck bool
	// manual is only reported. Set stuck too, to keep the pods.
	manual kube.Manual
	// hotReload makes running pods follow the Secret at once.
	hotReload bool
	// staleMounts is how many of the next pods load the pair before the Secret's, if that has only just been replaced.
	staleMounts int
	// shutdown is how long a pod that a rollout has replaced runs on. stopping has those pods.
	shutdown time.Duration
	stopping []kube.Pod

	replaced   pki.Certs
	replacedAt time.Time
	created    int
}

// memoryPod is a pod with the chain that it serves, which is nil while it waits for its Secret.
type memoryPod struct {
	kube.Pod
	chain, metrics pki.Certs
	stamp          string
	// stale is set if its node gave it the pair before the Secret's.
	stale bool
}

// mountable is the chain that a server would load from the Secret, or nil.
func (m *memoryCluster) mountable() pki.Certs {
	if live := m.secrets[secretRef]; m.loaded.Live != live {
		m.loaded = webhook.Secret{Live: live}
		if live != nil {
			m.loaded.Pair, _ = pki.LoadPair(live.Data["tls.crt"], live.Data["tls.key"])
		}
	}
	return m.loaded.Pair.Chain
}

// deploy creates the workload anew.
func (m *memoryCluster) deploy() {
	m.uid, m.replaced = "deployment-"+strconv.Itoa(m.created), nil
	m.pods = []*memoryPod{m.newPod(), m.newPod()}
}

func (m *memoryCluster) noteReplaced() { m.replaced, m.replacedAt = m.mountable(), m.now() }

func (m *memoryCluster) newPod() *memoryPod {
	m.created++
	name := "webhook-" + strconv.Itoa(m.created)
	pod := &memoryPod{stamp: m.stamp, metrics: m.metrics, Pod: kube.Pod{
		Ref: kube.Ref{Kind: "Pod", Namespace: namespace, Name: name}, UID: name, Used: []kube.Use{secretRef.Use()},
		Created: m.now(), Scheduled: true, Labels: map[string]string{"app": "webhook"},
		Ports: map[string]int32{"https": podPort},
	}}
	if m.metrics != nil {
		pod.Used, pod.Ports["metrics"] = []kube.Use{metricsRef.Use(), secretRef.Use()}, metricsPort
	}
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
			pod.Deleted = m.now()
			m.stopping, m.pods[i] = append(slices.Clip(m.stopping), pod.Pod), m.newPod()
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
	w := kube.Workload{Ref: deploymentRef, UID: m.uid, Stamp: m.stamp, PodSelector: podSelector}
	w.Manual = m.manual
	switch {
	case slices.ContainsFunc(m.pods, func(pod *memoryPod) bool { return pod.stamp != m.stamp }):
		w.Waiting.Lack = kube.OldPodsRemain
	case len(m.served()) < len(m.pods):
		w.Waiting.Lack = kube.TooFewReady
	}
	return w
}

func (m *memoryCluster) Workloads(_ context.Context, q kube.WorkloadQuery) ([]kube.Workload, bool, error) {
	if m.uid == "" || q.Namespace != namespace || q.Name != "" && q.Name != deploymentRef.Name {
		return nil, true, nil
	}
	return []kube.Workload{m.workload()}, true, nil
}

func (m *memoryCluster) Restart(ctx context.Context, w kube.Workload, stamp string) error {
	return m.RetryOnConflict(ctx, func() error { return m.write(w.Ref, nil, func() { m.stamp = stamp }) })
}

func (m *memoryCluster) RereadTogether(ctx context.Context, w kube.Workload) (*kube.Workload, error) {
	return m.Reread(ctx, w)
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

func (m *memoryCluster) StoppingPods(context.Context, string) ([]kube.Pod, error) {
	ended := func(pod kube.Pod) bool { return m.now().Sub(pod.Deleted) >= m.shutdown }
	return slices.DeleteFunc(slices.Clone(m.stopping), ended), m.permit("list", "pods")
}

func (m *memoryCluster) PodsOf(ctx context.Context, w kube.Workload) ([]kube.Pod, error) {
	return m.Pods(ctx, w.Namespace, w.PodSelector)
}

func (m *memoryCluster) SomePods(ctx context.Context, in string) ([]kube.Pod, bool, error) {
	pods, err := m.Pods(ctx, in, "")
	return pods, err == nil, err
}

func (m *memoryCluster) Service(_ context.Context, ref kube.Ref) (*kube.Service, error) {
	if err := m.permit("get", "services"); err != nil || ref != serviceRef || m.uid == "" {
		return nil, err
	}
	ports := []kube.ServicePort{{Port: 443, Target: intstr.FromString("https")}}
	if m.metrics != nil {
		ports = append(ports, kube.ServicePort{Port: metricsPort, Target: intstr.FromString("metrics")})
	}
	return &kube.Service{Selector: podSelector, Ports: ports}, nil
}

func (m *memoryCluster) Handshake(_ context.Context, pod kube.Pod, port int32, _ string) (chain [][]byte, err error) {
	if err := m.permit("get", "pods/portforward"); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(m.pods, func(live *memoryPod) bool { return live.UID == pod.UID })
	if i < 0 || !m.pods[i].Ready {
		return nil, &rest.PodError{Namespace: pod.Namespace, Pod: pod.Name, Cause: errors.New("connection refused")}
	}
	presented := m.pods[i].chain
	if port == metricsPort {
		presented = m.pods[i].metrics
	}
	for _, cert := range presented {
		chain = append(chain, cert.Raw)
	}
	return chain, nil
}
