package engine

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Keys are the names under which a Secret holds its parts. Combined is empty unless
// the private key and the chain are also kept together.
type Keys struct{ Cert, Key, CA, Combined string }

// DefaultKeys are those of a kubernetes.io/tls Secret.
var DefaultKeys = Keys{Cert: "tls.crt", Key: "tls.key", CA: "ca.crt"}

func (k Keys) all() []string { return []string{k.Cert, k.Key, k.CA, k.Combined} }

// include reports whether every key of other is still one of these.
func (k Keys) include(other Keys) bool {
	return !slices.ContainsFunc(other.all(), func(key string) bool { return key != "" && !slices.Contains(k.all(), key) })
}

// fitTLSType reports whether a kubernetes.io/tls Secret would have the keys that it requires.
func (k Keys) fitTLSType() bool { return k.Cert == DefaultKeys.Cert && k.Key == DefaultKeys.Key }

// found is what a Secret holds under these keys. It is empty for a nil Secret.
func (k Keys) found(live *kube.Secret) pki.Found {
	if live == nil {
		return pki.Found{}
	}
	return pki.Found{Cert: live.Data[k.Cert], Key: live.Data[k.Key], CA: live.Data[k.CA]}
}

// pairData is what has to be written for the Secret to hold pair.
func (k Keys) pairData(pair pki.Pair, live *kube.Secret) map[string][]byte {
	data := map[string][]byte{}
	if found := k.found(live); !pair.HeldBy(found.Cert, found.Key) {
		data[k.Cert], data[k.Key] = []byte(pair.CertPEM), []byte(pair.KeyPEM)
	}
	if k.Combined != "" && (live == nil || !pair.HeldBy(live.Data[k.Combined], live.Data[k.Combined])) {
		data[k.Combined] = []byte(pair.Combined())
	}
	return data
}

// revisionOf says since when a live Secret has held the leaf with this fingerprint.
func (k Keys) revisionOf(live *kube.Secret, fingerprint string) (revision pki.Revision, at time.Time) {
	if revision = pki.Revision(live.Annotations[kube.RevisionAnnotation]); !revision.IsFor(fingerprint) {
		revision = pki.NewRevision(live.WrittenAt(k.Cert, k.Key), fingerprint)
	}
	at, _ = revision.Time()
	return revision, at
}

// adoptedPrefix starts the mark on a Secret that existed before us. It is in the
// annotation so that a replacement inherits the permission to delete, or its absence.
const adoptedPrefix = "adopted-"

// Owner is one instance's claim to a Secret.
type Owner struct {
	ID string `json:"id"`
	// Created is set if the Secret is ours to delete.
	Created bool `json:"created,omitempty"`
}

func newID() string { return strings.ToLower(rand.Text()) }

// mark is the value of the owner annotation.
func (o Owner) mark() string {
	if o.Created {
		return o.ID
	}
	return adoptedPrefix + o.ID
}

// markOn is the owner annotation of a Secret, which may be nil.
func markOn(live *kube.Secret) string {
	if live == nil {
		return ""
	}
	return live.Annotations[kube.OwnerAnnotation]
}

// marked reports whether this instance has written the Secret, perhaps without hearing the reply.
func (o Owner) marked(live *kube.Secret) bool {
	return o.ID != "" && strings.TrimPrefix(markOn(live), adoptedPrefix) == o.ID
}

// displacedFrom reports whether another instance has marked the Secret.
func (o Owner) displacedFrom(live *kube.Secret) bool { return markOn(live) != "" && !o.marked(live) }

// movingTo is the claim to a Secret that this instance is about to write for the first time.
func (o Owner) movingTo(live *kube.Secret) Owner {
	return Owner{ID: o.ID, Created: live == nil || markOn(live) == o.ID}
}

// metadataDrift is how a Secret's labels and annotations depart from want.
func metadataDrift(ref kube.Ref, live *kube.Secret, want kube.SecretFields) []Finding {
	changes := live.Changes(want)
	return []Finding{
		findingIf(len(changes.Labels) > 0, Finding{Code: LabelAltered, Object: ref, Names: changes.Labels}),
		findingIf(len(changes.Annotations) > 0, Finding{Code: AnnotationAltered, Object: ref, Names: changes.Annotations}),
	}
}

// writeSecret makes a Secret, which may be nil, hold want. Call it from RetryOnConflict.
func (e Engine) writeSecret(ctx context.Context, ref kube.Ref, live *kube.Secret, want kube.SecretFields) (*kube.Secret, error) {
	if live != nil && live.IsImmutable() {
		if keys := live.Changes(want).Data; len(keys) > 0 {
			return nil, fail(Finding{Code: SecretImmutable, Object: ref, Names: keys})
		}
	}
	return e.Cluster.WriteSecret(ctx, ref, live, want)
}

// deleteSecret deletes a Secret that we created and this instance still owns, unless it has gained a key from someone else.
func (e Engine) deleteSecret(ctx context.Context, ref kube.Ref, owner Owner, ours ...string) (report Report, err error) {
	err = e.Cluster.RetryOnConflict(ctx, func() error {
		live, err := e.Cluster.Secret(ctx, ref)
		if err != nil || markOn(live) != owner.mark() {
			return err
		}
		// A key that we wrote under an earlier name is ours too.
		theirs := slices.DeleteFunc(slices.Sorted(maps.Keys(live.Data)), func(key string) bool {
			return slices.Contains(ours, key) || live.Writer(key) == kube.FieldManager
		})
		if len(theirs) > 0 {
			report.warn(Finding{Code: SecretShared, Object: ref, Names: theirs})
			return nil
		}
		return e.Cluster.DeleteSecret(ctx, live)
	})
	return report, err
}

// values lists a Secret's data, in which to look for a key. The Secret may be nil.
func values(live *kube.Secret) (texts [][]byte) {
	for _, key := range keysOf(live) {
		texts = append(texts, live.Data[key])
	}
	return texts
}

// wroteFor reports whether this instance has put the value under key in the Secret, for the configuration with this digest.
func (o Owner) wroteFor(live *kube.Secret, key, digest string) bool {
	return o.marked(live) && live.Writer(key) == kube.FieldManager && live.Annotations[kube.MadeForAnnotation] == digest
}
