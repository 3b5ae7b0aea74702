package engine

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Owner identifies one resource in the mark that it leaves on its Secret.
type Owner struct {
	ID string `json:"id"`
	// Created is set if the Secret is ours to delete. The mark shows it, so that a replacement inherits it.
	Created bool `json:"created,omitempty"`
}

func newID() string { return strings.ToLower(rand.Text()) }

// ownerOf reads a Secret's mark.
func ownerOf(secret webhook.Secret) Owner {
	id, adopted := strings.CutPrefix(secret.Mark(), webhook.AdoptedPrefix)
	return Owner{ID: id, Created: id != "" && !adopted}
}

// recoveredOwner is for a resource that has lost its record. If the Secret holds its chain, the mark there is its own.
func recoveredOwner(secret webhook.Secret, chain pki.Certs) Owner {
	if secret.Mark() != "" && secret.Chain.SameLeaf(chain) {
		return ownerOf(secret)
	}
	return Owner{ID: pki.Fingerprint(chain[0])[:16]}
}

func (o Owner) mark() string {
	if o.Created {
		return o.ID
	}
	return webhook.AdoptedPrefix + o.ID
}

// marked reports whether this resource has written the Secret, perhaps without hearing the reply.
func (o Owner) marked(secret webhook.Secret) bool { return o.ID != "" && ownerOf(secret).ID == o.ID }

// displacedFrom reports whether another resource has marked the Secret.
func (o Owner) displacedFrom(secret webhook.Secret) bool {
	return secret.Mark() != "" && !o.marked(secret)
}

// wrotePair reports whether the Secret's pair comes from this resource, even if its state does not know that pair.
func (o Owner) wrotePair(secret webhook.Secret) bool {
	return o.marked(secret) && secret.Writer() == kube.FieldManager &&
		secret.Live.Writer(secret.Keys.Key) == kube.FieldManager
}

// wroteFor reports whether this resource wrote the Secret's pair for the configuration with this digest.
func (o Owner) wroteFor(secret webhook.Secret, digest string) bool {
	return o.wrotePair(secret) && secret.Annotation(kube.MadeForAnnotation) == digest
}

// movingTo is the owner of a Secret that this resource is about to write for the first time.
func (o Owner) movingTo(secret webhook.Secret) Owner {
	return Owner{ID: o.ID, Created: !secret.Exists() || secret.Mark() == o.ID}
}

// findsForeignKey reports whether the Secret has a private key that neither fits our chain nor comes from us.
func (o Owner) findsForeignKey(secret webhook.Secret, ours pki.Certs) bool {
	fits := pki.Pair{Chain: ours}.WithKeyFrom(secret.Data(secret.Keys.Key)).KeyPEM != ""
	return secret.Value(secret.Keys.Key).HasPrivateKey && !fits && !o.wrotePair(secret)
}

// pairData is what has to be written for the Secret to hold a pair.
func pairData(secret webhook.Secret, pair pki.Pair) map[string][]byte {
	data, keys := map[string][]byte{}, secret.Keys
	if !secret.Holds(pair.Chain) {
		data[keys.Cert], data[keys.Key] = []byte(pair.CertPEM), []byte(pair.KeyPEM)
	}
	if keys.Combined != "" && !secret.Value(keys.Combined).Pairs[keys.Combined].Chain.Equal(pair.Chain) {
		data[keys.Combined] = []byte(pair.Combined())
	}
	return data
}

// metadataDrift is how a Secret's labels and annotations depart from want.
func metadataDrift(secret webhook.Secret, want kube.SecretFields) (drift []report.Finding) {
	changes := secret.Live.Changes(want)
	if len(changes.Labels) > 0 {
		drift = append(drift, report.LabelAltered(secret.Ref, changes.Labels))
	}
	if len(changes.Annotations) > 0 {
		drift = append(drift, report.AnnotationAltered(secret.Ref, changes.Annotations))
	}
	return drift
}

// withSecret reads a Secret and calls step, again after each conflict.
func (e Engine) withSecret(
	ctx context.Context, ref kube.Ref, keys webhook.Keys, step func(webhook.Secret) error,
) error {
	return e.Cluster.RetryOnConflict(ctx, func() error {
		secret, err := e.Look().Secret(ctx, ref, keys)
		if err != nil {
			return err
		}
		return step(secret)
	})
}

// writeSecret makes a Secret hold want. Call it from withSecret.
func (e Engine) writeSecret(ctx context.Context, secret webhook.Secret, want kube.SecretFields) (*kube.Secret, error) {
	if secret.Exists() && secret.Live.IsImmutable() {
		if keys := secret.Live.Changes(want).Data; len(keys) > 0 {
			return nil, report.SecretImmutable(secret.Ref, keys).Err()
		}
	}
	return e.Cluster.WriteSecret(ctx, secret.Ref, secret.Live, want)
}

// writeInNamespace is writeSecret that may first create the namespace, with the Secret's labels.
func (e Engine) writeInNamespace(
	ctx context.Context, secret webhook.Secret, want kube.SecretFields, mayCreate bool,
) (*kube.Secret, error) {
	live, err := e.writeSecret(ctx, secret, want)
	if secret.Exists() || !mayCreate || !kube.IsNotFound(err) {
		return live, err
	}
	if err := e.Cluster.CreateNamespace(ctx, secret.Ref.Namespace, want.Labels); err != nil {
		return nil, err
	}
	return e.writeSecret(ctx, secret, want)
}

// deleteSecret deletes a Secret only if its mark, its pair and all of its data keys are ours.
// A mark alone is not enough, since it survives a patch or a restore. Call it from withSecret.
func (e Engine) deleteSecret(
	ctx context.Context, secret webhook.Secret, owner Owner, chain pki.Certs, ours []string,
) ([]report.Finding, error) {
	if !owner.Created || secret.Mark() != owner.mark() {
		return nil, nil
	}
	otherLeaf := len(secret.Chain) > 0 && !secret.Chain.SameLeaf(chain) && !owner.wrotePair(secret)
	if otherLeaf || owner.findsForeignKey(secret, chain) {
		return []report.Finding{report.SecretHoldsOther(secret.Ref)}, nil
	}
	var theirs []string
	for _, value := range secret.Values {
		// A data key that we wrote under an earlier name is ours too.
		if !slices.Contains(ours, value.Key) && secret.Live.Writer(value.Key) != kube.FieldManager {
			theirs = append(theirs, value.Key)
		}
	}
	if len(theirs) > 0 {
		return []report.Finding{report.SecretShared(secret.Ref, theirs)}, nil
	}
	return nil, e.Cluster.DeleteSecret(ctx, secret.Live)
}
