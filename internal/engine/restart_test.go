package engine

import (
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

func TestTheFirstRowThatFitsDecidesAboutARestart(t *testing.T) {
	type facts = workloadFacts
	old := []kube.Pod{{Ref: kube.Ref{Kind: "Pod", Namespace: namespace, Name: "old"}}}
	unfindable := kube.Workload{Ref: deploymentRef}
	rolling := func(p kube.Progress, selector string) facts {
		return facts{workload: kube.Workload{Ref: deploymentRef, Progress: p, PodSelector: selector}, event: changed, known: true, stamped: true, wait: true}
	}
	for name, c := range map[string]struct {
		facts  facts
		action restartAction
		reason report.Code
	}{
		"nothing happened":                {facts{known: true}, leave, ""},
		"a first apply, with new pods":    {facts{event: created}, leave, ""},
		"a first apply, with an old pod":  {facts{event: created, old: old}, restart, "restart-needed"},
		"a first apply, with no time":     {facts{event: created, untimed: true}, leave, "revision-untimed"},
		"a new workload, with no pods":    {facts{workload: unfindable}, leave, "pods-unfindable"},
		"which is said only once":         {facts{known: true, workload: unfindable}, leave, ""},
		"a new revision":                  {facts{event: changed, known: true}, restart, "revision-changed"},
		"and a new workload, with it":     {facts{event: changed}, leave, ""},
		"and a new one that cannot tell":  {facts{event: changed, workload: unfindable}, restart, "revision-changed"},
		"a lost stamp, over an old pod":   {facts{known: true, old: old}, restart, "restart-needed"},
		"stamped, and done":               {facts{known: true, stamped: true, wait: true}, leave, ""},
		"stamped, with an old pod":        {facts{known: true, stamped: true, wait: true, old: old}, await, "rollout-unfinished"},
		"the same, and not to be awaited": {facts{known: true, stamped: true, old: old}, leave, ""},
		"just stamped":                    {rolling(kube.Progress{}, podSelector), await, "rollout-unfinished"},
		"scaled to zero":                  {rolling(kube.Progress{Empty: true, Manual: kube.Paused}, podSelector), leave, ""},
		"paused":                          {rolling(kube.Progress{Manual: kube.Paused}, podSelector), leave, "restart-is-manual"},
		"an operator's kind":              {rolling(kube.Progress{Opaque: true}, podSelector), await, "rollout-unfinished"},
		"whose pods cannot be found":      {rolling(kube.Progress{Opaque: true}, ""), leave, "restart-unfollowed"},
	} {
		if c.facts.workload.Name == "" {
			c.facts.workload = kube.Workload{Ref: deploymentRef, PodSelector: podSelector}
		}
		action, reasons := decideRestart(c.facts)
		reason := append(reasons, report.Finding{})[0]
		if action != c.action || reason.Code != c.reason {
			t.Errorf("%s: got %d because %q, want %d because %q", name, action, reason.Code, c.action, c.reason)
		}
		if len(reasons) > 0 && len(c.facts.old) > 0 && !strings.Contains(reason.Text, old[0].String()) {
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
