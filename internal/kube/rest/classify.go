package rest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	maxErrorBody = 1 << 20
	maxMessage   = 1000
)

var (
	unreachableWebhook = regexp.MustCompile(`failed calling webhook "([-.\w]+)"`)
	// A MutatingAdmissionPolicy calls itself just "policy".
	denyingPolicy = regexp.MustCompile(`(?:admission webhook|ValidatingAdmissionPolicy) ["']([-.\w]+)["']|` +
		`\bpolicy ["']([-.\w]+)["'] (?:with binding \S+ )?denied request`)
	refusedUser = regexp.MustCompile(`User "([^"]{1,200})" cannot`)
	// Validation, etcd and its client each have their own words for this.
	oversized = regexp.MustCompile(`Too long: [a-z ]+ 1048576 bytes|etcdserver: request is too large|message larger than max`)
	// These name a cause without quoting the object.
	harmlessCause = regexp.MustCompile(`exceeded quota|field is immutable|is being terminated|Too long|may not be more than \d+ bytes|` +
		`x509: certificate (?:signed by unknown authority|has expired)|connection refused|no endpoints available`)
)

// ErrPluginOutput is the cause of a [PluginFailed] where the plugin ran, and printed something else than a credential.
var ErrPluginOutput = errors.New("the credential plugin failed (its output is not an ExecCredential of its " +
	"API version)")

// transportError is the failure of a request that got no reply.
func transportError(r Request, via Route, err error) *Error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	// client-go gives a plugin's failure as text alone.
	if why, ok := strings.CutPrefix(err.Error(), "getting credentials: "); ok {
		if why, _, _ = strings.Cut(why, "\n"); strings.HasPrefix(why, "decoding stdout") {
			// The rest can quote the output, token and all.
			return r.failure(via, PluginFailed, ErrPluginOutput)
		}
		return r.failure(via, PluginFailed, fmt.Errorf("the credential plugin failed (%s)", why))
	}
	e := r.failure(via, Unreachable, err)
	var untrusted *tls.CertificateVerificationError
	switch {
	case errors.Is(err, context.Canceled):
		e.Reason = Interrupted
	case errors.Is(err, context.DeadlineExceeded):
		e.Reason, e.transient = TimedOut, true
	case errors.As(err, &untrusted) || errors.Is(err, http.ErrSchemeMismatch):
		e.Reason = BadEndpoint
	default:
		e.transient = true
	}
	return e
}

// statusError is the failure of a request that got this reply.
func statusError(r Request, via Route, reply *http.Response) *Error {
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxErrorBody))
	if err != nil {
		// Half a reply does not show who sent it, or why.
		return transportError(r, via, fmt.Errorf("reading the reply: %w", err))
	}
	// A proxy's reply may be anything, and the code alone then has to do.
	var status metav1.Status
	_ = json.Unmarshal(body, &status)

	e := r.failure(via, Rejected, nil)
	e.Code = reply.StatusCode
	// The API server itself says in plain text that it does not serve a group, and that it is overloaded.
	unserved := e.Code == http.StatusNotFound && r.Resource.isCustom()
	overloaded := e.Code == http.StatusTooManyRequests && bytes.Contains(body, []byte("please try again later"))
	e.foreign = status.Kind != "Status" && !unserved && !overloaded
	if seconds, err := strconv.Atoi(reply.Header.Get("Retry-After")); err == nil {
		e.retryAfter = time.Duration(seconds) * time.Second
	}
	if e.foreign && r.Subresource == portForward && !bytes.ContainsRune(body, '<') {
		// The API server passes on the kubelet's reply, which is a line of plain text.
		status.Message, _, _ = strings.Cut(string(body), "\n")
	}
	e.classify(status.Message)
	e.quote(withoutCredential(status.Message, reply.Request))
	return e
}

// classify sets the reason, and whether it is transient, from the code and the server's message.
func (e *Error) classify(message string) {
	busy := e.Code == http.StatusTooManyRequests || e.Code == http.StatusRequestTimeout
	failing := e.Code >= http.StatusInternalServerError && e.Code != http.StatusNotImplemented
	unreachable, denying := unreachableWebhook.FindStringSubmatch(message), denyingPolicy.FindStringSubmatch(message)
	switch {
	case unreachable != nil:
		e.Reason, e.Admitter, e.transient = WebhookUnreachable, unreachable[1], busy || failing
	case denying != nil:
		e.Reason, e.Admitter, e.transient = Denied, cmp.Or(denying[1], denying[2]), busy
	case e.write && (e.Code == http.StatusRequestEntityTooLarge && !e.foreign || oversized.MatchString(message)):
		e.Reason = TooLarge
	case e.foreign && (e.Code < http.StatusBadRequest || e.Code == http.StatusForbidden || e.Code == http.StatusNotFound):
		// A gateway's 403 says nothing of RBAC. Its 404 is a lost route, and says nothing of the object.
		e.Reason, e.transient = NotAPIServer, e.Code == http.StatusNotFound
	case e.Code == http.StatusUnauthorized:
		e.Reason = Unauthorized
	case e.Code == http.StatusForbidden:
		e.Reason = Forbidden
		if user := refusedUser.FindStringSubmatch(message); user != nil {
			e.User = user[1]
		}
	case e.Code == http.StatusNotFound:
		e.Reason = NotFound
	case e.Code == http.StatusConflict:
		// A write that lost a race needs a fresh read, which is RetryOnConflict's job.
		e.Reason, e.transient = Conflict, !e.write
	case e.Code == http.StatusGone:
		e.Reason = Expired
	case busy || failing:
		e.Reason, e.transient = Unavailable, true
	}
}

// quote keeps the server's message, except about a write to a Secret: that reply can hold the Secret's data.
func (e *Error) quote(message string) {
	if e.write && e.Resource.Plural == "secrets" && message != "" {
		message = harmlessCause.FindString(message)
		e.Withheld = message == ""
	}
	e.Message = strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
}

// withoutCredential guards against a gateway that echoes the credential that it was sent.
func withoutCredential(message string, sent *http.Request) string {
	if sent == nil {
		return message
	}
	if _, credential, _ := strings.Cut(sent.Header.Get("Authorization"), " "); credential != "" {
		return strings.ReplaceAll(message, credential, "[credential]")
	}
	return message
}
