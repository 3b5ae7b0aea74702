package engine

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// maxLeft bounds the earlier Secrets that are remembered.
const maxLeft = 4

// CreateCertificate takes a Secret over as [DecideTakeover] says.
func (e Engine) CreateCertificate(ctx context.Context, want CertificateSpec) (Certificate, Report, error) {
	c := Certificate{Spec: want, Record: CertificateRecord{Owner: Owner{ID: newID()}}}
	var report Report
	err := e.Cluster.RetryOnConflict(ctx, func() error {
		live, err := e.Cluster.Secret(ctx, want.Secret)
		if err == nil && !c.Record.Owner.marked(live) {
			report, err = e.takeOver(ctx, &c, live)
		}
		if err != nil {
			return err
		}
		c.Revision = ""
		return e.writeCertificate(ctx, &c, live, CertificateSpec{})
	})
	if err != nil {
		return c, report, err
	}
	e.awaitRevision(ctx, c.Revision)
	report.warn(findingIf(!c.Serving.Adopted, c.caLimit()))
	return c, report, nil
}

// takeOver gives a new instance what it serves.
func (e Engine) takeOver(ctx context.Context, c *Certificate, live *kube.Secret) (report Report, err error) {
	now, found := e.Clock.Now(), c.Spec.Keys.found(live)
	action, reason := DecideTakeover(c.Spec, live, now)
	report.warn(certManagerClaim(c.Spec.Secret, live))
	c.Record.Owner.Created = live == nil || action == Inherit && !strings.HasPrefix(markOn(live), adoptedPrefix)
	switch action {
	case Refuse:
		return report, fail(reason)
	case Fill:
		c.Serving, err = pki.First(c.Spec.Request, now)
	case Adopt:
		c.Serving, err = pki.Adopt(found, c.Spec.Request, now)
	case Inherit:
		c.Serving, err = pki.Inherit(found, c.Spec.Request, now)
	}
	if err != nil || action != Inherit || !c.Serving.Adopted {
		return report, signingError(err)
	}
	var wait Finding
	c.Serving, wait, err = e.advance(ctx, c.Serving, c.Spec, CertificateDecision{Leaf: Issue})
	report.warn(findingIf(wait.Found(), c.about(LeafStaged, wait)))
	return report, err
}

func signingError(err error) error {
	return fail(findingIf(err != nil, Finding{Code: SigningFailed, Err: err}))
}

// UpdateCertificate carries out [DecideCertificate], as far as the cluster of this moment allows.
// The prior CA needs its key, if state has it, to sign a bridge.
func (e Engine) UpdateCertificate(ctx context.Context, prior Certificate, want CertificateSpec) (Certificate, Report, error) {
	var report Report
	d, err := e.confirmRetirements(ctx, prior, want, DecideCertificate(prior, want))
	if err != nil {
		return prior, report, err
	}
	report.warn(d.Blocked...)
	c := prior
	c.Spec = want
	var wait Finding
	if c.Serving, wait, err = e.advance(ctx, prior.Serving, want, d); err != nil {
		return prior, report, err
	}
	if err := e.replaceSecret(ctx, &c, prior, &report); err != nil {
		return prior, report, err
	}
	e.awaitRevision(ctx, c.Revision)
	report.warn(findingIf(wait.Found(), c.about(LeafStaged, wait)), findingIf(c.Serving.CertPEM != prior.Serving.CertPEM, c.caLimit()))
	c.Record.Seen = CertificateObservation{}
	return c, report, nil
}

// confirmRetirements takes back any retirement that the pods of this moment forbid.
func (e Engine) confirmRetirements(ctx context.Context, c Certificate, want CertificateSpec, d CertificateDecision) (CertificateDecision, error) {
	if len(d.Retire) == 0 {
		return d, nil
	}
	live, err := e.Cluster.Secret(ctx, c.Spec.Secret)
	if err != nil {
		return d, err
	}
	seen := c.Record.Seen
	if seen.Needed, err = c.needs(ctx, e.Cluster.Snapshot(), live); err != nil {
		return d, err
	}
	free, blocked := c.retirements(want.Overlap, seen)
	d.Retire, d.Blocked = slices.DeleteFunc(d.Retire, func(ca *x509.Certificate) bool { return !free.Has(ca) }), blocked
	return d, nil
}

