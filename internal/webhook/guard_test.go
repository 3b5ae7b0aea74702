package webhook

import (
	"slices"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// guardCase wants safe, or else the evidence for the call that the write would harm.
type guardCase struct {
	name  string
	seen  Observation
	write Write
	want  Evidence
}

const safe Evidence = -1

func expectGuard(t *testing.T, cases []guardCase) {
	names := map[Evidence]string{
		safe: "safe", Asked: "Asked", InSecret: "InSecret", OldEnough: "OldEnough", Starting: "Starting",
		NoSource: "NoSource", PodsHidden: "PodsHidden", UnknownServer: "UnknownServer",
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := safe
			if call, unsafe := c.seen.Guard(c.write, now); unsafe {
				got = call.Evidence
			}
			if got != c.want {
				t.Errorf("got %s, want %s", names[got], names[c.want])
			}
		})
	}
}

func put(chain pki.Certs) PutPair { return PutPair{Chain: chain, KnownCAs: bothCAs} }

var (
	// restart replaces pod a, and retire takes the old CA out of a bundle that also has the new one.
	restart = Restart{Pods: []kube.Pod{{UID: "a"}}}
	retire  = RemoveCA{CA: oldCA[0], Staying: newCA, Ours: true}
)

// With no bridge, only one order is safe: trust the new CA, put the pair, restart the pods, and drop the old CA.
func TestTheGuardPutsARotationInOrder(t *testing.T) {
	before := observed(holding(oldLeaf), caller(oldCA, serves(oldLeaf)))
	trusted := observed(holding(oldLeaf), caller(bothCAs, serves(oldLeaf)))
	paired := observed(holding(newLeaf), caller(bothCAs, serves(oldLeaf)))
	restarted := observed(holding(newLeaf), caller(bothCAs, serves(newLeaf)))
	expectGuard(t, []guardCase{
		{"the pair waits for trust", before, put(newLeaf), Asked},
		{"unless it has a bridge", before, put(bridgedLeaf), safe},
		{"or is from the same CA", before, put(renewedLeaf), safe},
		{"with trust the pair goes ahead", trusted, put(newLeaf), safe},
		{"then the restart", paired, restart, safe},
		{"the old CA waits for the restart", paired, retire, Asked},
		{"and then goes", restarted, retire, safe},
	})
}

func TestAPairIsPutOnlyIfEveryWorkingCallerAcceptsIt(t *testing.T) {
	old := holding(oldLeaf)
	expectGuard(t, []guardCase{
		{
			"one caller of two lacks the new CA",
			observed(old, caller(bothCAs, serves(oldLeaf)), caller(oldCA, serves(oldLeaf))), put(newLeaf), Asked,
		},
		{
			"the new leaf drops a name that is called",
			observed(old, caller(oldCA, serves(oldLeaf))), put(renamedLeaf), Asked,
		},
		{
			"the new leaf drops the address of a URL",
			observed(old, caller(oldCA, serves(oldLeaf)).via(ByURL)), put(issue(oldSigner, host)), Asked,
		},
		{
			"a repair waits while a chart's pair and caBundle work",
			observed(holding(chartLeaf), caller(chartCA, serves(chartLeaf))), put(oldLeaf), Asked,
		},
		{
			"a pod that answers from another Secret is not affected",
			observed(old, caller(chartCA, serves(chartLeaf).loading(otherSecret(chartLeaf)))), put(newLeaf), safe,
		},
		{
			"nor is a caller that skips verification",
			observed(old, caller(oldCA, serves(oldLeaf)).unverified()), put(newLeaf), safe,
		},
		{"nor a caller of the API server itself", observed(old, caller(oldCA).via(ToAPIServer)), put(newLeaf), safe},
	})
}

func TestAPodIsRestartedOnlyOntoAPairThatItsCallersAccept(t *testing.T) {
	overwritten := holding(chartLeaf).after(oldLeaf)
	knowingly := Restart{Pods: restart.Pods, Overwritten: true}
	expectGuard(t, []guardCase{
		{
			"the Secret holds a pair that is refused",
			observed(overwritten, caller(oldCA, serves(oldLeaf))), restart, Asked,
		},
		{
			"the same, by the pod's age",
			observed(overwritten, caller(oldCA, silent(ProbingOff).old())), restart, OldEnough,
		},
		{"other pods are restarted", observed(overwritten, caller(oldCA, serves(oldLeaf))), Restart{}, safe},
		{
			"with no pair, new pods never take a call",
			observed(lostSecret, caller(oldCA, serves(oldLeaf))), restart, safe,
		},
		{
			"a pair for metrics, from another CA, holds up nothing",
			observed(holding(chartLeaf), caller(oldCA, serves(oldLeaf).loading(otherSecret(renewedLeaf)))), restart,
			safe,
		},
		{
			"but each pod's own Secret is checked",
			observed(holding(oldLeaf), caller(oldCA, serves(oldLeaf).loading(otherSecret(chartLeaf)))), restart, Asked,
		},
		{
			"after an overwrite, a pod that was not asked is taken to work",
			observed(holding(chartLeaf), caller(oldCA, silent(ProbingOff))), knowingly, InSecret,
		},
		{
			"a caller that we see may vouch for the other pair",
			observed(overwritten, caller(chartCA, silent(ProbingOff))), knowingly, safe,
		},
		{
			"a hidden caller may not",
			observed(overwritten, assumed(silent(Forbidden))).hiding(Configurations), knowingly, InSecret,
		},
		{
			"hidden callers hold up no restart onto our own pair",
			observed(holding(newLeaf), assumed(silent(Forbidden).old())).hiding(Configurations), restart, safe,
		},
	})
}

