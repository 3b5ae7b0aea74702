package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// diagnosisLimit bounds the reads that explain a timeout, which come after it.
const diagnosisLimit = 5 * time.Second

var errGaveUp = errors.New("the workload's controller gave up")

// follow calls check with each later state of a workload, or nil once that is gone, until it reports done.
func (r restartRun) follow(ctx context.Context, w kube.Workload, check func(now *kube.Workload) (done bool, err error)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	next := r.Cluster.FollowWorkload(ctx, w, r.crowded)
	return r.poll(ctx, func() (bool, error) {
		now, err := next()
		if err != nil {
			return false, err
		}
		return check(now)
	})
}

// awaitRollout follows a stamped workload to the end of its rollout. old holds
// the pods that have to go, for a kind whose status does not tell.
func (r restartRun) awaitRollout(ctx context.Context, o *outcome, old []kube.Pod) error {
	w := o.Workload
	var lack Finding
	err := r.follow(ctx, w, func(now *kube.Workload) (bool, error) {
		if now == nil {
			return false, fail(Finding{Code: WorkloadDeleted, Object: w.Ref})
		}
		if w = *now; w.Manual != "" {
			o.report.warn(Finding{Code: RestartIsManual, Object: w.Ref, Rollout: w.Progress})
			return true, nil
		}
		next, err := r.shortfall(ctx, w, old)
		if err != nil {
			return false, err
		}
		if next.Found() && (next.Code != lack.Code || next.Object != lack.Object || next.Rollout != lack.Rollout) {
			r.tell(ctx, Finding{Code: AwaitingRollout, Object: w.Ref}.because(next))
		}
		if lack = next; w.Failed {
			return false, errGaveUp
		}
		return !lack.Found(), nil
	})
	switch {
	case err == nil && !r.spec.stamped(w):
		return r.checkUnstamped(ctx, w)
	case errors.Is(err, context.Canceled):
		return fail(Finding{Code: RolloutInterrupted, Object: w.Ref})
	case errors.Is(err, errGaveUp):
		return fail(r.diagnose(ctx, RolloutGivenUp, w, lack))
	case errors.Is(err, context.DeadlineExceeded) && lack.Found():
		return fail(r.diagnose(ctx, RolloutTimedOut, w, lack))
	}
	return err
}

// shortfall is what the rollout still lacks, or the zero finding.
func (r restartRun) shortfall(ctx context.Context, w kube.Workload, old []kube.Pod) (Finding, error) {
	if !w.Opaque {
		return findingIf(!w.Finished(), Finding{Code: StatusIsBehind, Rollout: w.Progress}), nil
	}
	pods, err := r.Cluster.Snapshot().PodsOf(ctx, w)
	for _, pod := range pods {
		if slices.ContainsFunc(old, func(was kube.Pod) bool { return was.UID == pod.UID && was.Since.Equal(pod.Since) }) {
			return Finding{Code: PodNotReplaced, Object: pod.Ref}, err
		}
		if !pod.Ready {
			return Finding{Code: PodNotReady, Object: pod.Ref}, err
		}
	}
	count := kube.Shortfall{Have: int32(len(pods)), Want: int32(min(len(old), w.Wanted))}
	return findingIf(count.Have < count.Want, Finding{Code: TooFewPods, Rollout: kube.Progress{Waiting: count}}), err
}

// checkUnstamped handles a stamp that went during the wait. The workload then
// falls back to its old pods, and its status calls that a finished rollout.
func (r restartRun) checkUnstamped(ctx context.Context, w kube.Workload) error {
	facts := r.spec.factsOf(w, r.event, nil)
	if _, err := r.judgePods(ctx, r.Cluster.Snapshot(), r.spec, &facts, nil); err != nil || len(facts.old) == 0 && facts.blind == "" {
		return err
	}
	return fail(Finding{Code: StampRemoved, Object: w.Ref})
}

// awaitStart lets pods that were waiting for their Secret come up, so that what depends on a
// first apply finds the webhook serving. It is no rollout of ours, so a failure is only a warning.
func (r restartRun) awaitStart(ctx context.Context, w kube.Workload) Finding {
	if r.event != created || !r.spec.Wait || w.Finished() || w.Manual != "" || w.Idle {
		return Finding{}
	}
	err := r.follow(ctx, w, func(now *kube.Workload) (bool, error) {
		if now != nil {
			w = *now
		}
		return now == nil || w.Finished(), nil
	})
	if err == nil || errors.Is(err, context.Canceled) {
		return Finding{}
	}
	return r.diagnose(ctx, WorkloadUnready, w, Finding{Code: StatusIsBehind, Rollout: w.Progress})
}

// diagnose is a finding with what the cluster says of why the workload's pods are not coming up.
func (r restartRun) diagnose(ctx context.Context, code Code, w kube.Workload, lack Finding) Finding {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), diagnosisLimit)
	defer cancel()
	return Finding{Code: code, Object: w.Ref, Limit: r.limit, Obstacle: r.Cluster.Obstacle(ctx, w)}.because(lack)
}
