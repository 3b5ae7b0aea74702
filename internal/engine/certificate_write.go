package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// notedRevision returns the Secret's annotation, and whether that is a later entry of our leaf than state knows.
func (c Certificate) notedRevision(live *kube.Secret) (noted pki.Revision, newer bool) {
	if live == nil {
		return "", false
	}
	noted = pki.Revision(live.Annotations[kube.RevisionAnnotation])
	return noted, noted.IsFor(c.Serving.Fingerprint()) && noted.Supersedes(c.Revision)
}

// enter takes a revision under which the pair went into the Secret.
func (c *Certificate) enter(revision pki.Revision, overForeign bool) {
	at, _ := revision.Time()
	c.Revision, c.Serving = revision, c.Serving.Entered(at, overForeign)
}

// write brings the live Secret, which may be nil, up to date. former is the last apply's
// configuration of it. With reload, the revision moves even if the pair stays.
func (r *certificateRun) write(ctx context.Context, live *kube.Secret, former CertificateSpec, reload Finding) error {
	c := &r.next
	fingerprint := c.Serving.Fingerprint()
	sameLeaf, present := c.Revision.IsFor(fingerprint), c.contentOf(live) == ourLeaf
	// A leaf that has just been issued is new to every pod as it is.
	moves := reload.Found() && (sameLeaf || c.Serving.Adopted)
	if !sameLeaf {
		c.Record.MovedFor = nil
	}
	if moves && reload.Code == PodLoadedOther && !c.interrupted(live) {
		c.Record.MovedFor = append(slices.Clip(c.Record.MovedFor), pki.Fingerprint(reload.Certs[0]))
	}
	if c.contentOf(live) == otherLeaf && !c.Spec.Keys.found(live).Chain().SameLeaf(r.prior.Serving.Chain) {
		c.Serving = c.Serving.Displacing(c.Spec.Keys.found(live).Chain(), r.Clock.Now())
	}
	unentered := *c
	switch _, newer := c.notedRevision(live); {
	case present && (newer || !sameLeaf) && (!moves || r.entry != nil):
		// It is adopted, or an earlier try or apply has written it.
		revision, _ := c.Spec.Keys.revisionOf(live, fingerprint)
		c.enter(revision, sameLeaf)
	case moves || !sameLeaf:
		r.entry = r.planEntry(ctx, *c, live)
		c.enter(pki.NewRevision(r.entry.at, fingerprint), reload.Found())
	}
	stored, err := r.store(ctx, live, former)
	if err != nil || r.entry == nil {
		return err
	}
	at, _ := c.Revision.Time()
	if right := r.confirmEntry(ctx, *r.entry, at, stored); !right.Equal(at) {
		c.Serving = unentered.Serving
		c.enter(pki.NewRevision(right, fingerprint), reload.Found())
		if _, err := r.store(ctx, stored, former); err != nil {
			return err
		}
	}
	at, _ = c.Revision.Time()
	if !sameLeaf && r.prior.Serving.Chain != nil {
		earlier := append([]EarlierLeaf{{Replaced: at, End: r.prior.Serving.End}}, c.Record.Earlier...)
		c.Record.Earlier = earlier[:min(len(earlier), maxEarlier)]
	}
	r.awaitTime(ctx, at, stored.OurWriteAt())
	return nil
}

// store is the write itself.
func (r *certificateRun) store(ctx context.Context, live *kube.Secret, former CertificateSpec) (*kube.Secret, error) {
	c := &r.next
	switch {
	case live != nil:
		c.Record.SecretType = string(live.Type)
	case !c.Spec.Keys.fitTLSType():
		c.Record.SecretType = kube.SecretOpaque
	case c.Record.SecretType == "":
		c.Record.SecretType = kube.SecretTLS
	}
	want := c.fields(live, former)
	if c.Spec.KeyInSecret && want.Data[c.Spec.Keys.Cert] != nil {
		want.Annotations[kube.MadeForAnnotation] = c.Serving.Digest(c.Spec.Request)
	}
	if live != nil && !live.IsImmutable() && !c.Record.Owner.marked(live) {
		// Charts copy ca.crt into caBundle, so the write that takes the Secret over gives it our exact bytes.
		want.Data[c.Spec.Keys.CA] = []byte(c.Serving.Bundle().PEM())
	}
	stored, err := r.writeSecret(ctx, c.Spec.Secret, live, want)
	if live == nil && c.Spec.CreateNamespace && kube.IsNotFound(err) {
		if err = r.Cluster.CreateNamespace(ctx, c.Spec.Secret.Namespace, c.Spec.Labels); err == nil {
			stored, err = r.writeSecret(ctx, c.Spec.Secret, nil, want)
		}
	}
	if err == nil {
		c.Record.Writer = c.writerOf(stored)
	}
	return stored, err
}

// fields holds data only where the Secret's differs in meaning.
func (c Certificate) fields(live *kube.Secret, former CertificateSpec) kube.SecretFields {
	data, bundle := c.Spec.Keys.pairData(c.Serving.Pair, live), c.Serving.Bundle()
	if cas, junk := pki.LoadCerts(c.Spec.Keys.found(live).CA); junk || !cas.Equal(bundle) {
		data[c.Spec.Keys.CA] = []byte(bundle.PEM())
	}
	annotations := map[string]string{kube.OwnerAnnotation: c.Record.Owner.mark(), kube.RevisionAnnotation: string(c.Revision)}
	maps.Copy(annotations, c.Spec.Annotations)
	return kube.SecretFields{
		Type: c.Record.SecretType, Data: data, Labels: c.Spec.Labels, Annotations: annotations,
		FormerLabels: former.Labels, FormerAnnotations: former.Annotations,
	}
}
