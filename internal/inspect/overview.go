package inspect

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Status sums up the verdicts of a webhook's callers. Scripts compare these texts, so none changes.
type Status string

// The first status that fits a webhook is its own.
const (
	// Broken is a webhook with a caller whose verdict is broken.
	Broken Status = "broken"
	// Problem is a webhook with any other fault, such as a certificate that ends soon.
	Problem Status = "problem"
	// Unknown is a webhook with a caller that could not be judged, or that may have a hidden one.
	Unknown Status = "unknown"
	OK      Status = "ok"
)

// Overview is the inventory as the check command shows it.
type Overview struct {
	Rows   []Row
	Faults []Fault
	// Gaps say what a permission or a connection kept from being checked.
	Gaps []report.Finding
	// Notes say why a webhook is unknown by its nature, or was judged without asking its pods.
	Notes []report.Finding
	// Takeovers and LeftOut together cover every row.
	Takeovers []Takeover
	LeftOut   []LeftOut
}

// Row is one Service or URL that is called. What was not found, or is hidden, is zero.
type Row struct {
	kube.Destination
	Status      Status
	Callers     []webhook.Caller
	FailsClosed bool
	Leaf        *x509.Certificate
	CAEnd       time.Time
	Manager     Manager
	Secret      kube.Ref
}

// NameOf is NAMESPACE/SERVICE, or the URL.
func NameOf(to kube.Destination) string {
	if to.URL != "" {
		return to.URL
	}
	return to.Service.Namespace + "/" + to.Service.Name
}

// TakeOverview judges as much of a cluster as it may see.
func TakeOverview(ctx context.Context, observer observe.Observer, spec InventorySpec) (Overview, error) {
	spec.Partial = true
	inventory, err := TakeInventory(ctx, observer, spec)
	if err != nil {
		return Overview{}, err
	}
	overview := inventory.overview(observer.Clock.Now())
	for _, fault := range overview.Faults {
		for i, object := range fault.Objects {
			fault.Objects[i].Write, err = lastWrite(ctx, observer.Snapshot, object.Ref)
			if err != nil {
				return Overview{}, err
			}
		}
	}
	return overview, nil
}

func (inv Inventory) overview(now time.Time) Overview {
	o := Overview{Faults: inv.faults(now)}
	for _, refusal := range inv.Unlisted {
		o.Gaps = append(o.Gaps, report.KindUnlisted(refusal.Permission))
	}
	for _, w := range inv.Webhooks {
		o.addService(w, len(inv.Unlisted) > 0, now)
	}
	for _, c := range inv.URLCallers {
		o.addURLCaller(c)
	}
	o.Gaps, o.Notes = report.Distinct(o.Gaps), report.Distinct(o.Notes)
	o.Takeovers, o.LeftOut = inv.takeovers(now)
	return o
}

func (o *Overview) addService(w Webhook, callersHidden bool, now time.Time) {
	verdicts := w.Verdicts(now)
	row := Row{
		Destination: kube.Destination{Service: w.Service}, Status: OK, Callers: w.SeenCallers(),
		FailsClosed: w.FailsClosed, Leaf: w.Leaf, CAEnd: w.CAEnd, Manager: w.Manager, Secret: w.Secret.Ref,
	}
	switch {
	case slices.ContainsFunc(verdicts, webhook.Verdict.Broken):
		row.Status = Broken
	case len(w.Problems) > 0:
		row.Status = Problem
	case callersHidden || slices.ContainsFunc(verdicts, webhook.Verdict.Unknown):
		row.Status = Unknown
	}
	o.Rows = append(o.Rows, row)

	for _, refusal := range w.refusals() {
		o.Gaps = append(o.Gaps, report.PartUnchecked(refusal))
	}
	for _, v := range verdicts {
		o.explain(v)
	}
}

// explain says what one verdict rests on, unless that is the answers of its pods.
func (o *Overview) explain(v webhook.Verdict) {
	name := NameOf(v.Caller.Destination)
	switch {
	case v.Broken() || v.Caller.Route == webhook.RouteHidden:
		// A fault or a gap says it all.
	case v.Caller.Route == webhook.Headless:
		o.Notes = append(o.Notes, report.ServiceIsHeadless(v.Caller.Service))
	case v.Reason == webhook.ChainUnseen && isCutOff(v.Endpoint):
		o.Gaps = append(o.Gaps, report.StatusUnknown(name, v))
	case v.Unknown():
		o.Notes = append(o.Notes, report.StatusUnknown(name, v))
	default:
		i := slices.IndexFunc(v.Caller.Endpoints, func(e webhook.Endpoint) bool { return e.Serving && isCutOff(e) })
		if i >= 0 {
			o.Notes = append(o.Notes, report.StatusInferred(name, v.Caller.Endpoints[i]))
		}
	}
}

// isCutOff reports a pod that a permission or a connection kept us from asking.
func isCutOff(e webhook.Endpoint) bool {
	return !e.Answered() && (e.Silence.Cause == webhook.Forbidden || e.Silence.Cause == webhook.Unreachable)
}

// addURLCaller adds a caller to the row of its URL.
func (o *Overview) addURLCaller(c URLCaller) {
	i := slices.IndexFunc(o.Rows, func(row Row) bool { return row.Destination == c.Destination })
	if i < 0 {
		i = len(o.Rows)
		o.Rows = append(o.Rows, Row{Destination: c.Destination, Status: Unknown})
	}
	row := &o.Rows[i]
	row.Callers = append(row.Callers, c.Caller)
	row.FailsClosed = row.FailsClosed || c.FailsClosed
	row.CAEnd = clock.Sooner(row.CAEnd, c.Bundle.LastEnd())
	if len(c.Problems) > 0 {
		row.Status = Problem
	}
	o.Notes = append(o.Notes, report.URLsUnasked())
}

// lastWrite looks at an object that the inventory has read, so the snapshot makes no further request.
func lastWrite(ctx context.Context, snap observe.Snapshot, ref kube.Ref) (kube.Write, error) {
	switch ref.Kind {
	case "Service":
		service, err := snap.Service(ctx, ref)
		if service == nil {
			return kube.Write{}, err
		}
		return service.LastWrite, nil
	case "Secret":
		secret, err := snap.Secret(ctx, ref)
		if secret == nil {
			return kube.Write{}, err
		}
		return kube.LastWrite(secret.ObjectMeta), nil
	case "Pod":
		pods, err := snap.Pods(ctx, ref.Namespace, "")
		i := slices.IndexFunc(pods, func(pod kube.Pod) bool { return pod.Ref == ref })
		if i < 0 {
			return kube.Write{}, err
		}
		return pods[i].LastWrite, nil
	}
	kind, err := kube.ParseHolderKind(ref.Kind)
	if err != nil {
		return kube.Write{}, err
	}
	holders, err := snap.Holders(ctx, kind, "", "")
	i := slices.IndexFunc(holders, func(holder kube.Holder) bool { return holder.Ref == ref })
	if i < 0 {
		return kube.Write{}, err
	}
	return kube.LastWrite(holders[i].Meta), nil
}
