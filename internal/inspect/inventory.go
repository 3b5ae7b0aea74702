package inspect

import (
	"context"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// DefaultMinRemaining is how long a certificate has to last, unless the user says otherwise.
const DefaultMinRemaining = "30d"

// maxInspecting bounds the Services that are looked at together.
const maxInspecting = 8

// InventorySpec says which webhooks to list. An empty namespace means all.
type InventorySpec struct {
	Namespace    string
	MinRemaining time.Duration
	// Partial asks for the webhooks that can be found even if a kind of caller cannot be listed.
	Partial bool
}

// Inventory is every webhook that something calls.
type Inventory struct {
	// Unlisted has the kinds of caller that could not be listed. With any there is no result unless
	// a partial one was asked for, since a part would read as if the other webhooks were gone.
	Unlisted   webhook.Hidden
	Webhooks   []Webhook
	URLCallers []URLCaller
	Warnings   []report.Finding
}

// Webhook is a Service that something calls. What was not found, or is hidden, is zero.
type Webhook struct {
	Service kube.Ref
	webhook.Observation
	FailsClosed bool
	// CAEnd is the first time at which a caller is left with no CA for it.
	CAEnd time.Time
	// Leaf is the served certificate that expires first.
	Leaf *x509.Certificate
	// Keys are the Secret's, if it has the certificate and the private key each under a data key of its own.
	Keys webhook.Keys
	// Workloads is nil if they are hidden. Problems is nil if none was found, but a verdict is unknown.
	Workloads []kube.Ref
	Problems  []report.Finding
	Manager   Manager
}

// URLCaller is a caller whose server cannot be asked, so only its bundle is judged.
type URLCaller struct {
	webhook.Caller
	Problems []report.Finding
}

// TakeInventory lists the webhooks of a cluster, and judges each.
func TakeInventory(ctx context.Context, observer observe.Observer, spec InventorySpec) (Inventory, error) {
	callers, hidden, err := observer.Callers(ctx, func(to kube.Destination) bool {
		return spec.Namespace == "" || spec.Namespace == to.Service.Namespace
	})
	inventory := Inventory{Unlisted: hidden}
	for _, refusal := range hidden {
		inventory.Warnings = append(inventory.Warnings, report.InventoryHidden(refusal.Permission))
	}
	if err != nil || len(hidden) > 0 && !spec.Partial {
		return inventory, err
	}

	horizon := observer.Clock.Now().Add(spec.MinRemaining)
	called := map[kube.Ref][]webhook.Caller{}
	for _, c := range callers {
		if c.Route == webhook.ByURL {
			inventory.URLCallers = append(inventory.URLCallers, URLCaller{c, casEnd(c, horizon)})
		} else {
			called[c.Service] = append(called[c.Service], c)
		}
	}
	services := slices.SortedFunc(maps.Keys(called), compareRefs)
	inventory.Webhooks = make([]Webhook, len(services))
	inspecting, ctx := errgroup.WithContext(ctx)
	inspecting.SetLimit(maxInspecting)
	for i, service := range services {
		inspecting.Go(func() (err error) {
			inventory.Webhooks[i], err = inspectService(ctx, observer, called[service], spec.MinRemaining)
			return err
		})
	}
	if err := inspecting.Wait(); err != nil {
		return Inventory{}, err
	}
	for _, w := range inventory.Webhooks {
		inventory.Warnings = append(inventory.Warnings, w.warnings()...)
	}
	return inventory, nil
}

func compareRefs(a, b kube.Ref) int { return strings.Compare(a.String(), b.String()) }

// inspectService observes and judges the Service that these callers call.
func inspectService(
	ctx context.Context, observer observe.Observer, callers []webhook.Caller, minRemaining time.Duration,
) (Webhook, error) {
	w := Webhook{Service: callers[0].Service}
	seen, err := observer.Webhook(ctx, observe.Query{
		Services: []kube.Ref{w.Service}, Callers: callers, FindSecret: true, Depth: observe.Survey,
	})
	if err != nil {
		return w, err
	}
	w.Observation = seen
	err = w.findWorkloads(ctx, observer.Snapshot)
	if permission, refused := kube.MissingPermission(err); refused {
		w.Hidden = append(w.Hidden, webhook.Refusal{Part: webhook.Workloads, Permission: permission, Err: err})
	} else if err != nil {
		return w, err
	}
	w.judge(observer.Clock.Now(), minRemaining)
	return w, nil
}

// findWorkloads lists what runs the pods or uses the Secret.
func (w *Webhook) findWorkloads(ctx context.Context, snap observe.Snapshot) error {
	if w.Hidden.Has(webhook.Services, webhook.Pods) {
		return nil
	}
	query := kube.WorkloadQuery{Namespace: w.Service.Namespace}
	all, _, err := snap.Workloads(ctx, query)
	if err != nil {
		return err
	}
	workloads := slices.DeleteFunc(all, func(workload kube.Workload) bool {
		return !slices.ContainsFunc(w.Pods, func(e webhook.Endpoint) bool { return workload.Runs(e.Pod) })
	})
	if w.Secret.Exists() {
		query.Uses = w.Secret.Ref.Use()
		users, _, err := snap.Workloads(ctx, query)
		if err != nil {
			return err
		}
		workloads = append(workloads, users...)
	}
	refs := make([]kube.Ref, len(workloads))
	for i, workload := range workloads {
		refs[i] = workload.Ref
	}
	slices.SortFunc(refs, compareRefs)
	w.Workloads = slices.Compact(refs)
	return nil
}

// judge fills in all that follows from the observation and the workloads.
func (w *Webhook) judge(now time.Time, minRemaining time.Duration) {
	if keys := w.Secret.Keys; keys.Key != "" && !w.Secret.Value(keys.Cert).HasPrivateKey {
		w.Keys = keys
	}
	w.Manager = w.manager()
	verifies := false
	for _, c := range w.SeenCallers() {
		w.FailsClosed = w.FailsClosed || c.FailsClosed
		verifies = verifies || !c.SkipsVerification
		w.CAEnd = clock.Sooner(w.CAEnd, c.Bundle.LastEnd())
		for _, chain := range w.chainsFor(c) {
			if w.Leaf == nil || chain[0].NotAfter.Before(w.Leaf.NotAfter) {
				w.Leaf = chain[0]
			}
			w.CAEnd = clock.Sooner(w.CAEnd, chain.Anchors(c.Bundle, c.Host(), now).LastEnd())
		}
	}

	// Nothing restarts the pods of these managers, so their age would be a problem after every renewal.
	hotReload := w.Manager == ManagedByCertManager || w.Manager == ManagedByServer || w.Manager == ManagedByOpenShift
	spec := HealthSpec{Service: w.Service, MinRemaining: minRemaining, HotReload: hotReload}
	if w.Keys.Cert != "" && verifies {
		w.Problems = checkup{w.Observation, spec, now}.problems()
	} else {
		w.Problems = w.problemsWithoutSecret(now, now.Add(minRemaining))
	}
	if len(w.Problems) > 0 {
		return
	}
	w.Problems = []report.Finding{}
	if slices.ContainsFunc(w.Verdicts(now), webhook.Verdict.Unknown) {
		w.Problems = nil
	}
}

// chainsFor lists what a caller is served. With no pod to serve it, that is the Secret's chain.
func (w *Webhook) chainsFor(c webhook.Caller) (chains []pki.Certs) {
	for _, e := range c.Endpoints {
		if e.Serving && len(e.Chain()) > 0 && e.Silence.Cause != webhook.NotSampled {
			chains = append(chains, e.Chain())
		}
	}
	if len(chains) == 0 && len(w.Secret.Chain) > 0 {
		return []pki.Certs{w.Secret.Chain}
	}
	return chains
}

// problemsWithoutSecret gives each caller's fault or, if it has none, says whether it will have one by horizon.
func (w *Webhook) problemsWithoutSecret(now, horizon time.Time) (problems []report.Finding) {
	for _, v := range w.Verdicts(now) {
		c := v.Caller
		if v.Broken() {
			problems = append(problems, faultOf(w.Observation, v)...)
			continue
		}
		var end time.Time
		for _, chain := range w.chainsFor(c) {
			end = clock.Sooner(end, chain.EndUnder(c.Bundle, c.Host(), now))
		}
		switch {
		case c.SkipsVerification || c.Assumed:
		case end.IsZero():
			problems = append(problems, casEnd(c, horizon)...)
		case end.Before(horizon):
			problems = append(problems, report.CallerAcceptsUntil(c, end))
		}
	}
	return report.Distinct(problems)
}

// faultOf words a broken verdict. If no pod is ready, a missing Secret is the likely cause.
func faultOf(seen webhook.Observation, v webhook.Verdict) []report.Finding {
	findings := []report.Finding{report.Fault(v)}
	if v.Reason == webhook.NoEndpoint {
		for _, mount := range seen.Unmet {
			findings = append(findings, report.MountedSecretGone(mount))
		}
	}
	return findings
}

// casEnd has a finding if every CA in the caller's bundle ends before horizon.
func casEnd(c webhook.Caller, horizon time.Time) []report.Finding {
	if len(c.Bundle) > 0 && c.Bundle.LastEnd().Before(horizon) {
		return []report.Finding{report.CallerCAsEnd(c)}
	}
	return nil
}

func (w *Webhook) warnings() []report.Finding {
	warnings := headless(w.Callers)
	for _, refusal := range w.refusals() {
		warnings = append(warnings, report.DetailsHidden(refusal.Permission))
	}
	return warnings
}

// refusals lists the refused reads that matter. Once the webhook's Secret is found, the others of its pods do not.
func (w *Webhook) refusals() webhook.Hidden {
	return slices.DeleteFunc(slices.Clone(w.Hidden), func(refusal webhook.Refusal) bool {
		return refusal.Part == webhook.Secrets && w.Secret.Exists()
	})
}
