package testcluster

import (
	"math"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// AllPods is the count of [Cluster.MountStale] that never runs out.
const AllPods = math.MaxInt

// staleMount is a kubelet's cached copy of a Secret. It is guarded by node.mu.
type staleMount struct {
	secret   *corev1.Secret
	podsLeft int
	released bool
}

// MountStale gives the next pods that mount a Secret this earlier version of it, as a
// kubelet with a lagging cache does. Until release is called their mounts follow no write.
// Then reloading servers catch up, the others keep what they loaded, and new pods get the live Secret.
func (c *Cluster) MountStale(earlier *corev1.Secret, pods int) (release func()) {
	stale := &staleMount{secret: earlier.DeepCopy(), podsLeft: pods}
	c.node.change(earlier.Namespace, func(s *namespaceState) { s.stale = append(s.stale, stale) })
	return func() { c.node.change(earlier.Namespace, func(*namespaceState) { stale.released = true }) }
}

// DelayStarts lets new pods of a namespace mount their volumes, and keeps their containers from
// starting until release is called, as a slow image pull does. They then load what they mounted.
func (c *Cluster) DelayStarts(namespace string) (release func()) {
	c.node.change(namespace, func(s *namespaceState) { s.delays++ })
	return sync.OnceFunc(func() { c.node.change(namespace, func(s *namespaceState) { s.delays-- }) })
}

// DelayedPods names the pods that have mounted their volumes and wait for [Cluster.DelayStarts] to end.
func (c *Cluster) DelayedPods(namespace string) []string {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	var names []string
	for _, p := range c.node.pods {
		if p.Namespace == namespace && p.delayed {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	return names
}

// claimStale returns the stale mounts that a new pod gets.
func (s *namespaceState) claimStale(p *corev1.Pod) []*staleMount {
	var claimed []*staleMount
	for _, stale := range s.stale {
		if !stale.released && stale.podsLeft > 0 && slices.Contains(secretNames(p.Spec.Volumes), stale.secret.Name) {
			stale.podsLeft--
			claimed = append(claimed, stale)
		}
	}
	return claimed
}

// staleCopy returns what the pod sees in place of the live Secret, if anything. It needs node.mu to be held.
func (p *pod) staleCopy(name string) *corev1.Secret {
	for _, stale := range p.stale {
		if !stale.released && stale.secret.Name == name {
			return stale.secret
		}
	}
	return nil
}

func (n *node) staleCopy(p *pod, name string) *corev1.Secret {
	n.mu.Lock()
	defer n.mu.Unlock()
	return p.staleCopy(name)
}

// isDelayed reports whether a pod that has mounted its volumes must still wait.
func (n *node) isDelayed(p *pod) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	p.delayed = n.namespace(p.Namespace).delays > 0
	return p.delayed
}
