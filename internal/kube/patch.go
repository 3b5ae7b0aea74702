package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
	// Absent is set for a ConfigMap that has to be created.
	Absent bool
}

// WriteBundles gives a match's entries these bundles, by entry name, and
// restores their pins, in one request or none. It returns the object's
// metadata as stored. Call it from RetryOnConflict.
//
// It is a JSON patch. Server-side apply would make us a co-owner of each entry,
// which its owner could then neither remove nor rename, and would reorder them.
func (c *Client) WriteBundles(ctx context.Context, m Match, bundles map[string][]byte, owner string) (metav1.ObjectMeta, error) {
	if m.Type.IsConfigMap() {
		return c.writeConfigMap(ctx, m, bundles, owner)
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

// blameRace turns a 422 into the conflict that it is if the object has changed:
// the server applies a patch before it compares versions, and an entry may be gone.
func (c *Client) blameRace(ctx context.Context, m Match, err error) error {
	if !rest.IsInvalid(err) {
		return err
	}
	if live, readErr := c.Holder(ctx, m.Type, "", m.Name); readErr == nil && (live == nil || live.Meta.ResourceVersion != m.Meta.ResourceVersion) {
		return rest.AsConflict(err)
	}
	return err
}

type configMapPatch struct {
	Metadata metaPatch         `json:"metadata"`
	Data     map[string]string `json:"data,omitempty"`
}

func (c *Client) writeConfigMap(ctx context.Context, m Match, bundles map[string][]byte, owner string) (metav1.ObjectMeta, error) {
	if len(bundles) == 0 {
		return m.Meta, nil
	}
	data := map[string]string{}
	for key, bundle := range bundles {
		data[key] = string(bundle)
	}
	if !m.Absent {
		return storeHolder(ctx, c, mergePatch, m, configMapPatch{metaPatch{ResourceVersion: m.Meta.ResourceVersion}, data})
	}
	return storeHolder(ctx, c, creation, m, corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: configMaps.apiVersion, Kind: configMaps.kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Annotations: map[string]string{OwnerAnnotation: owner}},
		Data:       data,
	})
}

// LacksNamespace reports whether the namespace is known not to exist. Without permission to look, it is not.
func (c *Client) LacksNamespace(ctx context.Context, name string) bool {
	live, err := get[metav1.PartialObjectMetadata](ctx, c, resource{"Namespace", "v1", "namespaces"}, "", name)
	return err == nil && live == nil
}

// TakeOver makes owner the owner of a ConfigMap that another instance created.
func (c *Client) TakeOver(ctx context.Context, h Holder, owner string) error {
	return write(ctx, c, mergePatch, configMaps, h.Namespace, h.Name,
		configMapPatch{Metadata: metaPatch{Annotations: map[string]*string{OwnerAnnotation: &owner}}})
}

// DeleteConfigMap deletes a ConfigMap, as long as it is as it was read. Call it from RetryOnConflict.
func (c *Client) DeleteConfigMap(ctx context.Context, h Holder) error {
	return c.deleteExactly(ctx, configMaps, h.Meta)
}
