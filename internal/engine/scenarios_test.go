package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// These tests play one story in each of its variants. Package acceptance plays one variant of each through Terraform.

// scenario is a workspace whose test fails if a write of the engine's makes the caller refuse a pod.
type scenario struct {
	*workspace
	t *testing.T
	// asks is set if pods can be asked, and lists if callers can be listed.
	asks, lists bool
	// restarts counts the engine's own.
	restarts int
}

func newScenario(t *testing.T) *scenario {
	s := &scenario{workspace: newWorkspace(newMemoryCluster()), t: t, asks: true, lists: true}
	s.cluster.watch = func(object kube.Ref) func() {
		worked := s.works()
		return func() {
			if object == deploymentRef {
				s.restarts++
			}
			if worked && !s.works() {
				t.Errorf("the write to %s broke the webhook", object)
			}
		}
	}
	return s
}

// inEachWay runs a test for each way in which the engine learns what pods serve.
func inEachWay(t *testing.T, test func(*scenario)) {
	t.Run("asking pods", func(t *testing.T) { test(newScenario(t)) })
	t.Run("by age", func(t *testing.T) {
		s := newScenario(t)
		s.asks, s.cluster.probingOff = false, true
		test(s)
	})
	t.Run("under the named roles", func(t *testing.T) {
		s := newScenario(t)
		s.asks, s.lists, s.cluster.forbidden = false, false, []string{"pods/portforward", "webhookconfigurations"}
		test(s)
	})
}

func (s *scenario) works() bool {
	served := s.cluster.served()
	return len(served) > 0 && !slices.ContainsFunc(served, func(chain pki.Certs) bool {
		return chain.Verify(s.cluster.bundle(), testHost, s.cluster.clock.Now()) != nil
	})
}

func (s *scenario) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// pause makes what follows plainly later than all so far, since the API server keeps whole seconds.
func (s *scenario) pause() { s.cluster.clock.advance(2 * time.Second) }

func (s *scenario) mustApply() {
	s.t.Helper()
	s.check(s.apply())
	s.pause()
}

func (s *scenario) mustPlan() *plan {
	s.t.Helper()
	p, err := s.plan()
	s.check(err)
	return p
}

// settle applies until the plan is empty, at most limit times, and returns how often. The webhook must then work.
func (s *scenario) settle(limit int) (applies int) {
	s.t.Helper()
	for ; !s.mustPlan().empty(); applies++ {
		if applies == limit {
			s.t.Fatalf("after %d applies, this is pending: %v", applies, s.mustPlan().pending())
		}
		s.mustApply()
	}
	if !s.works() {
		s.t.Fatal("the plan is empty, and the webhook does not work")
	}
	return applies
}

