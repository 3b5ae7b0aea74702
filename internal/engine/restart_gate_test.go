package engine

import (
	"errors"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// expectRefusedRestart applies, while a chart does something just before the trigger's turn.
func expectRefusedRestart(t *testing.T, w *workspace, chart func(), want Code) {
	t.Helper()
	pod := w.cluster.pods[0]
	w.meanwhile = func(resource int) {
		if resource == theTrigger {
			chart()
		}
	}
	failure, _ := errors.AsType[*Error](w.apply())
	if failure == nil || failure.Code != RestartFailed {
		t.Fatalf("got %v, want a restart that fails", failure)
	}
	if unsafe, _ := errors.AsType[*Error](failure.Err); unsafe == nil || unsafe.Code != RestartUnsafe || unsafe.Causes[0].Code != want || w.cluster.pods[0] != pod {
		t.Fatalf("got %v, want %s and no restart", failure, want)
	}

	w.meanwhile = nil
	if err := w.apply(); err != nil {
		t.Fatal(err)
	}
	ours := must(pki.ParseCerts(w.state.certificate.CertPEM))
	if served := w.cluster.pods[0].chain; !served.Equal(ours) || served.Verify(w.cluster.bundle(), testHost, w.cluster.now()) != nil {
		t.Errorf("after the next apply, a pod serves %s under %s", served, w.cluster.bundle())
	}
}

func TestPodsAreNotRestartedOntoAPairThatAChartHasJustWritten(t *testing.T) {
	for _, probingOff := range []bool{false, true} {
		w := installed(t)
		w.cluster.probingOff = probingOff
		w.undergo(step{Kind: "renew"})
		expectRefusedRestart(t, w, func() { w.cluster.putSecret(dataOf(issued(testCA(epoch), epoch))) }, PairForeign)
	}
}

func TestPodsAreNotRestartedOntoOurPairOnceAChartHasTakenItsCAAway(t *testing.T) {
	t.Run("in a repair", func(t *testing.T) {
		w, chart := installed(t), issued(testCA(epoch), epoch)
		w.cluster.putBundle(w.cluster.bundle().With(chart.CA.Cert))
		w.cluster.putSecret(dataOf(chart))
		w.cluster.evict(0)
		w.cluster.evict(1)
		expectRefusedRestart(t, w, func() { w.cluster.putBundle(chart.Bundle()) }, CallerWouldRefuse)
	})
	t.Run("in the move from an adopted pair", func(t *testing.T) {
		w, chart := newWorkspace(newMemoryCluster()), issued(testCA(epoch), epoch)
		w.cluster.putSecret(dataOf(chart))
		if err := w.apply(); err != nil {
			t.Fatal(err)
		}
		w.undergo(step{Kind: "renew"})
		expectRefusedRestart(t, w, func() { w.cluster.putBundle(chart.Bundle()) }, CallerWouldRefuse)
	})
}

func TestARoutineRestartListsNoCallers(t *testing.T) {
	w := installed(t)
	for _, kind := range []string{"renew", "rotate", "renew"} {
		pod := w.cluster.pods[0]
		w.undergo(step{Kind: kind, A: 1, B: w.cluster.created})
		if err := w.apply(); err != nil || w.cluster.pods[0] == pod || w.cluster.listings > 0 {
			t.Fatalf("%s: %v; restarted %t, with %d listings", kind, err, w.cluster.pods[0] != pod, w.cluster.listings)
		}
	}
}
