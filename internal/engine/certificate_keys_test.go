package engine

import (
	"testing"
	"time"
)

func TestALostStateCostsNoSecondRestartWithKeysInSecrets(t *testing.T) {
	t.Parallel()
	for reach := 1; reach <= allResources; reach++ {
		for saved := range reach {
			for _, pause := range []time.Duration{0, 400 * time.Millisecond, 3 * time.Second, time.Hour} {
				c := newWorld(fourResources{}, history{KeysInSecrets: true})
				must(0, c.applyUndisturbed())
				c.ours.undergo(step{Kind: "rotate", A: 1})
				stamps := map[string]bool{c.stamp: true}
				must(0, errorOf(c.apply(c.ours, reach, saved)))
				stamps[c.stamp] = true
				written := c.mountable()
				c.clock.advance(pause)
				must(0, c.converge())
				if reach > theCertificate && !c.mountable().SameLeaf(written) {
					t.Errorf("%d resources applied and %d saved: the leaf that was written is replaced", reach, saved)
				}
				if stamps[c.stamp] = true; len(stamps) != 2 {
					t.Errorf("%d resources applied, %d saved, and a pause of %s: the workload had the stamps %v, "+
						"want one new one", reach, saved, pause, stamps)
				}
			}
		}
	}
}
