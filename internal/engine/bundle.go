package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// BundleSpec is the configuration of a bundle.
type BundleSpec struct {
	// Certs is nil while it is not known.
	Certs pki.Certs
	// Targets stands for every kind of caller too, if Service or Hosts is set and it has none of them.
	Targets []Target
	// Service and Hosts, if either is set, limit callers to those that call one of them.
	Service                               kube.Ref
	Hosts                                 []string
	AllowMissing, Exclusive, KeepWatching bool
	// Policy keeps an admission policy for Service.
	Policy bool
}

// BundleRecord is what a bundle stores beside its attributes.
type BundleRecord struct {
	Owner string `json:"owner"`
	// Stores are the ConfigMaps and Secrets that destroy deletes.
	Stores []OwnedStore `json:"stores,omitempty"`
	// Routes has what each entry called when it was matched.
	Routes []Route `json:"routes,omitempty"`
	// Overwritten names a ConfigMap whose consumers may have loaded other content, until the revision has moved for that.
	Overwritten kube.Ref `json:"overwritten,omitzero"`
	// Policy is the Service for which the bundle has an admission policy.
	Policy kube.Ref `json:"policy,omitzero"`
	// Ours holds the fingerprints of extra CAs in entries that call a URL, where we know the CA to be
	// there for our own pods.
	Ours []string          `json:"ours,omitempty"`
	Seen BundleObservation `json:"seen,omitzero"`
}

// OwnedStore is a ConfigMap or Secret that a bundle created, with the keys that it wrote.
type OwnedStore struct {
	Object kube.Ref `json:"object"`
	Keys   []string `json:"keys"`
}

// Route is what one entry of a target calls.
type Route struct {
	Object kube.Ref         `json:"object"`
	Entry  string           `json:"entry,omitempty"`
	To     kube.Destination `json:"to"`
}

// BundleObservation is what the last refresh saw in the live bundles.
type BundleObservation struct {
	// Extra holds the fingerprints of CAs that were neither wanted nor needed.
	Extra []string `json:"extra,omitempty"`
	// Lacking is set if a wanted CA was missing anywhere.
	Lacking bool `json:"lacking,omitempty"`
}

// Bundle is one instance of the bundle resource.
type Bundle struct {
	Spec     BundleSpec
	Revision pki.Revision
	Matched  []kube.Ref
	Record   BundleRecord
}

// RestoreBundle adds the stored record to what the attributes show.
func RestoreBundle(b Bundle, record []byte) (_ Bundle, err error) {
	if b.Record, err = bundleFormat.decode(record); err != nil {
		return b, err
	}
	if len(b.Spec.Certs) == 0 || slices.ContainsFunc(b.Spec.Targets, func(t Target) bool { return t.Kind == nil }) {
		return b, damaged(errors.New("its CAs or targets cannot be read"))
	}
	return b, nil
}

// Stored is the record that [RestoreBundle] takes.
func (b Bundle) Stored() ([]byte, error) { return bundleFormat.encode(b.Record) }

