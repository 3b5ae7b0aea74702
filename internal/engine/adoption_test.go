package engine

import (
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

func TestTheFirstRowThatFitsDecidesAboutASecret(t *testing.T) {
	ca, theirCA := testCA(epoch.Add(-year)), testCA(epoch.Add(-year))
	ours, foreign := dataOf(issued(ca, epoch)), dataOf(issued(theirCA, epoch))
	forOthers := func(ca pki.CA, at time.Time) secretData {
		request := certificateSpec(ca).Request
		request.Names.Service = "other"
		return dataOf(must(pki.First(request, at)))
	}
	plain := func(data secretData) *kube.Secret { return secretWith(data, "") }
	marked := func(data secretData) *kube.Secret { return secretWith(data, "earlier") }
	for name, c := range map[string]struct {
		live     *kube.Secret
		existing Existing
		action   Takeover
		reason   Code
	}{
		"no Secret":                     {nil, ExistingAdopt, Fill, SecretIsNew},
		"marked, with this CA":          {marked(ours), ExistingAdopt, Inherit, SecretInherited},
		"marked, with another CA":       {marked(foreign), ExistingAdopt, Adopt, SecretHasPair},
		"marked, for another Service":   {marked(forOthers(ca, epoch)), ExistingAdopt, Refuse, SecretForOthers},
		"this CA, with no mark":         {plain(ours), ExistingAdopt, Adopt, SecretHasPair},
		"from a clock that leads":       {plain(dataOf(issued(theirCA, epoch.Add(time.Hour+time.Minute)))), ExistingAdopt, Adopt, SecretHasPair},
		"for other names":               {plain(forOthers(theirCA, epoch)), ExistingAdopt, Refuse, SecretForOthers},
		"the same, expired":             {plain(forOthers(theirCA, epoch.Add(-100*day))), ExistingAdopt, Refuse, SecretForOthers},
		"expired":                       {plain(dataOf(issued(theirCA, epoch.Add(-100*day)))), ExistingAdopt, Fill, SecretHasNothing},
		"no key":                        {plain(secretData{"tls.crt": foreign["tls.crt"]}), ExistingAdopt, Fill, SecretHasNothing},
		"another key":                   {plain(secretData{"tls.crt": foreign["tls.crt"], "tls.key": ours["tls.key"]}), ExistingAdopt, Fill, SecretHasNothing},
		"junk":                          {plain(secretData{"tls.crt": []byte("a"), "tls.key": []byte("b")}), ExistingAdopt, Fill, SecretHasNothing},
		"nothing":                       {plain(nil), ExistingAdopt, Fill, SecretHasNothing},
		"fail, with no Secret":          {nil, ExistingFail, Fill, SecretIsNew},
		"fail, with an empty one":       {plain(nil), ExistingFail, Refuse, SecretExists},
		"fail, though it is marked":     {marked(ours), ExistingFail, Refuse, SecretExists},
		"replace, over a usable pair":   {plain(foreign), ExistingReplace, Fill, SecretReplaced},
		"replace, over others' names":   {plain(forOthers(theirCA, epoch)), ExistingReplace, Fill, SecretReplaced},
		"replace, over our predecessor": {marked(ours), ExistingReplace, Inherit, SecretInherited},
	} {
		want := certificateSpec(ca)
		want.Existing = c.existing
		if action, reason := DecideTakeover(want, c.live, epoch); action != c.action || reason.Code != c.reason {
			t.Errorf("%s: got %d because %s, want %d because %s", name, action, reason.Code, c.action, c.reason)
		}
	}
}

func TestAnAdoptedPairStaysUntilOneApplyMovesItToANewCA(t *testing.T) {
	theirs := issued(testCA(epoch), epoch)
	for name, cas := range map[string]pki.Certs{
		"its CA":        {testCA(epoch).Cert, theirs.CA.Cert},
		"a wrong CA":    {testCA(epoch).Cert},
		"no CA, at all": nil,
	} {
		t.Run(name, func(t *testing.T) {
			found, want := dataOf(theirs), certificateSpec(testCA(epoch))
			found["ca.crt"] = []byte(cas.PEM())
			s := createCertificate(t, want, found)
			if d := s.decide(want); d.Leaf != Keep || s.Serving.CertPEM != theirs.CertPEM {
				t.Errorf("it is not kept: %s", d.Reason.Code)
			}
			adopted := s.Serving
			s.update(certificateSpec(testCA(epoch)))
			s.expectAllMixes(adopted)
		})
	}
}

func TestAnAdoptedLeafThatLacksAConfiguredNameIsReplaced(t *testing.T) {
	want := certificateSpec(testCA(epoch))
	want.Names.IPs = []string{"10.0.0.1"}
	if d := createCertificate(t, want, dataOf(issued(testCA(epoch), epoch))).decide(want); d.Leaf != Issue || d.Reason.Code != AdoptedLacksNames {
		t.Errorf("got %d because %s", d.Leaf, d.Reason.Code)
	}
}

func TestAReplacementIssuesALeafThatTheOldBundleAccepts(t *testing.T) {
	s := createCertificate(t, certificateSpec(testCA(epoch)), nil)
	first := s.Serving
	s.update(certificateSpec(testCA(epoch)))
	second := s.Serving

	var err error
	if s.Certificate, _, err = s.engine().CreateCertificate(t.Context(), s.Spec); err != nil {
		t.Fatal(err)
	}
	s.expectAllMixes(first)
	if !s.Serving.Bundle().Equal(second.Bundle()) || s.Serving.KeyPEM == second.KeyPEM || !s.Record.Owner.Created {
		t.Errorf("the bundle is %s, and the owner %v", s.Serving.Bundle(), s.Record.Owner)
	}
}
