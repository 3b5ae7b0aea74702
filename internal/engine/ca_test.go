package engine

import (
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

func createCA(t *testing.T, spec CASpec, now time.Time) CA {
	t.Helper()
	ca, _, err := Engine{Clock: &fakeClock{now: now}}.CreateCA(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

func TestANewCAIsMadeForExactlyTheListedReasons(t *testing.T) {
	base := caSpec()
	base.Lifetime.Validity = 90 * day
	ca := createCA(t, base, epoch)
	for name, c := range map[string]struct {
		change func(*CASpec)
		after  time.Duration
		reason report.Code
	}{
		"nothing":               {func(*CASpec) {}, 60*day - time.Second, ""},
		"empty triggers":        {func(s *CASpec) { s.Triggers = map[string]string{} }, 0, ""},
		"a shorter lead":        {func(s *CASpec) { s.Lifetime.RenewBefore = new(day) }, 88 * day, ""},
		"its Secret":            {func(s *CASpec) { s.Secret = secretRef }, 0, ""},
		"two thirds gone":       {func(*CASpec) {}, 60 * day, "ca-due"},
		"a longer lead":         {func(s *CASpec) { s.Lifetime.RenewBefore = new(89 * day) }, day, "ca-due"},
		"expiry":                {func(*CASpec) {}, 91 * day, "ca-due"},
		"a clock that was fast": {func(*CASpec) {}, -8 * time.Hour, "ca-not-yet-valid"},
		"the name":              {func(s *CASpec) { s.CommonName = "other" }, 0, "names-changed"},
		"the algorithm":         {func(s *CASpec) { s.Algorithm = pki.ED25519 }, 0, "algorithm-changed"},
		"the validity":          {func(s *CASpec) { s.Lifetime.Validity = 91 * day }, 0, "validity-changed"},
		"a trigger's value":     {func(s *CASpec) { s.Triggers = map[string]string{"n": ""} }, 0, "triggers-changed"},
	} {
		want := base
		c.change(&want)
		ca.Record.SeenAt = epoch.Add(c.after)
		if got := DecideCA(ca, want).Code; got != c.reason {
			t.Errorf("%s: got %q, want %q", name, got, c.reason)
		}
	}
}

func TestACAsSecretIsWrittenAdoptedOrRefused(t *testing.T) {
	pairOf := func(ca CA) secretData { return secretData{"tls.crt": []byte(ca.CertPEM), "tls.key": []byte(ca.KeyPEM)} }
	ca, other, expired := createCA(t, caSpec(), epoch), createCA(t, caSpec(), epoch), createCA(t, caSpec(), epoch.Add(-11*year))
	moved := ca
	ca.Spec.Secret, moved.Spec.Secret = secretRef, kube.SecretRef(namespace, "earlier")
	junk := secretData{"tls.crt": []byte("a")}
	rotated := ca
	rotated.Record.Former = other.Chain.Fingerprints()
	for name, c := range map[string]struct {
		prior  *CA
		live   *kube.Secret
		reason report.Code
	}{
		"create, with no Secret":       {nil, nil, ""},
		"create, with empty values":    {nil, secretWith(secretData{"tls.crt": {}}, ""), ""},
		"create, after a lost reply":   {nil, secretWith(pairOf(ca), ca.Record.Owner.mark()), ""},
		"create, with a CA":            {nil, secretWith(pairOf(other), ""), "ca-adopted"},
		"create, with a marked CA":     {nil, secretWith(pairOf(other), other.Record.Owner.mark()), "ca-adopted"},
		"create, with an expired CA":   {nil, secretWith(pairOf(expired), ""), "ca-secret-unusable"},
		"create, with a leaf":          {nil, secretWith(dataOf(issued(testCA(epoch), epoch)), ""), "ca-secret-unusable"},
		"create, with another key":     {nil, secretWith(secretData{"tls.crt": []byte(other.CertPEM), "tls.key": []byte(ca.KeyPEM)}, ""), "ca-secret-unusable"},
		"create, with other data":      {nil, secretWith(secretData{"password": []byte("a")}, ""), "ca-secret-unusable"},
		"update, with no Secret":       {&ca, nil, ""},
		"update, over junk":            {&ca, secretWith(junk, ""), ""},
		"update, over another CA":      {&ca, secretWith(pairOf(other), ca.Record.Owner.mark()), "ca-secret-has-other"},
		"update, over its earlier CA":  {&rotated, secretWith(pairOf(other), ca.Record.Owner.mark()), ""},
		"update, over an expired CA":   {&ca, secretWith(pairOf(expired), ""), "ca-secret-occupied"},
		"update, over a lone key":      {&ca, secretWith(secretData{"tls.key": []byte(other.KeyPEM)}, ""), "ca-secret-occupied"},
		"a move, to no Secret":         {&moved, nil, ""},
		"a move, to a copy of this CA": {&moved, secretWith(pairOf(ca), ""), ""},
		"a move, to another CA":        {&moved, secretWith(pairOf(other), ""), "ca-secret-occupied"},
		"a move back, to another CA":   {&moved, secretWith(pairOf(other), ca.Record.Owner.mark()), "ca-secret-occupied"},
		"a move, to junk":              {&moved, secretWith(junk, ""), "ca-secret-occupied"},
	} {
		adopts, err := decideCASecret(ca, c.prior, parsed(c.live), epoch)
		got := codeOf(err)
		if adopts {
			got = "ca-adopted"
		}
		if got != c.reason {
			t.Errorf("%s: got %q, want %q", name, got, c.reason)
		}
	}
}
