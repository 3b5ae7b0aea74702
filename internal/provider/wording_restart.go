package provider

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

const (
	summaryManual = "A restart is not complete"
	summaryBlind  = "A workload was not restarted"

	restartYourself = ". Restart it yourself if need be; the next change of revision does"
	sameRollout     = ". That waits for the same rollout, and restarts nothing twice"
)

var restartWordings = map[engine.Code]wording{
	engine.KindNotServed: {say: func(f finding) string {
		return fmt.Sprintf("the cluster serves no kind %s in %s", startOf(f.Query.Kind, longestKind), f.Query.APIVersion)
	}},
	engine.NoWorkload:        {say: func(f finding) string { return "there is no " + strings.TrimPrefix(describeQuery(f.Query), "any ") }},
	engine.RevisionChanged:   {say: saying("{object} needs a restart: the revision changed")},
	engine.RestartNeeded:     {say: saying("{object} needs a restart: {other} is from before the revision")},
	engine.RolloutUnfinished: {say: saying("{object} has not finished its rollout: {other} is from before the revision")},
	engine.RolloutStuck: {"A rollout is stuck", saying("the rollout of {object} is stuck, and {other} may still serve an old certificate; " +
		"find out why its new pods do not come up")},
	engine.MayRestart: {say: func(f finding) string {
		return f.Object.String() + prefixed(", which takes it down for a moment: ", downtimes[f.Rollout.Downtime])
	}},
	engine.MayMatch: {say: func(f finding) string {
		return describeQuery(f.Query) + ", if it has pods from before the revision" + prefixed(", which takes it down for a moment: ", downtimes[f.Rollout.Downtime])
	}},
	engine.RevisionUntimed: {summaryBlind, saying("{object} was not restarted, and may run with an old certificate: " +
		"revision does not start with a time, so the age of pods tells nothing" + restartYourself)},
	engine.PodsUnfindable: {summaryBlind, saying("{object} was not restarted, and may run with an old certificate: " +
		"it has no spec.selector or status.selector, so its pods cannot be found" + restartYourself)},
	engine.MayBeTemplate: {summaryBlind, saying("{object} has no pods, and was left alone: an Argo Rollout may take its template from it, " +
		"and the right to {permission} is missing. Grant that right to have such a Rollout restarted")},
	engine.RestartIsManual: {summaryManual, func(f finding) string {
		return fmt.Sprintf("%s has the new revision, but old pods stay and were not waited for: %s", f.Object, describeManual(f.Rollout))
	}},
	engine.RestartUnfollowed: {summaryManual,
		saying("{object} has the new revision, but its pods cannot be found, so they were not waited for. Check that its operator replaces them")},
	engine.RestartIsDowntime: {"A restart takes the workload down", func(f finding) string {
		return fmt.Sprintf("%s has no pod for a moment when it restarts: %s. Run two replicas with a rolling update to avoid that", f.Object, downtimes[f.Rollout.Downtime])
	}},
	engine.Restarting:    {say: restarting},
	engine.RestartFailed: {"Cannot restart {object}", saying("{error}")},
	engine.RestartUnsafe: {say: saying("new pods would be refused, so the running ones were left alone: {causes}. " +
		"Apply again, which puts the Secret and caBundle back first. If this error returns, add that caller to a webhooktls_ca_bundle that does not depend on this trigger")},
	engine.RestartNotBegun: {say: saying("the apply ended before its turn came, so it was left alone. Apply again; if time ran out, raise timeouts or max_concurrent")},
	engine.StampDropped: {say: saying("it did not keep the annotation, so no pod restarts. " +
		"Set annotations_path to where this kind has its pods' annotations")},
	engine.StampRemoved: {say: saying("something removed or changed the restart annotation, so old pods may still run. " +
		"Make the workload's owner ignore that annotation or, for an operator's kind, check annotations_path; then apply again")},
	engine.WorkloadDeleted: {say: saying("it was deleted during its rollout. Create it again, then apply")},

	engine.AwaitingRollout:    {say: saying("Waiting for {object}: {causes}")},
	engine.RolloutInterrupted: {say: saying("the wait for its rollout was interrupted. The rollout goes on; apply again to wait for it")},
	engine.RolloutGivenUp: {say: withObstacle("its rollout did not finish: {causes}, and its progress deadline has passed",
		". Remove the cause, and apply again once the rollout moves"+sameRollout)},
	engine.RolloutTimedOut: {say: withObstacle("its rollout did not finish within {limit}: {causes}",
		". Remove the cause, or raise timeouts, and apply again"+sameRollout)},
	engine.WorkloadUnready: {"A workload is not ready", withObstacle("{object} needed no restart, but {causes}", "")},

	engine.StatusIsBehind: {say: func(f finding) string { return describeShortfall(f.Rollout.Waiting) }},
	engine.PodNotReplaced: {say: saying("{object} has not been replaced by its operator")},
	engine.PodNotReady:    {say: saying("{object} is not ready")},
	engine.TooFewPods: {say: func(f finding) string {
		return fmt.Sprintf("%d of %d pods are there", f.Rollout.Waiting.Have, f.Rollout.Waiting.Want)
	}},
}

