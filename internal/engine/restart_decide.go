package engine

import (
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// event is what happens to a trigger in this run.
type event int

const (
	unchanged event = iota
	created
	// changed is a new revision for a trigger that exists.
	changed
)

// restartAction is what is done about one workload.
type restartAction int

const (
	// leave does nothing. Its reason, if there is one, is a warning.
	leave restartAction = iota
	// restart stamps the workload with the revision.
	restart
	// await follows a rollout that a stamp has begun.
	await
	// stall is for a rollout that is not waited for, and has got stuck.
	stall
)

// workloadFacts is all that the restart table goes by.
type workloadFacts struct {
	workload kube.Workload
	event    event
	// wait is set if rollouts are to be followed.
	wait bool
	// stamped is set if the workload has the revision, and known if it was matched before.
	stamped, known bool
	// blind says why the age of its pods tells nothing, if so.
	blind Code
	old   []kube.Pod
	// current is set if every pod has answered with the revision's leaf.
	current bool
	// stuck is set if a rollout for this revision should have ended by now.
	stuck bool
}

// factsOf leaves the pods to the caller, since listing pods is often needless.
func (s RestartSpec) factsOf(w kube.Workload, event event, known []kube.Ref) workloadFacts {
	facts := workloadFacts{workload: w, event: event, wait: s.Wait, stamped: s.stamped(w), known: slices.Contains(known, w.Ref)}
	if _, timed := s.Revision.Time(); !timed {
		facts.blind = RevisionUntimed
	} else if !w.HasFindablePods() {
		facts.blind = PodsUnfindable
	}
	return facts
}

// stamped reports whether the workload has been given this revision.
func (s RestartSpec) stamped(w kube.Workload) bool {
	return !s.Revision.Supersedes(pki.Revision(w.Stamp))
}

// dueAnyway reports whether a new revision restarts the workload, whatever the age of
// its pods. One that is new to us may have started with that revision, if its pods can tell.
func (f workloadFacts) dueAnyway() bool { return f.event == changed && (f.known || f.blind != "") }

// decideRestart is the restart table, for refresh, plan and apply: the first row that fits decides.
func decideRestart(f workloadFacts) (restartAction, Finding) {
	w := f.workload
	reason := func(code Code) Finding {
		finding := Finding{Code: code, Object: w.Ref, Rollout: w.Progress}
		if len(f.old) > 0 {
			finding.Other = f.old[0].Ref
		}
		return finding
	}
	switch {
	case !f.stamped && w.Unsure != kube.Permission{}:
		return leave, findingIf(f.event == changed, Finding{Code: MayBeTemplate, Object: w.Ref, Permission: w.Unsure})
	case !f.stamped && f.current:
		return leave, Finding{}
	case !f.stamped && f.dueAnyway():
		return restart, reason(RevisionChanged)
	case !f.stamped && len(f.old) > 0:
		return restart, reason(RestartNeeded)
	case !f.stamped && !f.known && f.blind != "":
		return leave, reason(f.blind)
	case !f.stamped, f.event == unchanged && len(f.old) == 0, w.Empty:
		return leave, Finding{}
	case w.Manual != "":
		return leave, reason(RestartIsManual)
	case !f.wait && f.stuck && f.event == unchanged:
		return stall, reason(RolloutStuck)
	case !f.wait:
		return leave, Finding{}
	case w.Opaque && !w.HasFindablePods():
		return leave, reason(RestartUnfollowed)
	}
	return await, reason(RolloutUnfinished)
}
