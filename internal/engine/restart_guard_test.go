package engine

import (
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// expectRefusedRestart applies, while a chart does something just before the trigger's turn.
func expectRefusedRestart(t *testing.T, w *workspace, chart func(), want string) {
	t.Helper()
	pod := w.cluster.pods[0]
	w.meanwhile = func(resource int) {
		if resource == theTrigger {
			chart()
		}
	}
	if err := w.apply(); codeOf(err) != "restart-failed" || !strings.Contains(err.Error(), want) || w.cluster.pods[0] != pod {
		t.Fatalf("got %v, want %q and no restart", err, want)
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
		expectRefusedRestart(t, w, func() { w.cluster.putSecret(dataOf(issued(testCA(epoch), epoch))) }, "holds another certificate")
	}
}

func TestPodsAreNotRestartedOntoOurPairOnceAChartHasTakenItsCAAway(t *testing.T) {
	t.Run("in a repair", func(t *testing.T) {
		w, chart := installed(t), issued(testCA(epoch), epoch)
		w.cluster.putBundle(w.cluster.bundle().With(chart.CA.Cert))
		w.cluster.putSecret(dataOf(chart))
		w.cluster.evict(0)
		w.cluster.evict(1)
		expectRefusedRestart(t, w, func() { w.cluster.putBundle(chart.Bundle()) }, "would refuse the new one")
	})
	t.Run("in the move from an adopted pair", func(t *testing.T) {
		w, chart := newWorkspace(newMemoryCluster()), issued(testCA(epoch), epoch)
		w.cluster.putSecret(dataOf(chart))
		if err := w.apply(); err != nil {
			t.Fatal(err)
		}
		w.undergo(step{Kind: "renew"})
		expectRefusedRestart(t, w, func() { w.cluster.putBundle(chart.Bundle()) }, "would refuse the new one")
	})
}
