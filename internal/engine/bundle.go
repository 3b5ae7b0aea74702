package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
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
}

// BundleRecord is what a bundle stores beside its attributes.
type BundleRecord struct {
	Owner string `json:"owner"`
	// Stores are the ConfigMaps and Secrets that destroy deletes.
	Stores []OwnedStore `json:"stores,omitempty"`
	// Routes has what each entry called when it was matched.
	Routes []Route `json:"routes,omitempty"`
	// Overwritten names a ConfigMap whose consumers may have loaded other content, until the revision has moved for that.
	Overwritten kube.Ref          `json:"overwritten,omitzero"`
	Seen        BundleObservation `json:"seen,omitzero"`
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
func (e Engine) RefreshBundle(ctx context.Context, snap Snapshot, b Bundle) (Bundle, Report, error) {
	if e.Cluster == nil {
		b.Record.Seen = BundleObservation{Lacking: true}
		return b, Report{Pending: []Finding{{Code: ClusterUnknown}}}, nil
	}
	s, err := e.survey(ctx, snap, b.Spec, b.Record.Routes)
	if err != nil {
		return b, Report{}, err
	}
	report := Report{Pending: slices.Concat(s.missing, s.refused), Warnings: s.warnings(b.Spec.Certs, func(pki.Certs) bool { return false })}
	b.Record.Seen = s.observation(b.Spec.Certs)
	served, err := e.servedBehind(ctx, snap, s, removal{fingerprints: b.Record.Seen.Extra})
	if err != nil {
		return b, report, err
	}
	now, free := e.Clock.Now(), map[string]bool{}
	for _, match := range s.matches {
		if stale := s.labelled(match, b.Record.Owner, nil).StaleLabels(); !match.Absent && len(stale) > 0 {
			report.pend(Finding{Code: LabelAltered, Object: match.Ref, Names: stale})
		}
		for _, entry := range match.Entries {
			d, from := pki.Compare(entry.Bundle, b.Spec.Certs), caller{match.Ref, entry.Slot}
			needed := served.needs(from, d.Extra, b.Spec.Certs, now)
			report.warn(needed)
			d.Extra = d.Extra.Without(needed.Certs)
			for _, fingerprint := range d.Extra.Fingerprints() {
				free[fingerprint] = true
			}
			report.pend(entryDrift(match, entry, d)...)
			report.pend(findingIf(len(d.Missing) == 0, from.refusal(served.at(from), now)))
			b.noteOverwrite(match, entry, d)
		}
	}
	report.pend(findingIf(b.Record.Overwritten.Name != "", Finding{Code: ConsumersMayBeStale, Object: b.Record.Overwritten}))
	// What an entry called stays on record until an update accepts the change.
	b.Record.Routes = mergeRoutes(b.Record.Routes, s.routes())
	b.Matched, b.Record.Seen.Extra = s.matched(), slices.Sorted(maps.Keys(free))
	return b, report, nil
}

// noteOverwrite records a ConfigMap from which pods may have loaded other content than the bundle.
// One that is new to us and has no such key is only being filled.
func (b *Bundle) noteOverwrite(match kube.Match, entry kube.Entry, d pki.Difference) {
	known := slices.Contains(b.Matched, match.Ref) && slices.ContainsFunc(b.Spec.Targets, func(t Target) bool { return t.Key == entry.Name })
	if match.Type.IsStore() && len(d.Missing) > 0 && (known || len(entry.Bundle) > 0) {
		b.Record.Overwritten = match.Ref
	}
}

// entryDrift is how one place in a target departs from the bundle and from its pin.
func entryDrift(match kube.Match, entry kube.Entry, d pki.Difference) []Finding {
	f := Finding{Object: match.Ref, Entry: entry.Name}
	switch {
	case match.Absent:
		f.Code = ObjectMissing
	case len(entry.Bundle) == 0:
		f.Code = BundleEmpty
	case len(d.Missing) > 0:
		f.Code, f.Certs = BundleLacksCA, d.Missing
	case len(d.Extra) > 0:
		f.Code, f.Certs = BundleHasExtraCA, d.Extra
	case d.Junk:
		f.Code = BundleHasJunk
	}
	fields := entry.Drift()
	return []Finding{f, findingIf(len(fields) > 0, Finding{Code: PinDeparted, Object: match.Ref, Entry: entry.Name, Names: fields})}
}

// KeepsRevision reports whether an update to want is sure to leave the revision as it is.
func (b Bundle) KeepsRevision(want BundleSpec) bool {
	return want.Certs != nil && b.Record.Overwritten.Name == "" && b.Revision.IsFor(want.Certs.Digest())
}

// DestroyNeedsCluster reports whether there is a ConfigMap or Secret of ours to delete.
func (b Bundle) DestroyNeedsCluster() bool { return len(b.Record.Stores) > 0 }

// DestroyBundle deletes the ConfigMaps and Secrets that are ours alone. Every caBundle stays.
func (e Engine) DestroyBundle(ctx context.Context, b Bundle) (Report, error) {
	var report Report
	var failures []error
	for _, owned := range b.Record.Stores {
		failures = append(failures, e.Cluster.RetryOnConflict(ctx, func() error {
			kind, err := kube.ParseHolderKind(owned.Object.Kind)
			if err != nil {
				return damaged(err)
			}
			live, err := e.Cluster.Holder(ctx, kind, owned.Object.Namespace, owned.Object.Name)
			if err != nil || live == nil || live.Owner() != b.Record.Owner {
				return err
			}
			for key := range live.Data {
				if !slices.Contains(owned.Keys, key) {
					report.warn(Finding{Code: StoreShared, Object: live.Ref})
					return nil
				}
			}
			return e.Cluster.DeleteStore(ctx, *live)
		}))
	}
	return report, errors.Join(failures...)
}
