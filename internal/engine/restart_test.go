package engine

import (
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

func TestTheFirstRowThatFitsDecidesAboutARestart(t *testing.T) {
	type facts = workloadFacts
	old := []kube.Pod{{Ref: kube.Ref{Kind: "Pod", Namespace: namespace, Name: "old"}}}
	rolling := func(p kube.Progress, selector string) facts {
		return facts{workload: kube.Workload{Progress: p, PodSelector: selector}, event: changed, known: true, stamped: true, wait: true}
	}
	for name, c := range map[string]struct {
		facts  facts
		action restartAction
		reason Code
	}{
		"nothing happened":                {facts{known: true}, leave, ""},
		"a first apply, with new pods":    {facts{event: created}, leave, ""},
		"a first apply, with an old pod":  {facts{event: created, old: old}, restart, RestartNeeded},
		"a first apply, with no time":     {facts{event: created, blind: RevisionUntimed}, leave, RevisionUntimed},
		"a new workload, with no pods":    {facts{blind: PodsUnfindable}, leave, PodsUnfindable},
		"which is said only once":         {facts{known: true, blind: PodsUnfindable}, leave, ""},
		"a new revision":                  {facts{event: changed, known: true}, restart, RevisionChanged},
		"and a new workload, with it":     {facts{event: changed}, leave, ""},
		"and a new one that cannot tell":  {facts{event: changed, blind: PodsUnfindable}, restart, RevisionChanged},
		"a lost stamp, over an old pod":   {facts{known: true, old: old}, restart, RestartNeeded},
		"stamped, and done":               {facts{known: true, stamped: true, wait: true}, leave, ""},
		"stamped, with an old pod":        {facts{known: true, stamped: true, wait: true, old: old}, await, RolloutUnfinished},
		"the same, and not to be awaited": {facts{known: true, stamped: true, old: old}, leave, ""},
		"just stamped":                    {rolling(kube.Progress{}, podSelector), await, RolloutUnfinished},
		"scaled to zero":                  {rolling(kube.Progress{Empty: true, Manual: kube.Paused}, podSelector), leave, ""},
		"paused":                          {rolling(kube.Progress{Manual: kube.Paused}, podSelector), leave, RestartIsManual},
		"an operator's kind":              {rolling(kube.Progress{Opaque: true}, podSelector), await, RolloutUnfinished},
		"whose pods cannot be found":      {rolling(kube.Progress{Opaque: true}, ""), leave, RestartUnfollowed},
	} {
		action, reason := decideRestart(c.facts)
		if action != c.action || reason.Code != c.reason {
			t.Errorf("%s: got %d because %q, want %d because %q", name, action, reason.Code, c.action, c.reason)
		}
		if reason.Found() && len(c.facts.old) > 0 && reason.Other != old[0].Ref {
			t.Errorf("%s: the reason does not name the old pod", name)
		}
	}
}

func TestPodsThatHaveReloadedAreNotRestartedByALaterChangeOfTheTrigger(t *testing.T) {
	w := installed(t)
	w.cluster.hotReload = true
	w.undergo(step{Kind: "renew"})
	if err := w.applyPlan(must(w.plan()), theTrigger, allResources); err != nil {
		t.Fatal(err)
	}
	pod := w.cluster.pods[0]
	for _, w.config.noWait = range []bool{false, true} {
		w.cluster.clock.advance(day)
		if err := w.apply(); err != nil || w.cluster.pods[0] != pod {
			t.Fatalf("%v; restarted %t", err, w.cluster.pods[0] != pod)
		}
	}
}
