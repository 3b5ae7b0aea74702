// Package report puts what the provider finds into words, for Terraform and for the command line alike.
//
// Each message is a function whose arguments are the facts that it needs. It returns a [Finding], or a
// [Reason] if it is only the "because" of another message. No text leaves this package without
// passing through [Redact].
package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// Code says what kind of message it is. Records and scripts keep codes, so none changes its meaning.
type Code string

// Finding is one thing that was found, done or decided.
type Finding struct {
	Code Code
	// Summary heads a warning or an error. It may be empty.
	Summary string
	// Text has no final full stop, so that it can be part of a longer sentence.
	Text string
	// Object is where a fault of a webhook lies. Other findings have none.
	Object kube.Ref
}

func (f Finding) String() string { return f.Text }

func say(code Code, format string, args ...any) Finding {
	return Finding{Code: code, Text: Redact(fmt.Sprintf(format, args...))}
}

func (f Finding) titled(summary string) Finding {
	f.Summary = Redact(summary)
	return f
}

func (f Finding) about(object kube.Ref) Finding {
	f.Object = object
	return f
}

// Reason says why something is due, or has to wait. Records store it. The zero value is no reason.
type Reason struct {
	Code Code   `json:"code"`
	Text string `json:"text,omitempty"`
}

// Given reports whether there is a reason.
func (r Reason) Given() bool { return r.Code != "" }

// String falls back on the code, which is all that an earlier release stored.
func (r Reason) String() string {
	if r.Text == "" && r.Given() {
		words := strings.ReplaceAll(string(r.Code), "-", " ")
		return fmt.Sprintf("an earlier release noted %q, and a refresh will say more", words)
	}
	return r.Text
}

func because(code Code, format string, args ...any) Reason {
	return Reason{code, say(code, format, args...).Text}
}

// Reason makes a finding the reason for something else.
func (f Finding) Reason() Reason { return Reason{f.Code, f.Text} }

// Report is what a refresh, a plan or an apply has to say. It is valid beside an error too.
type Report struct {
	// Pending is what is wrong or due. A plan has work as long as there is any.
	Pending  []Finding
	Warnings []Finding
	// Failure fails an apply whose result is to be stored all the same.
	Failure error
}

// Failed reports whether the apply has a failure to show.
func (r *Report) Failed() bool { return r.Failure != nil }

// Pend adds to what is pending.
func (r *Report) Pend(findings ...Finding) { r.Pending = append(r.Pending, findings...) }

// Warn adds warnings.
func (r *Report) Warn(findings ...Finding) { r.Warnings = append(r.Warnings, findings...) }

// Add takes over all that another report has.
func (r *Report) Add(other Report) {
	r.Pend(other.Pending...)
	r.Warn(other.Warnings...)
	r.Failure = errors.Join(r.Failure, other.Failure)
}

// Error is a finding that ends an operation.
type Error struct{ Finding }

func (e *Error) Error() string { return e.Text }

// Err makes the finding an error.
func (f Finding) Err() error { return &Error{f} }

// Texts returns each finding's text.
func Texts(findings []Finding) []string {
	texts := make([]string, len(findings))
	for i, f := range findings {
		texts[i] = f.Text
	}
	return texts
}

// Distinct keeps the first of the findings that share a text, so that one fault is one entry.
func Distinct(findings []Finding) []Finding {
	listed := map[string]bool{}
	return slices.DeleteFunc(findings, func(f Finding) bool {
		repeated := listed[f.Text]
		listed[f.Text] = true
		return repeated
	})
}

func joined(findings []Finding) string { return strings.Join(Texts(findings), "; ") }

func listed(names []string) string { return strings.Join(names, ", ") }

func refs(objects []kube.Ref) string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.String()
	}
	return listed(names)
}

// prefixed is empty if text is.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// Place is an object, or one webhook entry or data key in it.
type Place struct {
	Object kube.Ref
	Entry  string
}

func (p Place) String() string {
	switch {
	case p.Entry == "":
		return p.Object.String()
	case p.Object.Kind == "ConfigMap" || p.Object.Kind == "Secret":
		return fmt.Sprintf("%s (key %s)", p.Object, p.Entry)
	}
	return fmt.Sprintf("%s (webhook %s)", p.Object, p.Entry)
}
