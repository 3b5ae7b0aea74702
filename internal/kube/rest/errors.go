package rest

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

// Reason is why a request failed.
type Reason string

// The reasons for which no reply came.
const (
	Interrupted     Reason = "Interrupted"
	TimedOut        Reason = "TimedOut"
	Unreachable     Reason = "Unreachable"
	TokenUnreadable Reason = "TokenUnreadable"
	PluginFailed    Reason = "PluginFailed"
	// BadEndpoint is a server that is not trusted, or does not speak TLS.
	BadEndpoint Reason = "BadEndpoint"
)

// The reasons that a reply gives.
const (
	// Denied is the verdict of an admission webhook or policy, whatever status it chose.
	Denied Reason = "Denied"
	// WebhookUnreachable is an admission webhook that the API server could not call.
	WebhookUnreachable Reason = "WebhookUnreachable"
	Unauthorized       Reason = "Unauthorized"
	Forbidden          Reason = "Forbidden"
	NotFound           Reason = "NotFound"
	Conflict           Reason = "Conflict"
	// Expired is a continuation or resource version that is too old.
	Expired Reason = "Expired"
	// NotAPIServer is a redirect, a 403 or a 404 from something else, such as a gateway.
	NotAPIServer Reason = "NotAPIServer"
	// Unavailable is a server that is overloaded or failing.
	Unavailable Reason = "Unavailable"
	// TooLarge is a write that would make the object larger than the cluster stores.
	TooLarge Reason = "TooLarge"
	// Rejected is any other status.
	Rejected Reason = "Rejected"
)

// Error is a request that failed. No field holds a Secret's data or a credential.
type Error struct {
	Verb                         string
	Resource                     Resource
	Namespace, Name, Subresource string
	Route                        Route
	Tries                        int

	Reason Reason
	// Code is the reply's status. It is 0 if no reply came, and Err then says why.
	Code int
	Err  error
	// Message is as much of the server's message as is safe to show. Withheld is set if none of it is.
	Message  string
	Withheld bool
	// Admitter is the webhook or policy behind Denied or WebhookUnreachable.
	Admitter string
	// User is who was refused, if the server said so.
	User string

	// foreign is set for a reply that is not in the API server's form, such as a gateway's.
	foreign    bool
	transient  bool
	write      bool
	retryAfter time.Duration
}

func (r Request) failure(via Route, reason Reason, cause error) *Error {
	return &Error{
		Verb: r.Verb, Resource: r.Resource, Namespace: r.Namespace, Name: r.Name, Subresource: r.Subresource,
		Route: via, Reason: reason, Err: cause, write: r.Body != nil,
	}
}

// Unwrap gives the transport's error, if no reply came.
func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string {
	cause := e.Status()
	switch {
	case e.Reason == TimedOut:
		cause = e.Route.Host + " did not answer in time"
	case e.Code == 0:
		cause = fmt.Sprint(e.Err)
	case e.Reason == Denied:
		cause = e.Admitter + " denied the request"
	case e.Reason == WebhookUnreachable:
		cause = "the API server could not call the webhook " + e.Admitter
	case e.Reason == NotAPIServer:
		cause += " from " + e.Route.Host + ", which did not answer as an API server does"
	}
	if e.Message != "" {
		cause += " (" + e.Message + ")"
	}
	return e.Summary() + ": " + cause
}

// Summary says what failed, such as "cannot get Secret/policy/tls (tried 3 times)".
func (e *Error) Summary() string {
	if e.Tries > 1 {
		return fmt.Sprintf("cannot %s %s (tried %d times)", e.Verb, e.object(), e.Tries)
	}
	return fmt.Sprintf("cannot %s %s", e.Verb, e.object())
}

// Status is the reply's code and its name, such as "403 Forbidden".
func (e *Error) Status() string { return fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code)) }

func (e *Error) object() string {
	switch {
	case e.Name != "":
		return path.Join(e.Resource.Kind, e.Namespace, e.Name, e.Subresource)
	case e.Resource.Plural == "":
		return "the API group " + e.Resource.APIVersion
	}
	return e.Resource.Plural + inNamespace(e.Namespace)
}

func inNamespace(namespace string) string {
	if namespace == "" {
		return ""
	}
	return " in namespace " + namespace
}

// lapsed reports a credential that has run out, or whose file is being replaced.
func (e *Error) lapsed() bool { return e.Reason == Unauthorized || e.Reason == TokenUnreadable }

// Permission is what RBAC must allow for a request.
type Permission struct {
	// Verb is one verb, or "get and create" for a port-forward.
	Verb string `json:"verb"`
	// Resource is as kubectl takes it: "secrets", "deployments.apps" or "pods/portforward".
	Resource string `json:"resource"`
	// Namespace is empty for the whole cluster.
	Namespace string `json:"namespace,omitempty"`
}

// String is such as "list pods in namespace policy".
func (p Permission) String() string { return p.Verb + " " + p.Resource + inNamespace(p.Namespace) }

// Permission is the permission that the request needs.
func (e *Error) Permission() Permission {
	resource := e.Resource.Plural
	if group, _, ok := strings.Cut(e.Resource.APIVersion, "/"); ok {
		resource += "." + group
	}
	if e.Subresource != "" {
		resource += "/" + e.Subresource
	}
	verb := e.Verb
	if e.Subresource == portForward {
		// A WebSocket needs get, and SPDY needs create. From Kubernetes 1.35 a WebSocket needs both.
		verb = "get and create"
	}
	return Permission{Verb: verb, Resource: resource, Namespace: e.Namespace}
}

// MissingPermission returns the permission for want of which a request was refused.
// A gateway's 403 is no such refusal, and nor is a denial by admission.
func MissingPermission(err error) (Permission, bool) {
	failure, ok := errors.AsType[*Error](err)
	if !ok || failure.Reason != Forbidden {
		return Permission{}, false
	}
	// Authorization names the user. A write can also be forbidden by a quota, or by a namespace that is being deleted.
	if failure.write && failure.User == "" {
		return Permission{}, false
	}
	return failure.Permission(), true
}

// Refused is [MissingPermission] for a read that we can do without. It also takes a gateway's own 403.
func Refused(err error) (Permission, bool) {
	failure, ok := errors.AsType[*Error](err)
	if ok && failure.Reason == NotAPIServer && failure.Code == http.StatusForbidden {
		return failure.Permission(), true
	}
	return MissingPermission(err)
}

func hasReason(err error, reason Reason) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Reason == reason
}

// IsNotFound reports that the API server has no such object. A 404 from a gateway or in a denial does not say that.
func IsNotFound(err error) bool { return hasReason(err, NotFound) }

// IsInvalid reports a 422 that is the API server's own, and no denial.
func IsInvalid(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Reason == Rejected && failure.Code == http.StatusUnprocessableEntity
}

// AsConflict returns err's request as a conflict, for a caller who has found that it failed by losing a race.
func AsConflict(err error) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	conflict := *failure
	conflict.Reason, conflict.Code = Conflict, http.StatusConflict
	return &conflict
}

// IsConflict reports a write to an object that changed, appeared or went after it was read.
func IsConflict(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.write && (failure.Reason == Conflict || failure.Reason == NotFound && failure.Verb != "create")
}
