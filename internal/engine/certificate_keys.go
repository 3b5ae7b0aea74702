package engine

import (
	"context"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// fetchCAKey reads the CA's key from its Secret, if that is where it is, and the prior CA's if that is still there.
func (r *certificateRun) fetchCAKey(ctx context.Context) error {
	var texts [][]byte
	if ref := r.want.CASecret; ref.Name != "" {
		secret, err := r.Look().Secret(ctx, ref, webhook.DefaultKeys)
		texts = secret.Texts()
		r.want.CA = r.want.CA.WithKeyFrom(texts...)
		switch {
		case err != nil:
			return report.CASecretUnreadable(err).Err()
		case !secret.Exists():
			return report.CASecretMissing(ref).Err()
		case r.want.CA.Key == nil:
			return report.CAKeyNotFound(ref, pki.Certs{r.want.CA.Cert}).Err()
		}
	}
	if ref := r.prior.Spec.CASecret; ref.Name != "" && ref != r.want.CASecret {
		// The prior CA only signs the bridge. If it cannot be read, the rotation is staged.
		secret, _ := r.Look().Secret(ctx, ref, webhook.DefaultKeys)
		texts = append(texts, secret.Texts()...)
	}
	if prior := &r.prior.Serving.CA; prior.Cert != nil {
		*prior = prior.WithKeyFrom(texts...)
	}
	return nil
}

// fetchLeafKey reads the prior leaf's key, if state has none, from the Secret that it was written to.
func (r *certificateRun) fetchLeafKey(ctx context.Context, secret webhook.Secret) error {
	prior := &r.prior
	prior.Serving.Pair = prior.Serving.WithKeyFrom(secret.Texts()...)
	if prior.Serving.KeyPEM == "" && prior.Spec.Secret != secret.Ref {
		former, err := r.Look().Secret(ctx, prior.Spec.Secret, prior.Spec.Keys)
		if err != nil {
			return err
		}
		prior.Serving.Pair = prior.Serving.WithKeyFrom(former.Texts()...)
	}
	if given := r.want.Given; given != nil {
		prior.Serving.Pair = prior.Serving.WithKeyFrom([]byte(given.KeyPEM))
	}
	if prior.Serving.KeyPEM == "" {
		// A copy, so that the record stays as it was planned.
		asked := *prior
		if err := asked.learnFromRequest(ctx, r.Look()); err != nil {
			return err
		}
		prior.Serving.Pair = asked.Serving.Pair
	}
	prior.Record.Seen.KeyLost = prior.Record.Seen.KeyLost && prior.Serving.KeyPEM == ""
	return nil
}

// wroteLast reports whether the Secret's pair is a later one of ours, which only the Secret knows of.
func (c Certificate) wroteLast(secret webhook.Secret) bool {
	return c.Spec.KeyInSecret && c.Record.Owner.wrotePair(secret) && c.findsOtherLeaf(secret) &&
		secret.IsNoted(secret.Chain)
}

// recoverLeaf takes, in place of a new leaf, the one that an apply has issued for this very
// configuration before its state was lost. Pods may serve it already.
func (f certificateFacts) recoverLeaf() (pki.Serving, bool) {
	secret, want := f.seen.Secret, f.Spec.Request
	if want.Given != nil {
		return pki.Serving{}, false
	}
	if !f.wroteLast(secret) || secret.Pair.Chain == nil || !f.Record.Owner.wroteFor(secret, f.Serving.Digest(want)) {
		return pki.Serving{}, false
	}
	recovered := Certificate{Serving: f.Serving.Retire(f.planned.Retire).Recover(secret.Pair, want, f.now)}
	return recovered.Serving, !recovered.owed(want, f.now).Given()
}

// checkClock refuses to issue a leaf that the API server would take for not valid yet.
func (r *certificateRun) checkClock() error {
	now, server := r.Clock.Now(), r.Cluster.GuessTime()
	if r.want.Given == nil && !pki.IsBackdatedFor(now, server) {
		return report.ClockIsAhead(now, server).Err()
	}
	return nil
}
