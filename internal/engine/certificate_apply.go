package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

const (
	// maxLeft bounds the earlier Secrets that are remembered.
	maxLeft = 4
	// controllerPause is how long a controller gets to overwrite a new pair, before we check that it has not.
	controllerPause = 2 * time.Second
)

// certificateRun is one apply of a certificate. After a conflict it tries again, from the Secret as it is then.
type certificateRun struct {
	Engine
	want CertificateSpec
	// prior is the zero value on create.
	prior Certificate
	// next is what state will hold.
	next Certificate
	out  report.Report
	// issued is the new leaf. Tries share it, since one whose reply was lost may have written it.
	issued *pki.Serving
	// arrival is set if the last try gave the pair a new revision.
	arrival *arrival
}

func (r *certificateRun) run(
	ctx context.Context, try func(context.Context, webhook.Secret) error,
) (Certificate, report.Report, error) {
	err := r.withSecret(ctx, r.want.Secret, r.want.Keys, func(secret webhook.Secret) error { return try(ctx, secret) })
	r.next.Record.Seen = CertificateObservation{}
	return r.next, r.out, err
}

// CreateCertificate takes a Secret over as [DecideTakeover] says.
func (e Engine) CreateCertificate(ctx context.Context, want CertificateSpec) (Certificate, report.Report, error) {
	r := &certificateRun{Engine: e, want: want}
	r.next.Record.Owner.ID = newID()
	if err := r.fetchCAKey(ctx); err != nil {
		return r.next, r.out, err
	}
	var seen CertificateObservation
	c, out, err := r.run(ctx, func(ctx context.Context, secret webhook.Secret) error {
		err := r.create(ctx, secret)
		seen = CertificateObservation{}
		seen.noteController(r.next, secret)
		return err
	})
	c.Record.Seen = seen
	return c, out, err
}

func (r *certificateRun) create(ctx context.Context, secret webhook.Secret) (err error) {
	var why reload
	r.next.Revision = ""
	// If the mark is ours already, the last try's write arrived and only its reply was lost.
	if !r.next.Record.Owner.marked(secret) {
		if why, err = r.takeOver(ctx, secret); err != nil {
			return err
		}
	}
	return r.write(ctx, secret, CertificateSpec{}, why)
}

// takeOver gives a new certificate what it serves, and says why pods must load a leaf again that stays.
func (r *certificateRun) takeOver(ctx context.Context, secret webhook.Secret) (why reload, err error) {
	c, now := &r.next, r.Clock.Now()
	action, reason := DecideTakeover(r.want, secret, now)
	owner := Owner{ID: c.Record.Owner.ID, Created: !secret.Exists() || action == Inherit && ownerOf(secret).Created}
	*c, r.issued = Certificate{Spec: r.want, Record: CertificateRecord{Owner: owner}}, nil
	r.out = report.Report{Warnings: takeoverWarnings(r.want, secret, action, now)}
	switch action {
	case Refuse:
		return why, reason.Err()
	case Fill:
		if err := r.checkClock(); err != nil {
			return why, err
		}
		c.Serving, err = pki.First(r.want.Request, now)
	case Adopt:
		c.Serving = pki.Adopt(secret.Pair, secret.CAs, r.want.Request, now)
	case Inherit:
		c.Serving, err = pki.Inherit(secret.Pair, secret.Chain, secret.CAs, r.want.Request, now)
	}
	if err != nil {
		return why, report.SigningFailed(err).Err()
	}
	if c.Serving.Adopted && (r.want.Given != nil || action == Inherit && !r.want.KeepsInherited) {
		replaces := r.want.Given != nil && !secret.Holds(r.want.Given.Chain)
		if replaces && c.yieldsTo(secret, CertificateDecision{Leaf: Issue}) {
			return why, report.ControllerHasPair(report.ControllerWrites(secret).Reason()).Err()
		}
		// No request has an empty basis, so the leaf stays owed if it has to wait.
		c.Serving.Basis.CA = ""
		facts, err := r.gather(ctx, *c, secret, CertificateDecision{Leaf: Issue})
		if err != nil {
			return why, err
		}
		step := facts.decide()
		c.Serving = step.serving
		r.out.Warn(step.warnings...)
	}
	if !c.Serving.Adopted {
		r.out.Warn(c.caLimit()...)
	}
	if !secret.Holds(c.Serving.Chain) {
		return chainReload(secret.Pair.Chain, c.Serving.Chain), nil
	}
	// The time of the Secret's own write may be too early, which only the pods can show.
	kept := *c
	kept.Revision, _ = secret.Revision()
	seen, err := kept.observe(ctx, r.Look(), secret, observe.Sample)
	return kept.decideReload(seen), err
}

// UpdateCertificate carries out [DecideCertificate], as far as the cluster of this moment allows.
// The prior CA needs its key, if state has it, to sign a bridge.
func (e Engine) UpdateCertificate(
	ctx context.Context, prior Certificate, want CertificateSpec,
) (Certificate, report.Report, error) {
	r := &certificateRun{Engine: e, want: want, prior: prior}
	planned := DecideCertificate(prior, want)
	if planned.Leaf != Keep || want.CASecret != prior.Spec.CASecret {
		if err := r.fetchCAKey(ctx); err != nil {
			return prior, r.out, err
		}
	}
	c, out, err := r.run(ctx, r.update)
	if planned.Leaf != Issue && !prior.Record.Seen.revisionMayMove() {
		// The plan has promised this revision. If the Secret has a newer one now, the next refresh takes it from there.
		c.Revision = prior.Revision
	}
	return c, out, err
}

