package fakecluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// Handshake is the key in [Cluster.Errors] for port-forwards.
const Handshake = "Handshake"

// Forbid takes away the permission to read these kinds.
func (c *Cluster) Forbid(kinds ...string) {
	for _, kind := range kinds {
		refusal := &rest.Error{
			Verb: "list", Resource: rest.Resource{Kind: kind, APIVersion: "v1", Plural: strings.ToLower(kind) + "s"},
			Reason: rest.Forbidden, Code: http.StatusForbidden, User: "terraform",
		}
		switch kind {
		case "Secret", "Service":
			refusal.Verb = "get"
		case Handshake:
			refusal.Resource.Plural, refusal.Subresource = "pods", "portforward"
		}
		c.Errors[kind] = refusal
	}
}

// PlainHTTP is a [Listener] that does not speak TLS.
func PlainHTTP(string) (*testcert.Pair, error) {
	return nil, tls.RecordHeaderError{Msg: "first record does not look like a TLS handshake"}
}

// snapshot has the reads that an observation makes. Any other method panics.
type snapshot struct {
	observe.Snapshot
	*Cluster
}

func (s snapshot) Secret(_ context.Context, ref kube.Ref) (*kube.Secret, error) {
	if err := s.Errors["Secret"]; err != nil {
		return nil, err
	}
	return s.Secrets[ref], nil
}

func (s snapshot) Service(_ context.Context, ref kube.Ref) (*kube.Service, error) {
	if err := s.Errors["Service"]; err != nil {
		return nil, err
	}
	return s.Services[ref], nil
}

func (s snapshot) Holders(_ context.Context, kind *kube.HolderKind, _, _ string) (holders []kube.Holder, err error) {
	if err := s.Errors[kind.String()]; err != nil {
		return nil, err
	}
	for _, c := range s.Callers {
		if c.Kind == kind.String() {
			holders = append(holders, kube.Holder{Ref: kind.Ref("", c.Name), Type: kind, Slots: []kube.Slot{c.Slot}})
		}
	}
	return holders, nil
}

func (s snapshot) Pods(_ context.Context, namespace, selector string) (pods []kube.Pod, err error) {
	if err := s.Errors["Pod"]; err != nil {
		return nil, err
	}
	for _, pod := range s.Cluster.Pods {
		if pod.Namespace == namespace {
			pods = append(pods, pod.Pod)
		}
	}
	if selector == "" {
		return pods, nil
	}
	return (&kube.Service{Selector: selector}).Chooses(pods), nil
}

// StoppingPods finds none, since pods here never change.
func (s snapshot) StoppingPods(context.Context, string) ([]kube.Pod, error) {
	return nil, s.Errors["Pod"]
}

func (s snapshot) Handshake(_ context.Context, pod kube.Pod, port int32, serverName string) ([][]byte, error) {
	if err := s.Errors[Handshake]; err != nil {
		return nil, err
	}
	i := slices.IndexFunc(s.Cluster.Pods, func(p *Pod) bool { return p.UID == pod.UID })
	listener := s.Cluster.Pods[i].Listeners[port]
	if listener == nil {
		return nil, &rest.PodError{Namespace: pod.Namespace, Pod: pod.Name, Cause: errors.New("connection refused")}
	}
	leaf, err := listener(serverName)
	if err != nil {
		return nil, &rest.PodError{Namespace: pod.Namespace, Pod: pod.Name, Cause: err}
	}
	return [][]byte{leaf.Cert.Raw}, nil
}
