package engine

import (
	"errors"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

func TestAKillAfterAnyWriteOfTheWebhookCostsAtMostOneMoreRollout(t *testing.T) {
	t.Parallel()
	rotate := step{Kind: "rotate", A: 1}
	for name, steps := range map[string][]step{
		"a leaked CA":               {rotate, {Kind: "overlap"}},
		"a rotation with no bridge": {rotate, {Kind: "bridge", A: 1}, {Kind: "hot reload"}},
		"a chart's overwrite":       {{Kind: "chart"}},
	} {
		for _, keysInSecrets := range []bool{false, true} {
			for writes, killed := 1, true; killed; writes++ {
				w := newWorld(oneResource{}, history{KeysInSecrets: keysInSecrets})
				must(0, w.applyUndisturbed())
				for _, s := range steps {
					w.happen(s)
				}
				left, rollouts := writes, 0
				w.beforeWrite = func(object kube.Ref) error {
					if object == deploymentRef {
						rollouts++
					}
					return nil
				}
				w.afterWrite = func() error {
					left--
					w.killed = left == 0
					return nil
				}
				_, err := w.apply(w.ours, allResources, allResources)
				killed, w.killed = w.killed, false
				if err := errors.Join(err, w.applyUndisturbed(), w.targetFault()); err != nil || rollouts > 2 {
					t.Errorf("%s, keys in Secrets %t, killed after write %d: %d rollouts, and %v",
						name, keysInSecrets, writes, rollouts, err)
				}
			}
		}
	}
}

func TestARepairWaitsForAWholeApplyIfSomeoneElsePatchesCallersThatAreHidden(t *testing.T) {
	w := newWorld(oneResource{}, history{})
	must(0, w.applyUndisturbed())
	e, want := w.engine(), w.ours.config.webhook()
	want.PatchBundles, w.ours.state.webhook.spec.PatchBundles = false, false
	w.forbidden = []string{"webhookconfigurations"}
	w.upgradeChart(step{})

	prior, _, err := e.RefreshWebhook(t.Context(), w.Snapshot(), w.ours.state.webhook.restore(e))
	must(0, err)
	_, out, err := e.UpdateWebhook(t.Context(), prior, want, time.Minute)

	if err != nil || !w.mountable().SameLeaf(w.chart.Chain) || !hasCode(out.Warnings, "left-for-next-apply") {
		t.Errorf("got %v and %v, and the Secret has %s", err, out.Warnings, w.mountable())
	}
}
