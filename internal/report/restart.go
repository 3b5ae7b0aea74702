package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	incomplete   = "A restart is not complete"
	notRestarted = "A workload was not restarted"

	restartYourself = ". Restart it yourself if need be; the next change of revision does"
	sameRollout     = ". That waits for the same rollout, and restarts nothing twice"
)

func KindNotServed(q kube.WorkloadQuery) Finding {
	return say("kind-not-served", "the cluster serves no kind %s in %s", startOf(q.Kind, longestKind), q.APIVersion)
}

func NoWorkload(q kube.WorkloadQuery) Finding {
	return say("no-workload", "there is no %s", strings.TrimPrefix(describeQuery(q), "any "))
}

func describeQuery(q kube.WorkloadQuery) string {
	switch {
	case q.Namespace == "":
		return "a workload that is not known until apply"
	case q.Name != "":
		return kube.Ref{Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}.String()
	}
	kind := startOf(cmp.Or(q.Kind, "workload"), longestKind)
	text := fmt.Sprintf("any %s in namespace %s%s", kind, q.Namespace, withLabels(q.Selector))
	if q.Uses.Name != "" {
		text += " that uses " + q.Uses.String()
	}
	return text
}

func RevisionChanged(workload kube.Ref) Finding {
	return say("revision-changed", "%s needs a restart: the revision changed", workload)
}

func RestartNeeded(workload, pod kube.Ref) Finding {
	return say("restart-needed", "%s needs a restart: %s is from before the revision", workload, pod)
}

func RolloutUnfinished(workload, pod kube.Ref) Finding {
	return say("rollout-unfinished", "%s has not finished its rollout: %s is from before the revision", workload, pod)
}

func RolloutStuck(workload, pod kube.Ref) Finding {
	return say("rollout-stuck", "the rollout of %s is stuck, and %s may still serve an old certificate; "+
		"find out why its new pods do not come up", workload, pod).titled("A rollout is stuck")
}

var downtimes = map[kube.Downtime]string{
	kube.Recreate:       "its strategy is Recreate",
	kube.NoSurge:        "it has one pod and starts no other before stopping that one",
	kube.AllUnavailable: "its maxUnavailable lets every pod stop at once",
}

const takesItDown = ", which takes it down for a moment: "

// MayRestart and MayMatch are the lines of [WorkloadsMayRestart] and [WorkloadsCovered].
func MayRestart(workload kube.Ref, downtime kube.Downtime) Finding {
	return say("may-restart", "%s%s", workload, prefixed(takesItDown, downtimes[downtime]))
}

func MayMatch(q kube.WorkloadQuery) Finding {
	return say("may-match", "%s, if it has pods from before the revision", describeQuery(q))
}

func WorkloadsMayRestart(lines []Finding) Finding {
	return aboutWorkloads("workloads-may-restart", "Workloads may restart", "This apply may restart", lines)
}

// WorkloadsCovered is for a new trigger whose revision is not known, and so may be that of a pair which stays.
func WorkloadsCovered(lines []Finding) Finding {
	return aboutWorkloads("workloads-covered", "The new restart trigger covers", "The trigger leaves pods "+
		"running that have the current certificate or bundle. It restarts each of these only if its pods do not", lines)
}

// aboutWorkloads names a workload in its summary, since Terraform shows only one of the warnings that share one.
func aboutWorkloads(code Code, summary, lead string, lines []Finding) Finding {
	first, _, _ := strings.Cut(lines[0].Text, ", ")
	if len(lines) > 1 {
		first += fmt.Sprintf(" and %d more", len(lines)-1)
	}
	return say(code, "%s:\n  - %s", lead, strings.Join(Texts(lines), "\n  - ")).titled(summary + ": " + first)
}

func RevisionUntimed(workload kube.Ref) Finding {
	return say("revision-untimed", "%s was not restarted, and may run with an old certificate: revision does not "+
		"start with a time, so the age of pods tells nothing"+restartYourself, workload).titled(notRestarted)
}

func PodsUnfindable(workload kube.Ref) Finding {
	return say("pods-unfindable", "%s was not restarted, and may run with an old certificate: it has no spec.selector "+
		"or status.selector, so its pods cannot be found"+restartYourself, workload).titled(notRestarted)
}

func MayBeTemplate(w kube.Workload) Finding {
	return say("may-be-template", "%s has no pods, and was left alone: an Argo Rollout may take its template "+
		"from it, and the permission to %s is missing. Grant it to have such a Rollout restarted", w.Ref,
		w.Unsure).titled(notRestarted)
}

// ManualStep is what someone has to do before a workload replaces its pods, if anything.
func ManualStep(w kube.Workload) Reason {
	const code = "manual-step"
	switch w.Manual {
	case kube.OnDelete:
		return because(code, "its update strategy is OnDelete, so delete its pods yourself")
	case kube.Paused:
		return because(code, "it is paused, so resume it")
	case kube.Partitioned:
		return because(code, "its partition of %d holds pods back, so lower it to 0", w.Partition)
	}
	return Reason{}
}

func RestartWillBeManual(workload kube.Ref, step Reason) Finding {
	return say("restart-will-be-manual", "A restart of %s will not replace its old pods: %s", workload, step).
		titled("A restart needs your help: " + workload.String())
}

func RestartIsManual(w kube.Workload) Finding {
	return say("restart-is-manual", "%s has the new revision, but old pods stay and were not waited for: %s", w.Ref,
		ManualStep(w)).titled(incomplete)
}

