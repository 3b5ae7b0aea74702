package pki

import (
	"testing"
	"time"
)

func TestAnAdoptedPairIsTrustedByWhatVerifiesIt(t *testing.T) {
	want, theirs := request(testCA(epoch)), must(First(request(testCA(epoch)), epoch))
	stranger := testCA(epoch).Cert
	for name, c := range map[string]struct{ ca, anchors Certs }{
		"its CA":        {Certs{stranger, theirs.CA.Cert}, Certs{theirs.CA.Cert}},
		"a wrong CA":    {Certs{stranger}, theirs.Chain},
		"no CA, at all": {nil, theirs.Chain},
	} {
		s := Adopt(theirs.Pair, c.ca, want, epoch)
		if s.CertPEM != theirs.CertPEM || s.KeyPEM != theirs.KeyPEM || !s.Bundle().Equal(c.anchors.With(want.CA.Cert)) {
			t.Errorf("%s: the bundle is %s", name, s.Bundle())
		}
		next := renewed(s, request(testCA(epoch)), epoch)
		expectAllMixes(t, s, next)
	}
}

func TestAnAdoptedLeafIsDueAtTheSoonerOfTwoTimes(t *testing.T) {
	want := request(testCA(epoch))
	for name, c := range map[string]struct{ leaf, ca, due time.Duration }{
		"its own":           {30 * day, year, 20*day - backdate/3},
		"as if issued then": {10 * year, 10 * year, 60 * day},
	} {
		theirs := request(must(NewCA("helm", ECDSAP256, c.ca, epoch)))
		theirs.Lifetime.Validity = c.leaf
		found := must(First(theirs, epoch))
		if got := Adopt(found.Pair, found.Bundle(), want, epoch).RenewAt(want.Lifetime); !got.Equal(epoch.Add(c.due)) {
			t.Errorf("%s: due at %s", name, got)
		}
	}
}

func TestAReplacementKeepsBridgesAndPreviousCAs(t *testing.T) {
	first, want := must(First(request(testCA(epoch)), epoch)), request(testCA(epoch))
	second := renewed(first, want, epoch.Add(time.Minute))
	later := epoch.Add(2 * time.Minute)
	third := renewed(must(Inherit(second.Pair, second.Chain, second.Bundle(), want, later)), want, later)
	expectAllMixes(t, first, third)
	if !third.Bundle().Equal(second.Bundle()) || !third.Previous[0].Until.Equal(first.End) || third.KeyPEM == second.KeyPEM {
		t.Errorf("the bundle is %s, kept until %s", third.Bundle(), third.Previous[0].Until)
	}
}