// expectPlanSays looks in what is pending and in the warnings of the refresh.
func (s *scenario) expectPlanSays(parts ...string) {
	s.t.Helper()
	var findings []report.Finding
	for _, out := range s.mustPlan().reports {
		findings = slices.Concat(findings, out.Pending, out.Warnings)
	}
	for _, part := range parts {
		if text := textOf(findings...); !strings.Contains(text, part) {
			s.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// expectOurs wants the pods on the leaf in state, a caBundle of just our CA, and this many restarts so far.
func (s *scenario) expectOurs(restarts int) {
	s.t.Helper()
	ca := must(pki.ParseCerts(s.state.ca.certPEM))
	if bundle := s.cluster.bundle(); !bundle.Equal(ca) {
		s.t.Errorf("caBundle has %s, want only %s", bundle, ca)
	}
	s.expectOurLeaf(restarts)
}

// expectOurLeaf is expectOurs for a caBundle that may have other CAs too.
func (s *scenario) expectOurLeaf(restarts int) {
	s.t.Helper()
	ca, ours := must(pki.ParseCerts(s.state.ca.certPEM)), must(pki.ParseCerts(s.state.certificate.CertPEM))
	s.check(ours[:1].Verify(ca, testHost, s.cluster.clock.Now()))
	for _, chain := range append(s.cluster.served(), s.cluster.mountable()) {
		if !chain.SameLeaf(ours) {
			s.t.Errorf("the Secret or a pod has %s, and state has %s", chain, ours)
		}
	}
	if s.restarts != restarts {
		s.t.Errorf("there were %d restarts, want %d", s.restarts, restarts)
	}
}

func (s *scenario) expectInSecret(pair pki.Serving) {
	s.t.Helper()
	data := s.cluster.secrets[secretRef].Data
	if string(data["tls.crt"]) != pair.CertPEM || string(data["tls.key"]) != pair.KeyPEM {
		s.t.Fatal("the Secret holds another pair")
	}
}

// loadChartPair has a chart overwrite the Secret and replace the pods. It leaves caBundle alone.
func (s *scenario) loadChartPair() pki.Serving {
	chart := issued(testCA(epoch), epoch)
	s.cluster.putSecret(dataOf(chart))
	s.pause()
	s.cluster.evict(0)
	s.cluster.evict(1)
	s.pause()
	return chart
}

// keepKeysInSecrets has the CA in the Secret "ca". As with ca_secret, its key is no argument of the certificate.
func (s *scenario) keepKeysInSecrets() {
	s.config.keepKeysIn("ca")
	s.config.writeOnly = true
}

func TestPodsThatLoadedAChartsPairAreRestartedHoweverTheSecretCameBack(t *testing.T) {
	for name, then := range map[string]func(m *memoryCluster, ours secretData){
		"restored": (*memoryCluster).putSecret,
		"deleted":  func(m *memoryCluster, _ secretData) { delete(m.secrets, secretRef) },
		"emptied": func(m *memoryCluster, _ secretData) {
			m.putSecret(secretData{"tls.crt": {}, "tls.key": {}, "ca.crt": {}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachWay(t, func(s *scenario) {
				s.mustApply()
				ours := s.cluster.secrets[secretRef].Data
				s.loadChartPair()
				then(s.cluster, ours)
				s.pause()

				if s.asks {
					s.expectPlanSays("must load the certificate", "has loaded another certificate")
				} else {
					s.expectPlanSays("must load the certificate", "judged only by the pod's age")
				}
				s.settle(1)
				s.expectOurs(1)
			})
		})
	}
}

func TestAChartsPairThatWorksIsReplacedOnlyAfterTheBundle(t *testing.T) {
	inEachWay(t, func(s *scenario) {
		s.cluster.hotReload = true
		s.mustApply()
		chart := s.loadChartPair()
		s.cluster.putBundle(chart.Bundle())

		if s.lists {
			s.expectPlanSays(callerRef.String(), "would refuse")
		}
		s.mustApply()
		s.expectInSecret(chart)
		s.settle(2)
		s.expectOurs(1)
	})
}

func TestARepairCostsOneRestartThoughItsStateIsLost(t *testing.T) {
	for _, saved := range []int{theCertificate, allResources} {
		s := newScenario(t)
		s.mustApply()
		ours := s.cluster.mountable()
		s.cluster.putBundle(s.loadChartPair().Bundle())
		s.expectPlanSays("holds another certificate")
		s.mustApply()

		s.check(s.applyPlan(s.mustPlan(), theBundle, saved))
		s.pause()
		s.settle(2)

		s.expectOurs(1)
		if !s.cluster.mountable().Equal(ours) {
			t.Errorf("with %d resources saved, the pair did not come back from state", saved)
		}
	}
}

func TestAChartsCAStaysUnderAStuckRollout(t *testing.T) {
	inEachWay(t, func(s *scenario) {
		s.mustApply()
		chart := s.loadChartPair()
		s.cluster.putBundle(s.cluster.bundle().With(chart.CA.Cert))
		s.cluster.stuck = true

		if !s.lists {
			s.mustApply()
		}
		for range 2 {
			if err := s.apply(); err == nil || !strings.Contains(err.Error(), "did not finish") {
				s.t.Fatalf("got the error %v", err)
			}
			s.pause()
		}
		s.expectPlanSays("which is not in ca_bundle_pem: Pod/policy/webhook-")

		s.cluster.stuck = false
		s.cluster.runPods()
		s.settle(2)
		s.expectOurs(1)
	})
}

func TestASavedPlanFromBeforeAChartsWriteLeavesItsPair(t *testing.T) {
	inEachWay(t, func(s *scenario) {
		s.cluster.hotReload = true
		s.mustApply()
		// The plan has a new leaf, and the removal of a CA that is about to be in service.
		chart := issued(testCA(epoch), epoch)
		s.cluster.putBundle(s.cluster.bundle().With(chart.CA.Cert))
		s.undergo(step{Kind: "renew"})
		saved := s.mustPlan()
		s.cluster.putSecret(dataOf(chart))
		s.cluster.putBundle(chart.Bundle())
		s.pause()

		s.check(s.applyPlan(saved, allResources, allResources))

		s.expectInSecret(chart)
		s.pause()
		s.settle(3)
		// Pods that are seen to have reloaded need no restart.
		if s.asks {
			s.expectOurs(0)
		} else {
			s.expectOurs(1)
		}
	})
}

func TestAMistypedSecretNameLeavesTheCAInService(t *testing.T) {
	inEachWay(t, func(s *scenario) {
		chart := s.loadChartPair()
		s.cluster.putBundle(chart.Bundle())
		s.config.certificate.Secret.Name = "webhook-tsl"

		s.settle(3)

		s.expectPlanSays("which is not in ca_bundle_pem", "Pod/policy/webhook-")
	})
}

func TestAnAdoptedSecretKeepsWhatIsNotOursAndLosesAWrongCA(t *testing.T) {
	stranger := testCA(epoch).Chain()
	for name, c := range map[string]struct {
		change  func(secretData)
		applies int
	}{
		"with other data keys": {func(data secretData) { data["config.yaml"] = []byte("theirs") }, 1},
		// The second apply removes the CA that only caBundle knew.
		"no ca.crt":      {func(data secretData) { delete(data, "ca.crt") }, 2},
		"a wrong ca.crt": {func(data secretData) { data["ca.crt"] = []byte(stranger.PEM()) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s, chart := newScenario(t), issued(testCA(epoch), epoch)
			data := dataOf(chart)
			c.change(data)
			s.cluster.putSecret(data)
			s.cluster.putBundle(chart.Bundle())
			s.pause()

			if applies := s.settle(2); applies != c.applies || s.restarts != 0 {
				t.Errorf("it took %d applies and %d restarts, want %d and none", applies, s.restarts, c.applies)
			}
			s.expectInSecret(chart)
			secret, bundle := parsed(s.cluster.secrets[secretRef]), s.cluster.bundle()
			if !slices.Equal(secret.Data("config.yaml"), data["config.yaml"]) {
				t.Error("config.yaml changed")
			}
			if !bundle.Equal(secret.CAs) || bundle.Has(stranger[0]) {
				t.Errorf("caBundle has %s, and ca.crt has %s", bundle, secret.CAs)
			}

			s.undergo(step{Kind: "renew"})
			s.mustApply()
			s.expectOurLeaf(1)
		})
	}
}

// A kill is an apply that reaches some resources, and saves the state of fewer.
func TestARotationThatIsKilledAnywhereIsFinishedByTwoApplies(t *testing.T) {
	for _, keysInSecrets := range []bool{false, true} {
		for reach := 1; reach <= allResources; reach++ {
			for saved := range reach {
				name := fmt.Sprintf("keys in Secrets %t, reached %d, saved %d", keysInSecrets, reach, saved)
				t.Run(name, func(t *testing.T) {
					s := newScenario(t)
					if keysInSecrets {
						s.keepKeysInSecrets()
					}
					s.mustApply()
					s.undergo(step{Kind: "rotate", A: 1})
					s.config.certificate.Overlap = new(year)

					s.check(s.applyPlan(s.mustPlan(), reach, saved))
					written := parsed(s.cluster.secrets[s.config.ca.Secret]).Chain
					s.pause()
					s.settle(2)

					// Pods that were restarted onto a leaf whose key is lost need a second restart.
					if reach == allResources && saved <= theCertificate && !keysInSecrets {
						s.expectOurLeaf(2)
					} else {
						s.expectOurLeaf(1)
					}
					if !s.cluster.bundle().Equal(parsed(s.cluster.secrets[secretRef]).CAs) {
						t.Error("caBundle is not ca.crt")
					}
					if keysInSecrets && written.PEM() != s.state.ca.certPEM {
						t.Error("the CA that the killed apply wrote was replaced")
					}
				})
			}
		}
	}
}

func TestAFirstApplyThatIsKilledAnywhereIsFinishedByTwoApplies(t *testing.T) {
	for _, adopting := range []bool{false, true} {
		for reach := 1; reach <= allResources; reach++ {
			for saved := range reach {
				t.Run(fmt.Sprintf("adopting %t, reached %d, saved %d", adopting, reach, saved), func(t *testing.T) {
					s := newScenario(t)
					// Pods that follow the Secret are the first to suffer from a leaf that comes too early.
					s.cluster.hotReload = true
					if adopting {
						s.cluster.putBundle(s.loadChartPair().Bundle())
					}

					s.check(s.applyPlan(s.mustPlan(), reach, saved))
					s.pause()
					s.settle(2)

					if s.cluster.mountable().PEM() != s.state.certificate.CertPEM {
						t.Error("the Secret's chain is not the one in state")
					}
				})
			}
		}
	}
}

func TestWithKeysInSecretsALostKeyCostsOneRestart(t *testing.T) {
	caSecret := kube.SecretRef(namespace, "ca")
	for name, c := range map[string]struct {
		lose    func(*memoryCluster)
		says    string
		applies int
	}{
		"the leaf's Secret": {
			func(m *memoryCluster) { delete(m.secrets, secretRef) }, "its private key lived only in " + secretRef.String(), 1,
		},
		"the leaf's key, to a chart": {
			func(m *memoryCluster) { m.putSecret(dataOf(issued(testCA(epoch), epoch))) },
			"its private key lived only in " + secretRef.String(), 1,
		},
		"the CA's Secret": {
			func(m *memoryCluster) { delete(m.secrets, caSecret) }, "its private key lived only in " + caSecret.String(), 2,
		},
		"both Secrets": {func(m *memoryCluster) { clear(m.secrets) }, secretRef.String() + " is missing", 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.keepKeysInSecrets()
			s.mustApply()
			ca := s.state.ca.certPEM
			c.lose(s.cluster)
			s.pause()

			s.expectPlanSays(c.says)
			applies := s.settle(2)

			s.expectOurLeaf(1)
			if sameCA := s.state.ca.certPEM == ca; applies != c.applies || sameCA != (applies == 1) {
				t.Errorf("it took %d applies, want %d; the CA is the same: %t", applies, c.applies, sameCA)
			}
		})
	}
}

func TestAnOldCAStaysWhileAPodThatIsStoppingMayTakeCalls(t *testing.T) {
	for name, c := range map[string]struct {
		// shutdown is how long an old pod runs on, and later is when the second apply begins.
		shutdown, later time.Duration
		leaves          bool
	}{
		"the pods end at once":            {0, 0, true},
		"they end during the apply":       {5 * time.Second, 4900 * time.Millisecond, true},
		"they outlast the apply":          {20 * time.Second, 5 * time.Second, false},
		"they have been stopping a while": {time.Hour, 30 * time.Second, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.config.certificate.Overlap, s.cluster.shutdown = new(time.Duration), c.shutdown
			s.mustApply()
			s.undergo(step{Kind: "rotate", A: 1})
			s.check(s.apply())
			deleted := s.cluster.stopping[len(s.cluster.stopping)-1].Deleted
			s.cluster.clock.advance(max(0, deleted.Add(c.later).Sub(s.cluster.clock.Now())))

			err := s.apply()
			if !c.leaves {
				if cas := len(s.cluster.bundle()); codeOf(err) != "ca-outlasts-apply" || cas != 2 {
					t.Fatalf("caBundle has %d CAs, and the apply gave %v", cas, err)
				}
				s.cluster.clock.advance(c.shutdown)
				err = s.apply()
			}
			s.check(err)
			s.expectOurs(1)
			if waited := s.cluster.clock.Now().Sub(deleted); waited < min(c.shutdown, webhook.DrainLimit) {
				t.Errorf("the old CA left %s after the pods were told to stop", waited)
			}
		})
	}
}
