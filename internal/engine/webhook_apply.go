package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

const (
	// trustPause is how long the API servers get to see a bundle before a pair depends on it.
	trustPause = 2 * time.Second
	// maxRounds has room for staging, the new leaf, a pod that loaded a stale pair, and the old CA's removal.
	maxRounds = 5
)

// unfinished has the codes by which a part asks for another apply. The loop answers them with another round.
var unfinished = []report.Code{
	"leaf-staged", "leaf-key-absent", "repair-waits", "retirement-blocked", "extra-ca-kept", "extra-ca-needed",
}

var allKnown = Known{CA: true, Leaf: true, Bundle: true, Place: true, Names: true}

// webhookRun is one apply of a webhook.
type webhookRun struct {
	Engine
	want    WebhookSpec
	limit   time.Duration
	allowed WebhookPlan
	// w is what state would hold if the apply ended now.
	w Webhook
	// bundle and trigger are as last applied. They are zero and nil until then.
	bundle  Bundle
	trigger *Trigger
	out     report.Report
	// again is set if a step of this round has left work.
	again bool
}

// CreateWebhook does the whole job for the first time. After an error there is nothing to store:
// the next apply adopts the pair that this one wrote.
func (e Engine) CreateWebhook(
	ctx context.Context, want WebhookSpec, limit time.Duration,
) (Webhook, report.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	r := &webhookRun{Engine: e, want: want, limit: limit,
		allowed: WebhookPlan{NewLeaf: true, NewBundle: true, NewRevision: true}}
	if err := r.begin(ctx); err != nil {
		return r.w, r.out, err
	}
	c := &r.w.Certificate
	_, yields := r.w.refusal(want, true)
	if !yields && c.owed(c.Spec.Request, e.Clock.Now()).Given() {
		// The pair is adopted and due already. It is replaced as soon as callers trust our CA.
		c.Serving.Staged, r.again = true, true
	}
	err := r.finish(ctx)
	return r.w, r.out, err
}

// UpdateWebhook adds trust, writes the pair, restarts pods and then drops trust, until nothing is due.
// Each step is one of the other resources' applies, and so is under the guard.
// Once the certificate is written, an error is the report's failure, so that the result is stored.
func (e Engine) UpdateWebhook(
	ctx context.Context, prior Webhook, want WebhookSpec, limit time.Duration,
) (Webhook, report.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	allowed, _, err := e.PlanWebhook(prior, want, allKnown)
	if err = cmp.Or(err, allowed.Refusal); err != nil {
		return prior, report.Report{}, err
	}
	allowed.NewBundle = allowed.NewBundle || allowed.BundleMayMove
	r := &webhookRun{Engine: e, want: want, limit: limit, allowed: allowed, w: prior.afterMove(want)}
	// The next leaf may be in the Secret already, from an apply whose state was lost. Its pods then need a second look.
	r.again = prior.Certificate.Record.Seen.OtherLeaf
	r.takeRecords()
	if err := r.begin(ctx); err != nil {
		return prior, r.out, err
	}
	if err := r.finish(ctx); err != nil {
		r.out.Failure = err
	}
	return r.w, r.out, nil
}

// takeRecords makes what the last refresh saw the starting point of the next steps.
func (r *webhookRun) takeRecords() {
	if r.w.Record.Bundle.Owner != "" {
		r.bundle = r.w.bundle()
	}
	if r.w.Spec.Restart && !r.w.Record.Moved {
		r.trigger = new(r.w.trigger())
	}
}

// note keeps a step's warnings, but for those that ask for another apply.
func (r *webhookRun) note(part report.Report) {
	before := len(part.Warnings)
	part.Warnings = without(part.Warnings, unfinished...)
	r.again = r.again || len(part.Warnings) < before
	r.out.Warn(part.Warnings...)
}

// begin goes as far as the certificate's first write. The CA is stored only with that, so that the two always fit.
func (r *webhookRun) begin(ctx context.Context) (err error) {
	if r.want.Certificate, err = r.admitIssued(ctx, r.want.Certificate); err != nil {
		return err
	}
	if err := r.checkWebhookPolicy(ctx, r.want); err != nil {
		return err
	}
	if r.want.PatchBundles && r.w.Spec.PatchBundles && r.w.Record.Bundle.Seen.Lacking {
		// A webhook with a wrong caBundle may refuse the write of its own Secret.
		if err := r.patch(ctx); err != nil {
			return err
		}
		if err := r.Clock.Sleep(ctx, trustPause); err != nil {
			return waitError(err, nil, r.limit)
		}
	}
	if err := r.writeCA(ctx); err != nil {
		return err
	}
	r.w.Spec, r.w.Record.Moved = r.want, false
	return r.writePair(ctx)
}

func (r *webhookRun) writeCA(ctx context.Context) (err error) {
	var ca CA
	var part report.Report
	switch prior := r.w.CA; {
	case !r.want.OwnCA:
		if prior != nil {
			r.out.Warn(prior.Spec.leftBehind(CASpec{})...)
		}
		r.w.CA = nil
		return nil
	case prior == nil:
		ca, part, err = r.CreateCA(ctx, r.want.ca())
	default:
		ca, part, err = r.UpdateCA(ctx, *prior, r.want.ca())
	}
	r.w.CA = &ca
	r.note(part)
	return err
}

func (r *webhookRun) writePair(ctx context.Context) (err error) {
	var c Certificate
	var part report.Report
	if want := r.want.certificate(r.w.CA); r.w.Certificate.Serving.Chain == nil {
		c, part, err = r.CreateCertificate(ctx, want)
	} else {
		c, part, err = r.UpdateCertificate(ctx, r.w.Certificate, want)
	}
	r.note(part)
	if err == nil {
		r.w.setCertificate(c)
		r.out.Failure = part.Failure
		r.note(r.dropPreviousKeys(ctx, c))
	}
	return err
}

