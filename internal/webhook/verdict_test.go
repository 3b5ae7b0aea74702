package webhook

import (
	"testing"
	"time"
)

// verdictCase has one caller. pod is the one that the verdict must blame, if any.
type verdictCase struct {
	name   string
	caller Caller
	want   Reason
	pod    string
}

// expectVerdicts judges each caller while the Secret holds the old leaf.
func expectVerdicts(t *testing.T, broken, unknown bool, cases []verdictCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			v := observed(holding(oldLeaf), c.caller).Verdicts(now)[0]
			if v.Reason != c.want || v.Endpoint.Pod.Name != c.pod {
				t.Errorf("got reason %d about pod %q, want %d about %q", v.Reason, v.Endpoint.Pod.Name, c.want, c.pod)
			}
			if v.Broken() != broken || v.Unknown() != unknown {
				t.Errorf("Broken is %t and Unknown is %t", v.Broken(), v.Unknown())
			}
			if (v.Err != nil) != (c.want == ChainRefused) {
				t.Errorf("the error is %v", v.Err)
			}
		})
	}
}

func TestACallerWorksIfItsBundleVerifiesWhatEveryEndpointServes(t *testing.T) {
	published := serves(oldLeaf)
	published.Pod.Ready = false
	expectVerdicts(t, false, false, []verdictCase{
		{name: "one pod, under a trusted CA", caller: caller(oldCA, serves(oldLeaf))},
		{name: "two pods under two trusted CAs", caller: caller(bothCAs, serves(oldLeaf), serves(newLeaf))},
		{name: "a bridge leads to the trusted CA", caller: caller(oldCA, serves(bridgedLeaf))},
		{name: "the pod's answer counts, and not its Secret", caller: caller(chartCA, serves(chartLeaf))},
		{name: "a pod that was not asked is judged by its Secret", caller: caller(oldCA, silent(ProbingOff))},
		{name: "so is one that we may not ask", caller: caller(oldCA, silent(Forbidden))},
		{
			name:   "a failed port-forward is not the pod's fault",
			caller: caller(oldCA, serves(oldLeaf), silent(Unreachable)),
		},
		{name: "a sample speaks for the other pods", caller: caller(chartCA, serves(chartLeaf), silent(NotSampled))},
		{
			name:   "a pod that is not ready takes no call",
			caller: caller(oldCA, serves(oldLeaf), serves(chartLeaf).unready()),
		},
		{name: "unless the Service publishes it", caller: caller(oldCA, published)},
		{name: "one that skips verification needs no bundle", caller: caller(nil, serves(expiredLeaf)).unverified()},
		{name: "nor a known chain", caller: caller(nil, silent(ProbingOff).loading(nil)).unverified()},
		{name: "an assumed caller has no bundle to judge", caller: assumed(serves(chartLeaf))},
	})
}

func TestACallerIsBrokenIfWeCanSeeACallFail(t *testing.T) {
	expectVerdicts(t, true, false, []verdictCase{
		{"no Service", caller(oldCA).via(NoService), ServiceMissing, ""},
		{"the Service lacks the called port", caller(oldCA).via(NoPort), PortMissing, ""},
		{"no pod, or none with the target port", caller(oldCA), NoEndpoint, ""},
		{"no ready pod", caller(oldCA, serves(oldLeaf).unready()), NoEndpoint, ""},
		{"no pod for an assumed caller", assumed(), NoEndpoint, ""},
		{"no pod for one that skips verification", caller(nil).unverified(), NoEndpoint, ""},
		{"the first fault on the way is the reason", caller(nil).via(NoService).unavailable(), ServiceMissing, ""},

		{"no caBundle", caller(nil, serves(oldLeaf)), BundleEmpty, ""},
		{"no caBundle, whoever answers", caller(nil).via(RouteHidden), BundleEmpty, ""},
		{"another CA", caller(newCA, serves(oldLeaf)), ChainRefused, "a"},
		{"another name", caller(oldCA, serves(renamedLeaf)), ChainRefused, "a"},
		{"an expired leaf", caller(oldCA, serves(expiredLeaf)), ChainRefused, "a"},
		{"one pod of three", caller(oldCA, serves(oldLeaf), serves(oldLeaf), serves(newLeaf)), ChainRefused, "c"},
		{"one pod lacks the bridge", caller(oldCA, serves(bridgedLeaf), serves(newLeaf)), ChainRefused, "b"},
		{"the Secret of a pod that was not asked", caller(newCA, silent(ProbingOff)), ChainRefused, "a"},

		{"plain HTTP", caller(oldCA, silent(NotTLS)), EndpointNotTLS, "a"},
		{"plain HTTP, with verification off", caller(nil, silent(NotTLS)).unverified(), EndpointNotTLS, "a"},
		{"one port closed and one open", caller(oldCA, silent(PortClosed), serves(oldLeaf)), EndpointClosed, "a"},

		{
			"an APIService that is not Available",
			caller(oldCA, serves(oldLeaf)).unavailable(), APIServiceUnavailable, "",
		},
		{"the same, whoever answers", caller(oldCA).via(ExternalName).unavailable(), APIServiceUnavailable, ""},
		{"a cause says more than that", caller(newCA, serves(oldLeaf)).unavailable(), ChainRefused, "a"},
	})
}