func TestTheGuardCountsEveryPodThatCouldTakeACall(t *testing.T) {
	rotated := holding(newLeaf).after(oldLeaf)
	// beside has one pod that serves the new leaf, and this one.
	beside := func(e Endpoint) Observation { return observed(rotated, caller(bothCAs, serves(newLeaf), e)) }
	crashing, unscheduled := waiting(), waiting().old()
	crashing.Pod.Restarts = 3
	unscheduled.Pod.Scheduled = false
	knowsOnlyTheCA := func(ca pki.Certs) Observation {
		secret := holding(newLeaf)
		secret.Earlier[0].CA = ca[0]
		return observed(secret, caller(bothCAs, silent(ProbingOff).old()))
	}
	expectGuard(t, []guardCase{
		{"a pod that is not ready may become so", beside(serves(oldLeaf).unready()), retire, Asked},
		{
			"a pod may load its Secret again",
			observed(holding(oldLeaf), caller(bothCAs, serves(newLeaf))), retire, InSecret,
		},
		{"or another Secret", beside(serves(newLeaf).loading(otherSecret(oldLeaf))), retire, InSecret},

		{"an answer outweighs a pod's age", beside(serves(newLeaf).old()), retire, safe},
		{
			"an old pod that was not asked may serve an earlier pair",
			beside(silent(Unreachable).old()), retire, OldEnough,
		},
		{"so may one that only mounts the Secret", beside(silent(NotBehindService).old().unready()), retire, OldEnough},
		{"a new pod may not", beside(silent(Unreachable)), retire, safe},
		{"nor one that has no node yet", beside(unscheduled), retire, safe},
		{
			"the earlier pair did not need this CA",
			observed(holding(newLeaf).after(chartLeaf), caller(bothCAs, silent(ProbingOff).old())), retire, safe,
		},
		{"we know only that it was from this CA", knowsOnlyTheCA(oldCA), retire, OldEnough},
		{"we know only that it was from another", knowsOnlyTheCA(chartCA), retire, safe},

		{"a starting pod may have a stale copy of the Secret", beside(waiting()), retire, Starting},
		{"a crashing pod is not waited for", beside(crashing), retire, safe},
		{"nor a starting one, if no pod ever answers", observed(rotated, caller(bothCAs, waiting())), retire, safe},

		{"with no pod, the Secret's pair keeps its CA", observed(holding(oldLeaf), caller(bothCAs)), retire, InSecret},
		{"and holds a new pair back", observed(holding(oldLeaf), caller(oldCA)), put(newLeaf), InSecret},
		{"but earlier pairs do not count", observed(rotated, caller(bothCAs)), retire, safe},
	})
}

func TestWhatFailsAlreadyIsNotProtected(t *testing.T) {
	old := holding(oldLeaf)
	expired := must(testcert.NewCA(testcert.Options{NotAfter: written}))
	expectGuard(t, []guardCase{
		{"a caller with no caBundle", observed(old, caller(nil, serves(oldLeaf))), put(newLeaf), safe},
		{"a caller that refuses the pod", observed(old, caller(oldCA, serves(chartLeaf))), put(newLeaf), safe},
		{"an expired leaf", observed(holding(expiredLeaf), caller(oldCA, serves(expiredLeaf))), put(newLeaf), safe},
		{
			"a restart of a pod that is refused",
			observed(holding(newLeaf), caller(oldCA, serves(chartLeaf))), restart, safe,
		},
		{"a caller whose Service is gone", observed(old, caller(oldCA).via(NoService)), put(newLeaf), safe},
		{"a caller of a port that is gone", observed(old, caller(bothCAs).via(NoPort)), retire, safe},
		{"a rebuilt cluster, with nothing in it", observed(lostSecret, assumed().via(NoService)), put(newLeaf), safe},
		{"the same, with a leftover caller", observed(lostSecret, caller(oldCA)), put(newLeaf), safe},
		{"pods that wait for a lost Secret", observed(lostSecret, caller(oldCA, waiting())), put(newLeaf), safe},
		{"but pods that outlived it work", observed(lostSecret, caller(oldCA, serves(oldLeaf))), put(newLeaf), Asked},
		{
			"and one working pod is enough",
			observed(old, caller(oldCA, serves(chartLeaf), serves(oldLeaf))), put(newLeaf), Asked,
		},
		{
			"an expired CA verifies nothing",
			observed(old, caller(bothCAs)).hiding(Pods), RemoveCA{CA: expired.Cert, Staying: newCA}, safe,
		},
	})
}

