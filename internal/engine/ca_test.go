package engine

import (
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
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
		reason Code
	}{
		"nothing":           {func(*CASpec) {}, 60*day - time.Second, ""},
		"empty triggers":    {func(s *CASpec) { s.Triggers = map[string]string{} }, 0, ""},
		"a shorter lead":    {func(s *CASpec) { s.Lifetime.RenewBefore = new(day) }, 88 * day, ""},
		"its Secret":        {func(s *CASpec) { s.Secret = secretRef }, 0, ""},
		"two thirds gone":   {func(*CASpec) {}, 60 * day, CADue},
		"a longer lead":     {func(s *CASpec) { s.Lifetime.RenewBefore = new(89 * day) }, day, CADue},
		"expiry":            {func(*CASpec) {}, 91 * day, CADue},
		"the name":          {func(s *CASpec) { s.CommonName = "other" }, 0, NamesChanged},
		"the algorithm":     {func(s *CASpec) { s.Algorithm = pki.ED25519 }, 0, AlgorithmChanged},
		"the validity":      {func(s *CASpec) { s.Lifetime.Validity = 91 * day }, 0, ValidityChanged},
		"a trigger's value": {func(s *CASpec) { s.Triggers = map[string]string{"n": ""} }, 0, TriggersChanged},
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
	for name, c := range map[string]struct {
		prior  *CA
		live   *kube.Secret
		reason Code
	}{
		"create, with no Secret":       {nil, nil, ""},
		"create, with empty values":    {nil, secretWith(secretData{"tls.crt": {}}, ""), ""},
		"create, after a lost reply":   {nil, secretWith(pairOf(ca), ca.Record.Owner.mark()), ""},
		"create, with a CA":            {nil, secretWith(pairOf(other), ""), CAAdopted},
		"create, with a marked CA":     {nil, secretWith(pairOf(other), other.Record.Owner.mark()), CAAdopted},
		"create, with an expired CA":   {nil, secretWith(pairOf(expired), ""), CASecretUnusable},
		"create, with a leaf":          {nil, secretWith(dataOf(issued(testCA(epoch), epoch)), ""), CASecretUnusable},
		"create, with another key":     {nil, secretWith(secretData{"tls.crt": []byte(other.CertPEM), "tls.key": []byte(ca.KeyPEM)}, ""), CASecretUnusable},
		"create, with other data":      {nil, secretWith(secretData{"password": []byte("a")}, ""), CASecretUnusable},
		"update, with no Secret":       {&ca, nil, ""},
		"update, over junk":            {&ca, secretWith(junk, ""), ""},
		"a move, to no Secret":         {&moved, nil, ""},
		"a move, to a copy of this CA": {&moved, secretWith(pairOf(ca), ""), ""},
		"a move, to another CA":        {&moved, secretWith(pairOf(other), ""), CASecretOccupied},
		"a move, to junk":              {&moved, secretWith(junk, ""), CASecretOccupied},
	} {
		adopted, reason := decideCASecret(ca, c.prior, c.live, epoch)
		if reason.Code != c.reason || (adopted != nil) != (c.reason == CAAdopted) || adopted != nil && adopted.KeyPEM != other.KeyPEM {
			t.Errorf("%s: adopted %t because %q, want %q", name, adopted != nil, reason.Code, c.reason)
		}
	}
}
