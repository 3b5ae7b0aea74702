package webhook

import (
	"crypto/x509"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Call is a request that could happen: from one caller to one pod, which presents one chain.
type Call struct {
	Caller Caller
	// Endpoint has no pod if the Secret's pair stands in for one.
	Endpoint Endpoint
	// Chain is what the pod presents. If it is nil we know only its CA, or not even that.
	Chain    pki.Certs
	CA       *x509.Certificate
	Evidence Evidence
}

// Evidence is why we think that a pod may present a chain.
type Evidence int

const (
	// Asked is the pod's own answer.
	Asked Evidence = iota
	// InSecret is the pair that the pod loads if it starts or reloads now.
	InSecret
	// OldEnough is a pair that the Secret held since the pod was created.
	OldEnough
	// Starting is a pod that cannot be asked yet. Its node may have given it a stale copy of the Secret.
	Starting
	// NoSource is a running pod that was not asked, and whose Secret we do not know.
	NoSource
	// PodsHidden stands for the pods that we may not list.
	PodsHidden
	// UnknownServer is whoever answers at a URL, which need not be one of our pods.
	UnknownServer
)

// calls lists every call that the guard protects.
func (o Observation) calls() (calls []Call) {
	anyAnswered := o.AnyAnswered()
	for _, caller := range o.Callers {
		if caller.SkipsVerification || caller.Route == ToAPIServer || caller.Route.DeadEnd() && !caller.Assumed {
			continue
		}
		var possible []Call
		for _, endpoint := range caller.Endpoints {
			possible = append(possible, endpoint.mayPresent(anyAnswered)...)
		}
		for _, call := range append(possible, o.unseenServers(caller)...) {
			call.Caller = caller
			calls = append(calls, call)
		}
	}
	return calls
}

// mayPresent lists the chains that one pod may present, the most certain first.
// If other pods have answered, one that is still starting will soon be able to answer too.
func (e Endpoint) mayPresent(othersAnswered bool) (calls []Call) {
	if e.Answered() {
		calls = append(calls, Call{Endpoint: e, Chain: e.Answer, Evidence: Asked})
	}
	if e.Source != nil && e.Source.Pair.Chain != nil {
		calls = append(calls, Call{Endpoint: e, Chain: e.Source.Pair.Chain, Evidence: InSecret})
	}
	if e.Answered() {
		return calls
	}
	if e.Source == nil {
		if e.Pod.Running() {
			calls = append(calls, Call{Endpoint: e, Evidence: NoSource})
		}
		return calls
	}
	for _, earlier := range e.Source.Earlier {
		if e.Source.MayPredate(e.Pod, earlier.Until) {
			calls = append(calls, Call{Endpoint: e, Chain: earlier.Chain, CA: earlier.CA, Evidence: OldEnough})
		}
	}
	if othersAnswered && e.isStarting() {
		calls = append(calls, Call{Endpoint: e, Evidence: Starting})
	}
	return calls
}

func (e Endpoint) isStarting() bool {
	notListening := e.Silence.Cause == NotRunning || e.Silence.Cause == PortClosed || e.Silence.Cause == Unreachable
	return notListening && e.Pod.Scheduled && !e.Pod.Ready && e.Pod.Restarts == 0
}

// unseenServers lists what may answer a caller apart from the pods that we saw.
func (o Observation) unseenServers(caller Caller) (calls []Call) {
	standIn := Endpoint{Source: &o.Secret}
	if len(caller.Endpoints) == 0 && o.Secret.Pair.Chain != nil {
		calls = append(calls, Call{Endpoint: standIn, Chain: o.Secret.Pair.Chain, Evidence: InSecret})
	}
	if o.Hidden.Has(Pods) || caller.Route == RouteHidden && o.Secret.Ref.Name == "" {
		calls = append(calls, Call{Endpoint: standIn, Evidence: PodsHidden})
		for _, earlier := range o.Secret.Earlier {
			calls = append(calls, Call{Endpoint: standIn, Chain: earlier.Chain, CA: earlier.CA, Evidence: PodsHidden})
		}
	}
	if caller.Route == ByURL {
		calls = append(calls, Call{Evidence: UnknownServer})
	}
	return calls
}
