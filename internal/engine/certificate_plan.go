package engine

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// Known says which parts of a configuration are known at plan time: all that
// decides a webhook's own CA, the leaf, the bundle, the place in the cluster, and the names.
type Known struct{ CA, Leaf, Bundle, Place, Names bool }

// CertificatePlan says which outputs an update may change. The others are those of Kept.
type CertificatePlan struct {
	Kept                                      Certificate
	NewLeaf, NewBundle, NewRevision, NewHosts bool
	// Reorders is set if any update at all puts the bundle's CAs in another order.
	Reorders bool
}

// PlanCertificate says what [Engine.UpdateCertificate] may do.
func (e Engine) PlanCertificate(
	c Certificate, want CertificateSpec, known Known,
) (plan CertificatePlan, out report.Report, err error) {
	s, seen := c.Serving, c.Record.Seen
	if known.Place && c.fixesSecretType(want) {
		return plan, out, report.SecretTypeFixed(c.Spec.Secret).Err()
	}
	if want.KeyInSecret && !c.Spec.KeyInSecret && want.Given == nil {
		out.Warn(report.KeyLeftState(want.Secret))
	}
	if known.Place {
		out.Warn(c.Spec.leftBehind(want)...)
	}
	// With a CA that is not known yet, the CA's own plan has said why.
	plan = CertificatePlan{Kept: c, NewLeaf: true}
	if known.Leaf {
		d := DecideCertificate(c, want)
		plan.NewLeaf, plan.Kept.Spec.Request = d.Leaf == Issue, want.Request
		plan.Kept.Spec.KeyInSecret = want.KeyInSecret
		plan.Kept.Serving.Staged = d.Leaf != Keep
		if d.Leaf == Issue {
			out.Warn(report.LeafRenews(c.Spec.Secret, d.Reason))
		}
		if d.Leaf == Stage {
			out.Warn(report.LeafStages(c.Spec.Secret, d.Reason, d.Wait.Reason))
		}
	}
	retiring, _ := c.retirements(want.Overlap, seen)
	newLead := plan.NewLeaf && !s.Bundle()[0].Equal(s.CA.Cert)
	plan.NewBundle = !known.Bundle || len(retiring) > 0 || !want.CA.Cert.Equal(s.CA.Cert) || newLead
	plan.Reorders = !s.Ordered().Bundle().Equal(s.Bundle())
	plan.NewHosts = !known.Leaf || plan.NewLeaf && !slices.Equal(plan.Kept.Hosts(), s.NextHosts(want.Request))
	plan.NewRevision = plan.NewLeaf || seen.revisionMayMove()

	now := e.Clock.Now()
	if plan.NewLeaf {
		out.Warn(c.renewalRisks(want, known)...)
		out.Add(e.PlanNewCertificate(want))
		out.Warn(want.caLimit(now)...)
	} else if want.Given != nil {
		out.Add(e.planKeptIssued(c, want))
	} else if !s.EndsWithCA() || !now.Before(s.End) {
		out.Warn(unseenRenewal(report.TheCertificate(c.Spec.Secret), now, seen.At, plan.Kept.RenewAt(), s.End)...)
	}
	return plan, out, nil
}

// fixesSecretType reports whether want needs another type of Secret.
// Only deleting it from under its pods could give that.
func (c Certificate) fixesSecretType(want CertificateSpec) bool {
	isTLS := c.Record.SecretType == kube.SecretTLS && fitTLSType(c.Spec.Keys)
	return want.Secret == c.Spec.Secret && isTLS && !fitTLSType(want.Keys)
}

// leftBehind has a warning if the next configuration no longer renews this one's Secret, or some of its data keys.
func (s CertificateSpec) leftBehind(next CertificateSpec) []report.Finding {
	isDropped := func(key string) bool { return !slices.Contains(next.Keys.All(), key) }
	switch {
	case s.Secret != next.Secret:
		return []report.Finding{report.SecretLeft(s.Secret, next.Secret)}
	case slices.ContainsFunc(s.Keys.All(), isDropped):
		return []report.Finding{report.KeysLeft(s.Secret)}
	}
	return nil
}

// caLimit warns if a leaf that is made now would end with its CA. A CA that has ended has a warning of its own.
func (s CertificateSpec) caLimit(now time.Time) []report.Finding {
	ca, end := s.CA.Cert, now.Add(s.Lifetime.Validity)
	if s.Given != nil && s.Given.Known() {
		end = s.Given.Chain[0].NotAfter
	}
	if ca == nil || !now.Before(ca.NotAfter) || end.Before(ca.NotAfter) {
		return nil
	}
	return []report.Finding{report.CAIsTheLimit(s.Secret, pki.Certs{ca})}
}

// renewalRisks warns of what the last refresh saw in the way of a new leaf.
func (c Certificate) renewalRisks(want CertificateSpec, known Known) (warnings []report.Finding) {
	seen := c.Record.Seen
	if seen.Controller.Given() {
		warnings = append(warnings, report.ControllerFights(seen.Controller))
	}
	next := pki.Forecast{Serving: c.Serving, Request: want.Request}
	if dropped := slices.DeleteFunc(slices.Clone(seen.Called), next.IsFor); known.Names && len(dropped) > 0 {
		warnings = append(warnings, report.LeafWillWait(c.Spec.Secret, dropped))
	}
	return warnings
}

// PlanNewCertificate warns of a CA that cannot sign. Only the apply refuses: an error here would also stop a destroy.
func (e Engine) PlanNewCertificate(want CertificateSpec) (out report.Report) {
	if want.Given != nil {
		return e.planIssued(want)
	}
	if want.CA.Cert == nil {
		return out
	}
	if err := want.CA.CheckDates(e.Clock.Now()); err != nil {
		out.Warn(report.CACannotSign(err))
	}
	return out
}