func TestMissingEvidenceRemovesNoTrust(t *testing.T) {
	rotated := holding(newLeaf).after(oldLeaf)
	hidden := observed(rotated, caller(bothCAs).via(RouteHidden)).hiding(Pods)
	byURL := func(chain pki.Certs) Observation {
		return observed(holding(newLeaf), caller(slices.Concat(newCA, chartCA), serves(chain)).via(ByURL))
	}
	theirs := RemoveCA{CA: chartCA[0], Staying: newCA}
	onceOurs := RemoveCA{CA: chartCA[0], Staying: newCA, Ours: true}
	retired := RemoveCA{CA: oldCA[0], Staying: newCA, Ours: true, Retired: true}
	expectGuard(t, []guardCase{
		{"pods cannot be listed", hidden, retire, PodsHidden},
		{
			"the Service is hidden, and no Secret is known",
			observed(Secret{}, caller(bothCAs).via(RouteHidden)), retire, PodsHidden,
		},
		{
			"a pod's Secret is unknown",
			observed(rotated, caller(bothCAs, silent(ProbingOff).loading(nil))), retire, NoSource,
		},
		{
			"but one that does not run has no pair",
			observed(rotated, caller(bothCAs, waiting().loading(nil))), retire, safe,
		},
		{
			"a Secret's history is unknown",
			observed(holding(newLeaf), caller(bothCAs, silent(ProbingOff).old())), retire, OldEnough,
		},
		{"callers cannot be listed", observed(rotated, assumed(serves(oldLeaf))).hiding(Configurations), retire, Asked},
		{"the Service may come back", observed(holding(oldLeaf), assumed().via(NoService)), retire, InSecret},

		{
			"someone else's CA leaves a caller of our Service",
			observed(rotated, caller(bothCAs, serves(newLeaf))), theirs, safe,
		},
		{"it stays with a URL, where their server may answer", byURL(newLeaf), theirs, UnknownServer},
		{"it leaves if our pods once served under it", byURL(newLeaf), onceOurs, safe},
		{"but not while they still do", byURL(chartLeaf), onceOurs, Asked},

		{
			"a CA that has been retired is not kept by a doubt",
			observed(holding(newLeaf), caller(bothCAs, silent(ProbingOff).old())), retired, safe,
		},
		{"but by a chain that needs it", observed(rotated, caller(bothCAs, serves(oldLeaf))), retired, Asked},
	})
}

func TestHiddenCallersAreTakenToTrustOnlyTheCAInService(t *testing.T) {
	hidden := func(chain pki.Certs) Observation {
		return observed(holding(chain), assumed(silent(Forbidden))).hiding(Configurations)
	}
	delivered := put(oldLeaf)
	delivered.Delivered = oldCA
	expectGuard(t, []guardCase{
		{"a renewal goes ahead", hidden(oldLeaf), put(renewedLeaf), safe},
		{"so does a bridged rotation", hidden(oldLeaf), put(bridgedLeaf), safe},
		{"and a leaf that drops a name", hidden(oldLeaf), put(renamedLeaf), safe},
		{"and one that drops its bridge", hidden(bridgedLeaf), put(newLeaf), safe},
		{"a rotation with no bridge waits", hidden(oldLeaf), put(newLeaf), InSecret},
		{"so does a repair", hidden(chartLeaf), put(oldLeaf), InSecret},
		{"until an apply has sent our CA out", hidden(chartLeaf), delivered, safe},
		{
			"if callers can be listed and there is none, nothing waits",
			observed(holding(oldLeaf), assumed(serves(oldLeaf))), put(newLeaf), safe,
		},
	})
}

func TestTheGuardNamesTheCallThatWouldFail(t *testing.T) {
	behind := caller(oldCA, serves(chartLeaf), serves(oldLeaf))
	behind.Entry = "behind.example.com"

	call, _ := observed(holding(oldLeaf), caller(bothCAs, serves(oldLeaf)), behind).Guard(put(newLeaf), now)

	if call.Caller.Entry != behind.Entry || call.Endpoint.Pod.Name != "b" || !call.Chain.Equal(oldLeaf) {
		t.Errorf("got the call of %q to pod %q, which serves %s", call.Caller.Entry, call.Endpoint.Pod.Name, call.Chain)
	}
}