var downtimes = map[kube.Downtime]string{
	kube.Recreate:       "its strategy is Recreate",
	kube.NoSurge:        "it has one pod and starts no other before stopping that one",
	kube.AllUnavailable: "its maxUnavailable lets every pod stop at once",
}

func describeManual(p kube.Progress) string {
	switch p.Manual {
	case kube.Paused:
		return "it is paused, so resume it"
	case kube.Partitioned:
		return fmt.Sprintf("its partition of %d holds pods back, so lower it to 0", p.Partition)
	}
	return "its update strategy is OnDelete, so delete its pods yourself"
}

func describeShortfall(s kube.Shortfall) string {
	switch s.Lack {
	case kube.NotRestarted:
		return "its status.restartedAt has not reached spec.restartAt"
	case kube.TooFewUpdated:
		return fmt.Sprintf("%d of %d pods are updated", s.Have, s.Want)
	case kube.OldPodsRemain:
		return fmt.Sprintf("%d old pods are still there", s.Have)
	case kube.TooFewReady:
		return fmt.Sprintf("%d of %d pods are available", s.Have, s.Want)
	}
	return "its controller has not seen the change"
}

func restarting(f finding) string {
	return fmt.Sprintf("Restarting %s for revision %s", f.Object, startOf(f.Names[0], shortStart))
}

func describeQuery(q kube.WorkloadQuery) string {
	switch {
	case q.Namespace == "":
		return "a workload that is not known until apply"
	case q.Name != "":
		return kube.Ref{Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}.String()
	}
	text := fmt.Sprintf("any %s in namespace %s", startOf(cmp.Or(q.Kind, "workload"), longestKind), q.Namespace) + withLabels(q.Selector)
	if q.Uses.Name != "" {
		text += " that uses " + q.Uses.String()
	}
	return text
}

// withObstacle quotes the cluster between a fault and the advice on it.
func withObstacle(fault, advice string) func(finding) string {
	return func(f finding) string {
		var causes []string
		if refusal := f.Obstacle.Refusal; refusal != "" {
			causes = append(causes, refusal)
		}
		if pod := f.Obstacle.Unready; pod != nil {
			causes = append(causes, pod.String()+" is not ready"+prefixed(": ", pod.Trouble))
		}
		quote := strings.Join(causes, "; ")
		if strings.Contains(quote, "failed calling webhook") {
			quote += ". If these pods serve that webhook, it blocks its own repair: set its failurePolicy to Ignore, " +
				"or exempt them with its namespaceSelector or objectSelector, until they run"
		}
		if quote != "" {
			quote = " (" + quote + ")"
		}
		return saying(fault)(f) + quote + advice
	}
}

// warnOfRestarts lists what a plan may restart.
func warnOfRestarts(diags *diag.Diagnostics, restarts []finding) {
	if i := slices.IndexFunc(restarts, func(f finding) bool { return f.Code == engine.WillWait }); i >= 0 {
		diags.AddWarning("The apply will wait for a workload: "+sentence(restarts[i].Causes[0]), sentence(restarts[i])+".")
		restarts = slices.Delete(restarts, i, i+1)
	}
	lines := sentences(restarts)
	if len(lines) == 0 {
		return
	}
	// Terraform shows only one of the warnings that share a summary, which would hide other triggers' workloads.
	summary, _, _ := strings.Cut("Workloads may restart: "+lines[0], ", ")
	if len(lines) > 1 {
		summary += fmt.Sprintf(" and %d more", len(lines)-1)
	}
	diags.AddWarning(summary, "This apply may restart:\n  - "+strings.Join(lines, "\n  - "))
}
