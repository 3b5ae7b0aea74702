package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// bundleRun is one apply of a bundle.
type bundleRun struct {
	Engine
	spec   BundleSpec
	record BundleRecord
	// prior is the last apply's bundle, and nil on create.
	prior pki.Certs

	survey survey
	// warnings are from all passes, and kept from the last.
	warnings, kept []Finding
	// lacking is set once any target has been seen to need a CA.
	lacking bool
	// wrote and wroteConfigMap are when the set entered an API object, and a ConfigMap.
	wrote, wroteConfigMap time.Time
}

// ApplyBundle patches what is there at once, and then waits up to limit for
// what is not. prior is the zero value on create.
func (e Engine) ApplyBundle(ctx context.Context, prior Bundle, want BundleSpec, limit time.Duration) (Bundle, Report, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	run := &bundleRun{Engine: e, spec: want, record: prior.Record, prior: prior.Spec.Certs}
	if run.record.Owner == "" {
		run.record.Owner = newID()
	}
	// missing is from the last whole pass, since the timeout may cut one short.
	var missing []Finding
	err := e.poll(ctx, func() (bool, error) {
		if err := e.Cluster.RetryOnConflict(ctx, func() error { return run.pass(ctx) }); err != nil {
			return false, err
		}
		if missing = run.survey.missing; len(missing) > 0 {
			e.tell(ctx, Finding{Code: Waiting, Causes: missing})
		}
		return len(missing) == 0, nil
	})
	report := Report{Warnings: slices.Concat(run.warnings, run.kept)}
	if err != nil {
		return prior, report, waitError(err, missing, limit)
	}
	b := Bundle{Spec: want, Revision: prior.Revision, Matched: run.survey.matched(), Record: run.record}
	b.Record.Routes, b.Record.Seen = run.survey.routes(), BundleObservation{}
	if !prior.KeepsRevision(want) {
		b.Revision = pki.NewRevision(run.revisionTime(), want.Certs.Digest())
		e.awaitRevision(ctx, b.Revision)
	}
	return b, report, nil
}

// pass reads every target, and writes those that differ.
func (b *bundleRun) pass(ctx context.Context) error {
	s, err := b.Engine.survey(ctx, b.Cluster.Snapshot(), b.spec, b.record.Routes)
	if err != nil {
		return err
	}
	b.survey, b.kept = s, nil
	for _, warning := range s.warnings(b.spec.Certs) {
		if !slices.ContainsFunc(b.warnings, func(f Finding) bool {
			return f.Code == warning.Code && f.Object == warning.Object && f.Entry == warning.Entry
		}) {
			b.warnings = append(b.warnings, warning)
		}
	}
	b.lacking = b.lacking || s.observation(b.spec.Certs).Lacking
	allowed := decideRemoval(b.prior, b.spec, b.record.Seen, b.lacking)
	for i, match := range s.matches {
		switch err := b.write(ctx, match, allowed); {
		case err == nil:
			b.survey.matches[i].Absent = false
		case !match.Absent || !kube.IsNotFound(err):
			return err
		case !b.spec.AllowMissing:
			b.survey.missing = append(b.survey.missing, Finding{Code: NamespaceMissing, Object: match.Ref})
		}
	}
	return fail(findingIf(len(s.refused) > 0, Finding{Code: TargetsRefused, Causes: s.refused}))
}

// write patches one object.
func (b *bundleRun) write(ctx context.Context, match kube.Match, allowed removal) error {
	bundles := map[string][]byte{}
	var changes, overwrites bool
	for _, entry := range match.Entries {
		d := pki.Compare(entry.Bundle, b.spec.Certs)
		kept, write := decideEntry(d, allowed, b.Clock.Now())
		if write {
			bundles[entry.Name] = []byte(b.spec.Certs.With(kept...).PEM())
		}
		if len(kept) > 0 {
			b.kept = append(b.kept, Finding{Code: ExtraCAKept, Object: match.Ref, Entry: entry.Name, Certs: kept})
		}
		// A create that only clears junk away gives no consumer a reason to restart.
		changes = changes || len(d.Missing) > 0 || write && b.prior != nil
		overwrites = overwrites || len(entry.Bundle) > 0
	}
	switch configMap := match.Type.IsConfigMap(); {
	case changes && configMap && overwrites:
		// A pod may have read the old bundle within this second.
		b.wroteConfigMap = b.Cluster.Now().Add(time.Second)
	case changes && configMap && b.wroteConfigMap.IsZero():
		b.wroteConfigMap = b.Cluster.Now()
	case changes && !configMap:
		b.wrote = b.Cluster.Now()
	}
	if err := b.Cluster.WriteBundles(ctx, match, bundles, b.record.Owner); err != nil {
		return err
	}
	return b.own(ctx, match, overwrites)
}

// own records a ConfigMap that we created. A new instance also takes over one
// that has its key already, so that the instance it replaces does not delete it.
func (b *bundleRun) own(ctx context.Context, match kube.Match, hadKey bool) error {
	owner := match.Owner()
	switch {
	case !match.Type.IsConfigMap():
		return nil
	case match.Absent || owner == b.record.Owner:
	case b.prior == nil && owner != "" && hadKey:
		if err := b.Cluster.TakeOver(ctx, match.Holder, b.record.Owner); err != nil {
			return err
		}
	default:
		return nil
	}
	i := slices.IndexFunc(b.record.ConfigMaps, func(c OwnedConfigMap) bool { return c.Namespace == match.Namespace && c.Name == match.Name })
	if i < 0 {
		i, b.record.ConfigMaps = len(b.record.ConfigMaps), append(b.record.ConfigMaps, OwnedConfigMap{Namespace: match.Namespace, Name: match.Name})
	}
	for _, entry := range match.Entries {
		if owned := &b.record.ConfigMaps[i]; !slices.Contains(owned.Keys, entry.Name) {
			owned.Keys = append(owned.Keys, entry.Name)
		}
	}
	return nil
}

// revisionTime is when the set was first written to where consumers read it:
// the ConfigMaps if there are any, or else the API objects.
func (b *bundleRun) revisionTime() time.Time {
	matches, at := b.survey.matches, b.wrote
	if i := slices.IndexFunc(matches, func(m kube.Match) bool { return m.Type.IsConfigMap() }); i >= 0 {
		matches, at = matches[i:], b.wroteConfigMap
	}
	switch {
	case !at.IsZero():
		return at
	case b.prior == nil:
		// Nothing was written, so no pod may count as older.
		return time.Unix(0, 0)
	case len(matches) > 0:
		// It was there already, perhaps from an apply whose state was lost.
		return matches[0].WrittenAt(matches[0].Entries[0].Slot)
	}
	return b.Cluster.Now()
}
