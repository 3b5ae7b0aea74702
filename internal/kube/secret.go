package kube

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var secrets = resource{"Secret", "v1", "secrets"}

// The types of Secret that we create.
const (
	SecretTLS    = string(corev1.SecretTypeTLS)
	SecretOpaque = string(corev1.SecretTypeOpaque)
)

// SecretRef names a Secret.
func SecretRef(namespace, name string) Ref { return Ref{secrets.kind, namespace, name} }

// Secret is a live Secret.
type Secret struct{ corev1.Secret }

// SecretFields are the fields of a Secret that are ours. All others are left alone.
type SecretFields struct {
	// Type counts only when the Secret is created.
	Type string
	// Data removes a key whose value is nil.
	Data                map[string][]byte
	Labels, Annotations map[string]string
	// The former keys are removed unless they are still wanted.
	FormerLabels, FormerAnnotations map[string]string
}

type secretPatch struct {
	Metadata metaPatch         `json:"metadata"`
	Data     map[string][]byte `json:"data,omitempty"`
}

// Secret returns nil if there is no such Secret.
func (c *Client) Secret(ctx context.Context, ref Ref) (*Secret, error) {
	return get[Secret](ctx, c, secrets, ref.Namespace, ref.Name)
}

// IsImmutable reports whether the Secret's data cannot change.
func (s *Secret) IsImmutable() bool { return s.Immutable != nil && *s.Immutable }

// WrittenAt is when the last of these keys got its value, by the API server's clock. It can be too late.
func (s *Secret) WrittenAt(keys ...string) time.Time {
	var last time.Time
	for _, key := range keys {
		if _, at := s.writer(key); at.After(last) {
			last = at
		}
	}
	return last
}

// Writer is the field manager that gave a key its value, or "" if none is on record.
func (s *Secret) Writer(key string) string {
	manager, _ := s.writer(key)
	return manager
}

func (s *Secret) writer(key string) (manager string, at time.Time) {
	first := firstOf(claimants(s.ObjectMeta, "f:data", "f:"+key))
	// Server-side apply of stringData changes data, and leaves the claim to it with whoever had that.
	applied := lastOf(claimants(s.ObjectMeta, "f:stringData", "f:"+key))
	if applied != nil && (first == nil || applied.Time.After(first.Time.Time)) {
		return applied.Manager, applied.Time.Time
	}
	for _, entry := range claimants(s.ObjectMeta, "f:data", "f:"+key) {
		if entry.Manager == FieldManager {
			// Whoever else claims it has only applied the same value.
			return entry.Manager, entry.Time.Time
		}
	}
	if first != nil {
		return first.Manager, first.Time.Time
	}
	// With no claim, any write may have set it.
	if last := lastOf(claimants(s.ObjectMeta)); last != nil {
		return "", last.Time.Time
	}
	return "", s.CreationTimestamp.Time
}

// OurWriteAt is the API server's time of our last write, or zero.
func (s *Secret) OurWriteAt() time.Time {
	for _, entry := range claimants(s.ObjectMeta) {
		if entry.Manager == FieldManager {
			return entry.Time.Time
		}
	}
	return time.Time{}
}

// Changes names the keys of a Secret's data, labels and annotations that a write would change.
type Changes struct{ Data, Labels, Annotations []string }

// Changes compares the Secret with want.
func (s *Secret) Changes(want SecretFields) Changes {
	patch := s.patch(want)
	return Changes{
		Data:        slices.Sorted(maps.Keys(patch.Data)),
		Labels:      slices.Sorted(maps.Keys(patch.Metadata.Labels)),
		Annotations: slices.Sorted(maps.Keys(patch.Metadata.Annotations)),
	}
}

func (s *Secret) patch(want SecretFields) secretPatch {
	data := maps.Clone(want.Data)
	maps.DeleteFunc(data, func(key string, value []byte) bool { return bytes.Equal(s.Data[key], value) })
	return secretPatch{Data: data, Metadata: metaPatch{
		ResourceVersion: s.ResourceVersion,
		Labels:          diffKeys(s.Labels, want.Labels, want.FormerLabels),
		Annotations:     diffKeys(s.Annotations, want.Annotations, want.FormerAnnotations),
	}}
}

// WriteSecret makes the Secret hold want, in one request or none, and returns it as
// stored. live is the Secret as just read, or nil; call both from RetryOnConflict.
func (c *Client) WriteSecret(ctx context.Context, ref Ref, live *Secret, want SecretFields) (*Secret, error) {
	if live == nil {
		return store[Secret](ctx, c, creation, secrets, ref.Namespace, ref.Name, corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: secrets.apiVersion, Kind: secrets.kind},
			ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, Labels: want.Labels,
				Annotations: want.Annotations},
			Type: corev1.SecretType(want.Type),
			Data: want.Data,
		})
	}
	patch := live.patch(want)
	if len(patch.Data)+len(patch.Metadata.Labels)+len(patch.Metadata.Annotations) == 0 {
		return live, nil
	}
	return store[Secret](ctx, c, mergePatch, secrets, ref.Namespace, ref.Name, patch)
}

// DeleteSecret deletes a Secret, as long as it is as it was read. Call it from RetryOnConflict.
func (c *Client) DeleteSecret(ctx context.Context, live *Secret) error {
	return c.deleteExactly(ctx, secrets, live.ObjectMeta)
}
