package engine

import (
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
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
	// untimed is set if the revision has no time, so that the age of pods tells nothing.
	untimed bool
	old     []kube.Pod
	// current is set if every pod is known to have the revision's leaf, and fresh if none is old or ever will be.
	current, fresh bool
	// stuck is set if a rollout for this revision should have ended by now.
	stuck bool
}

// factsOf leaves the pods to the caller, since listing pods is often needless.
func (s RestartSpec) factsOf(w kube.Workload, event event, known []kube.Ref) workloadFacts {
	_, timed := s.Revision.Time()
	return workloadFacts{
		workload: w, event: event, wait: s.Wait, stamped: s.stamped(w), known: slices.Contains(known, w.Ref), untimed: !timed,
	}
}

// blind reports whether we cannot tell old pods from new ones.
func (f workloadFacts) blind() bool { return f.untimed || !f.workload.HasFindablePods() }

// oldPod names one old pod, if there is any.
func (f workloadFacts) oldPod() kube.Ref {
	if len(f.old) == 0 {
		return kube.Ref{}
	}
	return f.old[0].Ref
}

// stamped reports whether the workload has been given this revision.
func (s RestartSpec) stamped(w kube.Workload) bool {
	return !s.Revision.Supersedes(pki.Revision(w.Stamp))
}

// dueAnyway reports whether a new revision restarts the workload, whatever the age of
// its pods. One that is new to us may have started with that revision, if its pods can tell.
func (f workloadFacts) dueAnyway() bool { return f.event == changed && (f.known || f.blind()) }

// decideRestart says what to do about a workload, and why if that is worth saying. The first case that fits decides.
func decideRestart(f workloadFacts) (restartAction, []report.Finding) {
	w := f.workload
	if !f.stamped {
		return decideStamp(f)
	}
	switch {
	case f.event == unchanged && len(f.old) == 0, w.Empty:
		return leave, nil
	case w.Manual != "":
		return leave, []report.Finding{report.RestartIsManual(w)}
	case !f.wait && f.stuck && f.event == unchanged:
		return stall, []report.Finding{report.RolloutStuck(w.Ref, f.oldPod())}
	case !f.wait:
		return leave, nil
	case w.Opaque && !w.HasFindablePods():
		return leave, []report.Finding{report.RestartUnfollowed(w.Ref)}
	}
	return await, []report.Finding{report.RolloutUnfinished(w.Ref, f.oldPod())}
}

// decideStamp is decideRestart for a workload that lacks the revision.
func decideStamp(f workloadFacts) (restartAction, []report.Finding) {
	w := f.workload
	mayBeTemplate := w.Unsure != kube.Permission{}
	switch {
	case mayBeTemplate && f.event == changed:
		return leave, []report.Finding{report.MayBeTemplate(w)}
	case mayBeTemplate, f.current:
		return leave, nil
	case f.dueAnyway():
		return restart, []report.Finding{report.RevisionChanged(w.Ref)}
	case len(f.old) > 0:
		return restart, []report.Finding{report.RestartNeeded(w.Ref, f.oldPod())}
	case !f.known && f.untimed:
		return leave, []report.Finding{report.RevisionUntimed(w.Ref)}
	case !f.known && f.blind():
		return leave, []report.Finding{report.PodsUnfindable(w.Ref)}
	}
	return leave, nil
}
