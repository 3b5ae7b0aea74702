package engine

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// subject is one certificate, in a cluster whose caBundle and pods only the test changes.
type subject struct {
	*memoryCluster
	t *testing.T
	Certificate
}

// createCertificate also gives the caller its bundle. found is what the Secret holds before, if anything.
func createCertificate(t *testing.T, want CertificateSpec, found secretData) *subject {
	t.Helper()
	s := &subject{memoryCluster: newMemoryCluster(), t: t}
	if found != nil {
		s.putSecret(found)
	}
	var err error
	if s.Certificate, _, err = s.engine().CreateCertificate(t.Context(), want); err != nil {
		t.Fatal(err)
	}
	s.putBundle(s.Serving.Bundle())
	return s
}

// decide refreshes first.
func (s *subject) decide(want CertificateSpec) CertificateDecision {
	s.t.Helper()
	c, _, err := s.engine().RefreshCertificate(s.t.Context(), s.Snapshot(), storeCertificate(s.Certificate).restore(s.engine()))
	if err != nil {
		s.t.Fatal(err)
	}
	s.Certificate = c
	return DecideCertificate(c, want)
}

func (s *subject) tryUpdate(want CertificateSpec) (warnings string, err error) {
	s.t.Helper()
	s.decide(want)
	c, out, err := s.engine().UpdateCertificate(s.t.Context(), s.Certificate, want)
	s.Certificate = c
	return textOf(out.Warnings...), err
}

func (s *subject) update(want CertificateSpec) (warnings string) {
	s.t.Helper()
	warnings, err := s.tryUpdate(want)
	if err != nil {
		s.t.Fatal(err)
	}
	return warnings
}

// expectAllMixes wants a new leaf, and that either chain verifies under either bundle.
func (s *subject) expectAllMixes(old pki.Serving) {
	s.t.Helper()
	if s.Serving.Chain[0].Equal(old.Chain[0]) {
		s.t.Fatal("no new leaf")
	}
	for _, chain := range []pki.Certs{old.Chain, s.Serving.Chain} {
		for _, bundle := range []pki.Certs{old.Bundle(), s.Serving.Bundle()} {
			if err := chain.Verify(bundle, testHost, s.clock.Now()); err != nil {
				s.t.Errorf("%s under %s: %v", chain, bundle, err)
			}
		}
	}
}

func TestANewLeafIsIssuedForExactlyTheListedReasons(t *testing.T) {
	base := certificateSpec(testCA(epoch))
	base.Names.DNS = []string{"a.example.com", "b.example.com"}
	type spec = CertificateSpec
	for name, c := range map[string]struct {
		change func(*spec)
		after  time.Duration
		reason report.Code
	}{
		"nothing":           {func(*spec) {}, 60*day - time.Second, ""},
		"order of names":    {func(r *spec) { r.Names.DNS = []string{"b.example.com", "a.example.com", "webhook"} }, 0, ""},
		"empty triggers":    {func(r *spec) { r.Triggers = map[string]string{} }, 0, ""},
		"renew_before":      {func(r *spec) { r.Lifetime.RenewBefore = new(day) }, 88 * day, ""},
		"ca_overlap":        {func(r *spec) { r.Overlap = new(day) }, 0, ""},
		"two thirds gone":   {func(*spec) {}, 60 * day, "renewal-due"},
		"a longer lead":     {func(r *spec) { r.Lifetime.RenewBefore = new(89 * day) }, day, "renewal-due"},
		"expiry":            {func(*spec) {}, 91 * day, "expired"},
		"the CA":            {func(r *spec) { r.CA = testCA(epoch) }, 0, "ca-changed"},
		"an address":        {func(r *spec) { r.Names.IPs = []string{"::1"} }, 0, "names-changed"},
		"the domain":        {func(r *spec) { r.Names.ClusterDomain = "corp" }, 0, "names-changed"},
		"the algorithm":     {func(r *spec) { r.Algorithm = pki.ED25519 }, 0, "algorithm-changed"},
		"the validity":      {func(r *spec) { r.Lifetime.Validity = 91 * day }, 0, "validity-changed"},
		"a trigger's value": {func(r *spec) { r.Triggers = map[string]string{"n": ""} }, 0, "triggers-changed"},
	} {
		t.Run(name, func(t *testing.T) {
			s, want := createCertificate(t, base, nil), base
			c.change(&want)
			s.clock.advance(c.after)
			key, d := s.Serving.KeyPEM, s.decide(want)
			s.update(want)
			if issued := s.Serving.KeyPEM != key; issued != (c.reason != "") || d.Reason.Code != c.reason {
				t.Errorf("new key %t, because %q; want %q", issued, d.Reason.Code, c.reason)
			}
			if again := s.decide(want); again.Leaf != Keep {
				t.Errorf("still owed afterwards: %s", again.Reason.Code)
			}
		})
	}
}

