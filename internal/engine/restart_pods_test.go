package engine

import (
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

func TestARolloutIsStuckByTheTimeOfItsRestart(t *testing.T) {
	leaf := issued(testCA(epoch), epoch).Fingerprint()
	for name, c := range map[string]struct {
		revised, stamped time.Time
		stuck            bool
	}{
		"both just now":                       {epoch, epoch, false},
		"both long ago":                       {epoch.Add(-day), epoch.Add(-day), true},
		"an old revision, restarted just now": {epoch.Add(-day), epoch, false},
		"an old revision, and no other time":  {epoch.Add(-day), time.Time{}, true},
		"a new revision, and no other time":   {epoch, time.Time{}, false},
	} {
		cluster := newMemoryCluster()
		spec := RestartSpec{Revision: pki.NewRevision(c.revised, leaf), Patience: time.Hour}
		facts := workloadFacts{workload: kube.Workload{Stamp: string(spec.Revision), StampedAt: c.stamped}}
		cluster.engine().judgePods(t.Context(), cluster, spec, &facts, nil, served{})
		if facts.stuck != c.stuck {
			t.Errorf("%s: stuck is %t", name, facts.stuck)
		}
	}
}
