package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// RestartSpec is the configuration of a restart trigger.
type RestartSpec struct {
	// Revision is empty while it is not known.
	Revision pki.Revision
	// Queries leaves out those that are not known yet, and Partial is then set.
	Queries            []kube.WorkloadQuery
	Partial            bool
	Wait, AllowMissing bool
	// SkipUnhealthy waits for no workload that was unhealthy before, since what follows in the apply may be its cure.
	SkipUnhealthy bool
	// Hosts are names by which the pods are called, which the pair in their Secret may have lost.
	Hosts []string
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
	// Manual is what someone has to do before the workload replaces its pods.
	Manual report.Reason `json:"manual,omitzero"`
}

func observationOf(w kube.Workload) WorkloadObservation {
	if w.Idle {
		return WorkloadObservation{Workload: w.Ref}
	}
	return WorkloadObservation{Workload: w.Ref, Downtime: downtimeOf(w), Manual: report.ManualStep(w)}
}

// manualWarnings has a warning if a restart would leave the workload's old pods running.
func (seen WorkloadObservation) manualWarnings() []report.Finding {
	if !seen.Manual.Given() {
		return nil
	}
	return []report.Finding{report.RestartWillBeManual(seen.Workload, seen.Manual)}
}

// risks has a warning if a restart would take the workload down, or leave its old pods running.
func (seen WorkloadObservation) risks() []report.Finding {
	if seen.Downtime != "" {
		return []report.Finding{report.RestartIsDowntime(seen.Workload, seen.Downtime)}
	}
	return seen.manualWarnings()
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
func (e Engine) RefreshTrigger(
	ctx context.Context, snap observe.Snapshot, t Trigger,
) (_ Trigger, out report.Report, err error) {
	if e.Cluster == nil {
		return t, clusterUnknown(), nil
	}
	workloads, missing, err := t.Spec.find(ctx, snap)
	if err != nil {
		return t, out, err
	}
	out.Pend(missing...)
	next := Trigger{Spec: t.Spec}
	for _, w := range workloads {
		facts := t.Spec.factsOf(w, unchanged, t.Matched)
		facts.fresh = slices.Contains(t.Record.Fresh, w.UID)
		if !facts.fresh && (!facts.stamped || !w.Finished() || w.Opaque) {
			if err := e.lookAtPods(ctx, snap, t.Spec, &facts); err != nil {
				return t, out, err
			}
		}
		action, reasons := decideRestart(facts)
		if action == leave {
			out.Warn(reasons...)
		} else {
			out.Pend(reasons...)
		}
		next.Matched = append(next.Matched, w.Ref)
		if facts.fresh {
			next.Record.Fresh = append(next.Record.Fresh, w.UID)
		}
		seen := observationOf(w)
		if action == restart {
			seen.OldPod = facts.oldPod()
		}
		if seen != (WorkloadObservation{Workload: w.Ref}) {
			next.Record.Seen = append(next.Record.Seen, seen)
		}
	}
	return next, out, nil
}

// find resolves the queries. missing is what they need and the cluster lacks, unless that is allowed.
func (s RestartSpec) find(
	ctx context.Context, snap observe.Snapshot,
) (workloads []kube.Workload, missing []report.Finding, err error) {
	var unmatched []report.Finding
	for _, q := range s.Queries {
		matched, served, err := snap.Workloads(ctx, q)
		switch {
		case err != nil:
			return nil, nil, err
		case !served:
			missing = append(missing, report.KindNotServed(q))
		case len(matched) == 0 && q.Name != "":
			missing = append(missing, report.ObjectMissing(namedBy(q)))
		}
		workloads, unmatched = append(workloads, matched...), append(unmatched, report.NoWorkload(q))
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

// PlanTrigger warns of the workloads that an apply may restart. It does not look at
// the cluster, so for queries that have changed it can only say what they ask for.
func PlanTrigger(prior Trigger, want RestartSpec, queriesChanged bool) []report.Finding {
	var lines, warnings []report.Finding
	moves := want.Revision == "" || want.Revision.Supersedes(prior.Spec.Revision)
	for _, ref := range prior.Matched {
		if seen := prior.Record.of(ref); moves || seen.OldPod.Name != "" {
			lines = append(lines, report.MayRestart(ref, seen.Downtime))
			warnings = append(warnings, seen.manualWarnings()...)
		}
	}
	if _, timed := want.Revision.Time(); !queriesChanged || !timed && want.Revision != "" {
		want.Queries, want.Partial = nil, false
	}
	for _, q := range want.Queries {
		if !slices.Contains(prior.Matched, namedBy(q)) {
			lines = append(lines, report.MayMatch(q))
		}
	}
	return append(want.mayRestart(lines, prior.Spec.Revision == ""), warnings...)
}

// mayRestart gathers the lines about workloads into one warning.
func (s RestartSpec) mayRestart(lines []report.Finding, creating bool) []report.Finding {
	if s.Partial {
		lines = append(lines, report.MayMatch(kube.WorkloadQuery{}))
	}
	if len(lines) == 0 {
		return nil
	}
	if creating && s.Revision == "" {
		return []report.Finding{report.WorkloadsCovered(lines)}
	}
	return []report.Finding{report.WorkloadsMayRestart(lines)}
}
