package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"strings"
	"testing"
	"time"
)

var goodDurations = map[string]time.Duration{
	"90d": 90 * day, "2160h": 90 * day, "1y": 365 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, " 1d 12h ": 36 * time.Hour,
	"2w": 14 * day, "0s": 0, "0": 0, "1m30s": 90 * time.Second, "500ms": time.Second / 2, "100y": maxDuration,
}

var badDurations = map[string]string{
	"": "not a duration", "90": "not a duration", "d": "not a duration", "-1d": "not a duration", "1mo": "not a duration",
	"90 days": "not a duration", "1M": "not a duration", "1d12": "not a duration", "1 2h": "not a duration", "1,5d": "not a duration",
	"101y": "limit", "100y1s": "limit", "999999d": "limit", "99999999999999999999d": "not a duration",
}

func TestDurations(t *testing.T) {
	for text, want := range goodDurations {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range badDurations {
		if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzDuration(f *testing.F) {
	for text := range goodDurations {
		f.Add(text)
	}
	for text := range badDurations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if again, err := ParseDuration(d.String()); d < 0 || d > maxDuration || again != d {
			t.Fatalf("%q gives %s, and that %s, %v", text, d, again, err)
		}
		if standard, err := time.ParseDuration(text); err == nil && standard != d {
			t.Fatalf("%q gives %s, but %s in Go", text, d, standard)
		}
	})
}

func TestNamesAndAlgorithms(t *testing.T) {
	algorithm := func(text string) (string, error) { a, err := ParseAlgorithm(text); return string(a), err }
	for _, c := range []struct {
		read       func(string) (string, error)
		text, want string
	}{
		{ParseDNSName, "Hooks.Example.COM.", "hooks.example.com"},
		{ParseDNSName, "*.example.com", "*.example.com"},
		{ParseDNSName, "localhost", "localhost"},
		{ParseDNSName, "a.*.example.com", ""},
		{ParseDNSName, "*", ""},
		{ParseDNSName, "https://example.com", ""},
		{ParseDNSName, "example.com:443", ""},
		{ParseDNSName, "a..b", ""},
		{ParseDNSName, "10.0.0.1", ""},
		{ParseDNSName, strings.Repeat("a", 64) + ".com", ""},
		{ParseIP, "FD00:0:0::0001", "fd00::1"},
		{ParseIP, "[::1]", "::1"},
		{ParseIP, "::ffff:10.0.0.1", "10.0.0.1"},
		{ParseIP, "10.0.0.0/8", ""},
		{ParseIP, "fe80::1%eth0", ""},
		{algorithm, "ecdsa-p384", "ECDSA-P384"},
		{algorithm, "Ed25519", "ED25519"},
		{algorithm, "RSA-1024", ""},
	} {
		if got, err := c.read(c.text); err == nil && got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%q: got %q, %v; want %q", c.text, got, err, c.want)
		}
	}
}

func TestOnlyNewContentOrALaterTimeSupersedes(t *testing.T) {
	const early, late = "2030-01-01T00:00:00Z", "2030-01-01T00:00:01Z"
	for _, c := range []struct {
		next, prior Revision
		want        bool
	}{
		{early + "/aaaaaaaaaaaa", early + "/aaaaaaaaaaaa", false},
		{late + "/aaaaaaaaaaaa", early + "/aaaaaaaaaaaa", true},
		{early + "/aaaaaaaaaaaa", late + "/aaaaaaaaaaaa", false},
		{early + "/bbbbbbbbbbbb", late + "/aaaaaaaaaaaa", true},
		{early, late, true},
		{"v2", "v1", true},
		{"v1", "v1", false},
		{early + "/aaaaaaaaaaaa", "", true},
	} {
		if got := c.next.Supersedes(c.prior); got != c.want {
			t.Errorf("%q after %q: got %t", c.next, c.prior, got)
		}
	}
}

func FuzzRevision(f *testing.F) {
	for _, seed := range []string{"2030-01-01T00:00:00Z/0123456789ab", "2030-01-01T02:00:00+02:00", "2030-13-01T00:00:00Z/x", "/", "v1", ""} {
		f.Add(seed, "2030-01-01T00:00:01Z/0123456789ab")
	}
	const fingerprint = "0123456789abcdef"
	f.Fuzz(func(t *testing.T, a, b string) {
		r, other := Revision(a), Revision(b)
		if r.Supersedes(r) {
			t.Fatalf("%q supersedes itself, and would restart for ever", r)
		}
		if r.IsFor(fingerprint) && other.IsFor(fingerprint) && r.Supersedes(other) && other.Supersedes(r) {
			t.Fatalf("%q and %q supersede each other", r, other)
		}
		if at, ok := r.Time(); ok && at.UTC().Year() >= 0 && at.UTC().Year() <= 9999 {
			made := NewRevision(at, fingerprint)
			if again, ok := made.Time(); !ok || !again.Equal(at.Truncate(time.Second)) || !made.IsFor(fingerprint) {
				t.Fatalf("%q does not survive a round trip: %q", r, made)
			}
		}
	})
}

func TestACertificateWithNoSubjectIsDescribedByItsFirstName(t *testing.T) {
	hosts := []string{"webhook.policy.svc", "webhook"}
	for want, cert := range map[string]*x509.Certificate{
		"'chart' (":              {Subject: pkix.Name{CommonName: "chart"}, DNSNames: hosts},
		"'O=company' (":          {Subject: pkix.Name{Organization: []string{"company"}}, DNSNames: hosts},
		"'webhook.policy.svc' (": {DNSNames: hosts},
		"'10.0.0.1' (":           {IPAddresses: []net.IP{net.ParseIP("10.0.0.1")}},
	} {
		if got := Describe(cert); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want it to start with %s", got, want)
		}
	}
}