// update gathers the facts, decides once, and acts.
func (r *certificateRun) update(ctx context.Context, secret webhook.Secret) error {
	r.out = report.Report{}
	if err := r.fetchLeafKey(ctx, secret); err != nil {
		return err
	}
	c, former, err := r.enterSecret(secret)
	if err != nil {
		return err
	}
	planned := DecideCertificate(r.prior, r.want)
	if c.yieldsTo(secret, planned) {
		return report.ControllerHasPair(report.ControllerWrites(secret).Reason()).Err()
	}
	facts, err := r.gather(ctx, c, secret, planned)
	if err != nil {
		return err
	}
	step := facts.decide()

	r.next = c
	r.next.Serving = step.serving
	r.out.Warn(r.prior.Spec.leftBehind(r.want)...)
	r.out.Warn(step.warnings...)
	r.out.Failure = r.next.countWait(step.wait)
	if !step.writes {
		return nil
	}
	why := chainReload(c.Serving.Chain, step.serving.Chain)
	samePlace := former.Secret == r.want.Secret && former.Keys.Cert == r.want.Keys.Cert &&
		former.Keys.Key == r.want.Keys.Key
	if !why.Given() && (samePlace || c.findsOtherLeaf(secret)) {
		why = c.decideReload(facts.seen)
	}
	if err := r.write(ctx, secret, former, why); err != nil {
		return err
	}
	if samePlace && !secret.Exists() && r.next.Revision == r.prior.Revision {
		r.out.Warn(report.SecretPutBack(secret.Ref))
	}
	r.warnAfterWrite(why)
	return r.checkKept(ctx, secret)
}

// yieldsTo reports whether the apply would replace a pair that a controller manages, and is not to.
func (c Certificate) yieldsTo(secret webhook.Secret, planned CertificateDecision) bool {
	replaces := planned.Leaf != Keep || c.findsOtherLeaf(secret)
	return c.Spec.YieldsToControllers && c.Spec.Existing != ExistingReplace && replaces && c.isControlled(secret)
}

// isControlled reports whether the Secret's pair is a controller's.
// A ca.key beside a pair that has overwritten ours may just be a chart's, so that pair is not.
func (c Certificate) isControlled(secret webhook.Secret) bool {
	if secret.Controller() == webhook.NoController {
		return false
	}
	return c.Serving.Adopted || c.findsOtherLeaf(secret) && secret.Controller() != webhook.OwnRotation
}

func (r *certificateRun) warnAfterWrite(why reload) {
	c := r.next
	if c.Serving.CertPEM != r.prior.Serving.CertPEM {
		r.out.Warn(c.caLimit()...)
	} else if why.byAge {
		r.out.Warn(report.ReloadOwed(c.Spec.Secret, why.Reason))
	}
}

// checkKept fails the apply if a controller that also writes the Secret has put its own pair back.
// Nothing that depends on the certificate then runs, so no pod restarts and no CA leaves.
func (r *certificateRun) checkKept(ctx context.Context, before webhook.Secret) error {
	if before.Controller() == webhook.NoController || before.Holds(r.next.Serving.Chain) {
		return nil
	}
	// Our write has to reach state, so a failure to look is let go.
	_ = r.Clock.Sleep(ctx, controllerPause)
	after, err := r.Look().Secret(ctx, before.Ref, before.Keys)
	if err == nil && r.next.findsOtherLeaf(after) {
		r.out.Failure = report.PairOverwritten(after).Err()
	}
	return nil
}

// enterSecret checks that the Secret is ours to write. It returns the prior certificate with the
// wanted configuration, and the last apply's configuration of that Secret if there was one.
func (r *certificateRun) enterSecret(secret webhook.Secret) (c Certificate, former CertificateSpec, err error) {
	c, from := r.prior, r.prior.Spec.Secret
	c.Spec = r.want
	c.recoverOwner(secret)
	if from == secret.Ref {
		if c.Record.Owner.displacedFrom(secret) {
			return c, former, report.Displaced(secret.Ref).Err()
		}
		return c, r.prior.Spec, nil
	}
	action, reason := DecideTakeover(c.Spec, secret, r.Clock.Now())
	switch {
	case c.Record.Owner.marked(secret):
	case action == Refuse:
		return c, former, reason.Err()
	case secret.Mark() != "" && c.Spec.Existing != ExistingReplace:
		// Only a create can be the replacement of another resource.
		return c, former, report.SecretOfAnother(secret.Ref).Err()
	}
	left := slices.DeleteFunc(append([]kube.Ref{from}, c.Record.Left...), func(left kube.Ref) bool {
		return left == secret.Ref
	})
	c.Record.Left, c.Record.Owner = left[:min(len(left), maxLeft)], c.Record.Owner.movingTo(secret)
	c.Record.SecretType, c.Record.Writer = "", PairWriter{}
	return c, former, nil
}

// DestroyNeedsCluster reports whether there is a Secret of ours to delete.
func (c Certificate) DestroyNeedsCluster() bool { return c.Record.Owner.Created && !c.Spec.KeepSecret }

// DestroyCertificate deletes the Secret, if this resource created it and it holds nothing of anyone else's.
func (e Engine) DestroyCertificate(ctx context.Context, c Certificate) (out report.Report, err error) {
	if !c.DestroyNeedsCluster() {
		return out, nil
	}
	err = e.withSecret(ctx, c.Spec.Secret, c.Spec.Keys, func(secret webhook.Secret) (err error) {
		out.Warnings, err = e.deleteSecret(ctx, secret, c.Record.Owner, c.Serving.Chain, c.Spec.Keys.All())
		return err
	})
	return out, err
}
