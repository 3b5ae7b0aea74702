package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// A preview looks at the cluster while a create or a destroy is planned, and says what that would do now.
// It only ever warns: the cluster may not exist yet, and the same apply may install what is missing.

// PreviewCA says if the CA's Secret holds a CA that would be adopted, or something else that is in the way.
func (e Engine) PreviewCA(ctx context.Context, snap observe.Snapshot, want CASpec) ([]report.Finding, error) {
	if !want.NeedsCluster() {
		return nil, nil
	}
	secret, err := e.Observer(snap).Secret(ctx, want.Secret, webhook.DefaultKeys)
	if err != nil {
		return nil, err
	}
	var lines []report.Finding
	adopts, err := decideCASecret(CA{Spec: want}, nil, secret, e.Clock.Now())
	refusal, refused := errors.AsType[*report.Error](err)
	switch {
	case refused:
		lines = append(lines, report.WillRefuse(refusal.Finding))
	case adopts:
		lines = append(lines, report.CAAdopted(secret.Ref, secret.Chain[:1]))
	default:
		return nil, err
	}
	if ownerOf(secret).Created {
		lines = append(lines, report.CASecretMayGo())
	}
	return []report.Finding{report.SecretPreview(secret.Ref, lines)}, nil
}

// certificatePreview is what the create of a certificate would do.
type certificatePreview struct {
	seen webhook.Observation
	// keepsPair is set if the Secret's pair stays in service.
	keepsPair       bool
	lines, warnings []report.Finding
}

// PreviewCertificate says what becomes of the Secret, and whether any pod and any caller go with it.
// want may lack its CA.
func (e Engine) PreviewCertificate(
	ctx context.Context, snap observe.Snapshot, want CertificateSpec,
) ([]report.Finding, error) {
	p, err := e.previewCertificate(ctx, snap, want)
	if err != nil {
		return nil, err
	}
	return append(p.warnings, report.SecretPreview(want.Secret, p.lines)), nil
}

func (e Engine) previewCertificate(
	ctx context.Context, snap observe.Snapshot, want CertificateSpec,
) (p certificatePreview, err error) {
	observer, now := e.Observer(snap), e.Clock.Now()
	secret, err := observer.Secret(ctx, want.Secret, want.Keys)
	if err != nil {
		return p, err
	}
	service := kube.ServiceRef(want.Names.Namespace, want.Names.Service)
	p.seen, err = observer.Webhook(ctx, observe.Query{Services: []kube.Ref{service}, Secret: secret,
		Depth: observe.Thorough})
	if err != nil {
		return p, err
	}
	action, reason := DecideTakeover(want, secret, now)
	if action == Inherit && want.KeepsInherited && secret.Pair.Chain != nil {
		action, reason = Adopt, report.SecretHasPair(secret.Ref, want.Names.HostFor(secret.Chain))
	}
	if action == Adopt && want.Given != nil && !secret.Holds(want.Given.Chain) {
		action, reason = Fill, report.IssuedReplaces(secret.Ref)
	}
	if action == Refuse {
		reason = report.WillRefuse(reason)
	}
	p.keepsPair, p.lines, p.warnings = action == Adopt, []report.Finding{reason},
		takeoverWarnings(want, secret, action, now)
	if action == Fill || action == Inherit {
		p.warnings = append(p.warnings, want.caLimit(now)...)
	}
	if secret.Mark() != "" {
		p.lines = append(p.lines, report.MarkMayGo())
	}
	renewsItself := want.Given == nil && want.Lifetime.Validity > 0
	if action == Adopt && renewsItself && secret.Chain[0].NotAfter.Sub(now) > want.Lifetime.Validity {
		p.lines = append(p.lines, report.AdoptedOutlasts(secret.Chain[0].NotAfter))
	}
	p.lines = append(p.lines, previewPods(ctx, snap, p.seen, action)...)
	callers, hidden, err := observer.Callers(ctx, observe.Any)
	called := slices.ContainsFunc(callers, func(c webhook.Caller) bool { return want.Names.Cover(c.Host()) })
	if !called && !hidden.Has(webhook.Configurations) {
		p.lines = append(p.lines, report.NothingCalls(service, calledInstead(callers, service.Namespace)))
	}
	return p, err
}

// previewPods says whether any pod mounts the Secret and, for an adoption, whether they all have its pair.
func previewPods(
	ctx context.Context, snap observe.Snapshot, seen webhook.Observation, action Takeover,
) []report.Finding {
	secret := seen.Secret
	var mounting []webhook.Endpoint
	var others []kube.Pod
	for _, e := range seen.Pods {
		if e.Pod.Mounts(secret.Ref) {
			mounting = append(mounting, e)
		} else {
			others = append(others, e.Pod)
		}
	}
	switch {
	case seen.Hidden.Has(webhook.Pods), len(mounting) > 0 && action != Adopt:
		return nil
	case len(mounting) == 0:
		if len(others) == 0 {
			// The observation has listed these already, so this cannot fail.
			others, _ = snap.Pods(ctx, secret.Ref.Namespace, "")
		}
		return []report.Finding{report.NothingMounts(secretNames(others...))}
	}
	_, since := secret.Revision()
	for _, e := range mounting {
		if !e.Chain().SameLeaf(secret.Chain) || !e.Answered() && secret.MayPredate(e.Pod, since) {
			return []report.Finding{report.PodsNeedRestart(e.Pod.Ref)}
		}
	}
	return []report.Finding{report.PodsHaveThePair()}
}

