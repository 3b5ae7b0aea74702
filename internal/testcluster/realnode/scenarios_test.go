//go:build realnode

package realnode_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func TestInstallServesWaitingPodsWithOneApply(t *testing.T) {
	f := install(t, server{})
	f.expectBundle(f.currentCA())
	f.expectSettled()
}

func TestCARotationFailsNoAdmission(t *testing.T) {
	f := install(t, server{})
	old, pods := f.currentCA(), f.podNames()

	f.rotateCA()
	f.underProber(f.apply)

	f.expectNewPods(pods)
	f.expectBundle(f.currentCA(), old)
	f.expectSettled()
}

func TestCARotationRestartsNoReloadingPod(t *testing.T) {
	f := install(t, server{reloads: true})
	old, pods := f.currentCA(), f.podNames()

	f.rotateCA()
	f.underProber(func() {
		f.apply()
		f.eventually(func() error { return f.allServe(f.currentChain()) })
	})

	f.expectSamePods(pods)
	f.expectBundle(f.currentCA(), old)
	f.expectSettled()
}

// A pod with no preStop sleep stops listening before kube-proxy has dropped it, whoever restarts it.
func TestCARotationWithoutPreStopFailsNoHandshake(t *testing.T) {
	f := install(t, server{noPreStop: true})
	pods := f.podNames()

	f.rotateCA()
	tally := f.probeDuring(f.apply)

	if tally.Admitted == 0 || tally.Bypassed > 0 || tally.FailedTLS() > 0 {
		t.Error("want admissions, none bypassed, and no failure over TLS")
	}
	f.expectNewPods(pods)
	f.expectSettled()
}

// The control: the prober sees a wrong caBundle at once, and knows it for a TLS failure.
func TestAWrongBundleFailsOverTLSUntilTheNextApply(t *testing.T) {
	f := install(t, server{})
	stranger, err := testcert.NewCA(testcert.Options{})
	f.check(err)
	configuration := f.configuration()
	configuration.Webhooks[0].ClientConfig.CABundle = []byte(stranger.CertPEM)
	f.check(node.API.Update(f.ctx, configuration))

	f.eventually(func() error {
		if tally := node.Probe(f.ctx, f.namespace, 10); tally.FailedTLS() != 10 {
			return fmt.Errorf("want 10 failures over TLS: %s", tally)
		}
		return nil
	})
	f.apply()
	f.awaitAdmissions()
}

func TestALeakedCAIsGoneAfterTwoApplies(t *testing.T) {
	f := install(t, server{})
	leaked, pods := f.currentCA(), f.podNames()

	f.rotateLeakedCA()
	f.underProber(func() {
		f.apply()
		f.expectNewPods(pods)
		f.expectBundle(f.currentCA(), leaked)

		pods = f.podNames()
		f.apply()
	})

	f.expectSamePods(pods)
	f.expectBundle(f.currentCA())
	f.expectSettled()
}

func TestALeakedCAIsGoneWithNoRestartOfReloadingPods(t *testing.T) {
	f := install(t, server{reloads: true})
	leaked, pods := f.currentCA(), f.podNames()
	release := node.HoldSecrets(f.namespace)
	defer release()

	f.rotateLeakedCA()
	f.underProber(func() {
		f.apply()
		f.apply() // Too early: the kubelet has not delivered the Secret.
		f.expectBundle(f.currentCA(), leaked)

		release()
		f.eventually(func() error { return f.allServe(f.currentChain()) })
		f.apply()
	})

	f.expectSamePods(pods)
	f.expectBundle(f.currentCA())
	f.expectSettled()
}

func TestNewPodsThatLoadedTheOldPairKeepTheirCAUntilRestarted(t *testing.T) {
	f := install(t, server{})
	oldChain, pods := f.currentChain(), f.podNames()
	release := node.HoldSecrets(f.namespace)
	defer release()

	f.rotateLeakedCA()
	f.underProber(func() {
		f.apply()
		release()
		f.awaitDelivery()
		// By their age and by their files these pods are current. Only a handshake shows that they are not.
		f.expectNewPods(pods)
		f.check(f.allServe(oldChain))

		plan := f.plan()
		if !slices.ContainsFunc(f.podNames(), func(name string) bool { return strings.Contains(plan.Output, name) }) {
			t.Errorf("the plan names neither pod:\n%s", plan.Output)
		}

		applies, moves := 0, 0
		for ; applies < 3 && !f.plan().Empty; applies++ {
			revision, pods := f.revision(), f.podNames()
			f.apply()
			f.expectPodsTrusted()
			if f.revision() == revision {
				f.expectSamePods(pods)
			} else {
				moves++
				f.expectNewPods(pods)
			}
		}
		if moves != 1 {
			t.Errorf("revision moved %d times in %d further applies, want once", moves, applies)
		}
	})

	f.expectBundle(f.currentCA())
	f.expectSettled()
}
