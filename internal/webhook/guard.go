package webhook

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Write is a change to the cluster that could make a call fail.
type Write interface {
	// outcome says whether a call succeeds without the write, and with it.
	outcome(o Observation, call Call, now time.Time) (without, with bool)
}

// Guard returns a call that succeeds without the write and could fail with it. If there is none, the write is safe.
func (o Observation) Guard(write Write, now time.Time) (harmed Call, unsafe bool) {
	for _, call := range o.calls() {
		without, with := write.outcome(o, call, now)
		if without && !with {
			return call, true
		}
	}
	return Call{}, false
}

// NextChain is a chain that is about to be served: a [pki.Certs], or a [pki.Forecast] of one that is not signed yet.
type NextChain interface {
	IsFor(host string) bool
	Verify(bundle pki.Certs, host string, at time.Time) error
}

// PutPair puts a pair in the webhook's Secret. Any pod that loads the Secret may serve it from then on.
type PutPair struct {
	Chain NextChain
	// KnownCAs are where to look for the CA of the pair in service, which is all that a hidden caller is taken to trust.
	KnownCAs pki.Certs
	// Delivered are further CAs that hidden callers are taken to trust, because an earlier apply sent them out.
	Delivered pki.Certs
}

func (p PutPair) outcome(o Observation, call Call, now time.Time) (without, with bool) {
	if !call.Endpoint.Loads(o.Secret.Ref) || !call.isServedNow() {
		return false, false
	}
	bundle, host := call.Caller.Bundle, call.Caller.Host()
	if call.Caller.Assumed {
		if !o.Hidden.Has(Configurations) {
			return false, false
		}
		// We do not know which name a hidden caller uses, so a dropped name cannot hold the pair back.
		bundle, host = issuerOf(call.Chain, p.KnownCAs, now).With(p.Delivered...), ""
	}
	return call.Chain.Verify(bundle, host, now) == nil, p.Chain.Verify(bundle, host, now) == nil
}

// isServedNow reports whether the call is our best knowledge of what the pod serves at present.
// A pod that answers with a refused chain fails already, whatever its Secret holds.
func (c Call) isServedNow() bool {
	return c.Chain != nil && (c.Evidence == Asked || !c.Endpoint.Answered())
}

// issuerOf returns the nearest of the known CAs that verifies the chain. Failing that, the leaf is its own CA.
func issuerOf(chain, known pki.Certs, now time.Time) pki.Certs {
	for length := 1; length <= len(chain); length++ {
		if anchors := chain[:length].Anchors(known, "", now); len(anchors) > 0 {
			return anchors
		}
	}
	return chain[:1]
}

// Restart replaces pods. Each new pod serves the pair that its Secret holds.
type Restart struct {
	Pods []kube.Pod
	// Overwritten is set if someone has replaced the pair that the restart is for.
	// The pods are then taken to work, and only a caller that we can see may vouch for the other pair.
	Overwritten bool
}

func (r Restart) outcome(o Observation, call Call, now time.Time) (without, with bool) {
	source := call.Endpoint.Source
	restarts := slices.ContainsFunc(r.Pods, func(pod kube.Pod) bool { return pod.UID == call.Endpoint.Pod.UID })
	if !restarts || source == nil || source.Pair.Chain == nil {
		// A new pod with no pair to load never becomes ready, and so takes no call.
		return false, false
	}
	overwritten := r.Overwritten && source.Ref == o.Secret.Ref
	if call.Caller.Assumed {
		return overwritten && o.Hidden.Has(Configurations), false
	}
	without = overwritten || call.isServedNow() && call.Caller.Verify(call.Chain, now) == nil
	return without, call.Caller.Verify(source.Pair.Chain, now) == nil
}

// DrainLimit is how long a pod that has been told to stop is taken to get calls, if it runs that long.
// Each node's proxy drops it only after a while. We cannot tell when, so [RemoveCA] has to wait for such a pod.
const DrainLimit = 30 * time.Second

// RemoveCA takes one CA out of a bundle, which leaves it with the CAs in Staying.
type RemoveCA struct {
	CA      *x509.Certificate
	Staying pki.Certs
	// Ours is set if the CA is in our bundle, or has verified a chain in our Secret or our pods.
	// Any other CA may be there for someone else's server at the same URL.
	Ours bool
	// Retired is set if its certificate has already passed the guard with its full history.
	// Only a known chain then counts.
	Retired bool
}

func (r RemoveCA) outcome(_ Observation, call Call, now time.Time) (without, with bool) {
	switch {
	case now.After(r.CA.NotAfter):
		return false, false
	case call.Evidence == UnknownServer:
		return true, r.Ours
	case call.Chain == nil:
		// Unless we know the chain's CA, it may be this one.
		return !r.Retired && (call.CA == nil || call.CA.Equal(r.CA)), false
	}
	host := call.Caller.Host()
	if call.Caller.Assumed {
		host = ""
	}
	if call.Chain.Verify(pki.Certs{r.CA}, host, now) != nil {
		return false, false
	}
	return true, call.Chain.Verify(r.Staying, host, now) == nil
}
