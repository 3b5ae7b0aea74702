package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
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
	// samePair is set if only the revision's time has moved. What pods serve is then not the reason.
	samePair bool
	// crowded is set if so many roll at once that they share a listing.
	crowded bool
}

// outcome is what became of one workload.
type outcome struct {
	kube.Workload
	fresh bool
	out   report.Report
	err   error
}

// ApplyTrigger handles all workloads side by side, each as soon as it is found, for up
// to limit. prior is nil on create. The error joins one for each workload that failed.
func (e Engine) ApplyTrigger(
	ctx context.Context, prior *Trigger, want RestartSpec, limit time.Duration,
) (Trigger, report.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	run := restartRun{Engine: e, spec: want, limit: limit, event: created}
	if prior != nil {
		run.event, run.known, run.seen = unchanged, prior.Matched, prior.Record
		if want.Revision.Supersedes(prior.Spec.Revision) {
			run.event, run.samePair = changed, want.Revision.SameContent(prior.Spec.Revision)
		}
	}
	var running errgroup.Group
	atOnce := cmp.Or(want.MaxConcurrent, DefaultConcurrent)
	running.SetLimit(atOnce)
	var missing []report.Finding
	var outcomes []*outcome
	handled := map[kube.Ref]bool{}
	err := clock.Poll(ctx, e.Clock, func() (bool, error) {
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
			e.tell(ctx, report.Waiting(missing...))
		}
		return len(missing) == 0, nil
	})
	_ = running.Wait() // Each outcome has its own error.

	t, out, failures := Trigger{Spec: want}, report.Report{}, []error{waitError(err, missing, limit)}
	for _, o := range outcomes {
		t.Matched = append(t.Matched, o.Ref)
		if o.fresh {
			t.Record.Fresh = append(t.Record.Fresh, o.UID)
		}
		out.Add(o.out)
		if o.err != nil {
			failures = append(failures, report.RestartFailed(o.Ref, o.err).Err())
		}
	}
	return t, out, errors.Join(failures...)
}

// handle restarts one workload if it needs that, and sees the rollout through.
func (r restartRun) handle(ctx context.Context, o *outcome) error {
	w, snap := o.Workload, r.Cluster.Snapshot()
	if ctx.Err() != nil {
		return report.RestartNotBegun().Err()
	}
	facts, err := r.gather(ctx, snap, w)
	if err != nil {
		return err
	}
	o.fresh = facts.fresh
	skipsWait := r.spec.SkipUnhealthy && r.isUnhealthy(ctx, snap, w)
	action, reasons := decideRestart(facts)
	switch {
	case action == restart:
		if facts.old, err = r.restart(ctx, snap, o); err != nil {
			return err
		}
		facts.stamped, facts.event = true, changed
		action, reasons = decideRestart(facts)
	case action == await && w.Opaque && facts.blind():
		// This is a retry, and the revision has no time to tell which pods have to go.
		if facts.old, err = snap.PodsOf(ctx, w); err != nil {
			return err
		}
		facts.old = slices.DeleteFunc(facts.old, func(pod kube.Pod) bool { return !pod.Created.Before(w.StampedAt) })
	}
	if action == await && skipsWait {
		o.out.Warn(report.RolloutNotAwaited(w.Ref))
		return nil
	}
	if action == await {
		return r.awaitRollout(ctx, o, facts.old)
	}
	o.out.Warn(reasons...)
	if !facts.stamped && !r.spec.SkipUnhealthy && (r.event == created || facts.current) {
		o.out.Warn(r.awaitStart(ctx, w)...)
	}
	return nil
}

// gather looks at a workload's pods, as far as the decision depends on them.
func (r restartRun) gather(ctx context.Context, snap observe.Snapshot, w kube.Workload) (workloadFacts, error) {
	facts := r.spec.factsOf(w, r.event, r.known)
	switch {
	case r.event == unchanged && slices.Contains(r.seen.Fresh, w.UID):
		// Age cannot show that pods have reloaded, so what a refresh has settled for this revision stands.
		facts.fresh = true
	case !facts.dueAnyway() && !r.samePair:
		err := r.lookAtPods(ctx, snap, r.spec, &facts)
		return facts, err
	case !facts.untimed:
		pods, answers, err := r.observeWorkload(ctx, snap, w)
		if err != nil {
			return facts, err
		}
		if r.samePair {
			answers = served{}
		}
		r.judgePods(ctx, snap, r.spec, &facts, pods, answers)
		// The pods may have been hidden from us, and the next refresh can still find them all new.
		facts.fresh = facts.current
	}
	return facts, nil
}

// restart stamps the workload. If its status will not tell of the rollout, it returns the pods that have to go.
func (r restartRun) restart(ctx context.Context, snap observe.Snapshot, o *outcome) (old []kube.Pod, err error) {
	w := o.Workload
	if err := r.awaitSafeRestart(ctx, snap, o); err != nil {
		return nil, err
	}
	if w.Opaque && r.spec.Wait {
		if old, err = r.Cluster.Snapshot().PodsOf(ctx, w); err != nil {
			return nil, err
		}
	}
	if downtimeOf(w) != "" {
		o.out.Warn(report.RestartIsDowntime(w.Ref, w.Downtime))
	}
	r.tell(ctx, report.Restarting(w.Ref, r.spec.Revision))
	if err := r.Cluster.Restart(ctx, w, string(r.spec.Revision)); err != nil || !w.Opaque {
		return old, err
	}
	// The API server silently drops a field that a CRD's schema lacks.
	now, err := r.Cluster.Reread(ctx, w)
	if now != nil && !r.spec.stamped(*now) {
		return nil, report.StampDropped().Err()
	}
	return old, err
}
