package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// diagnosisLimit bounds the reads that explain a timeout, which come after it.
const diagnosisLimit = 5 * time.Second

var errGaveUp = errors.New("the workload's controller gave up")

// follow calls check with each later state of a workload, or nil once that is gone, until it reports done.
func (r restartRun) follow(
	ctx context.Context, w kube.Workload, check func(now *kube.Workload) (done bool, err error),
) error {
	reread := r.Cluster.Reread
	if r.crowded {
		reread = r.Cluster.RereadTogether
	}
	return clock.Poll(ctx, r.Clock, func() (bool, error) {
		now, err := reread(ctx, w)
		if err != nil {
			return false, err
		}
		return check(now)
	})
}

// isUnhealthy reports whether a workload lacks ready pods for any reason but a rollout that a trigger has just begun.
func (r restartRun) isUnhealthy(ctx context.Context, snap observe.Snapshot, w kube.Workload) bool {
	if w.Failed || w.Finished() && !w.Opaque {
		return w.Failed
	}
	pods, err := snap.PodsOf(ctx, w)
	stampedAt := restartedAt(w)
	rolling := r.Cluster.GuessTime().Sub(stampedAt) < r.spec.Patience
	return err == nil && len(pods) == 0 && !w.Opaque || slices.ContainsFunc(pods, func(pod kube.Pod) bool {
		return !pod.Ready && (!rolling || pod.Created.Before(stampedAt))
	})
}

// awaitRollout follows a stamped workload to the end of its rollout. old holds
// the pods that have to go, for a kind whose status does not tell.
func (r restartRun) awaitRollout(ctx context.Context, o *outcome, old []kube.Pod) error {
	w := o.Workload
	var lack report.Reason
	err := r.follow(ctx, w, func(now *kube.Workload) (bool, error) {
		if now == nil {
			return false, report.WorkloadDeleted().Err()
		}
		if w = *now; w.Manual != "" {
			o.out.Warn(report.RestartIsManual(w))
			return true, nil
		}
		next, err := r.shortfall(ctx, w, old)
		if err != nil {
			return false, err
		}
		if next.Given() && next != lack {
			r.tell(ctx, report.AwaitingRollout(w.Ref, next))
		}
		if lack = next; w.Failed {
			return false, errGaveUp
		}
		return !lack.Given(), nil
	})
	switch {
	case err == nil && !r.spec.stamped(w):
		return r.checkUnstamped(ctx, w)
	case errors.Is(err, context.Canceled):
		return report.RolloutInterrupted().Err()
	case errors.Is(err, errGaveUp):
		return report.RolloutGivenUp(lack, r.obstacle(ctx, w)).Err()
	case errors.Is(err, context.DeadlineExceeded) && lack.Given():
		return report.RolloutTimedOut(r.limit, lack, r.obstacle(ctx, w)).Err()
	}
	return err
}

// shortfall is what the rollout still lacks, if anything.
func (r restartRun) shortfall(ctx context.Context, w kube.Workload, old []kube.Pod) (lack report.Reason, err error) {
	if !w.Opaque {
		if !w.Finished() {
			lack = report.StatusIsBehind(w.Waiting)
		}
		return lack, nil
	}
	pods, err := r.Cluster.Snapshot().PodsOf(ctx, w)
	for _, pod := range pods {
		if slices.ContainsFunc(old, func(was kube.Pod) bool { return was.UID == pod.UID && was.Since.Equal(pod.Since) }) {
			return report.PodNotReplaced(pod.Ref), err
		}
		if !pod.Ready {
			return report.PodNotReady(pod.Ref), err
		}
	}
	if want := min(len(old), w.Wanted); len(pods) < want {
		lack = report.TooFewPods(len(pods), want)
	}
	return lack, err
}

// checkUnstamped handles a stamp that went during the wait. The workload then
// falls back to its old pods, and its status calls that a finished rollout.
func (r restartRun) checkUnstamped(ctx context.Context, w kube.Workload) error {
	facts := r.spec.factsOf(w, r.event, nil)
	err := r.lookAtPods(ctx, r.Cluster.Snapshot(), r.spec, &facts)
	if err != nil || len(facts.old) == 0 && !facts.blind() {
		return err
	}
	return report.StampRemoved().Err()
}

// awaitStart lets pods that were waiting for their Secret come up, so that what depends on the
// trigger finds the webhook serving. It is no rollout of ours, so a failure is only a warning.
func (r restartRun) awaitStart(ctx context.Context, w kube.Workload) []report.Finding {
	if !r.spec.Wait || w.Finished() || w.Manual != "" || w.Idle {
		return nil
	}
	err := r.follow(ctx, w, func(now *kube.Workload) (bool, error) {
		if now != nil {
			w = *now
		}
		return now == nil || w.Finished(), nil
	})
	if err == nil || errors.Is(err, context.Canceled) {
		return nil
	}
	return []report.Finding{report.WorkloadUnready(w.Ref, report.StatusIsBehind(w.Waiting), r.obstacle(ctx, w))}
}

// obstacle is what the cluster says of why the workload's pods are not coming up.
func (r restartRun) obstacle(ctx context.Context, w kube.Workload) kube.Obstacle {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), diagnosisLimit)
	defer cancel()
	return r.Cluster.Obstacle(ctx, w)
}
