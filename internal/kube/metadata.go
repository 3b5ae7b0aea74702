package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	names "k8s.io/apimachinery/pkg/util/validation"
)

// The annotations that we write.
const (
	// OwnerAnnotation holds the id of the resource instance that may delete the object.
	OwnerAnnotation = "webhooktls/owner"
	// MadeForAnnotation has a digest of the configuration that a key, which is in no state, was made for.
	MadeForAnnotation = "webhooktls/made-for"
	// RenewBeforeAnnotation has a request's renew_before, so that its webhook knows when the certificate is due.
	RenewBeforeAnnotation = "webhooktls/renew-before"
	// RevisionAnnotation is written with a Secret's pair, and by default on pod templates.
	RevisionAnnotation = "webhooktls/revision"
)

// metaPatch is the metadata of a merge patch. A nil value removes its key.
type metaPatch struct {
	// ResourceVersion turns a race into a conflict.
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]*string `json:"annotations,omitempty"`
}

// diffKeys is the merge patch that sets want and removes what only former had.
func diffKeys(live, want, former map[string]string) map[string]*string {
	patch := map[string]*string{}
	for key := range former {
		_, isLive := live[key]
		if _, wanted := want[key]; isLive && !wanted {
			patch[key] = nil
		}
	}
	for key, value := range want {
		if have, ok := live[key]; !ok || have != value {
			patch[key] = &value
		}
	}
	return patch
}

// claimants returns the managedFields entries that hold the field at path, and have a time.
func claimants(meta metav1.ObjectMeta, path ...string) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(slices.Clone(meta.ManagedFields), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 == nil || entry.Time == nil || len(path) > 0 && !fieldsOf(entry).has(path)
	})
}

// fieldSet is the tree of fields that one manager holds.
type fieldSet map[string]fieldSet

func fieldsOf(entry metav1.ManagedFieldsEntry) (set fieldSet) {
	if text, err := entry.FieldsV1.MarshalJSON(); err == nil {
		_ = json.Unmarshal(text, &set) // What is no such tree holds nothing.
	}
	return set
}

func (s fieldSet) has(path []string) bool {
	for _, step := range path {
		s = s[step]
	}
	return s != nil
}

// writtenAt is when the field at path got its value. It can be too late, since
// managedFields keep one time for all the fields of a manager.
func writtenAt(meta metav1.ObjectMeta, path ...string) time.Time {
	if first := firstOf(claimants(meta, path...)); first != nil {
		return first.Time.Time
	}
	return meta.CreationTimestamp.Time
}

func byTime(a, b metav1.ManagedFieldsEntry) int { return a.Time.Compare(b.Time.Time) }

// firstOf and lastOf return nil if there are no entries.
func firstOf(entries []metav1.ManagedFieldsEntry) *metav1.ManagedFieldsEntry {
	if len(entries) == 0 {
		return nil
	}
	return new(slices.MinFunc(entries, byTime))
}

func lastOf(entries []metav1.ManagedFieldsEntry) *metav1.ManagedFieldsEntry {
	if len(entries) == 0 {
		return nil
	}
	return new(slices.MaxFunc(entries, byTime))
}

// dig returns the JSON at path, or nil.
func dig(value json.RawMessage, path ...string) json.RawMessage {
	for _, step := range path {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			return nil
		}
		value = object[step]
	}
	return value
}

// deleteExactly deletes the object only as it was when meta was read.
func (c *Client) deleteExactly(ctx context.Context, res resource, meta metav1.ObjectMeta) error {
	return write(ctx, c, deletion, res, meta.Namespace, meta.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &meta.UID, ResourceVersion: &meta.ResourceVersion},
	})
}

// Selector is the label selector that requires all of these labels.
func Selector(required map[string]string) string { return labels.Set(required).String() }

// CheckLabelName checks the name of a namespace or Service.
func CheckLabelName(name string) error { return invalid(name, "name", names.IsDNS1123Label(name)) }

// CheckName checks the name of any other object.
func CheckName(name string) error { return invalid(name, "name", names.IsDNS1123Subdomain(name)) }

// CheckHolderName also lets through capitals and colons, which some cluster-wide kinds allow.
func CheckHolderName(name string) error {
	return invalid(name, "name", names.IsDNS1123Subdomain(strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(name,
		".")), ":", "-")))
}

// CheckAPIVersion checks a "GROUP/VERSION".
func CheckAPIVersion(text string) error {
	if group, version, _ := strings.Cut(text, "/"); CheckName(group) != nil || CheckLabelName(version) != nil {
		return fmt.Errorf("%q is not an API version; write GROUP/VERSION, such as argoproj.io/v1alpha1", text)
	}
	return nil
}

// CheckDataKey checks a key of a Secret or ConfigMap.
func CheckDataKey(key string) error { return invalid(key, "key", names.IsConfigMapKey(key)) }

// CheckAnnotationKey checks the key of an annotation.
func CheckAnnotationKey(key string) error {
	return invalid(key, "annotation key", names.IsQualifiedName(strings.ToLower(key)))
}

// CheckAnnotations checks the keys and total size of annotations.
func CheckAnnotations(annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if key == OwnerAnnotation || key == RevisionAnnotation {
			return fmt.Errorf("the provider sets %s itself; remove it", key)
		}
		if err := CheckAnnotationKey(key); err != nil {
			return err
		}
	}
	if err := validation.ValidateAnnotationsSize(annotations); err != nil {
		return fmt.Errorf("%w; shorten them", err)
	}
	return nil
}

// CheckLabels checks the keys and values of labels.
func CheckLabels(set map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if err := invalid(key, "label key", names.IsQualifiedName(key)); err != nil {
			return err
		}
		if err := invalid(set[key], "label value", names.IsValidLabelValue(set[key])); err != nil {
			return err
		}
	}
	return nil
}

func invalid(value, what string, problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	rule, _, _ := strings.Cut(problems[0], " (e.g.")
	return fmt.Errorf("%q is not a valid %s; correct it: %s", value, what, rule)
}
