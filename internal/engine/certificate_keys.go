package engine

import (
	"context"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// fetchCAKey reads the CA's key from its Secret, if that is where it is, and the prior CA's if that is still there.
func (r *certificateRun) fetchCAKey(ctx context.Context) error {
	want, prior := &r.next.Spec, &r.prior.Serving.CA
	var keys [][]byte
	if ref := want.CASecret; ref.Name != "" {
		live, err := r.Cluster.Secret(ctx, ref)
		if err != nil || live == nil {
			return fail(Finding{Code: CASecretMissing, Object: ref, Err: err})
		}
		keys = values(live)
		if want.CA = want.CA.WithKeyFrom(keys...); want.CA.Key == nil {
			return fail(Finding{Code: CAKeyNotFound, Object: ref, Certs: pki.Certs{want.CA.Cert}})
		}
	}
	if ref := r.prior.Spec.CASecret; ref.Name != "" && ref != want.CASecret {
		// It only signs the bridge, and without that the rotation is staged.
		if live, err := r.Cluster.Secret(ctx, ref); err == nil {
			keys = append(keys, values(live)...)
		}
	}
	if prior.Cert != nil {
		*prior = prior.WithKeyFrom(keys...)
	}
	return nil
}

// fetchLeafKey reads the prior leaf's key, if state has none, from the Secret that it was written to.
func (r *certificateRun) fetchLeafKey(ctx context.Context, live *kube.Secret, want CertificateSpec) (err error) {
	prior := &r.prior
	if prior.Serving.KeyPEM != "" {
		return nil
	}
	texts := values(live)
	if prior.Spec.Secret != want.Secret {
		if live, err = r.Cluster.Secret(ctx, prior.Spec.Secret); err != nil {
			return err
		}
		texts = append(texts, values(live)...)
	}
	if prior.Serving.Pair = prior.Serving.WithKeyFrom(texts...); prior.Serving.KeyPEM != "" {
		prior.Record.Seen.KeyLost = false
	}
	return nil
}

// wroteLast reports whether the Secret's pair is a later one of ours, which only the Secret knows of.
func (c Certificate) wroteLast(live *kube.Secret) bool {
	return c.Spec.KeyInSecret && c.Record.Owner.marked(live) && live.Writer(c.Spec.Keys.Cert) == kube.FieldManager &&
		c.contentOf(live) == otherLeaf && isMarked(live, c.Spec.Keys.found(live).Chain())
}

// recover takes, in place of a new leaf, the one that an apply has issued for this very
// configuration before its state was lost. Pods may serve it already.
func (r *certificateRun) recover(live *kube.Secret, d CertificateDecision) (pki.Serving, bool) {
	c, s := r.next, r.prior.Serving
	if d.Leaf != Issue || !c.wroteLast(live) || !c.Record.Owner.wroteFor(live, c.Spec.Keys.Cert, s.Digest(c.Spec.Request)) {
		return s, false
	}
	found := c.Spec.Keys.found(live)
	pair, err := pki.LoadPair(found.Cert, found.Key)
	if err != nil {
		return s, false
	}
	recovered := s.Retire(d.Retire).Recover(pair, c.Spec.Request, r.Clock.Now())
	return recovered, !owed(recovered, c.Spec.Request, r.Clock.Now()).Found()
}

// checkClock refuses to issue a leaf that the API server would take for not valid yet.
func (e Engine) checkClock() error {
	now, server := e.Clock.Now(), e.Cluster.GuessTime()
	return fail(findingIf(!pki.IsBackdatedFor(now, server), Finding{Code: ClockIsAhead, At: server, Limit: now.Sub(server).Round(time.Minute)}))
}
