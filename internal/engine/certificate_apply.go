package engine

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// maxLeft bounds the earlier Secrets that are remembered.
const maxLeft = 4

// certificateRun is one apply of a certificate. Each try starts again from the live Secret.
type certificateRun struct {
	Engine
	// prior is the zero value on create.
	prior Certificate
	// next is what state will hold.
	next   Certificate
	report Report
	// issued is the new leaf. Tries share it, since one whose reply was lost may have written it.
	issued *pki.Serving
	// entry is set once a try has given the pair a new time of entry.
	entry *entry
}

// try reads the Secret and calls step, again after each conflict.
func (r *certificateRun) try(ctx context.Context, step func(live *kube.Secret) error) (Certificate, Report, error) {
	err := r.Cluster.RetryOnConflict(ctx, func() error {
		live, err := r.Cluster.Secret(ctx, r.next.Spec.Secret)
		if err != nil {
			return err
		}
		return step(live)
	})
	r.next.Record.Seen = CertificateObservation{}
	return r.next, r.report, err
}

// CreateCertificate takes a Secret over as [DecideTakeover] says.
func (e Engine) CreateCertificate(ctx context.Context, want CertificateSpec) (Certificate, Report, error) {
	r := &certificateRun{Engine: e, next: Certificate{Spec: want, Record: CertificateRecord{Owner: Owner{ID: newID()}}}}
	if err := r.fetchCAKey(ctx); err != nil {
		return r.next, Report{}, err
	}
	return r.try(ctx, func(live *kube.Secret) (err error) {
		var reload Finding
		if r.next.Revision = ""; !r.next.Record.Owner.marked(live) {
			if reload, err = r.takeOver(ctx, live); err != nil {
				return err
			}
		}
		return r.write(ctx, live, CertificateSpec{}, reload)
	})
}

// takeOver gives a new instance what it serves, and says why pods must load an adopted pair again.
func (r *certificateRun) takeOver(ctx context.Context, live *kube.Secret) (reload Finding, err error) {
	c, now := &r.next, r.Clock.Now()
	found := c.Spec.Keys.found(live)
	action, reason := DecideTakeover(c.Spec, live, now)
	r.report, r.issued = Report{}, nil
	r.report.warn(certManagerClaim(c.Spec.Secret, live))
	c.Record = CertificateRecord{Owner: Owner{
		ID: c.Record.Owner.ID, Created: live == nil || action == Inherit && !strings.HasPrefix(markOn(live), adoptedPrefix),
	}}
	switch action {
	case Refuse:
		return Finding{}, fail(reason)
	case Fill:
		if err := r.checkClock(); err != nil {
			return Finding{}, err
		}
		c.Serving, err = pki.First(c.Spec.Request, now)
	case Adopt:
		c.Serving, err = pki.Adopt(found, c.Spec.Request, now)
		r.report.warn(adoptionWarnings(c.Spec, c.Serving, live)...)
	case Inherit:
		c.Serving, err = pki.Inherit(found, c.Spec.Request, now)
	}
	if err != nil {
		return Finding{}, signingError(err)
	}
	snap := r.Cluster.Snapshot()
	if action == Inherit && c.Serving.Adopted {
		wait, err := r.advance(ctx, snap, c.Serving, CertificateDecision{Leaf: Issue})
		if r.report.warn(findingIf(wait.Found(), c.about(LeafStaged, wait))); err != nil {
			return Finding{}, err
		}
	}
	if !c.Serving.Adopted {
		r.report.warn(c.caLimit())
		return Finding{}, nil
	}
	// The Secret's own time may be too early, which only the pods can show.
	adopted := *c
	adopted.Revision, _ = c.Spec.Keys.revisionOf(live, c.Serving.Fingerprint())
	view, err := r.viewPods(ctx, snap, adopted, sample)
	return adopted.decideReload(live, view), err
}

func signingError(err error) error {
	return fail(findingIf(err != nil, Finding{Code: SigningFailed, Err: err}))
}

