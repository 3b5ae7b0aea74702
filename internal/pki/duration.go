package pki

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
	// maxDuration keeps sums of durations well inside time.Duration's 292 years.
	maxDuration = 100 * year
)

var (
	durationTerm  = regexp.MustCompile(`(\d+\.?\d*|\.\d+)([a-zµμ]+) *`)
	calendarUnits = map[string]time.Duration{"d": day, "w": 7 * day, "y": year}
)

// ParseDuration reads a Go duration that may also use d, w and y (365 days).
func ParseDuration(text string) (time.Duration, error) {
	malformed := fmt.Errorf("%q is not a duration; write numbers with the units y, w, d, h, m or s, such as 90d, "+
		"2160h or 1d12h", text)
	terms := strings.TrimSpace(text)
	if terms == "0" {
		return 0, nil
	}
	if terms == "" || durationTerm.ReplaceAllString(terms, "") != "" {
		return 0, malformed
	}
	var total time.Duration
	for _, term := range durationTerm.FindAllStringSubmatch(terms, -1) {
		unit, hours := term[2], int64(1)
		if length, ok := calendarUnits[unit]; ok {
			unit, hours = "h", int64(length/time.Hour)
		}
		part, err := time.ParseDuration(term[1] + unit)
		if err != nil {
			return 0, malformed
		}
		if int64(part) > int64(maxDuration-total)/hours {
			return 0, fmt.Errorf("%q is over the limit of 100 years; use a shorter duration", text)
		}
		total += time.Duration(int64(part) * hours)
	}
	return total, nil
}

// Lifetime is how long a certificate lasts, and how early it is renewed.
type Lifetime struct {
	Validity time.Duration
	// RenewBefore is nil for a third of the time from issuance to expiry.
	RenewBefore *time.Duration
}

// RenewAt is when a certificate with these dates is due.
func (l Lifetime) RenewAt(issued, end time.Time) time.Time {
	lead := end.Sub(issued) / 3
	if l.RenewBefore != nil {
		lead = *l.RenewBefore
	}
	return end.Add(-lead).Truncate(time.Second)
}

// Timestamp is how every time is shown: RFC 3339 in UTC.
func Timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
