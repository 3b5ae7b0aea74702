package engine

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// LeafAction is what an apply does about the leaf.
type LeafAction int

const (
	// Keep leaves the leaf alone.
	Keep LeafAction = iota
	// Stage owes a new leaf, but only makes the bundle trust its CA.
	Stage
	// Issue makes a new leaf, unless that turns out to be unsafe.
	Issue
)

// CertificateDecision is what an apply does to a certificate, and why.
type CertificateDecision struct {
	Leaf LeafAction
	// Reason is why a new leaf is owed, and Wait why it is staged.
	Reason, Wait Finding
	// Retire holds the previous CAs that leave the bundle.
	Retire pki.Certs
	// Blocked has a finding for each that is due to, but that a pod may still need.
	Blocked []Finding
}

// DecideCertificate compares what is served with what is wanted, by what the last refresh saw.
func DecideCertificate(c Certificate, want CertificateSpec) CertificateDecision {
	s, seen := c.Serving, c.Record.Seen
	d := CertificateDecision{Reason: owed(s, want.Request, seen.At)}
	d.Reason = firstOf(findingIf(seen.KeyLost, c.about(KeyLost)), d.Reason)
	d.Retire, d.Blocked = c.retirements(want.Overlap, seen)
	switch {
	case !d.Reason.Found():
		d.Leaf = Keep
	case s.Staged && seen.Wait.Found() && c.Spec.Basis() == want.Basis() && slices.Equal(s.NextHosts(c.Spec.Request), s.NextHosts(want.Request)) && c.Spec.NoBridge == want.NoBridge:
		d.Leaf, d.Wait = Stage, seen.Wait
	case s.Usable(want.Names.HostFor(s.Chain), seen.At) && s.CannotBridgeTo(want.Request, s.CA.Key != nil || c.Spec.CASecret.Name+want.CASecret.Name != ""):
		d.Leaf, d.Wait = Stage, Finding{Code: BundleFirst}
	default:
		d.Leaf = Issue
	}
	return d
}

// owed returns the first reason for a new leaf, or the zero finding.
func owed(s pki.Serving, want pki.Request, now time.Time) Finding {
	basis, renewAt := want.Basis(), s.RenewAt(want.Lifetime)
	switch {
	case !now.Before(s.End):
		return Finding{Code: Expired, At: s.End}
	case basis.CA != s.Basis.CA:
		return Finding{Code: CAChanged}
	case basis.Names != s.Basis.Names || !s.Chain.IsFor(want.Names.HostFor(s.Chain)):
		return Finding{Code: NamesChanged}
	case basis.Algorithm != s.Basis.Algorithm:
		return Finding{Code: AlgorithmChanged}
	case basis.Validity != s.Basis.Validity:
		return Finding{Code: ValidityChanged}
	case basis.Triggers != s.Basis.Triggers:
		return Finding{Code: TriggersChanged}
	case !now.Before(renewAt) && !s.EndsWithCA():
		return Finding{Code: RenewalDue, At: renewAt}
	}
	if lacking := want.Names.Lacking(s.Chain[0]); s.Adopted && len(lacking) > 0 {
		return Finding{Code: AdoptedLacksNames, Names: lacking}
	}
	// An adopted leaf may have more than is asked for, and its key any format, until it is renewed.
	have, next, ours := s.Traits, s.NextTraits(want), !s.Adopted
	switch {
	case ours && !slices.Equal(have.Services, next.Services):
		return Finding{Code: NamesChanged}
	case have.ClientAuth != next.ClientAuth && (ours || next.ClientAuth):
		return Finding{Code: ClientAuthChanged}
	case ours && have.Format != next.Format:
		return Finding{Code: KeyFormatChanged}
	case ours && want.NoBridge && len(s.Chain) > 1:
		return Finding{Code: ChainTooLong}
	}
	return Finding{}
}

// retirements sorts out the previous CAs whose time has come.
func (c Certificate) retirements(overlap *time.Duration, seen CertificateObservation) (retire pki.Certs, blocked []Finding) {
	for _, previous := range c.Serving.Previous {
		replaced := !previous.Replaced.IsZero()
		// Replaced is by the API server's clock, so an overlap of zero is not compared with ours.
		overlapped := overlap != nil && (*overlap == 0 || !seen.At.Before(previous.Replaced.Add(*overlap)))
		switch need := seen.Needed[pki.Fingerprint(previous.CA)]; {
		case seen.At.After(previous.LastEnd):
			retire = append(retire, previous.CA)
		case !replaced || !overlapped && !seen.At.After(previous.Until):
		case need.Found():
			blocked = append(blocked, Finding{Code: RetirementBlocked, Object: c.Spec.Secret, Certs: pki.Certs{previous.CA}}.because(need))
		default:
			retire = append(retire, previous.CA)
		}
	}
	return retire, blocked
}

