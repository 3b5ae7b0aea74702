package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// bundleRun is one apply of a bundle.
type bundleRun struct {
	Engine
	spec   BundleSpec
	record BundleRecord
	// prior is the zero value on create.
	prior Bundle

	survey survey
	// warnings are from all passes, and kept from the last.
	warnings, kept []report.Finding
	// lacking is set once any target has been seen to need a CA.
	lacking bool
	// changed holds the objects whose set of CAs this apply changes, and whether they had a bundle before.
	changed map[kube.Ref]bool
	// policyInEffect is set once this apply has seen the policy at work.
	policyInEffect bool
	// drained is set once this apply has waited for pods that were stopping.
	drained bool
}

// ApplyBundle patches what is there at once, and then waits up to limit for
// what is not. prior is the zero value on create.
func (e Engine) ApplyBundle(
	ctx context.Context, prior Bundle, want BundleSpec, limit time.Duration,
) (Bundle, report.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	run := &bundleRun{Engine: e, spec: want, record: prior.Record, prior: prior, changed: map[kube.Ref]bool{}}
	if run.record.Owner == "" {
		run.record.Owner = newID()
	}
	// missing is from the last whole pass, since the timeout may cut one short.
	var missing []report.Finding
	err := clock.Poll(ctx, e.Clock, func() (bool, error) {
		if err := e.Cluster.RetryOnConflict(ctx, func() error { return run.pass(ctx, e.Cluster.Snapshot()) }); err != nil {
			return false, err
		}
		if missing = run.survey.missing; len(missing) > 0 {
			e.tell(ctx, report.Waiting(missing...))
		}
		return len(missing) == 0, nil
	})
	if err == nil {
		err = run.deleteStalePolicy(ctx)
	}
	if want.KeepWatching && e.Watcher != nil {
		// Also after a failure: what comes later in this apply may still need it.
		e.Watcher.keep(ctx, e, want)
	}
	out := report.Report{Warnings: slices.Concat(run.warnings, run.kept)}
	if err != nil {
		// A policy that was written stays ours to delete.
		prior.Record.Owner, prior.Record.Policy = run.record.Owner, run.record.Policy
		return prior, out, waitError(err, missing, limit)
	}
	b := Bundle{Spec: want, Revision: prior.Revision, Matched: run.survey.matched(), Record: run.record}
	b.Record.Routes, b.Record.Seen = run.survey.routes(), BundleObservation{}
	if !prior.KeepsRevision(want) {
		at, stamp := run.revisionTime()
		b.Revision, b.Record.Overwritten = pki.NewRevision(at, want.Certs.Digest()), kube.Ref{}
		e.awaitTime(ctx, at, stamp)
	} else {
		// The plan has promised this revision, so an overwrite since then is for the next one to act on.
		b.Record.Overwritten = run.prior.Record.Overwritten
	}
	return b, out, nil
}

func (b *bundleRun) creating() bool { return b.prior.Spec.Certs == nil }

// expects reports a live bundle that is no sign of a fight: any at a takeover, and later one with the
// last apply's CAs, as a chart leaves that copies them from the Secret.
func (b *bundleRun) expects(live pki.Certs) bool {
	return b.creating() || len(b.prior.Spec.Certs.Without(live)) == 0
}

// pass reads every target, and writes those that differ.
func (b *bundleRun) pass(ctx context.Context, snap observe.Snapshot) error {
	s, err := b.Engine.survey(ctx, snap, b.spec, b.record.Routes)
	if err != nil {
		return err
	}
	b.survey, b.kept = s, nil
	b.warnings = report.Distinct(append(b.warnings, s.warnings(b.spec.Certs, b.expects)...))
	b.lacking = b.lacking || s.observation(b.spec.Certs).Lacking
	allowed := decideRemoval(b.prior.Spec.Certs, b.spec, b.record.Seen, b.lacking)
	var called webhooks
	if len(allowed.fingerprints) > 0 && !allowed.all {
		if called, err = observeEntries(ctx, b.Observer(snap), s, true); err != nil {
			return err
		}
	}
	var kept pki.Certs
	patches := make([]patch, len(s.matches))
	for i, match := range s.matches {
		patches[i] = b.decide(match, allowed, called)
		kept = kept.With(patches[i].kept...)
	}
	if !b.drained && slices.ContainsFunc(patches, func(p patch) bool { return p.changes }) {
		// called is empty unless CAs are leaving, so this never delays a CA that is being added.
		if b.drained, err = b.awaitDrained(ctx, snap, called); err != nil {
			return err
		}
		if b.drained {
			return b.pass(ctx, b.Cluster.Snapshot())
		}
	}
	if err := b.writePolicy(ctx, kept); err != nil {
		return err
	}
	for i, match := range s.matches {
		switch err := b.write(ctx, &b.survey.matches[i], patches[i]); {
		case err == nil:
		case !match.Absent || !kube.IsNotFound(err):
			return err
		case !b.spec.AllowMissing:
			b.survey.missing = append(b.survey.missing, report.NamespaceMissing(match.Ref))
		}
	}
	if len(s.refused) > 0 {
		return report.TargetsRefused(s.refused).Err()
	}
	return nil
}

// patch is what one object is to be given.
type patch struct {
	// bundles has the new content of each entry that needs a write, and kept the extra CAs that stay in any entry.
	bundles map[string][]byte
	kept    pki.Certs
	// changes is set if the set of CAs changes, and overwrites if the object had a bundle.
	changes, overwrites bool
}

