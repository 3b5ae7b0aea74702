package kube

import (
	"bytes"
	"context"
	"fmt"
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
	Type                string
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

// Frozen reports whether the Secret's data cannot change.
func (s *Secret) Frozen() bool { return s.Immutable != nil && *s.Immutable }

// WrittenAt is when the last of these keys got its value, as far as writtenAt can tell.
func (s *Secret) WrittenAt(keys ...string) time.Time {
	var last time.Time
	for _, key := range keys {
		if at := writtenAt(s.ObjectMeta, "f:data", "f:"+key); at.After(last) {
			last = at
		}
	}
	return last
}

// StaleMetadata names the labels and annotations that differ from want.
func (s *Secret) StaleMetadata(want SecretFields) []string {
	var stale []string
	patch := s.patch(want).Metadata
	for _, key := range slices.Sorted(maps.Keys(patch.Labels)) {
		stale = append(stale, "label "+key)
	}
	for _, key := range slices.Sorted(maps.Keys(patch.Annotations)) {
		stale = append(stale, "annotation "+key)
	}
	return stale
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

// WriteSecret makes the Secret hold want, in one request or none. live is the
// Secret as just read, or nil; call both from RetryOnConflict.
func (c *Client) WriteSecret(ctx context.Context, ref Ref, live *Secret, want SecretFields) error {
	if live == nil {
		return write(ctx, c, creation, secrets, ref.Namespace, ref.Name, corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: secrets.apiVersion, Kind: secrets.kind},
			ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, Labels: want.Labels, Annotations: want.Annotations},
			Type:       corev1.SecretType(want.Type),
			Data:       want.Data,
		})
	}
	patch := live.patch(want)
	switch {
	case len(patch.Data)+len(patch.Metadata.Labels)+len(patch.Metadata.Annotations) == 0:
		return nil
	case len(patch.Data) > 0 && live.Frozen():
		return fmt.Errorf("%s is immutable, and its keys %v would have to change. Nothing was written. "+
			"Recreate it with the same data and without `immutable: true`, or choose another secret_name", ref, slices.Sorted(maps.Keys(patch.Data)))
	}
	return write(ctx, c, mergePatch, secrets, ref.Namespace, ref.Name, patch)
}

// DeleteSecret deletes the Secret if owner still owns it.
func (c *Client) DeleteSecret(ctx context.Context, ref Ref, owner string) error {
	return c.RetryOnConflict(ctx, func() error {
		live, err := c.Secret(ctx, ref)
		if err != nil || live == nil || live.Annotations[OwnerAnnotation] != owner {
			return err
		}
		return c.deleteExactly(ctx, secrets, live.ObjectMeta)
	})
}