func TestACallerIsUnknownIfWeCannotSeeWhoAnswers(t *testing.T) {
	expectVerdicts(t, false, true, []verdictCase{
		{"a URL", caller(oldCA, serves(oldLeaf)).via(ByURL), ServerUnseen, ""},
		{"a URL with no bundle trusts public roots", caller(nil, serves(oldLeaf)).via(ByURL), ServerUnseen, ""},
		{"an ExternalName Service", caller(oldCA).via(ExternalName), ServerUnseen, ""},
		{"the same, with no bundle", caller(nil).via(ExternalName), ServerUnseen, ""},
		{"a Service with no selector", caller(oldCA).via(NoSelector), ServerUnseen, ""},
		{"a headless Service", caller(oldCA, serves(oldLeaf)).via(Headless), ServerUnseen, ""},
		{"the API server itself", caller(nil).via(ToAPIServer), ServerUnseen, ""},
		{"our Secret does not stand in for the API server", caller(chartCA).via(ToAPIServer), ServerUnseen, ""},
		{"a missing permission", caller(oldCA).via(RouteHidden), ServerUnseen, ""},
		{"all ports closed to a port-forward", caller(oldCA, silent(PortClosed), silent(PortClosed)), AllClosed, "b"},
		{"a pod with no answer and no Secret", caller(oldCA, silent(ProbingOff).loading(nil)), ChainUnseen, "a"},
	})
}

func TestOurPodsOrOurSecretStandInForAnUnknownServer(t *testing.T) {
	expectVerdicts(t, true, false, []verdictCase{
		{"a URL that distrusts the pods", caller(oldCA, serves(chartLeaf)).via(ByURL), ChainRefused, "a"},
		{
			"a URL whose host the leaf lacks",
			caller(oldCA, serves(issue(oldSigner, host))).via(ByURL), ChainRefused, "a",
		},
		{"a headless Service", caller(newCA, serves(oldLeaf)).via(Headless), ChainRefused, "a"},
		{"closed ports, and a distrusted Secret", caller(newCA, silent(PortClosed)), ChainRefused, "a"},
		{"hidden pods, and a distrusted Secret", caller(newCA).via(RouteHidden), ChainRefused, ""},
	})
}

func TestEachCallerGetsItsOwnVerdictForTheGivenTime(t *testing.T) {
	o := observed(holding(oldLeaf), caller(oldCA, serves(oldLeaf)), caller(nil, serves(oldLeaf)))
	for at, want := range map[time.Time][2]Reason{
		now:                  {Works, BundleEmpty},
		now.AddDate(2, 0, 0): {ChainRefused, BundleEmpty},
	} {
		for i, v := range o.Verdicts(at) {
			if v.Reason != want[i] || !v.Caller.Bundle.Equal(o.Callers[i].Bundle) {
				t.Errorf("at %s, caller %d has the reason %d, want %d", at, i, v.Reason, want[i])
			}
		}
	}
}
