package kube

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

const (
	// FieldManager is our name in managedFields.
	FieldManager = rest.FieldManager
	// ServiceAccountDir is where a pod finds its own credentials.
	ServiceAccountDir = rest.ServiceAccountDir
)

type (
	// Connection says how to reach a cluster.
	Connection = rest.Connection
	// Exec is a credential plugin.
	Exec = rest.Exec
	// Permission is what RBAC must allow for a request.
	Permission = rest.Permission
)

// Client reads and writes one cluster's objects.
type Client struct {
	rest   *rest.Client
	shared caches
}

// NewClient sends no request. retryTimeout is how long a transient fault is
// retried where the caller sets no deadline; zero takes the defaults.
func NewClient(connection Connection, userAgent string, retryTimeout time.Duration) (*Client, error) {
	transport, err := rest.NewClient(connection, userAgent, retryTimeout)
	if err != nil {
		return nil, err
	}
	return &Client{rest: transport}, nil
}

// OnRetry has report hear of each failure that is tried again. Call it before the first request.
func (c *Client) OnRetry(report func(context.Context, error)) { c.rest.OnRetry = report }

// RetryOnConflict repeats step, which reads and then writes, while it loses a race with another writer.
func (c *Client) RetryOnConflict(ctx context.Context, step func() error) error {
	return c.rest.RetryOnConflict(ctx, step)
}

// GuessTime is roughly the API server's time. Only a time that the server stamped on an object is certain.
func (c *Client) GuessTime() time.Time { return c.rest.Now() }

// IsNotFound reports that the API server has no such object.
func IsNotFound(err error) bool { return rest.IsNotFound(err) }

// MissingPermission returns the permission for want of which a request was refused.
func MissingPermission(err error) (Permission, bool) { return rest.MissingPermission(err) }

// Refused is [MissingPermission] for a read that we can do without. It also takes a gateway's own 403.
func Refused(err error) (Permission, bool) { return rest.Refused(err) }

// Ref names one object. Namespace is empty for a cluster-wide kind.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// ParseRef reads what [Ref.String] wrote.
func ParseRef(text string) Ref {
	kind, rest, _ := strings.Cut(text, "/")
	if namespace, name, ok := strings.Cut(rest, "/"); ok {
		return Ref{kind, namespace, name}
	}
	return Ref{Kind: kind, Name: rest}
}

// String is "Kind/name" or "Kind/namespace/name".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + "/" + r.Name
	}
	return r.Kind + "/" + r.Namespace + "/" + r.Name
}

// resource is where a kind lives in the API.
type resource struct {
	kind, apiVersion, plural string
}

func (r resource) rest() rest.Resource {
	return rest.Resource{Kind: r.kind, APIVersion: r.apiVersion, Plural: r.plural}
}

var creation, deletion, mergePatch, jsonPatch = rest.Create, rest.Delete, rest.MergePatch, rest.JSONPatch

// get returns nil if the object does not exist.
func get[T any](ctx context.Context, c *Client, res resource, namespace, name string) (*T, error) {
	return rest.Get[T](ctx, c.rest, res.rest(), namespace, name)
}

// list returns what keep makes of each object that passes filter.
func list[T, K any](
	ctx context.Context, c *Client, res resource, namespace string, filter url.Values, keep func(*T) (K, bool),
) ([]K, error) {
	return rest.List(ctx, c.rest, res.rest(), namespace, filter, keep)
}

func listPage[T, K any](
	ctx context.Context, c *Client, res resource, namespace string, filter url.Values, token string,
	keep func(*T) (K, bool),
) (kept []K, next string, err error) {
	return rest.ListPage(ctx, c.rest, res.rest(), namespace, filter, token, keep)
}

func write[T any](ctx context.Context, c *Client, how rest.Change, res resource, namespace, name string, body T) error {
	return rest.Write(ctx, c.rest, how, res.rest(), namespace, name, body)
}

// store is write that returns the object as it was stored.
func store[Object, T any](
	ctx context.Context, c *Client, how rest.Change, res resource, namespace, name string, body T,
) (*Object, error) {
	return rest.Store[Object](ctx, c.rest, how, res.rest(), namespace, name, body)
}