func RestartUnfollowed(workload kube.Ref) Finding {
	return say("restart-unfollowed", "%s has the new revision, but its pods cannot be found, so they were not waited "+
		"for. Check that its operator replaces them", workload).titled(incomplete)
}

func RolloutNotAwaited(workload kube.Ref) Finding {
	return say("rollout-not-awaited", "%s was not healthy before this apply, so its rollout was not waited for. "+
		"A later plan shows whether it has ended", workload).titled(incomplete)
}

func RestartIsDowntime(workload kube.Ref, why kube.Downtime) Finding {
	return say("restart-is-downtime", "%s has no pod for a moment when it restarts: %s. Run two replicas with a rolling "+
		"update to avoid that", workload, downtimes[why]).titled("A restart takes the workload down")
}

func Restarting(workload kube.Ref, revision pki.Revision) Finding {
	return say("restarting", "Restarting %s for revision %s", workload, startOf(string(revision), shortStart))
}

// RestartFailed heads the errors that follow it here, in which "it" is the workload.
func RestartFailed(workload kube.Ref, err error) Finding {
	return say("restart-failed", "%s", Explain(err)).titled("Cannot restart " + workload.String())
}

func RestartUnchecked(workload kube.Ref, missing kube.Permission) Finding {
	return say("restart-unchecked", "%s is restarted, and the permission to %s is missing, so nothing shows that "+
		"callers accept what its new pods load. Grant it to have that checked", workload, missing).
		titled("A restart was not checked")
}

func RestartUnsafe(why Reason) Finding {
	return say("restart-unsafe", "new pods would be refused, so the running ones were left alone: %s. Apply again, which "+
		"puts the Secret and caBundle back first. If this error returns, add that caller to a webhooktls_ca_bundle "+
		"that does not depend on this trigger", why)
}

func RestartNotBegun() Finding {
	return say("restart-not-begun", "the apply ended before its turn came, so it was left alone. Apply again; "+
		"if time ran out, raise timeouts or max_concurrent")
}

func StampDropped() Finding {
	return say("stamp-dropped", "it did not keep the annotation, so no pod restarts. "+
		"Restart it with a webhooktls_restart_trigger, and set annotations_path to where this kind has "+
		"its pods' annotations")
}

func StampRemoved() Finding {
	return say("stamp-removed", "something removed or changed the restart annotation, so old pods may still run. "+
		`If the chart's pod template renders an empty "annotations:", give it any fixed pod annotation, or sync it `+
		"server-side: Argo CD removes ours then, whatever it ignores. Otherwise make the workload's owner ignore "+
		"that annotation or, for an operator's kind, check annotations_path. Then apply again")
}

func WorkloadDeleted() Finding {
	return say("workload-deleted", "it was deleted during its rollout. Create it again, then apply")
}

func RolloutInterrupted() Finding {
	return say("rollout-interrupted", "the wait for its rollout was interrupted. The rollout goes on; "+
		"apply again to wait for it")
}

func RolloutGivenUp(lack Reason, obstacle kube.Obstacle) Finding {
	return say("rollout-given-up", "its rollout did not finish: %s, and its progress deadline has passed%s. "+
		"Remove the cause, and apply again once the rollout moves"+sameRollout, lack, quote(obstacle))
}

func RolloutTimedOut(limit time.Duration, lack Reason, obstacle kube.Obstacle) Finding {
	return say("rollout-timed-out", "its rollout did not finish within %s: %s%s. "+
		"Remove the cause, or raise timeouts, and apply again"+sameRollout+starvation, limit, lack, quote(obstacle))
}

func WorkloadUnready(workload kube.Ref, lack Reason, obstacle kube.Obstacle) Finding {
	return say("workload-unready", "%s needed no restart, but %s%s"+starvation, workload, lack, quote(obstacle)).
		titled("A workload is not ready")
}

// quote is what the cluster says of why pods are not coming up, in brackets.
func quote(obstacle kube.Obstacle) string {
	var causes []string
	if obstacle.Refusal != "" {
		causes = append(causes, obstacle.Refusal)
	}
	if pod := obstacle.Unready; pod != nil {
		causes = append(causes, pod.String()+" is not ready"+prefixed(": ", pod.Trouble))
	}
	text := strings.Join(causes, "; ")
	if strings.Contains(text, "failed calling webhook") {
		text += ". If these pods serve that webhook, it blocks its own repair: set its failurePolicy to Ignore, " +
			"or exempt them with its namespaceSelector or objectSelector, until they run"
	}
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func AwaitingRollout(workload kube.Ref, lack Reason) Finding {
	return say("awaiting-rollout", "Waiting for %s: %s", workload, lack)
}

// StatusIsBehind says what a workload's status still lacks.
func StatusIsBehind(s kube.Shortfall) Reason {
	const code = "status-is-behind"
	switch s.Lack {
	case kube.NotRestarted:
		return because(code, "its status.restartedAt has not reached spec.restartAt")
	case kube.TooFewUpdated:
		return because(code, "%d of %d pods are updated", s.Have, s.Want)
	case kube.OldPodsRemain:
		return because(code, "%d old pods are still there", s.Have)
	case kube.TooFewReady:
		return because(code, "%d of %d pods are available", s.Have, s.Want)
	}
	return because(code, "its controller has not seen the change")
}

func PodNotReplaced(pod kube.Ref) Reason {
	return because("pod-not-replaced", "%s has not been replaced by its operator", pod)
}

func PodNotReady(pod kube.Ref) Reason { return because("pod-not-ready", "%s is not ready", pod) }

func TooFewPods(have, want int) Reason {
	return because("too-few-pods", "%d of %d pods are there", have, want)
}
