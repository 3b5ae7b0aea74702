package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// A CA whose key lives only in its Secret keeps its predecessors there too, newest
// first, so that certificates in other workspaces can still have them sign a bridge.
const (
	previousCertsKey = "previous.crt"
	previousKeysKey  = "previous.key"
	// previousKeyLife is how long after its successor was made a previous key is kept.
	previousKeyLife = 30 * 24 * time.Hour
)

// digest identifies all that a CA is made from.
func (s CASpec) digest() string {
	return pki.DigestOf(fmt.Sprintf("%q %s %d %q", s.CommonName, s.Algorithm, s.Lifetime.Validity, s.Triggers))
}

// previousKeys parts the earlier CAs in a Secret into those that stay and those whose time is over.
func previousKeys(secret webhook.Secret, now time.Time) (kept []pki.Pair, expired pki.Certs) {
	if secret.Mark() == "" {
		return nil, nil
	}
	successor := secret.Chain
	for _, cert := range secret.Value(previousCertsKey).Certs {
		chain := pki.Certs{cert}
		pair := pki.Pair{Chain: chain, CertPEM: chain.PEM()}.WithKeyFrom(secret.Data(previousKeysKey))
		if len(successor) > 0 && now.After(pki.IssuedAt(successor[0]).Add(previousKeyLife)) {
			expired = append(expired, cert)
		} else if pair.KeyPEM != "" {
			kept = append(kept, pair)
		}
		successor = chain
	}
	return kept, expired
}

// recovering takes, in place of a new CA, the one that an apply has made for this very configuration
// before its state was lost. Certificates may have leaves from it already.
func (ca CA) recovering(prior CA, secret webhook.Secret, now time.Time) CA {
	if ca.Chain.SameLeaf(prior.Chain) || !ca.Spec.KeyInSecret || !ca.Record.Owner.wroteFor(secret, ca.Spec.digest()) {
		return ca
	}
	if checkCA(secret.Pair, now) == nil && !secret.Chain.SameLeaf(prior.Chain) {
		ca.Pair, ca.Record.Issued = secret.Pair, pki.IssuedAt(secret.Chain[0])
	}
	return ca
}

// fields is what the CA's Secret has to hold.
// prior is nil on create, and former is the last apply's configuration of this Secret.
func (ca CA) fields(secret webhook.Secret, prior *CA, former CASpec, now time.Time) kube.SecretFields {
	want := kube.SecretFields{
		Type: kube.SecretTLS, Data: pairData(secret, ca.Pair), Labels: ca.Spec.Labels,
		Annotations:  map[string]string{kube.OwnerAnnotation: ca.Record.Owner.mark()},
		FormerLabels: former.Labels, FormerAnnotations: former.Annotations,
	}
	maps.Copy(want.Annotations, ca.Spec.Annotations)
	previous, expired := previousKeys(secret, now)
	replaces := ca.Spec.KeyInSecret && len(want.Data) > 0
	if replaces {
		want.Annotations[kube.MadeForAnnotation] = ca.Spec.digest()
		if checkCA(secret.Pair, now) == nil {
			previous = slices.Insert(previous, 0, secret.Pair)
		}
		if prior != nil && prior.KeyPEM != "" {
			previous = append(previous, prior.Pair)
		}
	}
	if !replaces && len(expired) == 0 {
		return want
	}
	var certs pki.Certs
	var keys []byte
	for _, pair := range previous {
		if len(certs) < pki.MaxPrevious && !certs.Has(pair.Chain[0]) && !pair.Chain.SameLeaf(ca.Chain) {
			certs, keys = append(certs, pair.Chain[0]), append(keys, pki.CleanPEM(pair.KeyPEM)...)
		}
	}
	if len(certs) > 0 {
		want.Data[previousCertsKey], want.Data[previousKeysKey] = []byte(certs.PEM()), keys
	} else if secret.Exists() {
		want.Data[previousCertsKey], want.Data[previousKeysKey] = nil, nil
	}
	return want
}
