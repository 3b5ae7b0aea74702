package engine

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// Phase is where a certificate is in the rotation of its CA.
//
//	Steady --- the CA changes, and no bridge is possible ---> Staged
//	 ^  |                                                       |
//	 |  | the CA changes, and a bridge is possible              | the guard allows the new leaf
//	 |  v                                                       |
//	Overlapping <-----------------------------------------------+
//
// Overlapping ends when the previous CA's time is over and the guard allows its removal.
type Phase int

const (
	// Steady has a leaf from the configured CA, and no other CA in the bundle.
	Steady Phase = iota
	// Adopted has someone else's leaf, and trusts both its CA and ours. It leaves this phase as Staged does.
	Adopted
	// Staged keeps the old leaf though a new one is owed, until every caller would accept the new one.
	Staged
	// Overlapping has the new leaf, and still trusts a previous CA for the sake of old pods.
	Overlapping
)

// Phase says where the certificate is.
func (c Certificate) Phase() Phase {
	switch {
	case c.Serving.Staged:
		return Staged
	case c.Serving.Adopted:
		return Adopted
	case len(c.Serving.Previous) > 0:
		return Overlapping
	}
	return Steady
}

// LeafAction is what an apply does about the leaf.
type LeafAction int

const (
	// Keep leaves the leaf alone.
	Keep LeafAction = iota
	// Stage owes a new leaf, but only makes the bundle trust its CA.
	Stage
	// Issue makes a new leaf, and puts it in service if the guard allows that.
	Issue
)

// CertificateDecision is what an apply does to a certificate, and why.
type CertificateDecision struct {
	Leaf LeafAction
	// Reason is why a new leaf is owed, and Wait why it is staged.
	Reason report.Reason
	Wait   Hold
	// Retire holds the previous CAs that leave the bundle.
	Retire pki.Certs
	// Blocked has a finding for each that is due to leave, but that a pod may still need.
	Blocked []report.Finding
}

// DecideCertificate compares what is served with what is wanted, by what the last refresh saw.
func DecideCertificate(c Certificate, want CertificateSpec) CertificateDecision {
	s, seen := c.Serving, c.Record.Seen
	d := CertificateDecision{Reason: c.owed(want.Request, seen.At)}
	d.Retire, d.Blocked = c.retirements(want.Overlap, seen)
	hasOldKey := s.CA.Key != nil || c.Spec.CASecret.Name != "" || want.CASecret.Name != ""
	switch {
	case seen.KeyLost:
		// There is no old pair left to keep in service.
		d.Leaf, d.Reason = Issue, report.KeyLost(c.Spec.Secret)
	case !d.Reason.Given():
		d.Leaf = Keep
	case c.Phase() == Staged && seen.Wait.Given() && c.asksForSameLeaf(want):
		d.Leaf, d.Wait = Stage, seen.Wait
	case s.Usable(want.Names.HostFor(s.Chain), seen.At) && s.CannotBridgeTo(want.Request, hasOldKey):
		d.Leaf, d.Wait = Stage, Hold{Reason: report.BundleFirst}
	default:
		d.Leaf = Issue
	}
	return d
}

// asksForSameLeaf reports whether want is for the leaf that the last refresh judged.
func (c Certificate) asksForSameLeaf(want CertificateSpec) bool {
	sameHosts := slices.Equal(c.Serving.NextHosts(c.Spec.Request), c.Serving.NextHosts(want.Request))
	return sameHosts && c.Spec.Basis() == want.Basis() && c.Spec.NoBridge == want.NoBridge
}

// owed returns the first reason for a new leaf, if there is one.
func (c Certificate) owed(want pki.Request, now time.Time) report.Reason {
	if want.Given != nil {
		return c.owedIssued(want)
	}
	s := c.Serving
	basis, renewAt := want.Basis(), s.RenewAt(want.Lifetime)
	switch {
	case !now.Before(s.End):
		return report.Expired(s.End)
	case basis.CA != s.Basis.CA:
		return report.CAChanged
	case basis.Names != s.Basis.Names || !s.Chain.IsFor(want.Names.HostFor(s.Chain)):
		return report.NamesChanged
	case basis.Algorithm != s.Basis.Algorithm:
		return report.AlgorithmChanged
	case basis.Validity != s.Basis.Validity:
		return report.ValidityChanged
	case basis.Triggers != s.Basis.Triggers:
		return report.TriggersChanged
	case !now.Before(renewAt) && !s.EndsWithCA():
		return report.RenewalDue(renewAt)
	}
	// An adopted leaf may have more than is asked for, and its key any format, until it is renewed.
	have, next, ours := s.Traits, s.NextTraits(want), !s.Adopted
	lacking := want.Names.Lacking(s.Chain[0])
	switch {
	case !ours && len(lacking) > 0:
		return report.AdoptedLacksNames(lacking)
	case ours && !slices.Equal(have.Services, next.Services):
		return report.NamesChanged
	case have.ClientAuth != next.ClientAuth && (ours || next.ClientAuth):
		return report.ClientAuthChanged
	case ours && have.Format != next.Format:
		return report.KeyFormatChanged
	case ours && want.NoBridge && len(s.Chain) > 1:
		return report.ChainTooLong
	}
	return report.Reason{}
}

// retirements sorts out the previous CAs whose time has come.
func (c Certificate) retirements(
	overlap *time.Duration, seen CertificateObservation,
) (retire pki.Certs, blocked []report.Finding) {
	for _, previous := range c.Serving.Previous {
		// Replaced is by the API server's clock, so an overlap of zero is not compared with ours.
		overlapOver := overlap != nil && (*overlap == 0 || !seen.At.Before(previous.Replaced.Add(*overlap)))
		due := !previous.Replaced.IsZero() && (overlapOver || seen.At.After(previous.Until))
		need := seen.Needed[pki.Fingerprint(previous.CA)]
		switch {
		case seen.At.After(previous.LastEnd), due && !need.Given():
			retire = append(retire, previous.CA)
		case due:
			blocked = append(blocked, report.RetirementBlocked(c.Spec.Secret, pki.Certs{previous.CA}, need))
		}
	}
	return retire, blocked
}

// due is what time and earlier applies have left to do.
func (c Certificate) due() (pending []report.Finding) {
	d := DecideCertificate(c, c.Spec)
	if d.Leaf != Keep {
		pending = append(pending, report.LeafOwed(c.Spec.Secret, d.Reason))
	}
	if d.Leaf == Keep && c.Spec.Given != nil && !c.Record.Seen.At.Before(c.Serving.End) {
		pending = append(pending, report.IssuedExpired(c.Spec.Secret, c.Serving.End))
	}
	if d.Leaf == Stage {
		pending = append(pending, report.LeafWaits(d.Wait.Reason))
	} else if seen := c.Record.Seen; seen.KeyLost && seen.Wait.Given() {
		// The apply tries all the same, since it has no pair to keep.
		pending = append(pending, report.LeafWaits(seen.Wait.Reason))
	}
	if reload := c.Record.Seen.Reload; reload.Given() {
		pending = append(pending, report.ReloadOwed(c.Spec.Secret, reload))
	}
	if len(d.Retire) > 0 {
		pending = append(pending, report.RetirementDue(d.Retire))
	}
	return append(pending, d.Blocked...)
}
