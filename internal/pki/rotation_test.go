package pki

import (
	"crypto/x509"
	"strings"
	"testing"
)

func TestEveryAlgorithmBridgesToTheNext(t *testing.T) {
	t.Parallel()
	s := must(First(request(testCA(epoch)), epoch))
	for _, algorithm := range []Algorithm{RSA2048, ED25519, RSA3072, ECDSAP384, RSA4096, ECDSAP256} {
		want := request(must(NewCA("test", algorithm, year, epoch)))
		next := renewed(s, want, epoch)
		expectAllMixes(t, s, next)
		s = next
	}
}

func expectAllMixes(t *testing.T, old, next Serving) {
	t.Helper()
	if next.Chain[0].Equal(old.Chain[0]) {
		t.Fatal("no new leaf")
	}
	for _, chain := range []Certs{old.Chain, next.Chain} {
		for _, bundle := range []Certs{old.Bundle(), next.Bundle()} {
			if err := chain.Verify(bundle, testNames.Host(), epoch); err != nil {
				t.Errorf("%s under %s: %v", chain, bundle, err)
			}
		}
	}
}

func TestTheBridgeServesTheLeafsNamesAndNoOthers(t *testing.T) {
	for name, c := range map[string]struct {
		dns, ips []string
		refused  []string
	}{
		"defaults":      {nil, nil, []string{"other.policy.svc", "a.webhook.policy.svc", "a.webhook", "example.com", "10.0.0.1", "::1"}},
		"addresses":     {nil, []string{"10.0.0.1", "fd00::1"}, []string{"10.0.0.2", "fd00::2"}},
		"IPv4 alone":    {nil, []string{"10.0.0.1"}, []string{"::1"}},
		"a wildcard":    {[]string{"*.example.com", "a.example.com"}, nil, []string{"example.com", "example.org"}},
		"nested names":  {[]string{"example.com", "a.example.com"}, nil, []string{"b.a.example.com"}},
		"under our own": {[]string{"*.webhook.policy.svc", "pod-0.webhook"}, nil, []string{"other.policy.svc"}},
	} {
		t.Run(name, func(t *testing.T) {
			want := request(testCA(epoch))
			want.Names.DNS, want.Names.IPs = c.dns, c.ips
			old := must(First(want, epoch))
			want.CA = testCA(epoch)
			next := renewed(old, want, epoch)
			expectAllMixes(t, old, next)
			if bridge := next.Chain[1]; !bridge.NotAfter.Equal(old.Chain[0].NotAfter) || len(bridge.ExtKeyUsage) != 1 {
				t.Errorf("the bridge ends at %s, with the usages %v", bridge.NotAfter, bridge.ExtKeyUsage)
			}
			for _, other := range c.refused {
				rogue := want
				if _, err := ParseIP(other); err == nil {
					rogue.Names.IPs = []string{other}
				} else {
					rogue.Names.DNS = []string{other}
				}
				if chain := must(First(rogue, epoch)).Chain.With(next.Chain[1]); chain.Verify(old.Bundle(), other, epoch) == nil {
					t.Errorf("%s verifies under the old CA", other)
				}
			}
		})
	}
}

func TestTheBundleHoldsTheSignerAndNeverItsIssuers(t *testing.T) {
	root := customCA(nil, epoch, named("root"))
	signer := customCA(&root, epoch, named("signer"))
	s := must(First(request(signer), epoch))
	if !s.Bundle().Equal(Certs{signer.Cert}) || !s.Chain[1:].Equal(Certs{signer.Cert}) {
		t.Errorf("the bundle is %s, and the chain %s", s.Bundle(), s.Chain)
	}
	// The same subject twice is what makes Go leave out the authority key id.
	next := renewed(s, request(customCA(&root, epoch, named("signer"))), epoch)
	expectAllMixes(t, s, next)
	if string(next.Chain[1].AuthorityKeyId) != string(signer.Cert.SubjectKeyId) {
		t.Error("the bridge does not name its issuer's key")
	}
}

func TestFourPreviousCAsAreKeptAndNeverAtTheCostOfTheLeaf(t *testing.T) {
	first := must(First(request(customCA(nil, epoch, pathLenZero)), epoch))
	s := first
	for range 7 {
		s = s.Trust(testCA(epoch), epoch)
	}
	if err := first.Chain.Verify(s.Bundle(), "", epoch); err != nil || len(s.Bundle()) != 5 || s.CertPEM != first.CertPEM {
		t.Errorf("%d CAs; the leaf in service: %v", len(s.Bundle()), err)
	}
}

func TestALeafEndsWithItsCA(t *testing.T) {
	want := request(must(NewCA("short", ECDSAP256, 30*day, epoch)))
	s := must(First(want, epoch))
	if !s.End.Equal(want.CA.Cert.NotAfter) || !s.EndsWithCA() {
		t.Errorf("the leaf ends at %s", s.End)
	}
	if _, err := s.Renew(want, epoch.Add(31*day)); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("issuing from an expired CA: %v", err)
	}
}

func TestACAThatMayNotSignTheNamesIsRefused(t *testing.T) {
	ca := customCA(nil, epoch, func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} })
	if _, err := First(request(ca), epoch); err == nil || !strings.Contains(err.Error(), "may not sign") {
		t.Errorf("got %v", err)
	}
}