// finish is the loop. It ends when nothing is due, or when a round has changed nothing of what is.
func (r *webhookRun) finish(ctx context.Context) error {
	if r.want.PatchBundles && r.Watcher != nil {
		// Also after a failure: a release later in this apply may still need it.
		defer func() { r.Watcher.keep(ctx, r.Engine, r.w.bundle().Spec) }()
	}
	var left []report.Finding
	for round := 1; ; round++ {
		if err := r.patch(ctx); err != nil {
			return err
		}
		waits := r.w.Certificate.Record.Waits > 0 || r.w.Certificate.Phase() == Staged
		if err := r.restartOrPause(ctx, waits && round == 1); err != nil {
			return err
		}
		if !r.again && !r.mayRetire() {
			return r.updateBorrowed(ctx)
		}
		pending, err := r.refresh(ctx)
		if err != nil || len(pending) == 0 {
			return err
		}
		if round == maxRounds || slices.Equal(pending, left) {
			r.out.Warn(report.LeftForNextApply(r.want.Certificate.Secret, pending))
			return nil
		}
		left, r.again = pending, true
		if r.mayWritePair() {
			if err := r.writePair(ctx); err != nil {
				return err
			}
		}
	}
}

// patch gives every caller the certificate's bundle, and takes out the CAs that may leave.
func (r *webhookRun) patch(ctx context.Context) error {
	if !r.want.PatchBundles {
		_, err := r.DestroyBundle(ctx, r.w.bundle())
		if err == nil {
			r.w.Record.Bundle = BundleRecord{}
		}
		return err
	}
	r.bundle.Record = r.w.Record.Bundle
	want := r.w.bundle().Spec
	want.Policy = want.Policy && r.want.Policy
	b, part, err := r.ApplyBundle(ctx, r.bundle, want, r.limit)
	r.note(part)
	r.bundle, r.w.Record.Bundle = b, b.Record
	return err
}

// restartOrPause restarts the workloads that need it, unless the pair waits for the bundle that has just gone out.
func (r *webhookRun) restartOrPause(ctx context.Context, pairWaits bool) error {
	if pairWaits && r.want.PatchBundles {
		return waitError(r.Clock.Sleep(ctx, trustPause), nil, r.limit)
	}
	if !r.want.Restart {
		r.w.Record.Trigger, r.w.Record.Workloads = RestartRecord{}, nil
	}
	if !r.want.Restart || pairWaits || r.out.Failed() {
		return nil
	}
	t, part, err := r.ApplyTrigger(ctx, r.trigger, r.w.trigger().Spec, r.limit)
	r.note(part)
	if err == nil {
		r.trigger, r.w.Record.Trigger, r.w.Record.Workloads = &t, t.Record, t.Matched
	}
	return err
}

// mayRetire reports whether a previous CA is to leave as soon as no pod needs it.
func (r *webhookRun) mayRetire() bool {
	due, _ := r.w.Certificate.retirements(r.want.Certificate.Overlap, CertificateObservation{At: r.Clock.Now()})
	return len(due) > 0
}

// refresh looks at the cluster again, and returns what is still due.
func (r *webhookRun) refresh(ctx context.Context) ([]report.Finding, error) {
	w, out, err := r.RefreshWebhook(ctx, r.Cluster.Snapshot(), r.w)
	if err != nil {
		return nil, err
	}
	if !r.allowed.NewBundle {
		w.Borrowed = r.w.Borrowed
	}
	if !r.allowed.NewLeaf {
		// The plan has shown renew_at.
		w.Certificate.Record.RequestLead = r.w.Certificate.Record.RequestLead
	}
	if !r.allowed.NewRevision {
		// The plan has shown no restart. The next refresh takes a newer revision from the Secret.
		w.Certificate.Revision = r.w.Certificate.Revision
	}
	if record := &w.Certificate.Record; record.Waits > 0 && record.Seen.Wait.Given() {
		// This apply counts as a wait for whichever caller is left in the way.
		record.WaitedFor = record.Seen.Wait.Caller
	}
	r.w = w
	if r.trigger != nil {
		r.trigger.Record, r.trigger.Matched = w.Record.Trigger, w.Record.Workloads
	}
	return out.Pending, nil
}

// mayWritePair reports whether the certificate has work that waits for nobody, and that changes no
// output which the plan showed as known.
func (r *webhookRun) mayWritePair() bool {
	c := r.w.Certificate
	plan, _, err := r.PlanCertificate(c, c.Spec, allKnown)
	// A new leaf makes the repair of the old one needless.
	// If someone else patches the callers, no wait ends in this apply.
	held := c.Record.Seen.Wait.Given() || c.Record.Seen.RepairWaits && !plan.NewLeaf ||
		c.Record.Waits > 0 && !r.want.PatchBundles
	beyondPlan := plan.NewLeaf && !r.allowed.NewLeaf || plan.NewBundle && !r.allowed.NewBundle ||
		plan.NewRevision && !r.allowed.NewRevision
	return err == nil && !held && !beyondPlan
}

// updateBorrowed is for an apply that ends with no refresh. Pods serve other CAs' chains only before our first restart.
func (r *webhookRun) updateBorrowed(ctx context.Context) error {
	first := r.allowed.Kept.Certificate.Serving.Chain == nil
	if !r.allowed.NewBundle || !first && len(r.w.Borrowed) == 0 {
		return nil
	}
	_, err := r.borrow(ctx, r.Cluster.Snapshot(), &r.w)
	return err
}
