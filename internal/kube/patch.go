package kube

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// Entry is a slot that was chosen for a bundle, with the fields that are pinned in it.
type Entry struct {
	Slot
	Pin Pin
}

// Match is a holder and its chosen slots.
type Match struct {
	Holder
	Entries []Entry
	// Absent is set for a ConfigMap or Secret that has to be created.
	Absent bool
	// Labels are for one that is ours. FormerLabels are removed unless they are still wanted.
	Labels, FormerLabels map[string]string
}

// WriteBundles gives a match's entries these bundles, by entry name, and
// restores their pins, in one request or none. It returns the object's
// metadata as stored. Call it from RetryOnConflict.
//
// It is a JSON patch. Server-side apply would make us a co-owner of each entry,
// which its owner could then neither remove nor rename, and would reorder them.
func (c *Client) WriteBundles(
	ctx context.Context, m Match, bundles map[string][]byte, owner string,
) (metav1.ObjectMeta, error) {
	if m.Type.IsStore() {
		return c.writeStore(ctx, m, bundles, owner)
	}
	var ops []patchOp
	for _, entry := range m.Entries {
		ops = append(ops, entry.restore()...)
		bundle, write := bundles[entry.Name]
		if !write && slices.Contains(entry.Drift(), "clientConfig") {
			bundle, write = entry.Bundle, true
		}
		if write {
			ops = append(ops, patchOp{"add", entry.pointer + "/caBundle", mustJSON(bundle)})
		}
	}
	if len(ops) == 0 {
		return m.Meta, nil
	}
	// Entries are addressed by position, so the object must be as it was read.
	guard := patchOp{"replace", "/metadata/resourceVersion", mustJSON(m.Meta.ResourceVersion)}
	meta, err := storeHolder(ctx, c, jsonPatch, m, append([]patchOp{guard}, ops...))
	return meta, c.blameRace(ctx, m, err)
}

func storeHolder[T any](ctx context.Context, c *Client, how rest.Change, m Match, body T) (metav1.ObjectMeta, error) {
	stored, err := store[metav1.PartialObjectMetadata](ctx, c, how, m.Type.resource, m.Namespace, m.Name, body)
	if err != nil {
		return m.Meta, err
	}
	return stored.ObjectMeta, nil
}

// IsConflict reports a write that failed because the object changed, appeared or was deleted after it was read.
func IsConflict(err error) bool { return rest.IsConflict(err) }

// blameRace turns a 422 into the conflict that it is if the object has changed:
// the server applies a patch before it compares versions, and an entry may be gone.
func (c *Client) blameRace(ctx context.Context, m Match, err error) error {
	if !rest.IsInvalid(err) {
		return err
	}
	live, readErr := c.Holder(ctx, m.Type, "", m.Name)
	if readErr == nil && (live == nil || live.Meta.ResourceVersion != m.Meta.ResourceVersion) {
		return rest.AsConflict(err)
	}
	return err
}

// storeBody is a ConfigMap or Secret that is created, or a merge patch of one.
type storeBody struct {
	metav1.TypeMeta
	Metadata storeMeta         `json:"metadata"`
	Data     map[string]string `json:"data,omitempty"`
}

type storeMeta struct {
	Name string `json:"name,omitempty"`
	metaPatch
}

// StaleLabels names the labels that a write would change.
func (m Match) StaleLabels() []string {
	return slices.Sorted(maps.Keys(diffKeys(m.Meta.Labels, m.Labels, m.FormerLabels)))
}

func (c *Client) writeStore(
	ctx context.Context, m Match, bundles map[string][]byte, owner string,
) (metav1.ObjectMeta, error) {
	body := storeBody{Data: map[string]string{}}
	body.Metadata.ResourceVersion, body.Metadata.Labels = m.Meta.ResourceVersion,
		diffKeys(m.Meta.Labels, m.Labels, m.FormerLabels)
	for key, bundle := range bundles {
		if body.Data[key] = string(bundle); m.Type.resource == secrets {
			body.Data[key] = base64.StdEncoding.EncodeToString(bundle)
		}
	}
	switch {
	case len(body.Data)+len(body.Metadata.Labels) == 0:
		return m.Meta, nil
	case !m.Absent:
		return storeHolder(ctx, c, mergePatch, m, body)
	}
	body.TypeMeta = metav1.TypeMeta{APIVersion: m.Type.apiVersion, Kind: m.Type.kind}
	body.Metadata.Name, body.Metadata.Annotations = m.Name, map[string]*string{OwnerAnnotation: &owner}
	return storeHolder(ctx, c, creation, m, body)
}

// TakeOver makes owner the owner of a ConfigMap or Secret that another instance created.
func (c *Client) TakeOver(ctx context.Context, h Holder, owner string) error {
	patch := storeBody{Metadata: storeMeta{metaPatch: metaPatch{Annotations: map[string]*string{OwnerAnnotation: &owner}}}}
	return write(ctx, c, mergePatch, h.Type.resource, h.Namespace, h.Name, patch)
}

// DeleteStore deletes a ConfigMap or Secret, as long as it is as it was read. Call it from RetryOnConflict.
func (c *Client) DeleteStore(ctx context.Context, h Holder) error {
	return c.deleteExactly(ctx, h.Type.resource, h.Meta)
}