// calledInstead names what callers do call: in this namespace if anything, or else anywhere.
func calledInstead(callers []webhook.Caller, namespace string) []string {
	var near, all []string
	for _, c := range callers {
		all = append(all, c.String())
		if c.Service.Namespace == namespace {
			near = append(near, c.String())
		}
	}
	if len(near) > 0 {
		return near
	}
	return all
}

// PreviewDestroy warns if destroying the certificate deletes a Secret that pods mount.
func (e Engine) PreviewDestroy(ctx context.Context, snap observe.Snapshot, c Certificate) ([]report.Finding, error) {
	secret, err := e.Observer(snap).Secret(ctx, c.Spec.Secret, c.Spec.Keys)
	if err != nil || !c.Record.Owner.marked(secret) {
		return nil, err
	}
	if c.findsOtherLeaf(secret) && !c.Record.Owner.wrotePair(secret) {
		return []report.Finding{report.SecretHoldsOther(secret.Ref)}, nil
	}
	pods, err := snap.Pods(ctx, secret.Ref.Namespace, "")
	if i := slices.IndexFunc(pods, func(pod kube.Pod) bool { return pod.Mounts(secret.Ref) }); i >= 0 {
		return []report.Finding{report.SecretInUse(secret.Ref, pods[i].Ref)}, nil
	}
	return nil, err
}

// PreviewBundle says which objects get the bundle, and what the create would wait for. want may lack its CAs.
func (e Engine) PreviewBundle(ctx context.Context, snap observe.Snapshot, want BundleSpec) ([]report.Finding, error) {
	s, err := e.survey(ctx, snap, want, nil)
	if err != nil {
		return nil, err
	}
	about := want.Service
	var lines []report.Finding
	var patched []kube.Ref
	for _, match := range s.matches {
		patched = append(patched, match.Ref)
		if about.Name == "" {
			about = match.Ref
		}
	}
	if len(patched) > 0 {
		lines = append(lines, report.WillPatch(patched))
	}
	if len(s.missing) > 0 {
		var callers []webhook.Caller
		if want.limitsCallers() {
			// These only improve the message.
			callers, _, _ = e.Observer(snap).Callers(ctx, observe.Any)
		}
		lines = append(lines, report.WillWait(s.missing, calledInstead(callers, want.Service.Namespace)))
	}
	if len(s.refused) > 0 {
		lines = append(lines, report.WillRefuse(s.refused...))
	}
	if len(lines) == 0 {
		return nil, nil
	}
	return append(s.injectors(), report.BundlePreview(about, lines)), nil
}

// PreviewTrigger names the workloads that a create may restart, and what it would wait for. want may lack its revision.
func (e Engine) PreviewTrigger(
	ctx context.Context, snap observe.Snapshot, want RestartSpec,
) (warnings []report.Finding, err error) {
	workloads, missing, err := want.find(ctx, snap)
	if err != nil {
		return nil, err
	}
	var lines []report.Finding
	for _, w := range workloads {
		facts := want.factsOf(w, created, nil)
		if err := e.lookAtPods(ctx, snap, want, &facts); err != nil {
			return nil, err
		}
		action, _ := decideRestart(facts)
		switch {
		case w.Idle:
		case want.Revision == "", action == restart:
			lines = append(lines, report.MayRestart(w.Ref, downtimeOf(w)))
			warnings = append(warnings, observationOf(w).manualWarnings()...)
		}
	}
	if len(missing) > 0 {
		warnings = append(warnings, report.WillWaitForWorkload(missing, workloadsInstead(ctx, snap, want.Queries)))
	}
	return append(warnings, want.mayRestart(lines, true)...), nil
}

// workloadsInstead names the workloads in the queries' namespaces, as far as those may be listed.
func workloadsInstead(ctx context.Context, snap observe.Snapshot, queries []kube.WorkloadQuery) (names []string) {
	for _, q := range queries {
		workloads, _, _ := snap.Workloads(ctx, kube.WorkloadQuery{Namespace: q.Namespace})
		for _, w := range workloads {
			names = append(names, w.String())
		}
	}
	return names
}

// CheckImport checks that the Secret of an import is there. An import sees no
// configuration and must write nothing, so the adoption itself is left to the first update.
func (e Engine) CheckImport(ctx context.Context, secret kube.Ref) error {
	if e.Cluster == nil {
		return nil
	}
	live, err := e.Cluster.Snapshot().Secret(ctx, secret)
	if err == nil && live == nil {
		return report.ImportNotFound(secret).Err()
	}
	return err
}
