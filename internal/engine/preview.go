package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// A preview looks at the cluster while a create is planned, and says what the create would do now. It
// only ever warns: the cluster may not exist yet, and the same apply may install what is missing.

// maxAlternatives bounds the names that are offered in place of one that was not found.
const maxAlternatives = 8

func some(names []string) []string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return names[:min(len(names), maxAlternatives)]
}

// PreviewCertificate says what becomes of the Secret, and whether any pod and any caller go with it. want may lack its CA.
func (e Engine) PreviewCertificate(ctx context.Context, snap Snapshot, want CertificateSpec) (Finding, error) {
	live, err := e.Cluster.Secret(ctx, want.Secret)
	if err != nil {
		return Finding{}, err
	}
	action, reason := DecideTakeover(want, live, e.Clock.Now())
	if action == Refuse {
		reason = Finding{Code: WillRefuse}.because(reason)
	}
	lines := []Finding{reason, findingIf(markOn(live) != "", Finding{Code: MarkMayGo})}
	service := kube.ServiceRef(want.Names.Namespace, want.Names.Service)
	// What may not be read is left out.
	servers, _, _ := e.servers(ctx, snap, podQuery{service: service, scope: everyPod})
	if pods, err := snap.Pods(ctx, service.Namespace, ""); err == nil {
		lines = append(lines, want.unmounted(service, pods, servers))
		if action == Adopt {
			lines = append(lines, want.restartOutlook(live, pods, servers))
		}
	}
	if callers, unseen, err := allCallers(ctx, snap); err == nil && !unseen.Found() {
		called := slices.ContainsFunc(callers, func(c caller) bool { return want.Names.Cover(c.Host()) })
		lines = append(lines, findingIf(!called, Finding{Code: NothingCalls, Object: service, Names: calledInstead(callers, service.Namespace)}))
	}
	return Finding{Code: SecretPreview, Object: want.Secret}.because(found(lines)...), ctx.Err()
}

// unmounted is a finding if no pod mounts the Secret, with those that the Service's pods, or else the namespace's, do mount.
func (s CertificateSpec) unmounted(service kube.Ref, pods []kube.Pod, servers []server) Finding {
	var theirs, all []string
	for _, pod := range pods {
		if pod.Uses(s.Secret.Use()) {
			return Finding{}
		}
		all = append(all, secretsOf(pod)...)
	}
	for _, server := range servers {
		theirs = append(theirs, secretsOf(server.Pod)...)
	}
	if len(servers) == 0 {
		theirs = all
	}
	return Finding{Code: NothingMounts, Object: s.Secret, Other: service, Names: some(theirs)}
}

// restartOutlook says whether adoption finds a pod that does not have the pair.
func (s CertificateSpec) restartOutlook(live *kube.Secret, pods []kube.Pod, servers []server) (outlook Finding) {
	chain := s.Keys.found(live).Chain()
	_, entered := s.Keys.revisionOf(live, pki.Fingerprint(chain[0]))
	for _, pod := range pods {
		if !pod.Uses(s.Secret.Use()) {
			continue
		}
		stale := mayPredate(pod, entered, bornAt(live))
		if i := slices.IndexFunc(servers, func(s server) bool { return s.UID == pod.UID && s.answered() }); i >= 0 {
			stale = !servers[i].chain.SameLeaf(chain)
		}
		if outlook.Code = PodsHaveThePair; stale {
			return Finding{Code: PodsNeedRestart, Object: pod.Ref}
		}
	}
	return outlook
}

// calledInstead names what callers do call: in this namespace if anything, or else anywhere.
func calledInstead(callers []caller, namespace string) []string {
	var near, all []string
	for _, c := range callers {
		if all = append(all, c.String()); c.Service.Namespace == namespace {
			near = append(near, c.String())
		}
	}
	if len(near) > 0 {
		return some(near)
	}
	return some(all)
}

// PreviewBundle says which objects get the bundle, and what the create would wait for. want may lack its CAs.
func (e Engine) PreviewBundle(ctx context.Context, snap Snapshot, want BundleSpec) (Finding, error) {
	s, err := e.survey(ctx, snap, want, nil)
	if err != nil {
		return Finding{}, err
	}
	preview, patched := Finding{Code: BundlePreview, Object: want.Service}, Finding{Code: WillPatch}
	for _, match := range s.matches {
		patched.Names = append(patched.Names, match.String())
		if preview.Object.Name == "" {
			preview.Object = match.Ref
		}
	}
	waits := Finding{Code: WillWait, Causes: s.missing}
	if len(s.missing) > 0 && want.limitsCallers() {
		callers, _, _ := allCallers(ctx, snap)
		waits.Names = calledInstead(callers, want.Service.Namespace)
	}
	preview.Causes = found([]Finding{
		findingIf(len(s.matches) > 0, patched), findingIf(len(s.missing) > 0, waits),
		findingIf(len(s.refused) > 0, Finding{Code: WillRefuse, Causes: s.refused}),
	})
	return findingIf(len(preview.Causes) > 0, preview), nil
}

// PreviewTrigger names the workloads that a create may restart, and what it would wait for. want may lack its revision.
func (e Engine) PreviewTrigger(ctx context.Context, snap Snapshot, want RestartSpec) (lines []Finding, err error) {
	workloads, missing, err := want.find(ctx, snap)
	if err != nil {
		return nil, err
	}
	for _, w := range workloads {
		w.Downtime = downtimeOf(w)
		line := Finding{Code: MayMatch, Query: kube.WorkloadQuery{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}, Rollout: w.Progress}
		if want.Revision != "" {
			facts := want.factsOf(w, created, nil)
			if _, err := e.judgePods(ctx, snap, want, &facts, nil); err != nil {
				return nil, err
			}
			action, _ := decideRestart(facts)
			line = findingIf(action == restart, Finding{Code: MayRestart, Object: w.Ref, Rollout: w.Progress})
		}
		lines = append(lines, findingIf(!w.Idle, line))
	}
	if len(missing) > 0 {
		lines = append(lines, Finding{Code: WillWait, Causes: missing, Names: workloadsInstead(ctx, snap, want.Queries)})
	}
	return found(append(lines, findingIf(want.Partial, Finding{Code: MayMatch}))), nil
}

// workloadsInstead names the workloads in the queries' namespaces, as far as those may be listed.
func workloadsInstead(ctx context.Context, snap Snapshot, queries []kube.WorkloadQuery) (names []string) {
	for _, q := range queries {
		workloads, _, _ := snap.Workloads(ctx, kube.WorkloadQuery{Namespace: q.Namespace})
		for _, w := range workloads {
			names = append(names, w.String())
		}
	}
	return some(names)
}

// RefreshImport checks that the Secret of an import is there. An import sees no
// configuration and must write nothing, so the adoption itself is left to the first update.
func (e Engine) RefreshImport(ctx context.Context, secret kube.Ref) (Report, error) {
	if e.Cluster != nil {
		if live, err := e.Cluster.Secret(ctx, secret); err != nil || live == nil {
			return Report{}, cmp.Or(err, fail(Finding{Code: ImportNotFound, Object: secret}))
		}
	}
	return Report{Pending: []Finding{{Code: ImportPending, Object: secret}}}, nil
}

// CheckImport refuses a configuration that is for another Secret than the one that was imported.
func CheckImport(imported, configured kube.Ref) error {
	return fail(findingIf(imported != configured, Finding{Code: ImportOfAnother, Object: imported, Other: configured}))
}
