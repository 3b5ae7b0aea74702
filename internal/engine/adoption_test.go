package engine

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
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
		reason   report.Code
	}{
		"no Secret":                     {nil, ExistingAdopt, Fill, "secret-is-new"},
		"marked, with this CA":          {marked(ours), ExistingAdopt, Inherit, "secret-inherited"},
		"marked, with another CA":       {marked(foreign), ExistingAdopt, Adopt, "secret-has-pair"},
		"marked, for another Service":   {marked(forOthers(ca, epoch)), ExistingAdopt, Refuse, "secret-for-others"},
		"this CA, with no mark":         {plain(ours), ExistingAdopt, Adopt, "secret-has-pair"},
		"from a clock that leads":       {plain(dataOf(issued(theirCA, epoch.Add(time.Hour+time.Minute)))), ExistingAdopt, Adopt, "secret-has-pair"},
		"for other names":               {plain(forOthers(theirCA, epoch)), ExistingAdopt, Refuse, "secret-for-others"},
		"the same, expired":             {plain(forOthers(theirCA, epoch.Add(-100*day))), ExistingAdopt, Refuse, "secret-for-others"},
		"expired":                       {plain(dataOf(issued(theirCA, epoch.Add(-100*day)))), ExistingAdopt, Fill, "secret-has-nothing"},
		"no key":                        {plain(secretData{"tls.crt": foreign["tls.crt"]}), ExistingAdopt, Fill, "secret-has-nothing"},
		"another key":                   {plain(secretData{"tls.crt": foreign["tls.crt"], "tls.key": ours["tls.key"]}), ExistingAdopt, Fill, "secret-has-nothing"},
		"junk":                          {plain(secretData{"tls.crt": []byte("a"), "tls.key": []byte("b")}), ExistingAdopt, Fill, "secret-has-nothing"},
		"nothing":                       {plain(nil), ExistingAdopt, Fill, "secret-has-nothing"},
		"fail, with no Secret":          {nil, ExistingFail, Fill, "secret-is-new"},
		"fail, with an empty one":       {plain(nil), ExistingFail, Refuse, "secret-exists"},
		"fail, though it is marked":     {marked(ours), ExistingFail, Refuse, "secret-exists"},
		"replace, over a usable pair":   {plain(foreign), ExistingReplace, Fill, "secret-replaced"},
		"replace, over others' names":   {plain(forOthers(theirCA, epoch)), ExistingReplace, Fill, "secret-replaced"},
		"replace, over our predecessor": {marked(ours), ExistingReplace, Inherit, "secret-inherited"},
	} {
		want := certificateSpec(ca)
		want.Existing = c.existing
		if action, reason := DecideTakeover(want, parsed(c.live), epoch); action != c.action || reason.Code != c.reason {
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
	if d := createCertificate(t, want, dataOf(issued(testCA(epoch), epoch))).decide(want); d.Leaf != Issue || d.Reason.Code != "adopted-lacks-names" {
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

func TestTheWebhookReplacesAnAdoptedPairThatIsDueInItsFirstApplyAndSaysSo(t *testing.T) {
	for age, want := range map[time.Duration]string{day: "stays in service", 70 * day: "is replaced once"} {
		w := newWorld(oneResource{}, history{Adopts: true})
		w.clock.advance(age)
		said := textOf(must(w.engine().PreviewWebhook(t.Context(), w.Snapshot(), w.ours.config.webhook()))...)
		if err := w.applyUndisturbed(); err != nil {
			t.Fatal(err)
		}
		stays := w.served()[0].SameLeaf(w.chart.Chain)
		if !strings.Contains(said, want) || stays != (age == day) || stays == strings.Contains(said, "restart once") {
			t.Errorf("after %s the pair stays %t, and the plan says: %s", age, stays, said)
		}
	}
}

func TestPodsThatCannotBeAskedAreRestartedOntoAPairThatWasRestoredByHand(t *testing.T) {
	for driver, made := range allDrivers {
		w := newWorld(made, history{})
		must(0, w.applyUndisturbed())
		w.probingOff, w.ours.state = true, state{}
		for _, s := range []step{{Kind: "chart"}, {Kind: "restore Secret"}} {
			w.clock.advance(time.Minute)
			w.happen(s)
		}
		err := errors.Join(w.applyUndisturbed(), w.targetFault())
		if err != nil || !w.served()[0].Equal(w.mountable()) {
			t.Errorf("with %s, a pod serves %s: %v", driver, w.served()[0], err)
		}
	}
}
