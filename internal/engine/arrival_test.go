package engine

import (
	"testing"
	"time"
)

func TestAPodThatWaitedForItsSecretIsOldAfterARotationInThatSecond(t *testing.T) {
	t.Parallel()
	m := newMemoryCluster()
	w := newWorkspace(m)
	m.probingOff = true
	// The Secret is then created at the very start of a second.
	m.clock.advance(5*time.Second - 2*stepTime)
	must(0, w.applyPlan(must(w.plan()), theBundle, allResources))
	w.undergo(step{Kind: "rotate", A: 1})
	must(0, w.applyPlan(must(w.plan()), theBundle, allResources))

	must(0, w.apply())

	for _, chain := range m.served() {
		if !chain.SameLeaf(m.mountable()) {
			t.Errorf("a pod still serves %s under revision %s", chain, w.state.certificate.Revision)
		}
	}
}