func TestRotationIsStagedWhereNoBridgeCanVerify(t *testing.T) {
	for name, c := range map[string]struct {
		old    pki.CA
		forget bool
	}{
		"no old key":       {testCA(epoch), true},
		"path length 0":    {customCA(epoch, pathLenZero), false},
		"name constraints": {customCA(epoch, func(c *x509.Certificate) { c.ExcludedDNSDomains = []string{"example.com"} }), false},
	} {
		t.Run(name, func(t *testing.T) {
			s, want := createCertificate(t, certificateSpec(c.old), nil), certificateSpec(testCA(epoch))
			if c.forget {
				s.Spec.CA.Key = nil
			}
			want.Names.DNS = []string{"example.com"}
			old := s.Serving
			if got := s.update(want); !strings.Contains(got, "is not replaced yet") || s.Serving.CertPEM != old.CertPEM || !s.Serving.Bundle().Equal(pki.Certs{c.old.Cert, want.CA.Cert}) {
				t.Fatalf("the first apply should keep the leaf and add the CA; it says %v", got)
			}
			want.Overlap = new(time.Duration)
			if got := s.update(want); !strings.Contains(got, "would refuse the new one") || s.Serving.CertPEM != old.CertPEM || len(s.Serving.Previous) != 1 {
				t.Fatalf("a caller that is behind should hold back the leaf, and keep its CA; it says %v", got)
			}
			staged := s.Serving
			s.putBundle(staged.Bundle())
			s.forbidden = []string{"webhookconfigurations"}
			if got := s.update(want); !strings.Contains(got, "unknown whether callers trust") || s.Serving.CertPEM != old.CertPEM {
				t.Fatalf("callers that cannot be listed should hold back the leaf; it says %v", got)
			}
			s.forbidden = nil
			s.update(want)
			s.expectAllMixes(staged)
		})
	}
}

func TestAnUnusableLeafIsReplacedAtOnce(t *testing.T) {
	first := certificateSpec(customCA(epoch, pathLenZero))
	s, moved := createCertificate(t, first, nil), certificateSpec(testCA(epoch))
	moved.Names.Service = "other"
	// Nothing calls the old Service any more.
	delete(s.holders, callerRef)
	if s.update(moved); !s.Serving.Chain.IsFor("other.policy.svc") {
		t.Error("a leaf for another Service was kept")
	}

	s = createCertificate(t, first, nil)
	s.clock.advance(91 * day)
	if got := s.update(certificateSpec(testCA(epoch))); len(got) > 0 || len(s.Serving.Bundle()) != 1 || len(s.Serving.Chain) != 1 {
		t.Errorf("an expired leaf left %d CAs and %d certificates: %v", len(s.Serving.Bundle()), len(s.Serving.Chain), got)
	}
}

