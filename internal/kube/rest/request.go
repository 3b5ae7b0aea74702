package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// FieldManager is our name in managedFields.
const FieldManager = "webhooktls"

// Resource is where a kind lives in the API. With APIVersion alone, it is that group's discovery document.
type Resource struct {
	Kind, APIVersion, Plural string
}

// isCustom reports a kind, or a whole group, that a healthy cluster may not serve.
func (r Resource) isCustom() bool {
	group, _, _ := strings.Cut(r.APIVersion, "/")
	return r.Plural == "" || strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// Request is one call of the API.
type Request struct {
	// Verb is the RBAC verb, which also gives the method.
	Verb                         string
	Resource                     Resource
	Namespace, Name, Subresource string
	Query                        url.Values
	ContentType                  string
	Body                         []byte
	// Read consumes a successful reply. It is called again for each attempt.
	Read func(io.Reader) error
}

var methods = map[string]string{
	"get": http.MethodGet, "list": http.MethodGet, "watch": http.MethodGet,
	"create": http.MethodPost, "patch": http.MethodPatch, "delete": http.MethodDelete,
}

func (r Request) url(base *url.URL) *url.URL {
	parts := []string{"apis", r.Resource.APIVersion}
	if r.Resource.APIVersion == "v1" {
		parts[0] = "api"
	}
	if r.Namespace != "" {
		parts = append(parts, "namespaces", r.Namespace)
	}
	parts = append(parts, r.Resource.Plural)
	if r.Verb != "create" || r.Subresource != "" {
		parts = append(parts, r.Name, r.Subresource)
	}
	target := base.JoinPath(parts...)
	target.RawQuery = r.Query.Encode()
	return target
}

// Get reads one object. It returns nil if the object does not exist.
func Get[T any](ctx context.Context, c *Client, res Resource, namespace, name string) (*T, error) {
	var object *T
	err := c.Do(ctx, Request{Verb: "get", Resource: res, Namespace: namespace, Name: name,
		Read: func(body io.Reader) error {
			object = new(T)
			return json.NewDecoder(body).Decode(object)
		}})
	if IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// Change is a kind of write: its verb and the media type of its body.
type Change struct{ verb, contentType string }

// The kinds of write.
var (
	Create     = Change{"create", "application/json"}
	Delete     = Change{"delete", "application/json"}
	MergePatch = Change{"patch", "application/merge-patch+json"}
	JSONPatch  = Change{"patch", "application/json-patch+json"}
)

// Write sends body, as JSON, to one object.
func Write[T any](ctx context.Context, c *Client, how Change, res Resource, namespace, name string, body T) error {
	r, err := writeRequest(how, res, namespace, name, body)
	if err != nil {
		return err
	}
	return c.Do(ctx, r)
}

// Store is [Write] that returns the object as the API server stored it.
func Store[Object, T any](
	ctx context.Context, c *Client, how Change, res Resource, namespace, name string, body T,
) (stored *Object, err error) {
	r, err := writeRequest(how, res, namespace, name, body)
	if err != nil {
		return nil, err
	}
	r.Read = func(reply io.Reader) error {
		stored = new(Object)
		return json.NewDecoder(reply).Decode(stored)
	}
	err = c.Do(ctx, r)
	return stored, err
}

func writeRequest[T any](how Change, res Resource, namespace, name string, body T) (Request, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return Request{}, fmt.Errorf("encoding a write to %s %s: %w", res.Kind, name, err)
	}
	r := Request{Verb: how.verb, Resource: res, Namespace: namespace, Name: name, ContentType: how.contentType,
		Body: encoded}
	if how != Delete {
		r.Query = url.Values{"fieldManager": {FieldManager}}
	}
	return r, nil
}
