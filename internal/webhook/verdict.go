package webhook

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Verdict says whether one caller's requests get through.
type Verdict struct {
	Caller Caller
	Reason Reason
	// Endpoint is the pod that the reason is about, if there is one.
	Endpoint Endpoint
	// Err is why the caller refuses the endpoint's chain.
	Err error
}

// Reason is why a caller works, is broken or is unknown.
type Reason int

// Works is the only reason for a caller that works.
const Works Reason = iota

// The reasons for a broken caller.
const (
	ServiceMissing Reason = iota + 1
	PortMissing
	NoEndpoint
	BundleEmpty
	// ChainRefused is about the pod's answer or, if it gave none, about the chain in its Secret.
	ChainRefused
	EndpointNotTLS
	// EndpointClosed is a pod whose port is closed while another pod's is open.
	EndpointClosed
	APIServiceUnavailable
)

// The reasons for an unknown caller.
const (
	// ServerUnseen is for every route but ToPods.
	ServerUnseen Reason = iota + APIServiceUnavailable + 1
	// AllClosed is no fault: a port-forward reaches only a pod's loopback, where the server may not listen.
	AllClosed
	// ChainUnseen is a pod that was not asked, and that mounts no Secret with a certificate for the caller.
	ChainUnseen
)

// Broken reports whether the caller's requests fail.
func (v Verdict) Broken() bool { return v.Reason != Works && !v.Unknown() }

// Unknown reports whether we cannot tell.
func (v Verdict) Unknown() bool { return v.Reason >= ServerUnseen }

// Verdicts judges each caller. An assumed caller has no bundle, so only its route and its pods are judged.
func (o Observation) Verdicts(now time.Time) []Verdict {
	verdicts := make([]Verdict, len(o.Callers))
	for i, caller := range o.Callers {
		verdicts[i] = o.judge(caller, now)
		verdicts[i].Caller = caller
	}
	return verdicts
}

// judge follows a request from the API server to a pod. The first fault on the way is the reason.
func (o Observation) judge(c Caller, now time.Time) Verdict {
	serving := slices.DeleteFunc(slices.Clone(c.Endpoints), func(e Endpoint) bool { return !e.Serving })
	switch {
	case c.Route == NoService:
		return Verdict{Reason: ServiceMissing}
	case c.Route == NoPort:
		return Verdict{Reason: PortMissing}
	case c.Route == ToPods && len(serving) == 0:
		return Verdict{Reason: NoEndpoint}
	case c.NeedsBundle() && len(c.Bundle) == 0:
		return Verdict{Reason: BundleEmpty}
	}

	verdict := Verdict{Reason: ServerUnseen}
	if c.Route == ToPods {
		verdict = judgePorts(c, serving)
	}
	if verdict.Broken() {
		return verdict
	}
	if len(serving) == 0 && c.Route != ToAPIServer {
		serving = []Endpoint{{Source: &o.Secret}}
	}
	if refusal, refused := judgeChains(c, serving, now); refused {
		return refusal
	}
	if c.Unavailable != "" {
		return Verdict{Reason: APIServiceUnavailable}
	}
	return verdict
}

// judgePorts says whether the pods take a TLS connection at all.
func judgePorts(c Caller, serving []Endpoint) Verdict {
	anyOpen := slices.ContainsFunc(serving, Endpoint.Answered)
	var verdict Verdict
	for _, e := range serving {
		switch {
		case e.Answered() || e.Silence.Cause == NotSampled:
		case e.Silence.Cause == NotTLS:
			return Verdict{Reason: EndpointNotTLS, Endpoint: e}
		case e.Silence.Cause == PortClosed && anyOpen:
			return Verdict{Reason: EndpointClosed, Endpoint: e}
		case e.Silence.Cause == PortClosed:
			verdict = Verdict{Reason: AllClosed, Endpoint: e}
		case len(e.Chain()) == 0 && !c.SkipsVerification && verdict.Reason == Works:
			verdict = Verdict{Reason: ChainUnseen, Endpoint: e}
		}
	}
	return verdict
}

// judgeChains finds an endpoint whose chain the caller refuses.
func judgeChains(c Caller, serving []Endpoint, now time.Time) (Verdict, bool) {
	if len(c.Bundle) == 0 {
		return Verdict{}, false
	}
	var accepted pki.Certs
	for _, e := range serving {
		chain := e.Chain()
		// The sample speaks for the pods that it left out.
		if len(chain) == 0 || chain.Equal(accepted) || !e.Answered() && e.Silence.Cause == NotSampled {
			continue
		}
		if err := c.Verify(chain, now); err != nil {
			return Verdict{Reason: ChainRefused, Endpoint: e, Err: err}, true
		}
		accepted = chain
	}
	return Verdict{}, false
}
