package engine

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// WebhookPlan says which outputs an update may change. The others are those of Kept.
type WebhookPlan struct {
	Kept                            Webhook
	NewLeaf, NewBundle, NewRevision bool
	// BundleMayMove is set if any update at all may change the bundle, though that is no reason for one.
	BundleMayMove bool
	// Refusal, if set, is the error with which the apply ends before its first write.
	Refusal error
}

// refusal says why the last refresh forbids an update. The certificate would refuse too,
// but only after the CA's Secret has been written.
func (w Webhook) refusal(want WebhookSpec, newLeaf bool) (why report.Finding, refused bool) {
	c := w.Certificate
	switch seen := c.Record.Seen; {
	case want.Certificate.Secret != c.Spec.Secret:
	case seen.Displaced:
		return report.Displaced(c.Spec.Secret), true
	case seen.Yields && (newLeaf || seen.OtherLeaf) && want.Certificate.Existing != ExistingReplace:
		return report.ControllerHasPair(seen.Controller), true
	}
	return why, false
}

// afterMove gives a webhook that was a certificate resource that resource's CA and the new
// triggers, so that nothing rotates.
func (w Webhook) afterMove(want WebhookSpec) Webhook {
	if !w.Record.Moved {
		return w
	}
	from := w.Certificate.Spec
	from.Triggers = want.Certificate.Triggers
	w.Certificate.Serving.Basis.Triggers = from.Basis().Triggers
	if !want.OwnCA || from.CA.Key == nil && from.CASecret.Name == "" {
		return w
	}
	w.CA = &CA{
		Spec:   CASpec{Secret: from.CASecret, KeyInSecret: from.CA.Key == nil},
		Pair:   pki.Pair{Chain: from.CA.Chain(), CertPEM: from.CA.Chain().PEM()},
		Record: CARecord{Owner: Owner{ID: newID()}, Issued: from.CA.Cert.NotBefore, Moved: true},
	}
	if from.CA.Key != nil {
		// A key that was read from PEM can be written as PEM.
		w.CA.KeyPEM, _ = pki.KeyPEM(from.CA.Key)
	}
	return w
}

// PlanWebhook says what [Engine.UpdateWebhook] may do.
// What is routine goes into one warning, and each risk into its own.
func (e Engine) PlanWebhook(w Webhook, want WebhookSpec, known Known) (plan WebhookPlan, out report.Report, err error) {
	w = w.afterMove(want)
	change := report.WebhookChange{Secret: w.Certificate.Spec.Secret, Restarts: want.Restart,
		Overlap: want.Certificate.Overlap}
	change.Moved = w.Record.Moved
	if w.Record.Moved && w.CA != nil && w.CA.Spec.KeyInSecret {
		out.Warn(report.MoveNeedsCASecret(w.CA.Spec.Secret))
	}
	if w.CA != nil && !want.OwnCA {
		out.Warn(w.CA.Spec.leftBehind(CASpec{})...)
	}
	if want.OwnCA && known.CA {
		change.NewCA = report.CAChanged
		if w.CA != nil {
			// key_storage counts among the leaf's arguments.
			_, _, said := e.PlanCA(*w.CA, want.ca(), known.Place && known.Leaf)
			out.Add(said)
			change.NewCA = DecideCA(*w.CA, want.ca())
		}
	}
	if want.OwnCA && (!known.CA || change.NewCA.Given()) {
		known.Leaf, known.Bundle, w.CA = false, false, nil
	}
	wanted := want.certificate(w.CA)
	part, said, err := e.PlanCertificate(w.Certificate, wanted, known)
	if err != nil {
		return plan, out, err
	}
	out.Add(said)
	out.Warnings = without(out.Warnings, "ca-rotates", "leaf-renews", "leaf-stages")

	plan = WebhookPlan{Kept: w, NewLeaf: part.NewLeaf, NewBundle: part.NewBundle}
	plan.Kept.Certificate = part.Kept
	if known.Leaf {
		d := DecideCertificate(w.Certificate, wanted)
		change.NewLeaf, change.Retires = d.Reason, d.Retire
		// The apply itself gives callers the CA that a staged leaf waits for.
		plan.NewLeaf = d.Leaf == Issue || d.Leaf == Stage && want.PatchBundles
		if d.Leaf == Stage && !want.PatchBundles {
			change.Waits = d.Wait.Reason
		}
		plan.BundleMayMove = len(d.Blocked) > 0
	}
	plan.NewRevision = plan.NewLeaf || part.NewRevision
	overlaps := len(w.Certificate.Serving.Previous) > 0
	plan.NewBundle = plan.NewBundle || plan.NewLeaf && overlaps
	plan.BundleMayMove = plan.BundleMayMove || part.Reorders || len(w.Borrowed) > 0

	why, refused := w.refusal(want, change.NewCA.Given() || change.NewLeaf.Given())
	if refused && known.Place {
		plan.Refusal = why.Err()
		return plan, report.Report{Warnings: []report.Finding{report.WillFail(change.Secret, why)}}, nil
	}
	for _, workload := range w.Record.Workloads {
		seen := w.Record.Trigger.of(workload)
		if !want.Restart || !plan.NewRevision && seen.OldPod.Name == "" {
			continue
		}
		change.Workloads = append(change.Workloads, workload)
		out.Warn(seen.risks()...)
	}
	change.LeafUnknown = plan.NewLeaf && !known.Leaf && !change.NewCA.Given()
	out.Warn(change.Findings()...)
	return plan, out, nil
}

