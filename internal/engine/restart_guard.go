package engine

import (
	"context"
	"errors"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// bundleLimit bounds the wait for a bundle that is being patched side by side with a restart.
const bundleLimit = 30 * time.Second

// observeWorkload lists a workload's pods and what they serve. Pods that may not be listed hold up no restart.
func (r restartRun) observeWorkload(
	ctx context.Context, snap observe.Snapshot, w kube.Workload,
) ([]kube.Pod, served, error) {
	if _, timed := r.spec.Revision.Time(); !timed {
		return nil, served{}, nil
	}
	pods, err := snap.PodsOf(ctx, w)
	if missing, refused := kube.MissingPermission(err); refused {
		return nil, served{unlisted: missing}, nil
	}
	if err != nil {
		return nil, served{}, err
	}
	answers, err := observePods(ctx, r.Observer(snap), r.spec, pods)
	return pods, answers, err
}

// awaitSafeRestart asks the guard about a restart. Since the revision was written, a chart may
// have overwritten the Secret or caBundle, even in this very apply. Only a caBundle is worth waiting for.
func (r restartRun) awaitSafeRestart(ctx context.Context, snap observe.Snapshot, o *outcome) error {
	limited, cancel := context.WithTimeout(ctx, bundleLimit)
	defer cancel()
	var obstacle report.Reason
	err := clock.Poll(limited, r.Clock, func() (bool, error) {
		pods, answers, err := r.observeWorkload(ctx, snap, o.Workload)
		if answers.unlisted != (kube.Permission{}) {
			o.out.Warn(report.RestartUnchecked(o.Ref, answers.unlisted))
		}
		call, unsafe := answers.Guard(webhook.Restart{Pods: pods, Overwritten: answers.overwritten}, r.Clock.Now())
		switch {
		case err != nil || !unsafe:
			return true, err
		case answers.overwritten && call.Endpoint.Loads(answers.Secret.Ref):
			return true, report.RestartUnsafe(report.PairForeign(answers.Secret).Reason()).Err()
		}
		obstacle = report.WouldRefuse(call, call.Endpoint.Source.Chain, answers.Hidden)
		r.tell(ctx, report.Waiting(report.Due(obstacle)))
		snap = r.Cluster.Snapshot()
		return false, nil
	})
	if obstacle.Given() && errors.Is(err, context.DeadlineExceeded) {
		return report.RestartUnsafe(obstacle).Err()
	}
	return waitError(err, nil, r.limit)
}
