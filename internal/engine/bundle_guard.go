package engine

import (
	"context"
	"errors"
	"maps"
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

// webhooks has the observations of a bundle's entries, each narrowed to that one caller.
// An entry that calls a URL has one for each Service of the bundle, since any of them may answer there.
type webhooks map[report.Place][]webhook.Observation

// observeEntries looks at the webhooks that a bundle's entries call. Where a CA may leave, it looks thoroughly.
func observeEntries(ctx context.Context, observer observe.Observer, s survey, removing bool) (webhooks, error) {
	var services []kube.Ref
	callers := map[kube.Ref][]webhook.Caller{}
	for _, match := range s.matches {
		for _, entry := range match.Entries {
			if match.Type.IsStore() {
				continue
			}
			if entry.URL == "" && callers[entry.Service] == nil {
				services = append(services, entry.Service)
			}
			callers[entry.Service] = append(callers[entry.Service], observe.Caller(match.Holder, entry.Slot))
		}
	}
	byURL := callers[kube.Ref{}]
	query := observe.Query{Hosts: s.spec.Hosts, FindSecret: removing || len(byURL) > 0}
	if removing {
		query.Depth = observe.Thorough
	}
	if len(byURL) > 0 && len(services) == 0 {
		services = []kube.Ref{s.spec.ownService()}
	}

	all := webhooks{}
	for _, service := range services {
		query.Services, query.Callers = nil, byURL
		if service.Name != "" {
			query.Services, query.Callers = []kube.Ref{service}, slices.Concat(callers[service], byURL)
		}
		seen, err := observer.Webhook(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, caller := range seen.SeenCallers() {
			all[report.PlaceOf(caller)] = append(all[report.PlaceOf(caller)], seen.For(caller))
		}
	}
	return all, nil
}

// ownService is the bundle's Service, or else the first that its hosts name. It may be zero.
func (s BundleSpec) ownService() kube.Ref {
	if named := servicesNamed(s.Hosts); s.Service.Name == "" && len(named) > 0 {
		return named[0]
	}
	return s.Service
}

// servicesNamed returns the Service of each host that has the form SERVICE.NAMESPACE.svc.
func servicesNamed(hosts []string) (services []kube.Ref) {
	for _, host := range hosts {
		if parts := strings.Split(host, "."); len(parts) == 3 && parts[2] == "svc" {
			services = append(services, kube.ServiceRef(parts[1], parts[0]))
		}
	}
	return services
}

// verdict is an entry's best verdict among the webhooks that it may reach. A ConfigMap has none, and works.
func (w webhooks) verdict(at report.Place, now time.Time) (verdict webhook.Verdict) {
	for _, seen := range w[at] {
		if verdict = seen.Verdicts(now)[0]; !verdict.Broken() {
			break
		}
	}
	return verdict
}

// inUse returns those of an entry's CAs that verify a chain in our Secret or our pods.
func (w webhooks) inUse(at report.Place, cas pki.Certs, now time.Time) (used pki.Certs) {
	for _, seen := range w[at] {
		used = used.With(seen.Secret.Chain.Anchors(cas, "", now)...)
		for _, e := range seen.Pods {
			used = used.With(e.Answer.Anchors(cas, "", now)...)
		}
	}
	return used
}

// guard returns those of the leaving CAs that an entry has to keep, with a warning for each reason.
// retired holds the CAs that have just left the configuration, and ours the fingerprints in [BundleRecord.Ours].
func (w webhooks) guard(
	at report.Place, leaving, staying, retired pki.Certs, ours []string, now time.Time,
) (pki.Certs, []report.Finding) {
	var needed pki.Certs
	var reasons []report.Reason
	byReason := map[report.Reason]pki.Certs{}
	for _, ca := range leaving {
		write := webhook.RemoveCA{CA: ca, Staying: staying, Retired: retired.Has(ca)}
		write.Ours = write.Retired || slices.Contains(ours, pki.Fingerprint(ca))
		for _, seen := range w[at] {
			call, unsafe := seen.Guard(write, now)
			if !unsafe {
				continue
			}
			why := report.NeedsCA(call, seen.Hidden)
			if byReason[why] == nil {
				reasons = append(reasons, why)
			}
			needed, byReason[why] = append(needed, ca), append(byReason[why], ca)
			break
		}
	}
	warnings := make([]report.Finding, len(reasons))
	for i, why := range reasons {
		warnings[i] = report.ExtraCANeeded(at, byReason[why], why)
	}
	return needed, warnings
}

// awaitDrained waits until no pod that is stopping could still take a call, and says whether it had to wait.
func (e Engine) awaitDrained(ctx context.Context, snap observe.Snapshot, called webhooks) (waited bool, err error) {
	start := e.Clock.Now()
	var draining kube.Ref
	err = clock.Poll(ctx, e.Clock, func() (bool, error) {
		pod, found, err := called.draining(ctx, e.Observer(snap), e.Cluster.GuessTime())
		// Pods may come and go for ever.
		if err != nil || !found || e.Clock.Now().Sub(start) >= webhook.DrainLimit {
			return true, err
		}
		waited, draining, snap = true, pod, e.Cluster.Snapshot()
		e.tell(ctx, report.Waiting(report.PodStopping(pod)))
		return false, nil
	})
	if waited && errors.Is(err, context.DeadlineExceeded) {
		err = report.CAOutlastsApply(report.PodStopping(draining)).Err()
	}
	return waited, err
}

// draining finds a pod that is stopping, and that may still take a call.
func (w webhooks) draining(ctx context.Context, observer observe.Observer, now time.Time) (kube.Ref, bool, error) {
	for _, seen := range slices.Concat(slices.Collect(maps.Values(w))...) {
		pods, err := observer.Stopping(ctx, seen)
		if err != nil {
			return kube.Ref{}, false, err
		}
		for _, pod := range pods {
			if now.Sub(pod.Deleted) < webhook.DrainLimit {
				return pod.Ref, true, nil
			}
		}
	}
	return kube.Ref{}, false, nil
}