func without(findings []report.Finding, codes ...report.Code) []report.Finding {
	return slices.DeleteFunc(findings, func(f report.Finding) bool { return slices.Contains(codes, f.Code) })
}

// PreviewWebhook says in one warning what a create will do. Each other writer and each risk gets its own.
func (e Engine) PreviewWebhook(ctx context.Context, snap observe.Snapshot, want WebhookSpec) ([]report.Finding, error) {
	p, err := e.previewCertificate(ctx, snap, want.certificate(nil))
	if err != nil {
		return nil, err
	}
	if p.says("will-refuse") {
		return []report.Finding{report.SecretPreview(want.Certificate.Secret, without(p.lines, "mark-may-go"))}, nil
	}
	secret := p.seen.Secret
	yields := secret.Controller() != webhook.NoController && want.Certificate.Existing != ExistingReplace
	if yields && p.says("issued-replaces") {
		refusal := report.ControllerHasPair(report.ControllerWrites(secret).Reason())
		return []report.Finding{report.WillFail(secret.Ref, refusal)}, nil
	}
	p.lines = without(p.lines, "mark-may-go")
	if why := p.dueAtOnce(want.Certificate.Request, e.Clock.Now()); why.Given() && !yields {
		p.lines = without(p.lines, "secret-has-pair", "pods-have-the-pair", "pods-need-restart", "adopted-outlasts")
		p.lines, p.keepsPair = slices.Insert(p.lines, 0, report.AdoptedIsDue(secret.Ref, why)), false
	}
	p.warnings = append(p.warnings, otherWriters(want, secret)...)
	if borrowed := p.seen.NeededBeyond(secret.CAs.With(secret.Chain...), e.Clock.Now()); len(borrowed) > 0 {
		p.warnings = append(p.warnings, report.CAsBorrowed(want.service(), borrowed))
	}
	if want.PatchBundles {
		hosts := pki.Serving{}.NextHosts(want.Certificate.Request)
		s, err := e.survey(ctx, snap, BundleSpec{Service: want.service(), Hosts: hosts, AllowMissing: true}, nil)
		if err != nil {
			return nil, err
		}
		p.warnings = append(p.warnings, s.injectors()...)
		if len(s.matches) > 0 {
			p.lines = append(p.lines, report.WillPatch(s.matched()))
		} else if !want.Policy {
			p.lines = append(p.lines, report.LaterCallers())
		}
	}
	if err := p.addWorkloads(ctx, snap, want); err != nil {
		return nil, err
	}
	var aboutCA []report.Finding
	if want.OwnCA {
		// The rest of the preview holds, even if the CA's Secret may not be read.
		aboutCA, err = e.PreviewCA(ctx, snap, want.ca())
	}
	return append(slices.Concat(p.warnings, aboutCA), report.SecretPreview(secret.Ref, p.lines)), err
}

// dueAtOnce says why a pair that is adopted needs a new leaf in the same apply.
func (p certificatePreview) dueAtOnce(want pki.Request, now time.Time) report.Reason {
	if !p.keepsPair || want.Lifetime.Validity == 0 {
		return report.Reason{}
	}
	if want.CA.Cert == nil {
		// The CA does not exist yet. All that counts of it is that it outlasts the leaf.
		want.CA.Cert = &x509.Certificate{NotAfter: webhook.Forever}
	}
	secret := p.seen.Secret
	return Certificate{Serving: pki.Adopt(secret.Pair, secret.CAs, want, now)}.owed(want, now)
}

// addWorkloads says which workloads restart, and warns of Reloader and of a named workload that is missing.
func (p *certificatePreview) addWorkloads(ctx context.Context, snap observe.Snapshot, want WebhookSpec) error {
	spec, secret := want.trigger(Certificate{}), p.seen.Secret
	workloads, _, err := spec.find(ctx, snap)
	if _, refused := kube.MissingPermission(err); refused && !want.Restart {
		return nil
	}
	// Pods that wait for a new Secret start with its pair.
	anyRuns := slices.ContainsFunc(p.seen.Pods, func(e webhook.Endpoint) bool { return e.Pod.Running() })
	newPair := !p.keepsPair && (secret.Exists() || anyRuns)
	needsRestart := newPair || p.says("pods-need-restart")
	var restarting []kube.Ref
	for _, w := range workloads {
		if reloaderRestarts(w, want, secret) {
			p.warnings = append(p.warnings, report.ReloaderRestarts(w.Ref, secret.Ref))
		}
		if !needsRestart || !want.Restart || w.Idle {
			continue
		}
		restarting = append(restarting, w.Ref)
		p.warnings = append(p.warnings, observationOf(w).risks()...)
	}
	if len(restarting) > 0 {
		p.lines = append(p.lines, report.WillRestart(restarting))
	}
	if needsRestart && !want.Restart {
		p.lines = append(p.lines, report.RestartIsOff())
	}
	for _, q := range want.Workloads {
		if !slices.ContainsFunc(workloads, func(w kube.Workload) bool { return w.Name == q.Name }) {
			p.lines = append(p.lines, report.NoSuchWorkload(namedBy(q), workloadsInstead(ctx, snap, spec.Queries[:1])))
		}
	}
	return err
}

func (p *certificatePreview) says(code report.Code) bool {
	return slices.ContainsFunc(p.lines, func(f report.Finding) bool { return f.Code == code })
}
