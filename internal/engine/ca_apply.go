package engine

import (
	"context"
	"errors"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// CreateCA makes a CA, or adopts the one in its Secret.
func (e Engine) CreateCA(ctx context.Context, want CASpec) (CA, Report, error) {
	ca, err := CA{Spec: want, Record: CARecord{Owner: Owner{ID: newID()}}}.generate(e.Clock.Now())
	if err != nil {
		return ca, Report{}, err
	}
	return e.keepCA(ctx, ca, nil)
}

// UpdateCA rotates the CA if [DecideCA] says so, and repairs its Secret.
func (e Engine) UpdateCA(ctx context.Context, prior CA, want CASpec) (ca CA, report Report, err error) {
	if prior.Spec.KeyInSecret {
		live, err := e.Cluster.Secret(ctx, prior.Spec.Secret)
		if err != nil {
			return prior, report, err
		}
		if prior.Pair = prior.WithKeyFrom(values(live)...); prior.KeyPEM != "" {
			prior.Record.KeyLost = false
		} else if !DecideCA(prior, want).Found() {
			// The plan did not show a new CA, so the next one has to.
			return prior, report, fail(firstOf(prior.displacedBy(live, e.Clock.Now()), Finding{Code: CAKeyWentMissing, Object: prior.Spec.Secret}))
		}
	}
	ca = prior
	ca.Spec, ca.Record.Moved, ca.Record.KeyLost = want, false, false
	if DecideCA(prior, want).Found() {
		if ca, err = ca.generate(e.Clock.Now()); err != nil {
			return ca, report, err
		}
	}
	if ca, report, err = e.keepCA(ctx, ca, &prior); err == nil && prior.Spec.NeedsCluster() && prior.Spec.Secret != want.Secret {
		report.warn(Finding{Code: CASecretAbandoned, Object: prior.Spec.Secret})
	}
	return ca, report, err
}

func (ca CA) generate(now time.Time) (CA, error) {
	made, err := pki.NewCA(ca.Spec.CommonName, ca.Spec.Algorithm, ca.Spec.Lifetime.Validity, now)
	if err != nil {
		return ca, err
	}
	ca.Chain, ca.CertPEM = made.Chain(), made.Chain().PEM()
	ca.Record.Issued, ca.Record.SeenAt = now.Truncate(time.Second).UTC(), time.Time{}
	ca.KeyPEM, err = pki.KeyPEM(made.Key)
	return ca, err
}

// keepCA writes the CA to its Secret, if it has one. prior is nil on create.
func (e Engine) keepCA(ctx context.Context, ca CA, prior *CA) (CA, Report, error) {
	var report Report
	if !ca.Spec.NeedsCluster() {
		return ca, report, nil
	}
	err := e.Cluster.RetryOnConflict(ctx, func() error {
		live, err := e.Cluster.Secret(ctx, ca.Spec.Secret)
		if err != nil {
			return err
		}
		adopted, reason := decideCASecret(ca, prior, live, e.Clock.Now())
		if adopted != nil {
			ca.Pair, ca.Record.Issued = *adopted, adopted.Chain[0].NotBefore
			report = Report{Warnings: []Finding{reason}}
		} else if reason.Found() {
			return fail(reason)
		}
		if prior != nil {
			ca = ca.recovering(*prior, live, e.Clock.Now())
		}
		var former CASpec
		if prior != nil && prior.Spec.Secret == ca.Spec.Secret {
			former = prior.Spec
		} else {
			ca.Record.Owner = ca.Record.Owner.movingTo(live)
		}
		_, err = e.writeSecret(ctx, ca.Spec.Secret, live, ca.fields(live, prior, former, e.Clock.Now()))
		return err
	})
	return ca, report, err
}

// decideCASecret returns a CA to adopt from the live Secret, or else a reason to refuse
// that Secret, or neither if it may be written. prior is nil on create.
func decideCASecret(ca CA, prior *CA, live *kube.Secret, now time.Time) (adopted *pki.Pair, reason Finding) {
	ref := ca.Spec.Secret
	switch {
	case isBlank(live):
		return nil, Finding{}
	case prior != nil && prior.Spec.Secret == ref:
		return nil, prior.displacedBy(live, now)
	case ca.Record.Owner.marked(live):
		return nil, Finding{}
	case prior != nil:
		// Adoption is for create, so another Secret has to hold this very CA.
		return nil, findingIf(!prior.isIn(live), Finding{Code: CASecretOccupied, Object: ref})
	}
	pair, err := loadCA(DefaultKeys.found(live), now)
	if err != nil {
		return nil, Finding{Code: CASecretUnusable, Object: ref, Err: err}
	}
	return &pair, Finding{Code: CAAdopted, Object: ref, Certs: pair.Chain[:1]}
}

// isBlank reports a Secret that is nil or has no value.
func isBlank(secret *kube.Secret) bool {
	if secret == nil {
		return true
	}
	for _, value := range secret.Data {
		if len(value) > 0 {
			return false
		}
	}
	return true
}

func loadCA(found pki.Found, now time.Time) (pki.Pair, error) {
	pair, err := pki.LoadPair(found.Cert, found.Key)
	if err != nil {
		return pair, err
	}
	ca, err := pki.ParseCA(pair.CertPEM)
	if err != nil {
		return pair, err
	}
	if !ca.Cert.Equal(pair.Chain[0]) {
		return pair, errors.New("the key does not match the signing CA of its chain")
	}
	return pair, ca.CheckDates(now)
}

// DestroyNeedsCluster reports whether there is a Secret of ours to delete.
func (ca CA) DestroyNeedsCluster() bool { return ca.Spec.NeedsCluster() && ca.Record.Owner.Created }

// DestroyCA deletes the CA's Secret, if this instance created it.
func (e Engine) DestroyCA(ctx context.Context, ca CA) (Report, error) {
	if !ca.DestroyNeedsCluster() {
		return Report{}, nil
	}
	return e.deleteSecret(ctx, ca.Spec.Secret, ca.Record.Owner, DefaultKeys.Cert, DefaultKeys.Key, previousCertsKey, previousKeysKey)
}
