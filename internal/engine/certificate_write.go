package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// maxEarlier bounds the earlier leaves that are remembered.
const maxEarlier = 8

// hasNewerRevision reports whether the Secret holds our leaf under a later revision than state knows.
func (c Certificate) hasNewerRevision(secret webhook.Secret) bool {
	return secret.Chain.SameLeaf(c.Serving.Chain) && secret.IsNoted(secret.Chain) &&
		secret.NotedRevision().Supersedes(c.Revision)
}

// arrive takes a revision under which the pair went into the Secret.
func (c *Certificate) arrive(revision pki.Revision, overForeign bool) {
	at, _ := revision.Time()
	c.Revision, c.Serving = revision, c.Serving.Entered(at, overForeign)
}

// write brings the Secret up to date. former is the last apply's configuration of it.
// With a reason to reload, the revision moves even if the pair stays.
func (r *certificateRun) write(ctx context.Context, secret webhook.Secret, former CertificateSpec, why reload) error {
	c := &r.next
	fingerprint := c.Serving.Fingerprint()
	sameLeaf := c.Revision.IsFor(fingerprint)
	// A leaf that an update has just issued is new to every pod as it is. A create has no revision yet.
	moves := why.Given() && (sameLeaf || c.Revision == "")
	if !sameLeaf {
		c.Record.MovedFor, c.Record.RequestLead = nil, r.want.requestLead
	}
	if moves && why.leaf != "" {
		c.Record.MovedFor = append(slices.Clip(c.Record.MovedFor), why.leaf)
	}
	if c.findsOtherLeaf(secret) && !secret.Chain.SameLeaf(r.prior.Serving.Chain) {
		c.Serving = c.Serving.Displacing(secret.Chain, r.Clock.Now())
	}

	unarrived := c.Serving
	if r.arrival != nil && secret.NotedRevision() != pki.NewRevision(r.arrival.at, fingerprint) {
		// The last try's write did not arrive.
		r.arrival = nil
	}
	present := secret.Chain.SameLeaf(c.Serving.Chain) && (c.hasNewerRevision(secret) || !sameLeaf)
	if present && (!moves || r.arrival != nil) {
		// The pair is adopted, or an earlier try or apply has written it.
		revision, _ := secret.Revision()
		c.arrive(revision, sameLeaf)
	} else if moves || !sameLeaf {
		r.arrival = r.planArrival(ctx, *c, secret)
		c.arrive(pki.NewRevision(r.arrival.at, fingerprint), why.Given())
	}
	stored, err := r.writeFields(ctx, secret, former)
	if err != nil || r.arrival == nil {
		return err
	}

	at := r.confirmArrival(ctx, *r.arrival, stored.Live)
	if !at.Equal(r.arrival.at) {
		c.Serving = unarrived
		c.arrive(pki.NewRevision(at, fingerprint), why.Given())
		if _, err := r.writeFields(ctx, stored, former); err != nil {
			return err
		}
	}
	if !sameLeaf && r.prior.Serving.Chain != nil {
		earlier := append([]EarlierLeaf{{Replaced: at.UTC(), End: r.prior.Serving.End}}, c.Record.Earlier...)
		c.Record.Earlier = earlier[:min(len(earlier), maxEarlier)]
	}
	r.awaitTime(ctx, at, stored.Live.OurWriteAt())
	return nil
}

// fitTLSType reports whether a kubernetes.io/tls Secret would have the data keys that it requires.
func fitTLSType(keys webhook.Keys) bool {
	return keys.Cert == webhook.DefaultKeys.Cert && keys.Key == webhook.DefaultKeys.Key
}

// writeFields is the write itself. It returns the Secret as it was stored.
func (r *certificateRun) writeFields(
	ctx context.Context, secret webhook.Secret, former CertificateSpec,
) (webhook.Secret, error) {
	c := &r.next
	switch {
	case secret.Exists():
		c.Record.SecretType = string(secret.Live.Type)
	case !fitTLSType(c.Spec.Keys):
		c.Record.SecretType = kube.SecretOpaque
	case c.Record.SecretType == "":
		c.Record.SecretType = kube.SecretTLS
	}
	want := c.fields(secret, former)
	if c.Spec.KeyInSecret && want.Data[c.Spec.Keys.Cert] != nil {
		want.Annotations[kube.MadeForAnnotation] = c.Serving.Digest(c.Spec.Request)
	}
	if secret.Exists() && !secret.Live.IsImmutable() && !c.Record.Owner.marked(secret) {
		// Charts copy ca.crt into caBundle, so the write that takes the Secret over gives it our exact bytes.
		want.Data[c.Spec.Keys.CA] = []byte(c.Serving.Bundle().PEM())
	}
	live, err := r.writeInNamespace(ctx, secret, want, c.Spec.CreateNamespace)
	if err != nil {
		return secret, err
	}
	stored := observe.ParseSecret(secret.Ref, live, secret.Keys)
	c.Record.Writer = writerOf(stored)
	return stored, nil
}

// fields holds data only where the Secret's differs in meaning.
func (c Certificate) fields(secret webhook.Secret, former CertificateSpec) kube.SecretFields {
	data, bundle := pairData(secret, c.Serving.Pair), c.Serving.Bundle()
	if !secret.CAs.Equal(bundle) || secret.Value(secret.Keys.CA).HasJunk {
		data[secret.Keys.CA] = []byte(bundle.PEM())
	}
	annotations := map[string]string{kube.OwnerAnnotation: c.Record.Owner.mark(),
		kube.RevisionAnnotation: string(c.Revision)}
	maps.Copy(annotations, c.Spec.Annotations)
	return kube.SecretFields{
		Type: c.Record.SecretType, Data: data, Labels: c.Spec.Labels, Annotations: annotations,
		FormerLabels: former.Labels, FormerAnnotations: former.Annotations,
	}
}