// advance carries out a decision. Where a new leaf could fail an admission it
// keeps the old one, marks the result as staged, and says what it waits for.
func (e Engine) advance(ctx context.Context, s pki.Serving, want CertificateSpec, d CertificateDecision) (next pki.Serving, wait Finding, err error) {
	now := e.Clock.Now()
	kept := s.Retire(d.Retire).Trust(want.CA, now)
	kept.Staged = d.Leaf != Keep
	if d.Leaf == Keep {
		return kept, Finding{}, nil
	}
	if err := want.CA.CheckDates(now); err != nil {
		return s, Finding{}, signingError(err)
	}
	if d.Leaf == Stage {
		return kept, d.Wait, nil
	}
	if next, err = s.Retire(d.Retire).Renew(want.Request, now); err != nil {
		return s, Finding{}, signingError(err)
	}
	if wait, err = e.obstacleTo(ctx, s, want, next.Chain); wait.Found() || err != nil {
		return kept, wait, err
	}
	return next, Finding{}, nil
}

// obstacleTo finds a reason why some caller might refuse the candidate. The
// cluster is asked only if the certificates alone cannot rule that out.
func (e Engine) obstacleTo(ctx context.Context, s pki.Serving, want CertificateSpec, candidate pki.Certs) (Finding, error) {
	now, host, bundle := e.Clock.Now(), want.Names.Host(), s.Bundle()
	accepting := candidate.Anchors(bundle, host, now)
	switch {
	case !s.Usable(host, now):
		return Finding{}, nil
	case len(accepting) == 0:
		return Finding{Code: BundleFirst}, nil
	case len(s.Chain.Anchors(bundle.Without(accepting), host, now)) == 0:
		return Finding{}, nil
	}
	return e.unreadyCaller(ctx, e.Cluster.Snapshot(), want, s.Chain, func(live pki.Certs) bool { return candidate.Verify(live, host, now) == nil })
}

// replaceSecret brings the Secret from prior's content to c's.
func (e Engine) replaceSecret(ctx context.Context, c *Certificate, prior Certificate, report *Report) error {
	ref, moved := c.Spec.Secret, c.Spec.Secret != prior.Spec.Secret
	former := prior.Spec
	if moved {
		former, c.Record.SecretType = CertificateSpec{}, ""
		c.Record.Left = slices.DeleteFunc(append([]kube.Ref{prior.Spec.Secret}, c.Record.Left...), func(left kube.Ref) bool { return left == ref })
		c.Record.Left = c.Record.Left[:min(len(c.Record.Left), maxLeft)]
	}
	advanced, missing := c.Serving, false
	err := e.Cluster.RetryOnConflict(ctx, func() error {
		live, err := e.Cluster.Secret(ctx, ref)
		if err != nil {
			return err
		}
		if moved {
			c.Record.Owner = c.Record.Owner.movingTo(live)
			if action, reason := DecideTakeover(c.Spec, live, e.Clock.Now()); action == Refuse && !c.Record.Owner.marked(live) {
				return fail(reason)
			}
		}
		missing = missing || live == nil
		// A write that lost a race must not leave its time behind.
		c.Serving, c.Revision = advanced, prior.Revision
		return e.writeCertificate(ctx, c, live, former)
	})
	switch {
	case err != nil:
	case moved:
		report.warn(Finding{Code: SecretLeft, Object: prior.Spec.Secret, Other: ref})
	case c.Spec.Keys != prior.Spec.Keys:
		report.warn(c.about(KeysLeft))
	case missing && c.Revision == prior.Revision:
		report.warn(c.about(SecretPutBack))
	}
	return err
}

// awaitRevision returns once no pod that is made from now on can count as old.
func (e Engine) awaitRevision(ctx context.Context, revision pki.Revision) {
	if at, ok := revision.Time(); ok {
		e.Cluster.AwaitTime(ctx, at)
	}
}

// DestroyNeedsCluster reports whether there is a Secret of ours to delete.
func (c Certificate) DestroyNeedsCluster() bool { return c.Record.Owner.Created && !c.Spec.KeepSecret }

// DestroyCertificate deletes the Secret, if this instance created it.
func (e Engine) DestroyCertificate(ctx context.Context, c Certificate) (Report, error) {
	if !c.DestroyNeedsCluster() {
		return Report{}, nil
	}
	return Report{}, e.deleteSecret(ctx, c.Spec.Secret, c.Record.Owner)
}