// RefreshBundle compares every target with the bundle, and keeps what it saw in the record.
func (e Engine) RefreshBundle(
	ctx context.Context, snap observe.Snapshot, b Bundle,
) (_ Bundle, out report.Report, err error) {
	if e.Cluster == nil {
		b.Record.Seen = BundleObservation{Lacking: true}
		return b, clusterUnknown(), nil
	}
	s, err := e.survey(ctx, snap, b.Spec, b.Record.Routes)
	if err != nil {
		return b, out, err
	}
	out.Pend(slices.Concat(s.missing, s.refused)...)
	out.Warn(s.warnings(b.Spec.Certs, func(pki.Certs) bool { return false })...)
	b.Record.Seen = s.observation(b.Spec.Certs)
	extra := b.Record.Seen.Extra
	called, err := observeEntries(ctx, e.Observer(snap), s, len(extra) > 0 && !b.Spec.Exclusive)
	if err != nil {
		return b, out, err
	}

	b.Record.Ours = slices.DeleteFunc(slices.Clone(b.Record.Ours), func(ours string) bool {
		return !slices.Contains(extra, ours)
	})
	b.Record.Seen.Extra = nil
	for _, match := range s.matches {
		if stale := s.labelled(match, b.Record.Owner, nil).StaleLabels(); !match.Absent && len(stale) > 0 {
			out.Pend(report.LabelAltered(match.Ref, stale))
		}
		for _, entry := range match.Entries {
			out.Add(b.refreshEntry(match, entry, called, e.Clock.Now()))
		}
	}
	if b.Record.Overwritten.Name != "" {
		out.Pend(report.ConsumersMayBeStale(b.Record.Overwritten))
	}
	drift, err := e.policyDrift(ctx, b, s)
	if err != nil {
		return b, out, err
	}
	out.Pend(drift...)
	// What an entry called stays on record until an update accepts the change.
	b.Record.Routes = mergeRoutes(b.Record.Routes, s.routes())
	b.Matched, b.Record.Seen.Extra = s.matched(), sortedSet(b.Record.Seen.Extra)
	return b, out, nil
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// refreshEntry reports on one entry, and records its extra CAs that may leave.
func (b *Bundle) refreshEntry(match kube.Match, entry kube.Entry, called webhooks, now time.Time) (out report.Report) {
	at, d := place(match.Ref, entry.Name), pki.Compare(entry.Bundle, b.Spec.Certs)
	if entry.URL != "" {
		b.Record.Ours = sortedSet(append(b.Record.Ours, called.inUse(at, d.Extra, now).Fingerprints()...))
	}
	if !b.Spec.Exclusive {
		needed, warnings := called.guard(at, d.Extra, b.Spec.Certs, nil, b.Record.Ours, now)
		d.Extra = d.Extra.Without(needed)
		out.Warn(warnings...)
	}
	b.Record.Seen.Extra = append(b.Record.Seen.Extra, d.Extra.Fingerprints()...)
	b.noteOverwrite(match, entry, d)
	out.Pend(entryDrift(match, entry, d)...)

	verdict := called.verdict(at, now)
	refused := verdict.Reason == webhook.ChainRefused
	switch {
	case len(d.Missing) > 0 && (refused || verdict.Reason == webhook.BundleEmpty):
		// The drift above says that.
	case refused && verdict.Endpoint.Answered() && entry.URL == "":
		out.Pend(report.Fault(verdict))
	default:
		out.Warn(report.Alarms(verdict)...)
	}
	return out
}

// noteOverwrite records a ConfigMap from which pods may have loaded other content than the bundle.
// One that is new to us and has no such key is only being filled.
func (b *Bundle) noteOverwrite(match kube.Match, entry kube.Entry, d pki.Difference) {
	known := slices.Contains(b.Matched, match.Ref) && slices.ContainsFunc(b.Spec.Targets, func(t Target) bool {
		return t.Key == entry.Name
	})
	if match.Type.IsStore() && len(d.Missing) > 0 && (known || len(entry.Bundle) > 0) {
		b.Record.Overwritten = match.Ref
	}
}

// entryDrift is how one place in a target departs from the bundle and from its pin.
func entryDrift(match kube.Match, entry kube.Entry, d pki.Difference) (drift []report.Finding) {
	at := place(match.Ref, entry.Name)
	switch {
	case match.Absent:
		drift = append(drift, report.ObjectMissing(match.Ref))
	case len(entry.Bundle) == 0:
		drift = append(drift, report.BundleEmpty(at))
	case len(d.Missing) > 0:
		drift = append(drift, report.BundleLacksCA(at, d.Missing))
	case len(d.Extra) > 0:
		drift = append(drift, report.BundleHasExtraCA(at, d.Extra))
	case d.Junk:
		drift = append(drift, report.BundleHasJunk(at))
	}
	if fields := entry.Drift(); len(fields) > 0 {
		drift = append(drift, report.PinDeparted(at, fields))
	}
	return drift
}

// KeepsRevision reports whether an update to want is sure to leave the revision as it is.
func (b Bundle) KeepsRevision(want BundleSpec) bool {
	return want.Certs != nil && b.Record.Overwritten.Name == "" && b.Revision.IsFor(want.Certs.Digest())
}

// DestroyNeedsCluster reports whether there is a ConfigMap, Secret or policy of ours to delete.
func (b Bundle) DestroyNeedsCluster() bool {
	return len(b.Record.Stores) > 0 || b.Record.Policy.Name != ""
}

// DestroyBundle deletes the policy, ConfigMaps and Secrets that are ours alone. Every caBundle stays.
func (e Engine) DestroyBundle(ctx context.Context, b Bundle) (report.Report, error) {
	var out report.Report
	var failures []error
	if b.Record.Policy.Name != "" {
		_, err := e.Cluster.DeletePolicy(ctx, b.Record.Policy, b.Record.Owner)
		failures = append(failures, err)
	}
	for _, owned := range b.Record.Stores {
		failures = append(failures, e.Cluster.RetryOnConflict(ctx, func() error {
			kind, err := kube.ParseHolderKind(owned.Object.Kind)
			if err != nil {
				return damaged(err)
			}
			live, err := e.Cluster.Snapshot().Holder(ctx, kind, owned.Object.Namespace, owned.Object.Name)
			if err != nil || live == nil || live.Owner() != b.Record.Owner {
				return err
			}
			for key := range live.Data {
				if !slices.Contains(owned.Keys, key) {
					out.Warn(report.StoreShared(live.Ref))
					return nil
				}
			}
			return e.Cluster.DeleteStore(ctx, *live)
		}))
	}
	return out, errors.Join(failures...)
}
