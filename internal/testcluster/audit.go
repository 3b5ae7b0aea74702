package testcluster

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// unauditedUser is the cluster's own machinery: controllers, node, prober and the typed methods.
const unauditedUser = "testcluster"

// The policy keeps the RequestReceived stage because that line is written before
// the request is handled: whoever has a reply will find the request in the log.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - level: None
    users: [` + unauditedUser + `, "system:apiserver"]
  - level: Metadata
`

// Request is one entry of the API server's audit log.
type Request struct {
	// User is empty if authentication failed.
	User, UserAgent string
	// Verb is Kubernetes' own: get, list, watch, create, update, patch, delete.
	Verb                                   string
	Resource, Subresource, Namespace, Name string
	URI                                    string
	// Code is 0 for a request that has had no reply.
	Code int
}

// IsWrite reports whether the request asked for a change, whatever came of it.
// A port-forward over SPDY has the verb create, and changes nothing.
func (r Request) IsWrite() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) &&
		!strings.Contains(r.URI, "dryRun=") && !r.IsPortForward()
}

// IsPortForward reports whether the request asked for a port-forward, over either protocol.
func (r Request) IsPortForward() bool { return r.Subresource == "portforward" }

func (r Request) String() string { return fmt.Sprintf("%s %s (%d)", r.Verb, r.URI, r.Code) }

// Requests is part of the audit log, oldest first. The log only grows, so
// after[len(before):] is what happened between two readings.
type Requests []Request

// Where keeps the requests that match.
func (rs Requests) Where(match func(Request) bool) Requests {
	var kept Requests
	for _, r := range rs {
		if match(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// Writes keeps the requests that asked for a change.
func (rs Requests) Writes() Requests { return rs.Where(Request.IsWrite) }

// FromProvider keeps the requests of terraform-provider-webhooktls.
func (rs Requests) FromProvider() Requests {
	return rs.Where(func(r Request) bool { return strings.HasPrefix(r.UserAgent, "terraform-provider-webhooktls") })
}

// Requests returns every request that the named users have made so far, or that
// anyone has if none is named.
func (c *Cluster) Requests(ctx context.Context, users ...string) (Requests, error) {
	// A status code is logged just after the reply. It never is if the API server was killed.
	deadline := time.Now().Add(2 * time.Second)
	for {
		requests, err := c.audit.read(users)
		unanswered := slices.ContainsFunc(requests, func(r Request) bool { return r.Code == 0 })
		if err != nil || !unanswered || time.Now().After(deadline) || !sleep(ctx, 5*time.Millisecond) {
			return requests, err
		}
	}
}

type auditLog struct {
	path string

	mu       sync.Mutex
	offset   int64
	requests Requests
	position map[string]int // by audit id
}

type auditEvent struct {
	AuditID, Verb, RequestURI, UserAgent string

	User           struct{ Username string }
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
}

func (a *auditLog) read(users []string) (Requests, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.catchUp(); err != nil {
		return nil, fmt.Errorf("reading the audit log: %w", err)
	}
	return a.requests.Where(func(r Request) bool { return len(users) == 0 || slices.Contains(users, r.User) }), nil
}

func (a *auditLog) catchUp() error {
	file, err := os.Open(a.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(a.offset, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		a.offset += int64(len(line))
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		a.record(event)
	}
}

func (a *auditLog) record(e auditEvent) {
	request := Request{
		User: e.User.Username, UserAgent: e.UserAgent, Verb: e.Verb, URI: e.RequestURI, Code: e.ResponseStatus.Code,
		Resource: e.ObjectRef.Resource, Subresource: e.ObjectRef.Subresource, Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name,
	}
	if i, seen := a.position[e.AuditID]; seen {
		a.requests[i] = request
		return
	}
	if a.position == nil {
		a.position = map[string]int{}
	}
	a.position[e.AuditID] = len(a.requests)
	a.requests = append(a.requests, request)
}