func (b *bundleRun) decide(match kube.Match, allowed removal, called webhooks) patch {
	p, now := patch{bundles: map[string][]byte{}}, b.Clock.Now()
	for _, entry := range match.Entries {
		at, d := place(match.Ref, entry.Name), pki.Compare(entry.Bundle, b.spec.Certs)
		kept, _ := decideEntry(d, allowed, now)
		if len(kept) > 0 {
			b.kept = append(b.kept, report.ExtraCAKept(at, kept))
		}
		needed, warnings := called.guard(at, d.Extra.Without(kept), b.spec.Certs.With(kept...), allowed.retired,
			b.record.Ours, now)
		b.kept = append(b.kept, warnings...)
		kept, write := decideEntry(d, allowed.sparing(needed), now)
		if entry.URL != "" {
			// A CA that was in our bundle stays ours to remove.
			b.record.Ours = sortedSet(append(b.record.Ours, kept.Among(b.prior.Spec.Certs).Fingerprints()...))
		}
		if write || b.reorders(entry) {
			p.bundles[entry.Name] = []byte(b.spec.Certs.With(kept...).PEM())
		}
		// A create that only clears junk away gives no consumer a reason to restart.
		p.changes = p.changes || len(d.Missing) > 0 || write && !b.creating()
		p.overwrites = p.overwrites || len(entry.Bundle) > 0
		p.kept = p.kept.With(kept...)
		b.prior.noteOverwrite(match, entry, d)
	}
	return p
}

// write patches one object, and brings match up to date.
func (b *bundleRun) write(ctx context.Context, match *kube.Match, p patch) error {
	if p.changes {
		// Before the write, whose reply may be lost.
		b.changed[match.Ref] = p.overwrites
	}
	meta, err := b.Cluster.WriteBundles(ctx, b.survey.labelled(*match, b.record.Owner, b.prior.Spec.Targets), p.bundles,
		b.record.Owner)
	if err == nil {
		err = b.own(ctx, *match, p.overwrites)
	}
	if err == nil {
		match.Meta, match.Absent = meta, false
	}
	return err
}

// reorders reports an entry whose first CA is no longer the configuration's first. Some readers take no other,
// and a chart that copies ca.crt into caBundle must find the same bytes there.
func (b *bundleRun) reorders(entry kube.Entry) bool {
	if b.creating() || b.prior.Spec.Certs[0].Equal(b.spec.Certs[0]) {
		return false
	}
	live, _ := pki.LoadCerts(entry.Bundle)
	return !live.SameLeaf(b.spec.Certs)
}

// own records a ConfigMap or Secret that we created. A new instance also takes over one
// that has its key already, so that the instance it replaces does not delete it.
func (b *bundleRun) own(ctx context.Context, match kube.Match, hadKey bool) error {
	owner := match.Owner()
	switch {
	case !match.Type.IsStore():
		return nil
	case match.Absent || owner == b.record.Owner:
	case b.creating() && owner != "" && hadKey && !holdsPrivateKey(match.Holder):
		if err := b.Cluster.TakeOver(ctx, match.Holder, b.record.Owner); err != nil {
			return err
		}
	default:
		return nil
	}
	i := slices.IndexFunc(b.record.Stores, func(owned OwnedStore) bool { return owned.Object == match.Ref })
	if i < 0 {
		i, b.record.Stores = len(b.record.Stores), append(b.record.Stores, OwnedStore{Object: match.Ref})
	}
	for _, entry := range match.Entries {
		if owned := &b.record.Stores[i]; !slices.Contains(owned.Keys, entry.Name) {
			owned.Keys = append(owned.Keys, entry.Name)
		}
	}
	return nil
}

// revisionTime is when the set was written to where consumers read it: the ConfigMaps if
// there are any, or else the API objects. stamp is the API server's time of the last such write.
func (b *bundleRun) revisionTime() (at, stamp time.Time) {
	matches := slices.DeleteFunc(slices.Clone(b.survey.matches), func(m kube.Match) bool { return m.Absent })
	if i := slices.IndexFunc(matches, func(m kube.Match) bool { return m.Type.IsStore() }); i >= 0 {
		matches = matches[i:]
	}
	for _, match := range matches {
		overwrote, changed := b.changed[match.Ref]
		if !changed && b.creating() {
			continue
		}
		// One that had the set already may be from an apply whose state was lost.
		written := match.WrittenAt(match.Entries[0].Slot)
		switch stamp = clock.Later(stamp, written); {
		case changed && match.Type.IsStore() && overwrote:
			// A pod may have read the old content within that second.
			at = clock.Later(at, written.Add(time.Second))
		case at.IsZero():
			at = written
		}
	}
	switch prior, _ := b.prior.Revision.Time(); {
	case b.prior.Revision.IsFor(b.spec.Certs.Digest()):
		// The set stays, so only the time can tell the revisions apart.
		return clock.Later(at, prior.Add(time.Second)), stamp
	case at.IsZero():
		// Nothing was written, so no pod may count as older.
		return time.Unix(0, 0), time.Unix(0, 0)
	}
	return at, stamp
}

// holdsPrivateKey tells a CA's own Secret, whose mark is not a bundle's to take.
func holdsPrivateKey(h kube.Holder) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.Data)), isPrivateKey)
}

func isPrivateKey(text string) bool { return pki.HasPrivateKey([]byte(text)) }
