package pki

import (
	"strings"
	"time"
)

const shortDigits = 12

// Revision says what pods must have loaded, and since when it has been there
// to load. Any string is one; ours are "<RFC 3339 time>/<12 hex digits>".
type Revision string

// NewRevision builds the revision of a fingerprint or digest.
func NewRevision(at time.Time, fingerprint string) Revision {
	return Revision(Timestamp(at) + "/" + fingerprint[:shortDigits])
}

// Time returns the leading time, if there is one.
func (r Revision) Time() (time.Time, bool) {
	lead, _, _ := strings.Cut(string(r), "/")
	at, err := time.Parse(time.RFC3339, lead)
	return at, err == nil
}

// IsFor reports whether r is a revision of this fingerprint or digest.
func (r Revision) IsFor(fingerprint string) bool {
	_, timed := r.Time()
	return timed && r.content() == fingerprint[:shortDigits]
}

// Supersedes reports whether pods that are current for prior must restart for
// r. The same content with an earlier time is no reason: a replaced resource
// gives that when it finds everything in place.
func (r Revision) Supersedes(prior Revision) bool {
	if !r.SameContent(prior) {
		return r != prior
	}
	at, _ := r.Time()
	priorAt, _ := prior.Time()
	return at.After(priorAt)
}

// SameContent reports whether two revisions differ at most in their time.
func (r Revision) SameContent(other Revision) bool {
	_, timed := r.Time()
	_, alsoTimed := other.Time()
	return timed && alsoTimed && r.content() != "" && r.content() == other.content()
}

func (r Revision) content() string {
	_, content, _ := strings.Cut(string(r), "/")
	return content
}
