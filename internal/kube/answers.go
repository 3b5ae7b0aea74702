package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
)

// Answer is the DER chain, leaf first, that a pod presented.
type Answer struct {
	Pod   Pod
	Chain [][]byte
}

type handshakeResult struct {
	chain [][]byte
	err   error
}

// Handshake is [Client.Handshake], once for each pod and port however many resources ask.
func (s Snapshot) Handshake(ctx context.Context, pod Pod, port int32, serverName string) ([][]byte, error) {
	result, err := s.client.shared.chains.get(ctx, fmt.Sprint(pod.Ref, pod.UID, port), s.taken, func() (handshakeResult, error) {
		chain, err := s.client.Handshake(ctx, pod.Ref, port, serverName)
		if err == nil {
			s.client.answers.add(Answer{pod, chain}, port)
		}
		return handshakeResult{chain, err}, ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return result.chain, result.err
}

// answers holds the latest answer on each port of each pod, by namespace.
type answers struct {
	mu     sync.Mutex
	latest map[string]map[podPort]Answer
}

type podPort struct {
	uid  string
	port int32
}

func (a *answers) add(answer Answer, port int32) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latest == nil {
		a.latest = map[string]map[podPort]Answer{}
	}
	if a.latest[answer.Pod.Namespace] == nil {
		a.latest[answer.Pod.Namespace] = map[podPort]Answer{}
	}
	a.latest[answer.Pod.Namespace][podPort{answer.Pod.UID, port}] = answer
}

// Answers returns what the workload's pods have told this client so far. It sends no request.
func (c *Client) Answers(w Workload) (found []Answer) {
	selector, err := labels.Parse(w.PodSelector)
	if err != nil || !w.HasFindablePods() {
		return nil
	}
	c.answers.mu.Lock()
	defer c.answers.mu.Unlock()
	for _, answer := range c.answers.latest[w.Namespace] {
		if selector.Matches(labels.Set(answer.Pod.labels)) && w.kind.owns(w, answer.Pod) {
			found = append(found, answer)
		}
	}
	slices.SortFunc(found, func(a, b Answer) int { return strings.Compare(a.Pod.Name, b.Pod.Name) })
	return found
}
