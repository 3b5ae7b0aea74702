package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Codes of the inventory, beside those of the health check.
const (
	InventoryDeferred  Code = "inventory-deferred"
	InventoryHidden    Code = "inventory-hidden"     // Permission
	DetailsHidden      Code = "details-hidden"       // Permission
	MountedSecretGone  Code = "mounted-secret-gone"  // Other: the pod
	CallerCAsEnd       Code = "caller-cas-end"       // Object and Entry: the caller, At
	CallerAcceptsUntil Code = "caller-accepts-until" // Object and Entry: the caller, Other: the Service, At
)

// maxInspecting bounds the Services that are looked at together.
const maxInspecting = 8

// InventorySpec says which webhooks to list. An empty namespace means all.
type InventorySpec struct {
	Namespace    string
	MinRemaining time.Duration
}

// Inventory is every webhook that something calls.
type Inventory struct {
	// Listed is false if a kind of caller could not be listed. There is then no
	// result, since a part of one would read as if the other webhooks were gone.
	Listed     bool
	Webhooks   []Webhook
	URLCallers []URLCaller
}

// Caller names a webhook entry, a CRD or an APIService.
type Caller struct {
	Object kube.Ref
	Entry  string
}

// Webhook is a Service that something calls. What was not found, or is hidden, is zero.
type Webhook struct {
	Service     kube.Ref
	Callers     []Caller
	FailsClosed bool
	// CAEnd is the first time at which a caller is left with no CA for it, and End that of the first served leaf to expire.
	CAEnd, End time.Time
	Secret     kube.Ref
	Keys       Keys
	// Workloads is nil if they are hidden, and Problems if none was found but no certificate was seen either.
	Workloads []kube.Ref
	Problems  []Finding
	Manager   Manager
}

// URLCaller is a caller whose server cannot be asked.
type URLCaller struct {
	Caller
	URL         string
	FailsClosed bool
	CAEnd       time.Time
	Problems    []Finding
}

// TakeInventory lists the webhooks of a cluster, and judges each. It writes nothing.
func (e Engine) TakeInventory(ctx context.Context, snap Snapshot, spec InventorySpec) (Inventory, Report, error) {
	var report Report
	if e.Cluster == nil {
		report.warn(Finding{Code: InventoryDeferred})
		return Inventory{}, report, nil
	}
	var holders []kube.Holder
	for _, kind := range kube.CallerKinds() {
		some, err := snap.Holders(ctx, kind, "", "")
		if permission, refused := kube.MissingPermission(err); refused {
			report.warn(Finding{Code: InventoryHidden, Permission: permission})
		} else if err != nil {
			return Inventory{}, report, err
		}
		holders = append(holders, some...)
	}
	if len(report.Warnings) > 0 {
		return Inventory{}, report, nil
	}

	inventory, called := Inventory{Listed: true}, map[kube.Ref][]caller{}
	for _, c := range callersIn(holders) {
		switch {
		case c.URL != "" && spec.Namespace == "":
			inventory.URLCallers = append(inventory.URLCallers, c.byURL(e.Clock.Now().Add(spec.MinRemaining)))
		case c.URL == "" && (spec.Namespace == "" || spec.Namespace == c.Service.Namespace):
			called[c.Service] = append(called[c.Service], c)
		}
	}
	services := slices.SortedFunc(maps.Keys(called), compareRefs)
	inventory.Webhooks = make([]Webhook, len(services))
	hidden, secrets, injected := make([][]kube.Permission, len(services)), e.readingOnce(), injectedByCertManager(holders)
	inspecting, ctx := errgroup.WithContext(ctx)
	inspecting.SetLimit(maxInspecting)
	for i, service := range services {
		inspecting.Go(func() error {
			s, err := e.sight(ctx, snap, secrets, service, called[service])
			if err != nil {
				return err
			}
			workloads, err := s.workloads(ctx, snap)
			inventory.Webhooks[i], hidden[i] = s.webhook(workloads, injected[service], spec.MinRemaining), s.hidden
			return err
		})
	}
	if err := inspecting.Wait(); err != nil {
		return Inventory{}, report, err
	}
	for _, permission := range slices.Concat(hidden...) {
		report.warn(Finding{Code: DetailsHidden, Permission: permission})
	}
	return inventory, report, nil
}

func compareRefs(a, b kube.Ref) int { return strings.Compare(a.String(), b.String()) }

