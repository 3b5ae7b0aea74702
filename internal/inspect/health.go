// Package inspect holds what only reads a cluster: the health check, the inventory and the
// readiness gate. Each shows the verdict of package webhook, and adds what will fail soon.
package inspect

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// HealthSpec says which webhook to check.
type HealthSpec struct {
	Service, Secret kube.Ref
	Keys            webhook.Keys
	MinRemaining    time.Duration
	// HotReload is set if the pods follow their Secret.
	HotReload bool
}

// Health is the result of a check.
type Health struct {
	// Chain is the Secret's. It may be empty.
	Chain              pki.Certs
	Problems, Warnings []report.Finding
}

// CheckHealth says whether a webhook's Secret, callers and pods agree.
// It fails if it may not see them all, since "healthy" would then be a guess.
func CheckHealth(ctx context.Context, observer observe.Observer, spec HealthSpec) (Health, error) {
	secret, err := observer.Secret(ctx, spec.Secret, spec.Keys)
	if err != nil {
		return Health{}, err
	}
	seen, err := observer.Webhook(ctx, observe.Query{Services: []kube.Ref{spec.Service}, Secret: secret})
	if err != nil {
		return Health{}, err
	}
	// A role need only name the Service that was asked about.
	ownHidden := slices.ContainsFunc(seen.Callers, func(c webhook.Caller) bool {
		return c.Service == spec.Service && c.Route == webhook.RouteHidden
	})
	for _, refusal := range seen.Hidden {
		if refusal.Part != webhook.Secrets && (refusal.Part != webhook.Services || ownHidden) {
			return Health{}, refusal.Err
		}
	}
	check := checkup{Observation: seen, spec: spec, now: observer.Clock.Now()}
	return Health{Chain: secret.Chain, Problems: check.problems(), Warnings: headless(seen.SeenCallers())}, nil
}

// checkup is all that the checks go by.
type checkup struct {
	webhook.Observation
	spec HealthSpec
	now  time.Time
}

func (h checkup) problems() []report.Finding {
	problems := slices.Concat(h.secretProblems(), h.trustProblems(), h.faults(), h.podProblems())
	if len(h.SeenCallers()) == 0 {
		problems = append(problems, report.ServiceUncalled(h.spec.Service))
	}
	return report.Distinct(problems)
}

// horizon is the time until which everything has to last.
func (h checkup) horizon() time.Time { return h.now.Add(h.spec.MinRemaining) }

// onlyByURL reports a webhook that needs neither its Service nor that Service's name.
func (h checkup) onlyByURL() bool {
	callers := h.SeenCallers()
	return len(callers) > 0 && !slices.ContainsFunc(callers, func(c webhook.Caller) bool { return c.URL == "" })
}

// secretProblems checks the Secret by itself.
func (h checkup) secretProblems() (problems []report.Finding) {
	secret := h.Secret
	if !secret.Exists() {
		return []report.Finding{report.SecretMissing(secret.Ref)}
	}
	if secret.Pair.Chain == nil {
		problems = append(problems, report.PairUnloadable(secret))
	}
	if len(secret.Chain) == 0 {
		return problems
	}
	host := kube.Destination{Service: h.spec.Service}.Host()
	if !secret.Chain.IsFor(host) && !h.onlyByURL() {
		problems = append(problems, report.LeafForOthers(secret, host))
	}
	switch leaf := secret.Chain[0]; {
	case h.now.After(leaf.NotAfter):
		problems = append(problems, report.LeafExpired(secret.Ref, leaf.NotAfter))
	case h.now.Before(leaf.NotBefore):
		problems = append(problems, report.LeafNotYetValid(secret.Ref, leaf.NotBefore))
	case h.horizon().After(leaf.NotAfter):
		problems = append(problems, report.LeafEndsSoon(secret.Ref, leaf.NotAfter))
	}
	return problems
}

// trustProblems checks that the callers trust the Secret's chain, which the next pod will serve.
// The leaf's own name and dates are left to secretProblems.
func (h checkup) trustProblems() (problems []report.Finding) {
	chain := h.Secret.Chain
	current := len(chain) > 0 && !h.now.After(chain[0].NotAfter) && !h.now.Before(chain[0].NotBefore)
	for _, c := range h.SeenCallers() {
		if c.NeedsBundle() && len(c.Bundle) == 0 {
			problems = append(problems, report.CallerHasNoCA(c))
		}
		if len(c.Bundle) == 0 || !current {
			continue
		}
		err := chain.Verify(c.Bundle, "", h.now)
		if err != nil {
			problems = append(problems, report.CallerDistrusts(c, h.Secret.Ref, err))
		} else if !h.horizon().After(chain[0].NotAfter) && chain.Verify(c.Bundle, "", h.horizon()) != nil {
			problems = append(problems, report.CallerTrustEnds(c))
		}
	}
	return problems
}

// faults gives the broken verdicts, but for those that the checks of the Secret have explained.
func (h checkup) faults() (problems []report.Finding) {
	explained := len(h.secretProblems())+len(h.trustProblems()) > 0
	for _, v := range h.Verdicts(h.now) {
		switch {
		case !v.Broken():
		case v.Reason == webhook.ChainRefused && explained && v.Endpoint.Chain().Equal(h.Secret.Chain):
		case v.Reason == webhook.ServiceMissing && h.onlyByURL():
		default:
			problems = append(problems, report.Fault(v))
		}
	}
	return problems
}

// podProblems finds pods that may stop working before the Secret's chain does.
func (h checkup) podProblems() (problems []report.Finding) {
	chain := h.Secret.Chain
	for _, e := range h.Pods {
		if e.Answered() {
			end := e.Answer[0].NotAfter
			if !e.Answer.SameLeaf(chain) && h.now.Before(end) && h.horizon().After(end) {
				problems = append(problems, report.PodLeafEndsSoon(e))
			}
			continue
		}
		if h.spec.HotReload || len(chain) == 0 || !e.Pod.Running() || e.Silence.Cause == webhook.NotSampled {
			continue
		}
		if written := h.pairWrittenAt(); h.Secret.MayPredate(e.Pod, written) {
			problems = append(problems, report.PodPredatesPair(e, h.Secret.Ref, written))
		}
	}
	return problems
}

func (h checkup) pairWrittenAt() time.Time {
	_, written := h.Secret.Revision()
	mark := h.Secret.Mark()
	if mark != "" && !strings.HasPrefix(mark, webhook.AdoptedPrefix) && h.Secret.Writer() != kube.FieldManager {
		// We wrote this pair, and someone else has written it again.
		return clock.Later(written, h.Secret.Live.WrittenAt(h.Secret.Keys.Cert))
	}
	return written
}

// headless warns of each headless Service that is called.
func headless(callers []webhook.Caller) (warnings []report.Finding) {
	for _, c := range callers {
		if c.Route == webhook.Headless {
			warnings = append(warnings, report.ServiceIsHeadless(c.Service))
		}
	}
	return warnings
}
