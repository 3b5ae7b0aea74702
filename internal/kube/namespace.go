package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var namespaces = resource{"Namespace", "v1", "namespaces"}

// LacksNamespace reports whether the namespace is known not to exist. Without permission to look, it is not.
func (c *Client) LacksNamespace(ctx context.Context, name string) bool {
	live, err := get[metav1.PartialObjectMetadata](ctx, c, namespaces, "", name)
	return err == nil && live == nil
}

// CreateNamespace creates one. If another writer is first, that is a conflict: call it from RetryOnConflict.
func (c *Client) CreateNamespace(ctx context.Context, name string, labels map[string]string) error {
	return write(ctx, c, creation, namespaces, "", name, metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: namespaces.apiVersion, Kind: namespaces.kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
	})
}