// UpdateCertificate carries out [DecideCertificate], as far as the cluster of this moment allows.
// The prior CA needs its key, if state has it, to sign a bridge.
func (e Engine) UpdateCertificate(ctx context.Context, prior Certificate, want CertificateSpec) (Certificate, Report, error) {
	r := &certificateRun{Engine: e, prior: prior, next: Certificate{Spec: want}}
	if DecideCertificate(prior, want).Leaf != Keep || want.CASecret != prior.Spec.CASecret {
		if err := r.fetchCAKey(ctx); err != nil {
			return prior, Report{}, err
		}
	}
	want = r.next.Spec
	return r.try(ctx, func(live *kube.Secret) error { return r.update(ctx, live, want) })
}

func (r *certificateRun) update(ctx context.Context, live *kube.Secret, want CertificateSpec) error {
	if err := r.fetchLeafKey(ctx, live, want); err != nil {
		return err
	}
	r.next, r.report = r.prior, Report{}
	c, snap := &r.next, r.Cluster.Snapshot()
	c.Spec = want
	former, err := r.enterSecret(live)
	if err != nil {
		return err
	}
	// inPlace is the prior pair, as it stands to the Secret and the keys that are about to be written.
	inPlace, d := *c, DecideCertificate(r.prior, want)
	samePlace := former.Secret == want.Secret && former.Keys.Cert == want.Keys.Cert && former.Keys.Key == want.Keys.Key
	var view podView
	if len(d.Retire) > 0 || inPlace.Record.Seen.Reload.Found() || inPlace.interrupted(live) || inPlace.hasOtherCAs(live) {
		if view, err = r.viewPods(ctx, snap, inPlace, everyPod); err != nil {
			return err
		}
	}
	d = inPlace.confirmRetirements(d, live, view, r.Clock.Now())
	r.report.warn(d.Blocked...)
	if recovered, ok := r.recover(live, d); ok {
		r.issued, d.Leaf = &recovered, Issue
	}
	wait, err := r.advance(ctx, snap, r.prior.Serving, d)
	if err != nil {
		return err
	}
	if c.Serving.KeyPEM == "" && !want.KeyInSecret {
		return fail(c.about(LeafKeyNeeded))
	}
	if c.Serving.KeyPEM == "" {
		// There is no pair to write until the new leaf may go in.
		r.report.warn(c.about(LeafKeyAbsent, found([]Finding{wait})...))
		r.report.Failure = c.noteWait(wait)
		return nil
	}
	if inPlace.contentOf(live) != ourLeaf {
		repairWait, err := r.checkRepair(ctx, snap, *c, live, view.servers)
		if err != nil {
			return err
		}
		if repairWait.Found() {
			// The Secret stays as it is, and only the bundle moves on.
			c.Serving = r.kept(r.prior.Serving, d)
			r.report.warn(c.about(RepairWaits, repairWait))
			r.report.Failure = c.noteWait(repairWait)
			return nil
		}
	}
	var reload Finding
	if samePlace || inPlace.contentOf(live) == otherLeaf {
		reload = inPlace.decideReload(live, view)
	}
	if err := r.write(ctx, live, former, reload); err != nil {
		return err
	}
	r.report.Failure = c.noteWait(wait)
	r.report.warn(
		findingIf(wait.Found(), c.about(LeafStaged, wait)),
		findingIf(c.Serving.CertPEM != r.prior.Serving.CertPEM, c.caLimit()),
		findingIf(former.Secret == want.Secret && !want.Keys.include(former.Keys), c.about(KeysLeft)),
		findingIf(samePlace && live == nil && c.Revision == r.prior.Revision, c.about(SecretPutBack)),
		findingIf(c.Revision.IsFor(r.prior.Serving.Fingerprint()) && reload.Found() && len(reload.Causes) > 0, c.about(ReloadOwed, reload)),
	)
	return nil
}

