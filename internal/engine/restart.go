package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// RestartSpec is the configuration of a restart trigger.
type RestartSpec struct {
	// Revision is empty while it is not known.
	Revision pki.Revision
	// Queries leaves out those that are not known yet, and Partial is then set.
	Queries            []kube.WorkloadQuery
	Partial            bool
	Wait, AllowMissing bool
	// MaxConcurrent is zero for [DefaultConcurrent].
	MaxConcurrent int
	// Patience is how long a rollout that is not waited for may take, before it counts as stuck.
	Patience time.Duration
}

// RestartRecord is what a trigger stores beside its attributes.
type RestartRecord struct {
	// Fresh holds the UIDs of workloads that had no pod older than the state's
	// revision. None can appear later, so their pods need not be listed again.
	Fresh []string `json:"fresh,omitempty"`
	// Seen has what a plan needs to know of each workload, where that is anything.
	Seen []WorkloadObservation `json:"seen,omitempty"`
}

// WorkloadObservation is what the last refresh saw of one workload.
type WorkloadObservation struct {
	Workload kube.Ref `json:"workload"`
	// OldPod is set if the workload lacks the revision and has a pod from before it.
	OldPod   kube.Ref      `json:"old_pod,omitzero"`
	Downtime kube.Downtime `json:"downtime,omitempty"`
	// Served is what its pods had answered, where that may spare them a restart.
	Served []ServedLeaf `json:"served,omitempty"`
}

// ServedLeaf is the leaf that one run of a pod was seen to serve.
type ServedLeaf struct {
	PodUID      string `json:"pod_uid"`
	Restarts    int32  `json:"restarts,omitempty"`
	Fingerprint string `json:"fingerprint"`
}

func (r RestartRecord) of(workload kube.Ref) WorkloadObservation {
	if i := slices.IndexFunc(r.Seen, func(seen WorkloadObservation) bool { return seen.Workload == workload }); i >= 0 {
		return r.Seen[i]
	}
	return WorkloadObservation{}
}

// Trigger is one instance of the restart trigger resource.
type Trigger struct {
	Spec    RestartSpec
	Matched []kube.Ref
	Record  RestartRecord
}

// RestoreTrigger adds the stored record to what the attributes show.
func RestoreTrigger(t Trigger, record []byte) (_ Trigger, err error) {
	t.Record, err = restartFormat.decode(record)
	return t, err
}

// Stored is the record that [RestoreTrigger] takes.
func (t Trigger) Stored() ([]byte, error) { return restartFormat.encode(t.Record) }

// RefreshTrigger finds the workloads that need a restart, and keeps what it saw in the record.
func (e Engine) RefreshTrigger(ctx context.Context, snap Snapshot, t Trigger) (Trigger, Report, error) {
	if e.Cluster == nil {
		return t, Report{Pending: []Finding{{Code: ClusterUnknown}}}, nil
	}
	workloads, missing, err := t.Spec.find(ctx, snap)
	if err != nil {
		return t, Report{}, err
	}
	next, report := Trigger{Spec: t.Spec}, Report{Pending: missing}
	for _, w := range workloads {
		facts, fresh := t.Spec.factsOf(w, unchanged, t.Matched), slices.Contains(t.Record.Fresh, w.UID)
		served := e.servedBy(w)
		if !fresh && (!facts.stamped || !w.Finished() || w.Opaque) {
			if fresh, err = e.judgePods(ctx, snap, t.Spec, &facts, served); err != nil {
				return t, report, err
			}
		}
		seen := WorkloadObservation{Workload: w.Ref, Downtime: downtimeOf(w)}
		switch action, reason := decideRestart(facts); action {
		case leave:
			report.warn(reason)
		case restart:
			seen.OldPod = reason.Other
			report.pend(reason)
		case await, stall:
			report.pend(reason)
		}
		next.Matched = append(next.Matched, w.Ref)
		if fresh {
			next.Record.Fresh = append(next.Record.Fresh, w.UID)
		}
		// A plan has no new revision yet that it could compare these with, so it keeps all that are not of this one.
		seen.Served = slices.DeleteFunc(served, func(leaf ServedLeaf) bool { return (fresh || facts.stamped) && t.Spec.Revision.IsFor(leaf.Fingerprint) })
		if seen.OldPod.Name != "" || seen.Downtime != "" || len(seen.Served) > 0 {
			next.Record.Seen = append(next.Record.Seen, seen)
		}
	}
	return next, report, nil
}

// find resolves the queries. missing is what they need and the cluster lacks, unless that is allowed.
func (s RestartSpec) find(ctx context.Context, snap Snapshot) (workloads []kube.Workload, missing []Finding, err error) {
	var unmatched []Finding
	for _, q := range s.Queries {
		matched, served, err := snap.Workloads(ctx, q)
		switch {
		case err != nil:
			return nil, nil, err
		case !served:
			missing = append(missing, Finding{Code: KindNotServed, Query: q})
		case len(matched) == 0 && q.Name != "":
			missing = append(missing, Finding{Code: ObjectMissing, Object: namedBy(q)})
		}
		workloads, unmatched = append(workloads, matched...), append(unmatched, Finding{Code: NoWorkload, Query: q})
	}
	// Of two queries that match one workload, the first decides how it is stamped.
	slices.SortStableFunc(workloads, func(a, b kube.Workload) int { return cmp.Compare(a.String(), b.String()) })
	workloads = slices.CompactFunc(workloads, func(a, b kube.Workload) bool { return a.UID == b.UID })
	switch {
	case s.AllowMissing:
		missing = nil
	case len(workloads)+len(missing) == 0:
		missing = unmatched
	}
	return workloads, missing, nil
}

func namedBy(q kube.WorkloadQuery) kube.Ref {
	return kube.Ref{Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}
}

// downtimeOf says why a restart of ours would leave the workload with no pod.
func downtimeOf(w kube.Workload) kube.Downtime {
	if w.Manual != "" || w.Idle {
		return ""
	}
	return w.Downtime
}

// PlanTrigger names the workloads that an apply may restart. It does not look at the
// cluster, so for queries that have changed it can only say what they ask for.
func PlanTrigger(prior Trigger, want RestartSpec, queriesChanged bool) (restarts []Finding) {
	event := unchanged
	if want.Revision == "" || want.Revision.Supersedes(prior.Spec.Revision) {
		event = changed
	}
	for _, ref := range prior.Matched {
		facts := workloadFacts{workload: kube.Workload{Ref: ref}, event: event, known: true}
		seen := prior.Record.of(ref)
		if facts.workload.Downtime = seen.Downtime; seen.OldPod.Name != "" {
			facts.old = []kube.Pod{{Ref: seen.OldPod}}
		}
		if action, _ := decideRestart(facts); action == restart {
			restarts = append(restarts, Finding{Code: MayRestart, Object: ref, Rollout: facts.workload.Progress})
		}
	}
	if _, timed := want.Revision.Time(); !queriesChanged || !timed && want.Revision != "" {
		return restarts
	}
	for _, q := range want.Queries {
		if !slices.Contains(prior.Matched, namedBy(q)) {
			restarts = append(restarts, Finding{Code: MayMatch, Query: q})
		}
	}
	return found(append(restarts, findingIf(want.Partial, Finding{Code: MayMatch})))
}