// rotatedCertificate has its CA replaced a day after epoch. Its pods are from before.
func rotatedCertificate(t *testing.T, overlap *time.Duration) *subject {
	t.Helper()
	s, want := createCertificate(t, certificateSpec(testCA(epoch)), nil), certificateSpec(testCA(epoch))
	want.Overlap = overlap
	s.clock.advance(day)
	s.update(want)
	s.putBundle(s.Serving.Bundle())
	return s
}

func (s *subject) restartPods() {
	s.clock.advance(2 * time.Second)
	for i := range s.pods {
		s.evict(i)
	}
}

func TestAPreviousCALeavesWhenNoPodCanNeedIt(t *testing.T) {
	replaced, oldPods, newPods := epoch.Add(day), func(*subject) {}, (*subject).restartPods
	unseen := func(s *subject) { s.restartPods(); s.forbidden = []string{"pods"} }
	for name, c := range map[string]struct {
		overlap         *time.Duration
		at              time.Time
		pods            func(*subject)
		retire, blocked int
	}{
		"by default it stays":       {nil, epoch.Add(90 * day), newPods, 0, 0},
		"until its leaf expires":    {nil, epoch.Add(90*day + time.Second), oldPods, 1, 0},
		"within the overlap":        {new(day), replaced.Add(day - time.Second), newPods, 0, 0},
		"after it":                  {new(day), replaced.Add(day), newPods, 1, 0},
		"not under an old pod":      {new(day), replaced.Add(day), oldPods, 0, 1},
		"nor under unseen ones":     {new(day), replaced.Add(day), unseen, 0, 1},
		"zero, with our clock slow": {new(time.Duration), replaced.Add(-time.Minute), newPods, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := rotatedCertificate(t, c.overlap)
			c.pods(s)
			s.clock.advance(c.at.Sub(s.clock.Now()))
			if d := s.decide(s.Spec); len(d.Retire) != c.retire || len(d.Blocked) != c.blocked {
				t.Errorf("%d retire and %d are blocked: %v", len(d.Retire), len(d.Blocked), d.Blocked)
			}
		})
	}
}

func TestRetiringACALeavesItsBridgeUntilTheNextLeaf(t *testing.T) {
	s := rotatedCertificate(t, new(time.Duration))
	s.restartPods()
	bridged, want := s.Serving.CertPEM, s.Spec
	if s.update(want); len(s.Serving.Bundle()) != 1 || s.Serving.CertPEM != bridged {
		t.Error("retiring should shrink the bundle and leave tls.crt alone")
	}
	want.Triggers = map[string]string{"n": "1"}
	if s.update(want); len(s.Serving.Chain) != 1 {
		t.Error("the spent bridge outlived the next leaf")
	}
}

func TestFourPreviousCAsAreKeptWhileACallerIsBehind(t *testing.T) {
	s := createCertificate(t, certificateSpec(customCA(epoch, pathLenZero)), nil)
	first := s.Serving
	for range 7 {
		s.update(certificateSpec(testCA(epoch)))
	}
	if err := first.Chain.Verify(s.Serving.Bundle(), "", epoch); err != nil || len(s.Serving.Bundle()) != 5 || s.Serving.CertPEM != first.CertPEM {
		t.Errorf("%d CAs; the leaf in service: %v", len(s.Serving.Bundle()), err)
	}
}

func TestALeafThatEndsWithItsCAIsNotRenewed(t *testing.T) {
	want := certificateSpec(must(pki.NewCA("short", pki.ECDSAP256, 30*day, epoch)))
	s := createCertificate(t, want, nil)
	s.clock.advance(29 * day)
	if d := s.decide(want); d.Leaf != Keep {
		t.Errorf("it is renewed to no gain: %s", d.Reason.Code)
	}
	s.clock.advance(2 * day)
	if _, err := s.tryUpdate(want); codeOf(err) != "signing-failed" || !strings.Contains(err.Error(), "expired") {
		t.Errorf("issuing from an expired CA: %v", err)
	}
}