// due is what time and earlier applies have left to do.
func (c Certificate) due() []Finding {
	d := DecideCertificate(c, c.Spec)
	return append([]Finding{
		findingIf(d.Leaf != Keep, c.about(LeafOwed, d.Reason)),
		findingIf(d.Leaf == Stage, c.about(LeafWaits, d.Wait)),
		findingIf(c.Record.Seen.Reload.Found(), c.about(ReloadOwed, c.Record.Seen.Reload)),
		findingIf(len(d.Retire) > 0, Finding{Code: RetirementDue, Object: c.Spec.Secret, Certs: d.Retire}),
	}, d.Blocked...)
}

// Known says which parts of a configuration are known at plan time: all that
// decides the leaf, the bundle, the place in the cluster, and the names.
type Known struct{ Leaf, Bundle, Place, Names bool }

// CertificatePlan says which outputs an update may change. The others are those of Kept.
type CertificatePlan struct {
	Kept                                      Certificate
	NewLeaf, NewBundle, NewRevision, NewHosts bool
	// Reorders is set if any update at all puts the bundle's CAs in another order.
	Reorders bool
}

// PlanCertificate says what [Engine.UpdateCertificate] may do.
func (e Engine) PlanCertificate(c Certificate, want CertificateSpec, known Known) (plan CertificatePlan, report Report, err error) {
	// Only deleting the Secret from under its pods could change its type.
	if known.Place && want.Secret == c.Spec.Secret && c.Record.SecretType == kube.SecretTLS && c.Spec.Keys.fitTLSType() && !want.Keys.fitTLSType() {
		return plan, report, fail(c.about(SecretTypeFixed))
	}
	seen := c.Record.Seen
	plan = CertificatePlan{Kept: c, NewLeaf: true}
	report.warn(findingIf(want.KeyInSecret && !c.Spec.KeyInSecret, Finding{Code: KeyLeftState, Object: want.Secret}))
	if known.Leaf {
		// With a CA that is not known yet, the CA's own plan has said why.
		d := DecideCertificate(c, want)
		report.warn(findingIf(d.Leaf == Issue, c.about(LeafRenews, d.Reason)), findingIf(d.Leaf == Stage, c.about(LeafStages, d.Reason, d.Wait)))
		plan.NewLeaf = d.Leaf == Issue
		plan.Kept.Spec.Request = want.Request
	}
	retiring, _ := c.retirements(want.Overlap, seen)
	plan.NewBundle = !known.Bundle || len(retiring) > 0 || !want.CA.Cert.Equal(c.Serving.CA.Cert)
	plan.NewBundle = plan.NewBundle || plan.NewLeaf && !c.Serving.Bundle()[0].Equal(c.Serving.CA.Cert)
	plan.Reorders = !c.Serving.Ordered().Bundle().Equal(c.Serving.Bundle())
	plan.NewHosts = !known.Leaf || plan.NewLeaf && !slices.Equal(plan.Kept.Hosts(), c.Serving.NextHosts(want.Request))
	plan.NewRevision = plan.NewLeaf || seen.MayBeForeign || seen.Reload.Found()
	switch {
	case plan.NewLeaf:
		report.warn(e.PlanNewCertificate(want).Warnings...)
	case !c.Serving.EndsWithCA() || !e.Clock.Now().Before(c.Serving.End):
		report.warn(e.unseenRenewal(Finding{Object: c.Spec.Secret}, seen.At, plan.Kept.RenewAt(), c.Serving.End))
	}
	return plan, report, nil
}

// PlanNewCertificate warns of a CA that cannot sign. Only the apply refuses: an error here would also stop a destroy.
func (e Engine) PlanNewCertificate(want CertificateSpec) (report Report) {
	if want.CA.Cert != nil {
		err := want.CA.CheckDates(e.Clock.Now())
		report.warn(findingIf(err != nil, Finding{Code: CACannotSign, Err: err}))
	}
	return report
}
