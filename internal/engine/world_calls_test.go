package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// This file says which calls succeed. It uses nothing of packages webhook and observe, which it is there to judge.

var (
	// liveCallers are those whose calls reach our pods.
	liveCallers = []kube.Ref{callerRef, byURLRef, outsiderRef}
	// allCallers has the stranger too, which the engine cannot tell from a caller of ours.
	allCallers = []kube.Ref{callerRef, byURLRef, outsiderRef, strangerRef}
)

// witness is what the world knows and the engine does not.
type witness struct {
	// foreign has each value that someone else has put in a Secret.
	foreign map[string]bool
	// applying is the apply that runs, or ran last.
	applying attempt
	// breach is the first write that broke a promise.
	breach error

	// Parsing and verifying are most of a history's time, so each is done once.
	bundles  map[string]pki.Certs
	verified map[string]error
}

// attempt is one apply or destroy.
type attempt struct {
	workspace *workspace
	plan      *plan
	// disturbed is set if someone else has written since the plan's refresh began.
	disturbed bool
	// mustWarn is a warning that the apply owes.
	mustWarn report.Code
}

func newWitness() witness {
	return witness{foreign: map[string]bool{}, bundles: map[string]pki.Certs{}, verified: map[string]error{}}
}

func (w *world) exists(caller kube.Ref) bool { return w.holders[caller].Slots != nil }

func (w *world) bundleOf(caller kube.Ref) pki.Certs {
	if !w.exists(caller) {
		return nil
	}
	text := w.holders[caller].Slots[0].Bundle
	if _, parsed := w.bundles[string(text)]; !parsed {
		w.bundles[string(text)], _ = pki.LoadCerts(text)
	}
	return w.bundles[string(text)]
}

// call is why a caller refuses a chain, or nil.
func (w *world) call(caller kube.Ref, chain pki.Certs) error {
	bundle, host, now := w.bundleOf(caller), w.holders[caller].Slots[0].Host(), w.clock.Now()
	key := []byte(host)
	for _, certs := range []pki.Certs{chain, bundle} {
		for _, cert := range certs {
			key = fmt.Append(append(key, cert.Signature...), now.Before(cert.NotBefore), now.After(cert.NotAfter))
		}
		key = append(key, 0)
	}
	if _, known := w.verified[string(key)]; !known {
		w.verified[string(key)] = chain.Verify(bundle, host, now)
	}
	return w.verified[string(key)]
}

// fault is why some of a caller's calls fail, or nil.
func (w *world) fault(caller kube.Ref) error {
	if len(w.served()) == 0 {
		return fmt.Errorf("%s has no ready pod", caller)
	}
	for _, pod := range w.pods {
		if !pod.Ready {
			continue
		}
		if err := w.call(caller, pod.chain); err != nil {
			return fmt.Errorf("%s refuses %s: %w", caller, pod.Name, err)
		}
	}
	return nil
}

// call is from one caller to the pod in one position.
type call struct {
	caller kube.Ref
	pod    int
}

// nextPod is the position of a pod that would start now, as one may at any moment.
const nextPod = 2

func (c call) String() string {
	return c.caller.Name + " to " + []string{"the first pod", "the second pod", "the next pod"}[c.pod]
}

// chainAt is what the pod in a position serves, or nil.
func (w *world) chainAt(pod int) pki.Certs {
	switch {
	case pod == nextPod:
		return w.mountable()
	case pod < len(w.pods):
		return w.pods[pod].chain
	}
	return nil
}

// protected lists the calls that no write may break. A pod that has no
// pair yet counts if its caller works, since it would take a share of the calls.
func (w *world) protected() (calls []call) {
	for _, caller := range liveCallers {
		if !w.exists(caller) || len(w.pods) == 0 {
			continue
		}
		works := w.fault(caller) == nil
		for pod := range nextPod + 1 {
			chain := w.chainAt(pod)
			accepted := chain != nil && w.call(caller, chain) == nil
			if accepted && pod != nextPod || works && (accepted || chain == nil) {
				calls = append(calls, call{caller, pod})
			}
		}
	}
	if w.exists(strangerRef) && w.call(strangerRef, w.stranger.Chain) == nil {
		calls = append(calls, call{caller: strangerRef})
	}
	return calls
}

// outcome is why a call fails, or nil. A pod with no pair takes none.
func (w *world) outcome(c call) error {
	chain := w.chainAt(c.pod)
	if c.caller == strangerRef {
		chain = w.stranger.Chain
	}
	if chain == nil {
		return nil
	}
	return w.call(c.caller, chain)
}

// isTarget reports whether a workspace writes the bundle of a caller that exists.
func (w *world) isTarget(ws *workspace, caller kube.Ref) bool {
	if ws.config.targets != nil {
		return w.exists(caller) && slices.Contains(ws.config.targets, caller)
	}
	return w.exists(caller) && (caller != byURLRef || slices.Contains(ws.config.certificate.Names.DNS, urlHost))
}

// blind reports whether pods cannot be asked what they serve.
func (w *world) blind() bool {
	return w.probingOff || slices.ContainsFunc(w.forbidden, func(plural string) bool {
		return strings.HasPrefix(plural, "pods") || plural == "services"
	})
}

func (w *world) callersHidden() bool { return slices.Contains(w.forbidden, "webhookconfigurations") }