// workloads lists what runs the pods or uses the Secret. It is nil if they are hidden.
func (s *sighting) workloads(ctx context.Context, snap Snapshot) ([]kube.Ref, error) {
	if s.podsHidden {
		return nil, nil
	}
	q := kube.WorkloadQuery{Namespace: s.Service.Namespace}
	workloads, _, err := snap.Workloads(ctx, q)
	workloads = slices.DeleteFunc(workloads, func(w kube.Workload) bool { return !slices.ContainsFunc(s.pods, w.Runs) })
	if err == nil && s.live != nil {
		var users []kube.Workload
		q.Uses = s.Secret.Use()
		users, _, err = snap.Workloads(ctx, q)
		workloads = append(workloads, users...)
	}
	if err != nil {
		return nil, s.unlessHidden(err)
	}
	refs := make([]kube.Ref, len(workloads))
	for i, w := range workloads {
		refs[i] = w.Ref
	}
	slices.SortFunc(refs, compareRefs)
	return slices.Compact(refs), nil
}

func (s *sighting) webhook(workloads []kube.Ref, injected bool, minRemaining time.Duration) Webhook {
	w := Webhook{Service: s.Service, Secret: s.Secret, Workloads: workloads, Manager: s.manager(workloads, injected)}
	if s.hasPair() {
		w.Keys = s.Keys
	}
	for _, c := range s.callers {
		w.Callers = append(w.Callers, Caller{c.object, c.Name})
		w.FailsClosed = w.FailsClosed || c.FailsClosed()
		chains := s.chainsFor(c)
		for _, chain := range chains {
			w.End = sooner(w.End, chain[0].NotAfter)
			w.CAEnd = sooner(w.CAEnd, lastEnd(chain.Anchors(c.bundle(), c.Host(), s.now)))
		}
		w.CAEnd = sooner(w.CAEnd, lastEnd(c.bundle()))
	}
	// Nothing restarts the pods of these two, so their age would be a problem after every renewal.
	s.MinRemaining, s.HotReload = minRemaining, w.Manager == ManagedByCertManager || w.Manager == ManagedByServer
	w.Problems = s.problems()
	if w.Problems == nil && !s.podsHidden && !s.blind() {
		w.Problems = []Finding{}
	}
	return w
}

// problems runs those of the health checks for which the facts are there.
func (s *sighting) problems() []Finding {
	var problems []Finding
	if s.hasPair() && s.verified() {
		for _, check := range healthChecks {
			problems = append(problems, check(s.healthFacts)...)
		}
		return found(problems)
	}
	problems = s.unreachable()
	for _, c := range s.callers {
		problems = append(problems, firstFound(s.refusalBy(c), s.endFor(c)))
	}
	return found(problems)
}

// endFor is a finding if a caller that accepts the webhook now will not at the end of MinRemaining.
func (s *sighting) endFor(c caller) Finding {
	horizon := s.now.Add(s.MinRemaining)
	if c.Unverified {
		return Finding{}
	}
	f := c.finding(CallerAcceptsUntil)
	for _, chain := range s.chainsFor(c) {
		f.At = sooner(f.At, chain.EndUnder(c.bundle(), c.Host(), s.now))
	}
	if f.Other = s.Service; f.At.IsZero() {
		return c.casEnd(horizon)
	}
	return findingIf(f.At.Before(horizon), f)
}

// byURL judges by the bundle alone. An empty one means the API server's own roots.
func (c caller) byURL(horizon time.Time) URLCaller {
	return URLCaller{
		Caller: Caller{c.object, c.Name}, URL: c.URL, FailsClosed: c.FailsClosed(),
		CAEnd: lastEnd(c.bundle()), Problems: found([]Finding{c.casEnd(horizon)}),
	}
}

// casEnd is a finding if every CA in the caller's bundle ends before horizon.
func (c caller) casEnd(horizon time.Time) Finding {
	f := c.finding(CallerCAsEnd)
	f.At = lastEnd(c.bundle())
	return findingIf(!f.At.IsZero() && f.At.Before(horizon), f)
}

// lastEnd is zero for no certificates.
func lastEnd(certs pki.Certs) (end time.Time) {
	for _, cert := range certs {
		end = later(end, cert.NotAfter)
	}
	return end
}

// sooner takes a zero time for one that is not known.
func sooner(a, b time.Time) time.Time {
	if !b.IsZero() && b.Before(a) {
		return b
	}
	return cmp.Or(a, b)
}

func firstFound(findings ...Finding) Finding {
	if i := slices.IndexFunc(findings, Finding.Found); i >= 0 {
		return findings[i]
	}
	return Finding{}
}
