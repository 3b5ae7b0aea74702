package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Code says what kind of thing was found. Records store codes, so none changes its text or meaning.
type Code string

// Finding is one thing that the engine found, did or decided. Each [Code] says which fields it sets.
type Finding struct {
	Code Code `json:"code"`
	// Object is what it is about, and Entry a webhook entry or a key in that.
	Object kube.Ref `json:"object,omitzero"`
	Entry  string   `json:"entry,omitempty"`
	// Other is a second object that plays a part, such as a pod.
	Other      kube.Ref        `json:"other,omitzero"`
	Host       string          `json:"host,omitempty"`
	Names      []string        `json:"names,omitempty"`
	Permission kube.Permission `json:"permission,omitzero"`
	At         time.Time       `json:"at,omitzero"`
	// Causes say why.
	Causes []Finding `json:"causes,omitempty"`

	// The rest is never stored.
	Certs    pki.Certs          `json:"-"`
	Limit    time.Duration      `json:"-"`
	Query    kube.WorkloadQuery `json:"-"`
	Rollout  kube.Progress      `json:"-"`
	Obstacle kube.Obstacle      `json:"-"`
	Targets  []Target           `json:"-"`
	Err      error              `json:"-"`
}

// Found reports whether f is a finding, and not the zero value.
func (f Finding) Found() bool { return f.Code != "" }

func (f Finding) because(causes ...Finding) Finding {
	f.Causes = causes
	return f
}

// Report is what a refresh, a plan or an apply has to say. It is valid beside an error too.
type Report struct {
	// Pending is what is wrong or due. A plan has work as long as there is any.
	Pending  []Finding
	Warnings []Finding
	// Failure, if found, fails an apply whose result is to be stored all the same.
	Failure Finding
}

// pend and warn pass over zero findings.
func (r *Report) pend(findings ...Finding) { r.Pending = append(r.Pending, found(findings)...) }
func (r *Report) warn(findings ...Finding) { r.Warnings = append(r.Warnings, found(findings)...) }

func found(findings []Finding) (kept []Finding) {
	for _, f := range findings {
		if f.Found() {
			kept = append(kept, f)
		}
	}
	return kept
}

// firstOf returns the first finding that is not zero, if there is one.
func firstOf(findings ...Finding) Finding { return append(found(findings), Finding{})[0] }

// findingIf returns f or the zero finding.
func findingIf(condition bool, f Finding) Finding {
	if condition {
		return f
	}
	return Finding{}
}

// Error is a finding that ends an operation.
type Error struct{ Finding }

func (e *Error) Error() string {
	if e.Err != nil {
		return fmt.Sprintf("%s: %s: %v", e.Code, e.Object, e.Err)
	}
	return fmt.Sprintf("%s: %s", e.Code, e.Object)
}

func (e *Error) Unwrap() error { return e.Err }

// fail returns nil for the zero finding.
func fail(f Finding) error {
	if !f.Found() {
		return nil
	}
	return &Error{f}
}

// waitError says why a wait for missing objects ended. Any other error passes through.
func waitError(err error, missing []Finding, limit time.Duration) error {
	switch {
	case errors.Is(err, context.Canceled):
		return fail(Finding{Code: Interrupted})
	case errors.Is(err, context.DeadlineExceeded) && len(missing) > 0:
		return fail(Finding{Code: StillMissing, Limit: limit, Causes: missing})
	}
	return err
}
