package kube

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Write is a change to an object, as its managedFields record it. It is zero if there is no record.
type Write struct {
	Manager string
	At      time.Time
}

// LastWrite is the latest recorded write to anything but the status.
// Kubernetes keeps no record of a writer who only removed a field.
func LastWrite(meta metav1.ObjectMeta) Write {
	last := lastOf(slices.DeleteFunc(claimants(meta), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "status"
	}))
	if last == nil {
		return Write{}
	}
	return Write{last.Manager, last.Time.Time}
}

// IsLabelledBy reports whether a field manager has set this label on the Secret.
func (s *Secret) IsLabelledBy(manager, label string) bool {
	entries := claimants(s.ObjectMeta, "f:metadata", "f:labels", "f:"+label)
	return slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
}
