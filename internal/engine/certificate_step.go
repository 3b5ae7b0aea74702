package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// certificateFacts is all that an apply of a certificate goes by.
type certificateFacts struct {
	// Certificate has the pair from before the apply, and the wanted configuration.
	Certificate
	// planned is the plan's decision, less the retirements that the pods now forbid.
	planned CertificateDecision
	// seen has only the Secret, if nothing depends on the pods and callers.
	seen webhook.Observation
	// issued is the new leaf, if one is to go in.
	issued *pki.Serving
	now    time.Time
}

// gather signs the new leaf, and looks at the webhook if the decision will depend on that.
func (r *certificateRun) gather(
	ctx context.Context, c Certificate, secret webhook.Secret, planned CertificateDecision,
) (f certificateFacts, err error) {
	f = certificateFacts{Certificate: c, planned: planned, seen: webhook.Observation{Secret: secret}, now: r.Clock.Now()}
	looks := len(planned.Retire) > 0 || c.Record.Seen.Reload.Given() || c.interrupted(secret) || c.findsOtherCAs(secret)
	if looks {
		if f.seen, err = c.observe(ctx, r.Look(), secret, observe.Thorough); err != nil {
			return f, err
		}
	}
	if len(planned.Retire) > 0 {
		refreshed := c.Record.Seen
		refreshed.Needed = c.guardRetirements(f.seen, planned.Retire, f.now)
		free, blocked := c.retirements(c.Spec.Overlap, refreshed)
		f.planned.Retire, f.planned.Blocked = planned.Retire.Among(free), blocked
	}
	if f.issued, err = r.sign(f); err != nil {
		return f, err
	}
	if !looks && f.issued != nil && c.needsGuard(secret, f.issued.Chain, f.now) {
		f.seen, err = c.observe(ctx, r.Look(), secret, observe.Thorough)
	}
	return f, err
}

// sign returns the new leaf, or nil if the plan has none.
func (r *certificateRun) sign(f certificateFacts) (*pki.Serving, error) {
	if f.planned.Leaf == Keep {
		return nil, nil
	}
	if err := f.Spec.CA.CheckDates(f.now); err != nil {
		return nil, report.SigningFailed(err).Err()
	}
	if f.planned.Leaf == Stage {
		return nil, nil
	}
	if recovered, found := f.recoverLeaf(); found {
		return &recovered, nil
	}
	if r.issued != nil && r.issued.Bundle().Digest() == f.kept().Bundle().Digest() {
		return r.issued, nil
	}
	if err := r.checkClock(); err != nil {
		return nil, err
	}
	issued, err := f.Serving.Retire(f.planned.Retire).Renew(f.Spec.Request, f.now)
	if err != nil {
		return nil, report.SigningFailed(err).Err()
	}
	r.issued = &issued
	return r.issued, nil
}

// kept is the old leaf with the new bundle.
func (f certificateFacts) kept() pki.Serving {
	kept := f.Serving.Retire(f.planned.Retire).Trust(f.Spec.CA, f.now)
	kept.Staged = f.planned.Leaf != Keep
	return kept
}

// certificateStep is what an apply of a certificate does.
type certificateStep struct {
	// serving is what state holds afterwards. The Secret does too, if writes is set.
	serving  pki.Serving
	writes   bool
	wait     Hold
	warnings []report.Finding
}

// decide takes the first of these that is safe: to write the new leaf, to write the old one, or to
// leave the Secret alone.
// The bundle moves on in each case, since that is what a wait is for.
func (f certificateFacts) decide() certificateStep {
	secret := f.Spec.Secret
	step := certificateStep{serving: f.kept(), wait: f.planned.Wait, warnings: f.planned.Blocked}
	if f.issued != nil {
		step.wait = f.holdsNewLeaf()
	}
	if f.issued != nil && !step.wait.Given() {
		step.serving, step.writes = *f.issued, true
		step.warnings = append(step.warnings, f.unchecked()...)
		return step
	}
	if f.Serving.KeyPEM == "" {
		step.warnings = append(step.warnings, report.LeafKeyAbsent(secret, step.wait.Reason))
		return step
	}
	if repair := f.holds(f.Serving.Chain); repair.Given() {
		// A new leaf would end both waits, so its reason comes first.
		step.wait = cmp.Or(step.wait, repair)
		step.warnings = append(step.warnings, report.RepairWaits(secret, step.wait.Reason))
		return step
	}
	step.writes = true
	if step.wait.Given() {
		step.warnings = append(step.warnings, report.LeafStaged(secret, step.wait.Reason))
	}
	return step
}

// holds says why a chain may not go into the Secret now.
func (f certificateFacts) holds(chain pki.Certs) Hold {
	if !f.needsGuard(f.seen.Secret, chain, f.now) {
		return Hold{}
	}
	return f.guardPair(f.seen, chain, f.now)
}

// holdsNewLeaf also waits if our own last bundle does not verify the new chain.
// Whoever got that bundle would refuse it, whether or not we can see them.
func (f certificateFacts) holdsNewLeaf() Hold {
	old, host := f.Serving, f.Spec.Names.HostFor(f.Serving.Chain)
	canWait := old.KeyPEM != "" && old.Usable(host, f.now) && !f.seen.Secret.Holds(f.issued.Chain)
	if canWait && f.issued.Chain.Verify(old.Bundle(), host, f.now) != nil {
		return Hold{Reason: report.BundleFirst}
	}
	return f.holds(f.issued.Chain)
}

// unchecked warns if the new chain drops a name or a bridge, and callers were hidden from the guard.
func (f certificateFacts) unchecked() []report.Finding {
	refusal, hidden := f.seen.Hidden.Of(webhook.Configurations, webhook.OtherCallers)
	if hidden && f.now.Before(f.Serving.End) && !f.issued.Chain.SafeAfter(f.Serving.Chain, f.Serving.Bundle(), f.now) {
		return []report.Finding{report.CallersUnchecked(f.Spec.Secret, refusal.Permission)}
	}
	return nil
}
