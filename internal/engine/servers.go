package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	// sampleSize is how many pods behind a Service a routine refresh asks: half the oldest, half the newest.
	sampleSize = 10
	// maxAsking bounds the pods that are asked at once.
	maxAsking = 8
)

// server is a pod, and what it said that it serves.
type server struct {
	kube.Pod
	// service is the one that it was found behind, if any.
	service kube.Ref
	// chain is nil if there is no answer, and unasked then says why.
	chain   pki.Certs
	unasked Finding
}

func (s server) answered() bool { return s.chain != nil }

// finding is about the pod: with its chain, or else with why there is none.
func (s server) finding(code Code) Finding {
	return Finding{Code: code, Object: s.Ref, Certs: s.chain, Causes: found([]Finding{s.unasked})}
}

// scope is which pods behind a Service are asked.
type scope int

const (
	// sample is some of the ready pods, for a routine look.
	sample scope = iota
	// everyPod is for a decision that a single pod can overturn.
	everyPod
)

// podQuery is a Service, and its port if a caller names one.
type podQuery struct {
	service kube.Ref
	port    int32
	scope   scope
}

func (q podQuery) compare(other podQuery) int {
	return cmp.Or(cmp.Compare(q.service.String(), other.service.String()), cmp.Compare(q.port, other.port))
}

// servers lists the pods behind a Service and asks them. unknown says why those
// pods cannot be told. A sample of pods that cannot be asked is not even listed.
func (e Engine) servers(ctx context.Context, snap Snapshot, q podQuery) (servers []server, unknown Finding, err error) {
	if !e.Probe && q.scope == sample {
		return nil, Finding{Code: ProbingOff}, nil
	}
	routes, err := snap.Service(ctx, q.service)
	var pods []kube.Pod
	if err == nil && routes != nil && routes.Selector != "" {
		pods, err = snap.Pods(ctx, q.service.Namespace, routes.Selector)
	}
	switch permission, refused := kube.MissingPermission(err); {
	case refused && !e.Probe:
		return nil, Finding{Code: ProbingOff}, nil
	case refused:
		return nil, Finding{Code: ProbeRefused, Permission: permission}, nil
	case err != nil:
		return nil, Finding{}, err
	case routes == nil || routes.Selector == "":
		return nil, Finding{Code: PodNotBehindService}, nil
	}
	servers, err = e.ask(ctx, snap, pods, routes, q)
	return servers, Finding{}, err
}

// ask shakes hands with pods, oldest first. Only the end of ctx is an error.
func (e Engine) ask(ctx context.Context, snap Snapshot, pods []kube.Pod, routes *kube.Service, q podQuery) ([]server, error) {
	servers := make([]server, len(pods))
	for i, pod := range pods {
		servers[i].Pod, servers[i].service = pod, q.service
	}
	slices.SortFunc(servers, func(a, b server) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) })
	var asked []*server
	for i := range servers {
		switch s := &servers[i]; {
		case !e.Probe:
			s.unasked.Code = ProbingOff
		case !s.Running():
			s.unasked.Code = PodNotRunning
		default:
			s.unasked.Code = PodNotSampled
			if s.Ready || q.scope == everyPod {
				asked = append(asked, s)
			}
		}
	}
	if q.scope == sample && len(asked) > sampleSize {
		asked = slices.Delete(asked, sampleSize/2, len(asked)-sampleSize/2)
	}
	var asking errgroup.Group
	asking.SetLimit(maxAsking)
	ports, host := portsToAsk(routes, q.port), kube.Destination{Service: q.service}.Host()
	for _, s := range asked {
		asking.Go(func() error {
			s.chain, s.unasked = askPod(ctx, snap, s.Pod, ports, host)
			return ctx.Err()
		})
	}
	return servers, asking.Wait()
}

// portsToAsk is the caller's port or, if none is given, all of the Service's with the likeliest first.
func portsToAsk(routes *kube.Service, called int32) []kube.ServicePort {
	ports := slices.DeleteFunc(slices.Clone(routes.Ports), func(p kube.ServicePort) bool { return called != 0 && p.Port != called })
	rank := func(p kube.ServicePort) int {
		return slices.Index([]bool{p.Port == 443, strings.Contains(p.Name, "webhook"), p.Port%1000 == 443, true}, true)
	}
	slices.SortStableFunc(ports, func(a, b kube.ServicePort) int { return rank(a) - rank(b) })
	return ports
}

// askPod returns the pod's chain, or why there is none. Of several ports only one
// that answers for host counts: another may serve metrics, with a certificate of its own.
func askPod(ctx context.Context, snap Snapshot, pod kube.Pod, ports []kube.ServicePort, host string) (pki.Certs, Finding) {
	unasked := Finding{Code: PodNotBehindService}
	for _, port := range ports {
		if port.On(pod) == 0 {
			continue
		}
		ders, err := snap.Handshake(ctx, pod, port.On(pod), host)
		if permission, refused := kube.MissingPermission(err); refused {
			return nil, Finding{Code: ProbeRefused, Permission: permission}
		}
		if chain := pki.ParseChain(ders); chain.IsFor(host) || len(chain) > 0 && len(ports) == 1 {
			return chain, Finding{}
		}
		if err != nil {
			unasked = Finding{Code: ProbeFailed, Err: err}
		}
	}
	return nil, unasked
}

// mayPredate judges by age: a pod may hold anything that its Secret or ConfigMap has held since
// the pod was created, unless it was waiting for that object to exist. at is when
// the object got its content, and born when it was created, both by the API server's clock.
func mayPredate(pod kube.Pod, at, born time.Time) bool {
	waited := !born.Before(at) && !pod.RanBefore(born)
	return pod.Scheduled && pod.Created.Before(at) && !waited
}

// bornAt is when a Secret was created, or zero if it is nil.
func bornAt(live *kube.Secret) time.Time {
	if live == nil {
		return time.Time{}
	}
	return live.CreationTimestamp.Time
}

// reached keeps the servers that the caller may get. One by URL may get any.
func (c caller) reached(servers []server) []server {
	return slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return c.URL == "" && s.service != c.Service })
}

// refusal is a finding if the caller refuses what one of the ready servers has answered.
func (c caller) refusal(servers []server, now time.Time) Finding {
	bundle := c.bundle()
	for _, s := range servers {
		if !s.Ready || !s.answered() || c.Unverified {
			continue
		}
		if err := s.chain.Verify(bundle, c.Host(), now); err != nil {
			f := c.finding(CallerRefusesPod)
			f.Other, f.Certs, f.Err = s.Ref, s.chain[:1], err
			return f
		}
	}
	return Finding{}
}
