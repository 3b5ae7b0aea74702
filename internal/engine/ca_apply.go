package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// CreateCA makes a CA, or adopts the one in its Secret.
func (e Engine) CreateCA(ctx context.Context, want CASpec) (CA, report.Report, error) {
	ca, err := CA{Spec: want, Record: CARecord{Owner: Owner{ID: newID()}}}.generate(e.Clock.Now())
	if err != nil {
		return ca, report.Report{}, err
	}
	return e.keepCA(ctx, ca, nil)
}

// UpdateCA rotates the CA if [DecideCA] says so, and repairs its Secret.
func (e Engine) UpdateCA(ctx context.Context, prior CA, want CASpec) (ca CA, out report.Report, err error) {
	if prior.Spec.KeyInSecret {
		if prior, err = e.withKey(ctx, prior, want); err != nil {
			return prior, out, err
		}
	}
	if prior.Record.Owner.ID == "" {
		prior.Record.Owner = recoveredOwner(webhook.Secret{}, prior.Chain)
	}
	ca = prior
	ca.Spec, ca.Record.Moved, ca.Record.KeyLost = want, false, false
	if DecideCA(prior, want).Given() {
		if want.NeedsCluster() {
			former := append([]string{pki.Fingerprint(prior.Chain[0])}, prior.Record.Former...)
			ca.Record.Former = former[:min(len(former), pki.MaxPrevious)]
		}
		if ca, err = ca.generate(e.Clock.Now()); err != nil {
			return ca, out, err
		}
	}
	ca, out, err = e.keepCA(ctx, ca, &prior)
	if err == nil {
		out.Warn(prior.Spec.leftBehind(want)...)
	}
	return ca, out, err
}

// withKey reads the CA's private key from its Secret. Without it, only a plan that showed a new CA can go on.
func (e Engine) withKey(ctx context.Context, ca CA, want CASpec) (CA, error) {
	secret, err := e.Look().Secret(ctx, ca.Spec.Secret, webhook.DefaultKeys)
	if err != nil {
		return ca, err
	}
	ca.Pair = ca.WithKeyFrom(secret.Texts()...)
	ca.Record.KeyLost = ca.Record.KeyLost && ca.KeyPEM == ""
	if ca.KeyPEM != "" || DecideCA(ca, want).Given() {
		return ca, nil
	}
	if refusal, displaced := ca.displacedFrom(secret, e.Clock.Now()); displaced {
		return ca, refusal.Err()
	}
	return ca, report.CAKeyWentMissing(secret.Ref).Err()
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
func (e Engine) keepCA(ctx context.Context, ca CA, prior *CA) (CA, report.Report, error) {
	var out report.Report
	if !ca.Spec.NeedsCluster() {
		return ca, out, nil
	}
	err := e.withSecret(ctx, ca.Spec.Secret, webhook.DefaultKeys, func(secret webhook.Secret) error {
		now := e.Clock.Now()
		adopts, err := decideCASecret(ca, prior, secret, now)
		if err != nil {
			return err
		}
		if adopts {
			ca.Pair, ca.Record.Issued = secret.Pair, secret.Chain[0].NotBefore
			out.Warnings = []report.Finding{report.CAAdopted(secret.Ref, secret.Chain[:1])}
		}
		if prior != nil {
			ca = ca.recovering(*prior, secret, now)
		}
		var former CASpec
		if prior != nil && prior.Spec.Secret == ca.Spec.Secret {
			former = prior.Spec
		} else {
			ca.Record.Owner = ca.Record.Owner.movingTo(secret)
		}
		_, err = e.writeInNamespace(ctx, secret, ca.fields(secret, prior, former, now), ca.Spec.CreateNamespace)
		return err
	})
	return ca, out, err
}

// decideCASecret says whether to adopt the CA in a Secret. It fails if that Secret may not be written.
// prior is nil on create.
func decideCASecret(ca CA, prior *CA, secret webhook.Secret, now time.Time) (adopts bool, err error) {
	blank := !slices.ContainsFunc(secret.Texts(), func(text []byte) bool { return len(text) > 0 })
	if prior != nil && prior.Spec.Secret == secret.Ref {
		if refusal, displaced := prior.displacedFrom(secret, now); displaced {
			return false, refusal.Err()
		}
		return false, nil
	}
	switch {
	case blank, prior != nil && secret.Holds(prior.Chain):
		return false, nil
	case ca.Record.Owner.marked(secret) && !ca.Record.Owner.findsForeignKey(secret, ca.Chain):
		// The mark alone is not enough, since it survives someone else's write.
		return false, nil
	case prior != nil:
		// Adoption is for create, so another Secret has to hold this very CA.
		return false, report.CASecretOccupied(secret.Ref).Err()
	}
	if err := checkCA(secret.Pair, now); err != nil {
		return false, report.CASecretUnusable(secret.Ref, err).Err()
	}
	return true, nil
}

// checkCA says why a pair cannot sign certificates now.
func checkCA(pair pki.Pair, now time.Time) error {
	if pair.Chain == nil {
		return pki.ErrNoPair
	}
	ca, err := pki.ParseCA(pair.CertPEM)
	if err != nil {
		return err
	}
	if !ca.Cert.Equal(pair.Chain[0]) {
		return errors.New("the key does not match the signing CA of its chain")
	}
	return ca.CheckDates(now)
}

// DestroyNeedsCluster reports whether there may be a Secret of ours to delete.
func (ca CA) DestroyNeedsCluster() bool {
	return ca.Spec.NeedsCluster() && (ca.Record.Owner.Created || ca.Record.Owner.ID == "")
}

// DestroyCA deletes the CA's Secret, if this resource created it and it holds nothing of anyone else's.
func (e Engine) DestroyCA(ctx context.Context, ca CA) (out report.Report, err error) {
	if !ca.DestroyNeedsCluster() {
		return out, nil
	}
	keys := webhook.DefaultKeys
	err = e.withSecret(ctx, ca.Spec.Secret, keys, func(secret webhook.Secret) (err error) {
		ours := []string{keys.Cert, keys.Key, previousCertsKey, previousKeysKey}
		out.Warnings, err = e.deleteSecret(ctx, secret, ca.ownerAt(secret), ca.Chain, ours)
		return err
	})
	return out, err
}