// enterSecret checks that the Secret is ours to write. It returns the last apply's configuration of that Secret, if there was one.
func (r *certificateRun) enterSecret(live *kube.Secret) (former CertificateSpec, err error) {
	c, from := &r.next, r.prior.Spec.Secret
	if c.claim(live); from == c.Spec.Secret {
		return r.prior.Spec, fail(findingIf(c.Record.Owner.displacedFrom(live), c.about(Displaced)))
	}
	switch action, reason := DecideTakeover(c.Spec, live, r.Clock.Now()); {
	case c.Record.Owner.marked(live):
	case action == Refuse:
		return former, fail(reason)
	case markOn(live) != "" && c.Spec.Existing != ExistingReplace:
		// Only a create can be the replacement of another instance.
		return former, fail(c.about(SecretOfAnother))
	}
	left := slices.DeleteFunc(append([]kube.Ref{from}, c.Record.Left...), func(left kube.Ref) bool { return left == c.Spec.Secret })
	c.Record.Left, c.Record.Owner = left[:min(len(left), maxLeft)], c.Record.Owner.movingTo(live)
	c.Record.SecretType, c.Record.Writer = "", PairWriter{}
	r.report.warn(Finding{Code: SecretLeft, Object: from, Other: c.Spec.Secret})
	return former, nil
}

// confirmRetirements takes back any retirement that the pods of this moment forbid.
func (c Certificate) confirmRetirements(d CertificateDecision, live *kube.Secret, view podView, now time.Time) CertificateDecision {
	if len(d.Retire) == 0 {
		return d
	}
	seen := c.Record.Seen
	seen.Needed = c.needs(live, view, d.Retire, now)
	free, blocked := c.retirements(c.Spec.Overlap, seen)
	d.Retire = slices.DeleteFunc(slices.Clone(d.Retire), func(ca *x509.Certificate) bool { return !free.Has(ca) })
	d.Blocked = blocked
	return d
}

// kept is s with the decision's bundle, and with the leaf that it has.
func (r *certificateRun) kept(s pki.Serving, d CertificateDecision) pki.Serving {
	kept := s.Retire(d.Retire).Trust(r.next.Spec.CA, r.Clock.Now())
	kept.Staged = d.Leaf != Keep
	return kept
}

// advance carries out a decision on s. Where a new leaf could fail an admission
// it keeps the old one, marks the result as staged, and says what it waits for.
func (r *certificateRun) advance(ctx context.Context, snap Snapshot, s pki.Serving, d CertificateDecision) (wait Finding, err error) {
	want, now := r.next.Spec, r.Clock.Now()
	if r.next.Serving = r.kept(s, d); d.Leaf == Keep {
		return Finding{}, nil
	}
	if err := want.CA.CheckDates(now); err != nil || d.Leaf == Stage {
		return d.Wait, signingError(err)
	}
	if r.issued == nil || r.issued.Bundle().Digest() != r.next.Serving.Bundle().Digest() {
		if err := r.checkClock(); err != nil {
			return Finding{}, err
		}
		issued, err := s.Retire(d.Retire).Renew(want.Request, now)
		if err != nil {
			return Finding{}, signingError(err)
		}
		r.issued = &issued
	}
	wait, unchecked, err := r.checkRenewal(ctx, snap, s, want, r.issued.Chain)
	if r.report.warn(unchecked); !wait.Found() {
		r.next.Serving = *r.issued
	}
	return wait, err
}

// DestroyNeedsCluster reports whether there is a Secret of ours to delete.
func (c Certificate) DestroyNeedsCluster() bool { return c.Record.Owner.Created && !c.Spec.KeepSecret }

// DestroyCertificate deletes the Secret, if this instance created it and it has no one else's keys.
func (e Engine) DestroyCertificate(ctx context.Context, c Certificate) (Report, error) {
	if !c.DestroyNeedsCluster() {
		return Report{}, nil
	}
	return e.deleteSecret(ctx, c.Spec.Secret, c.Record.Owner, c.Spec.Keys.all()...)
}
