package webhook

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Observation is what we know of one webhook at one moment.
type Observation struct {
	// Secret is the one that the pods are meant to load. It has no name if none is known.
	Secret  Secret
	Callers []Caller
	// Pods has one endpoint for each pod that may serve the Secret's pair.
	Pods []Endpoint
	// Unmet lists the Secrets that the pods mount and that do not exist, if we searched them for the webhook's.
	Unmet  []Mount
	Hidden Hidden
}

// Mount is a Secret that a pod uses.
type Mount struct{ Secret, Pod kube.Ref }

// Caller is one place from which the API server calls a webhook.
type Caller struct {
	// Object is the webhook configuration, CRD or APIService. Entry names the entry of a configuration.
	Object kube.Ref
	Entry  string
	kube.Destination
	Port   int32
	Bundle pki.Certs
	// Injector is the annotation that asks a controller to write the bundle, if there is one.
	Injector                       string
	SkipsVerification, FailsClosed bool
	// Unavailable is the reason that an APIService gives for not being Available.
	Unavailable string
	// Assumed marks a stand-in for the callers of a Service that we did not see. It has no object and no bundle.
	Assumed bool

	Route     Route
	Endpoints []Endpoint
	// MissingPort is a named target port that none of the Service's pods has.
	MissingPort string
}

// Route is how a caller's requests reach a server.
type Route int

// Only with ToPods do we know which pods answer. With NoService and NoPort none does.
// With the others, the pods that mount the Secret stand in.
const (
	ToPods Route = iota
	NoService
	NoPort
	ByURL
	ToAPIServer
	ExternalName
	NoSelector
	Headless
	RouteHidden
)

// DeadEnd reports whether no request on this route can arrive.
func (r Route) DeadEnd() bool { return r == NoService || r == NoPort }

// Verify checks a chain as the caller would.
func (c Caller) Verify(chain pki.Certs, now time.Time) error {
	if c.SkipsVerification {
		return nil
	}
	return chain.Verify(c.Bundle, c.Host(), now)
}

// NeedsBundle reports whether the caller can only work with a CA in its caBundle.
// With none, a caller by URL trusts the public roots, and the API server trusts itself.
func (c Caller) NeedsBundle() bool {
	return !c.Assumed && !c.SkipsVerification && c.Route != ByURL && c.Route != ToAPIServer && c.Route != ExternalName
}

// Endpoint is a pod that could take a call, and what we know of the chain that it serves.
type Endpoint struct {
	Pod kube.Pod
	// Serving is set if calls go to the pod now. Otherwise it is not ready, or only mounts the Secret.
	Serving bool
	// Answer is the chain that the pod presented. If it is nil, Silence says why.
	Answer  pki.Certs
	Silence Silence
	// Source is the Secret that the pod loads its pair from, or nil if we know of none.
	Source *Secret
}

// Answered reports whether the pod presented a chain.
func (e Endpoint) Answered() bool { return e.Answer != nil }

// Loads reports whether the pod takes its pair from this Secret.
func (e Endpoint) Loads(secret kube.Ref) bool { return e.Source != nil && e.Source.Ref == secret }

// Chain is what the pod presented or, failing that, what its Secret holds. It may be empty.
func (e Endpoint) Chain() pki.Certs {
	if e.Answered() || e.Source == nil {
		return e.Answer
	}
	return e.Source.Chain
}

// Silence says why a pod presented no chain.
type Silence struct {
	Cause SilenceCause
	// Permission is set for Forbidden, and Err for the three causes after it.
	Permission kube.Permission
	Err        error
}

// SilenceCause is the kind of a [Silence].
type SilenceCause int

// Only PortClosed and NotTLS say anything about the pod itself.
const (
	NotBehindService SilenceCause = iota
	ProbingOff
	NotRunning
	NotSampled
	Forbidden
	Unreachable
	PortClosed
	NotTLS
)

// Hidden lists the reads that the API server refused.
type Hidden []Refusal

// Refusal is one read that was refused.
type Refusal struct {
	Part       Part
	Permission kube.Permission
	Err        error
}

// Part is what a refusal keeps us from seeing.
type Part int

// Most webhooks have no CRD or APIService, so those count apart from webhook configurations.
const (
	Configurations Part = iota
	OtherCallers
	Services
	Pods
	Secrets
	Workloads
)

// Of returns a refusal for the first of these parts that has one.
func (h Hidden) Of(parts ...Part) (Refusal, bool) {
	for _, part := range parts {
		if i := slices.IndexFunc(h, func(r Refusal) bool { return r.Part == part }); i >= 0 {
			return h[i], true
		}
	}
	return Refusal{}, false
}

// Has reports whether any of these parts is hidden.
func (h Hidden) Has(parts ...Part) bool {
	_, hidden := h.Of(parts...)
	return hidden
}

// SeenCallers leaves out the assumed callers.
func (o Observation) SeenCallers() []Caller {
	return slices.DeleteFunc(slices.Clone(o.Callers), func(c Caller) bool { return c.Assumed })
}

// AnyAnswered reports whether any pod that may serve the Secret's pair presented a chain.
func (o Observation) AnyAnswered() bool { return slices.ContainsFunc(o.Pods, Endpoint.Answered) }

// NeededBeyond returns the CAs in callers' bundles that verify a pod's answer which none of these CAs does.
func (o Observation) NeededBeyond(cas pki.Certs, now time.Time) (needed pki.Certs) {
	// Most pods serve the same chain, which is then verified once.
	var verified pki.Certs
	for _, c := range o.Callers {
		for _, e := range c.Endpoints {
			switch {
			case !e.Answered(), e.Answer.Equal(verified):
			case e.Answer.Verify(cas, "", now) == nil:
				verified = e.Answer
			default:
				needed = needed.With(e.Answer.Anchors(c.Bundle, c.Host(), now)...)
			}
		}
	}
	return needed
}

// For narrows the observation to one caller.
func (o Observation) For(caller Caller) Observation {
	o.Callers = []Caller{caller}
	return o
}
