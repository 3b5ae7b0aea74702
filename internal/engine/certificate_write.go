package engine

import (
	"context"
	"maps"
	"slices"
	"time"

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

// writeCertificate brings the live Secret, which may be nil, up to date. former is the last apply's configuration.
func (e Engine) writeCertificate(ctx context.Context, c *Certificate, live *kube.Secret, former CertificateSpec) error {
	fingerprint, content := c.Serving.Fingerprint(), c.contentOf(live)
	sameLeaf := c.Revision.IsFor(fingerprint)
	switch _, newer := c.notedRevision(live); {
	case content == ourLeaf && (newer || !sameLeaf):
		revision, _ := c.Spec.Keys.revisionOf(live, fingerprint)
		c.enter(revision, sameLeaf)
	case content == otherLeaf || !sameLeaf:
		if c.Record.Seen.MayBeForeign {
			displaced, _ := pki.LoadCerts(c.Spec.Keys.found(live).Cert)
			c.Serving = c.Serving.Displacing(displaced, e.Clock.Now())
		}
		c.enter(pki.NewRevision(e.entryTime(ctx, *c, live), fingerprint), sameLeaf || c.Record.Seen.MayBeForeign)
	}
	switch {
	case live != nil:
		c.Record.SecretType = string(live.Type)
	case !c.Spec.Keys.fitTLSType():
		c.Record.SecretType = kube.SecretOpaque
	case c.Record.SecretType == "":
		c.Record.SecretType = kube.SecretTLS
	}
	want := c.fields(live, former)
	if live != nil && !live.IsImmutable() && !c.Record.Owner.marked(live) {
		// Charts copy ca.crt into caBundle, so the write that takes the Secret over gives it our exact bytes.
		want.Data[c.Spec.Keys.CA] = []byte(c.Serving.Bundle().PEM())
	}
	return e.writeSecret(ctx, c.Spec.Secret, live, want)
}

// entryTime is the time of the revision that is about to be written. Pods that
// run since before it are stale, and timestamps have whole seconds. So it is
// this second, unless a pod may have loaded the old pair within this second:
// then it is the next, and awaitRevision waits for that.
func (e Engine) entryTime(ctx context.Context, c Certificate, live *kube.Secret) time.Time {
	late := false
	if found := c.Spec.Keys.found(live); len(found.Cert)+len(found.Key) > 0 {
		_, unloadable := pki.LoadPair(found.Cert, found.Key)
		// Where the pods cannot be read in one request, waiting is the cheaper way to be sure.
		pods, all, _ := e.Cluster.SomePods(ctx, c.Spec.Secret.Namespace)
		late = !all || slices.ContainsFunc(pods, func(pod kube.Pod) bool {
			waiting := pod.Since.IsZero()
			return pod.Uses(c.Spec.Secret.Use()) && !pod.OlderThan(e.Cluster.Now()) && (!waiting || unloadable == nil)
		})
	}
	at := e.Cluster.Now()
	if late {
		at = at.Add(time.Second)
	}
	if prior, _ := c.Revision.Time(); c.Revision.IsFor(c.Serving.Fingerprint()) && !at.After(prior) {
		// The same pair is put back, so only the time can tell the revisions apart.
		return prior.Add(time.Second)
	}
	return at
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
