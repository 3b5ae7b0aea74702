package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	// DefaultConcurrent bounds the workloads that one trigger handles at once, unless it has a bound of its own.
	DefaultConcurrent = 64
	// crowd is the number of rollouts from which one listing costs less than a read of each.
	crowd = 8
)

// restartRun is one apply of a trigger.
type restartRun struct {
	Engine
	spec  RestartSpec
	limit time.Duration
	event event
	// known holds the workloads that were matched before.
	known []kube.Ref
	seen  RestartRecord
	// from is the revision of the last apply.
	from pki.Revision
	// samePair is set if only the revision's time has moved. What pods serve is then not the reason.
	samePair bool
	// crowded is set if so many roll at once that they share a listing.
	crowded bool
}

// outcome is what became of one workload.
type outcome struct {
	kube.Workload
	fresh  bool
	report Report
	err    error
}

// ApplyTrigger handles all workloads side by side, each as soon as it is found, for up
// to limit. prior is nil on create. The error joins one for each workload that failed.
func (e Engine) ApplyTrigger(ctx context.Context, prior *Trigger, want RestartSpec, limit time.Duration) (Trigger, Report, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	run := restartRun{Engine: e, spec: want, limit: limit, event: created}
	if prior != nil {
		run.event, run.known, run.seen, run.from = unchanged, prior.Matched, prior.Record, prior.Spec.Revision
		if want.Revision.Supersedes(prior.Spec.Revision) {
			run.event, run.samePair = changed, want.Revision.SameContent(prior.Spec.Revision)
		}
	}
	var running errgroup.Group
	atOnce := cmp.Or(want.MaxConcurrent, DefaultConcurrent)
	running.SetLimit(atOnce)
	var missing []Finding
	var outcomes []*outcome
	handled := map[kube.Ref]bool{}
	err := e.poll(ctx, func() (bool, error) {
		workloads, absent, err := want.find(ctx, e.Cluster.Snapshot())
		if err != nil {
			return false, err
		}
		run := run
		run.crowded = min(len(workloads), atOnce) >= crowd
		for _, w := range workloads {
			if !handled[w.Ref] {
				o := &outcome{Workload: w}
				outcomes, handled[w.Ref] = append(outcomes, o), true
				running.Go(func() error {
					o.err = run.handle(ctx, o)
					return o.err
				})
			}
		}
		if missing = absent; len(missing) > 0 {
			e.tell(ctx, Finding{Code: Waiting, Causes: missing})
		}
		return len(missing) == 0, nil
	})
	_ = running.Wait() // Each outcome has its own error.

	t, report, failures := Trigger{Spec: want}, Report{}, []error{waitError(err, missing, limit)}
	for _, o := range outcomes {
		t.Matched = append(t.Matched, o.Ref)
		if o.fresh {
			t.Record.Fresh = append(t.Record.Fresh, o.UID)
		}
		report.warn(o.report.Warnings...)
		failures = append(failures, fail(findingIf(o.err != nil, Finding{Code: RestartFailed, Object: o.Ref, Err: o.err})))
	}
	return t, report, errors.Join(failures...)
}

// handle restarts one workload if it needs that, and sees the rollout through.
func (r restartRun) handle(ctx context.Context, o *outcome) (err error) {
	w := o.Workload
	if ctx.Err() != nil {
		return fail(Finding{Code: RestartNotBegun, Object: w.Ref})
	}
	facts := r.spec.factsOf(w, r.event, r.known)
	served := r.served(w)
	mayBeCurrent := slices.ContainsFunc(served, func(leaf ServedLeaf) bool { return r.spec.Revision.IsFor(leaf.Fingerprint) })
	// Age cannot show that pods have reloaded, so what a refresh has settled for this revision stands.
	o.fresh = r.event == unchanged && slices.Contains(r.seen.Fresh, w.UID)
	if !o.fresh && (!facts.dueAnyway() || w.Opaque || mayBeCurrent) {
		if o.fresh, err = r.judgePods(ctx, r.Cluster.Snapshot(), r.spec, &facts, served); err != nil {
			return err
		}
	}
	action, reason := decideRestart(facts)
	switch {
	case action == restart:
		if facts.old, err = r.restart(ctx, o); err != nil {
			return err
		}
		facts.stamped, facts.event = true, changed
		action, reason = decideRestart(facts)
	case action == await && w.Opaque && facts.blind != "":
		// A retry, and the revision has no time to tell which pods have to go.
		if facts.old, err = r.Cluster.Snapshot().PodsOf(ctx, w); err != nil {
			return err
		}
		facts.old = slices.DeleteFunc(facts.old, func(pod kube.Pod) bool { return !pod.Created.Before(w.StampedAt) })
	}
	if action == await {
		return r.awaitRollout(ctx, o, facts.old)
	}
	o.report.warn(reason)
	if !facts.stamped {
		o.report.warn(r.awaitStart(ctx, w))
	}
	return nil
}

// served is what the workload's pods have answered in this apply or, failing that, in its refresh.
func (r restartRun) served(w kube.Workload) []ServedLeaf {
	if r.samePair {
		return nil
	}
	if served := r.servedBy(w); len(served) > 0 {
		return served
	}
	return r.seen.of(w.Ref).Served
}

// restart stamps the workload. If its status will not tell of the rollout, it returns the pods that have to go.
func (r restartRun) restart(ctx context.Context, o *outcome) (old []kube.Pod, err error) {
	w := o.Workload
	if err := r.awaitSafeRestart(ctx, w); err != nil {
		return nil, err
	}
	if w.Opaque && r.spec.Wait {
		if old, err = r.Cluster.Snapshot().PodsOf(ctx, w); err != nil {
			return nil, err
		}
	}
	o.report.warn(findingIf(downtimeOf(w) != "", Finding{Code: RestartIsDowntime, Object: w.Ref, Rollout: w.Progress}))
	r.tell(ctx, Finding{Code: Restarting, Object: w.Ref, Names: []string{string(r.spec.Revision)}})
	if err := r.Cluster.Restart(ctx, w, string(r.spec.Revision)); err != nil || !w.Opaque {
		return old, err
	}
	// The API server silently drops a field that a CRD's schema lacks.
	now, err := r.Cluster.Reread(ctx, w)
	if now != nil && !r.spec.stamped(*now) {
		return nil, fail(Finding{Code: StampDropped, Object: w.Ref})
	}
	return old, err
}
