package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// servedBy is what the workload's pods have answered in this run, to whichever resource asked.
func (e Engine) servedBy(w kube.Workload) (served []ServedLeaf) {
	for _, answer := range e.Cluster.Answers(w) {
		if chain := pki.ParseChain(answer.Chain); len(chain) > 0 {
			served = append(served, ServedLeaf{PodUID: answer.Pod.UID, Restarts: answer.Pod.Restarts, Fingerprint: pki.Fingerprint(chain[0])})
		}
	}
	return served
}

// judgePods fills in what the facts say of the workload's pods. fresh is set if none is old and none ever will be.
func (e Engine) judgePods(ctx context.Context, snap Snapshot, spec RestartSpec, facts *workloadFacts, served []ServedLeaf) (fresh bool, err error) {
	at, timed := spec.Revision.Time()
	if !timed {
		return false, nil
	}
	pods, err := snap.PodsOf(ctx, facts.workload)
	if err != nil {
		return false, err
	}
	serving := func(pod kube.Pod) bool {
		return slices.ContainsFunc(served, func(leaf ServedLeaf) bool {
			return leaf.PodUID == pod.UID && leaf.Restarts == pod.Restarts && spec.Revision.IsFor(leaf.Fingerprint)
		})
	}
	facts.old = slices.DeleteFunc(slices.Clone(pods), func(pod kube.Pod) bool { return serving(pod) || !isOld(ctx, snap, pod, at) })
	if e.Probe && len(facts.old) > 0 && !facts.stamped && facts.event != changed {
		// Age alone is about to restart them.
		if err := e.askAbout(ctx, snap, spec.Revision, facts.old); err != nil {
			return false, err
		}
		served = e.servedBy(facts.workload)
		facts.old = slices.DeleteFunc(facts.old, serving)
	}
	facts.current = len(pods) > 0 && !slices.ContainsFunc(pods, func(pod kube.Pod) bool { return !serving(pod) })
	facts.stuck = facts.workload.Failed || e.Clock.Now().Sub(at) > spec.Patience
	return len(facts.old) == 0 && facts.workload.HasFindablePods() && !at.After(e.Cluster.GuessTime()), nil
}

// askAbout has pods asked what they serve. A trigger knows no Service, but the revision's leaf, if they mount it, names theirs.
func (e Engine) askAbout(ctx context.Context, snap Snapshot, revision pki.Revision, pods []kube.Pod) error {
	namespace := pods[0].Namespace
	pairs, err := e.mountedPairs(ctx, revision, namespace, pods)
	i := slices.IndexFunc(pairs, func(pair mountedPair) bool { return revision.IsFor(pki.Fingerprint(pair.chain[0])) })
	if i < 0 {
		return err
	}
	services := pairs[i].chain.ServicesIn(namespace)
	for _, name := range services[:min(len(services), maxServices)] {
		if _, _, err := e.servers(ctx, snap, podQuery{service: kube.ServiceRef(namespace, name), scope: everyPod}); err != nil {
			return err
		}
	}
	return nil
}

// isOld judges a pod by age. A trigger does not know which object its revision is about, so
// any that the pod reads, and that was created with the revision, may be what it waited for.
func isOld(ctx context.Context, snap Snapshot, pod kube.Pod, at time.Time) bool {
	if !mayPredate(pod, at, time.Time{}) {
		return false
	}
	return pod.RanBefore(at) || !slices.ContainsFunc(pod.Used, func(use kube.Use) bool {
		// One that cannot be read has no time, and when in doubt the pod is old.
		born, _ := snap.CreatedAt(ctx, pod.Namespace, use)
		return born.Sub(at) <= maxDrift+time.Second && !mayPredate(pod, at, born)
	})
}
