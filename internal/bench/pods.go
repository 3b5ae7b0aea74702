package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

const (
	podsWebhooks = 30
	podsEach     = 2
)

// podsResult is for webhooks whose pods run, on the stand-in node.
type podsResult struct {
	// asking and byAge are no-op plans, with probe_pods on and off.
	asking, byAge samples
	rotation      sample
}

// measurePods shows what the handshakes add to a plan, and what waiting for rollouts costs.
func (b *bench) measurePods(ctx context.Context) (*podsResult, error) {
	log.Printf("%d webhooks with %d pods each: installing", podsWebhooks, podsEach)
	t, err := b.newTrialIn(ctx, "pods", string(ours), podsWebhooks)
	if err != nil {
		return nil, err
	}
	for i := range t.size {
		webhook := t.webhook(i)
		webhook.Replicas = podsEach
		if err := errors.Join(t.cluster.Create(ctx, webhook.Service()), t.cluster.Create(ctx, webhook.Deployment())); err != nil {
			return nil, err
		}
	}
	if err := t.createWebhookConfigurations(ctx); err != nil {
		return nil, err
	}
	if _, err := t.applyNext(ctx); err != nil {
		return nil, err
	}
	r := &podsResult{}
	for range noOpPlan.runs(b.repetitions) {
		byAge, err := t.planAsking(ctx, false)
		if err != nil {
			return nil, err
		}
		asking, err := t.planAsking(ctx, true)
		if err != nil {
			return nil, err
		}
		r.byAge, r.asking = append(r.byAge, byAge), append(r.asking, asking)
	}
	if r.rotation, err = take(ctx, t, ours, rotation); err != nil {
		return nil, err
	}
	return r, deleteWebhookConfigurations(ctx, b.cluster)
}

// planAsking refuses the time of a plan that has asked another number of pods than it should.
func (t *trial) planAsking(ctx context.Context, ask bool) (sample, error) {
	t.workspace.Env["TF_VAR_probe_pods"] = strconv.FormatBool(ask)
	one, err := t.plan(ctx)
	if asked := one.podsAsked(); err == nil && (ask && asked != podsWebhooks*podsEach || !ask && asked != 0) {
		err = fmt.Errorf("%s: a plan with probe_pods = %t asked %d pods", t.namespace, ask, asked)
	}
	return one, err
}

func (s sample) podsAsked() int { return len(s.requests.Where(testcluster.Request.IsPortForward)) }

func (r *podsResult) table() string {
	if r == nil {
		return ""
	}
	row := func(name string, ss samples) []string { return append([]string{name}, costs(ss)...) }
	return table(fmt.Sprintf("Running pods: %d webhooks with %d each", podsWebhooks, podsEach), append([]string{"command"}, costColumns...), [][]string{
		row("no-op plan", r.asking), row("no-op plan, `probe_pods = false`", r.byAge), row("CA rotation (one run)", samples{r.rotation}),
	})
}

func (r *podsResult) targets() []target {
	if r == nil {
		return nil
	}
	others := func(s sample) float64 { return (s.requestCount() - float64(s.podsAsked())) / podsWebhooks }
	ofWorkloads := r.rotation.requests.Where(func(q testcluster.Request) bool { return q.Resource == "deployments" })
	return []target{
		{"pods: plan's requests for each webhook, beside one for each pod asked", atMost, maxPlanRequests, greatest(r.asking, others)},
		{"pods: share that asking adds to a plan's time", atMost, 0.25, median(r.asking, sample.wallSeconds)/median(r.byAge, sample.wallSeconds) - 1},
		{"pods: rotation's requests for each workload", atMost, 6, float64(len(ofWorkloads)) / podsWebhooks},
	}
}
