package engine

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// oneResource is a webhook resource.
type oneResource struct{}

type webhookState struct {
	spec WebhookSpec
	StoredCertificate
}

func (c config) webhook() WebhookSpec {
	spec := WebhookSpec{Certificate: c.certificate, PatchBundles: true, Restart: true, Patience: 10 * time.Minute}
	if spec.OwnCA = c.certificate.CA.Cert == nil && c.certificate.Given == nil; spec.OwnCA {
		spec.CATriggers = c.ca.Triggers
	}
	return spec
}

func webhookOutputs(w Webhook) StoredCertificate {
	outputs := outputsOf(w.Certificate)
	outputs.BundlePEM = w.Bundle().PEM()
	return outputs
}

// storeWebhook takes the arguments from spec, as Terraform does, whatever the engine has made of them.
func storeWebhook(w Webhook, spec WebhookSpec) *webhookState {
	w.Certificate.Spec.KeyInSecret = spec.Certificate.KeyInSecret
	s := &webhookState{spec, webhookOutputs(w)}
	s.Record = must(w.Stored())
	return s
}

func (s *webhookState) restore(e Engine) Webhook {
	return must(e.RestoreWebhook(s.spec, s.StoredCertificate))
}

func (oneResource) open(e Engine, s state) (Certificate, error) {
	if s.webhook == nil {
		return Certificate{}, nil
	}
	w, err := e.RestoreWebhook(s.webhook.spec, s.webhook.StoredCertificate)
	return w.Certificate, err
}

func (oneResource) refresh(e Engine, snap observe.Snapshot, from state, p *plan) error {
	if from.webhook == nil {
		return nil
	}
	w, out, err := e.RefreshWebhook(background, snap, from.webhook.restore(e))
	p.state.webhook, p.reports[theCertificate] = storeWebhook(w, from.webhook.spec), out
	return err
}

func (oneResource) plan(e Engine, p *plan) error {
	return p.planWebhook(e, p.config.webhook(), allKnown)
}

func (p *plan) planWebhook(e Engine, want WebhookSpec, known Known) error {
	prior := p.state.webhook
	if prior == nil {
		p.unknown, p.work[theCertificate] = allUnknown, true
		return nil
	}
	same := sameArguments(prior.spec.Certificate, p.config.stored(want.Certificate)) &&
		maps.Equal(prior.spec.CATriggers, want.CATriggers)
	want.Certificate.CA.Key = nil
	update, out, err := e.PlanWebhook(prior.restore(e), want, known)
	work := !same || p.pends(theCertificate) || update.NewLeaf || update.NewBundle || update.NewRevision
	p.work[theCertificate] = work
	p.unknown = CertificatePlan{
		Kept: update.Kept.Certificate, NewLeaf: update.NewLeaf, NewRevision: update.NewRevision,
		NewBundle: update.NewBundle || update.BundleMayMove && work,
	}
	p.restarts = strings.Contains(textOf(out.Warnings...), deploymentRef.String())
	return err
}

func (oneResource) apply(w *workspace, p *plan, _ int, s *state) error {
	return w.applyWebhook(p, s, p.config.webhook())
}

func (w *workspace) applyWebhook(p *plan, s *state, want WebhookSpec) error {
	e, prior, stamp := w.cluster.engine(), s.webhook, w.cluster.stamp
	var applied Webhook
	var out report.Report
	var err error
	if prior == nil {
		applied, out, err = e.CreateWebhook(background, want, time.Minute)
	} else {
		applied, out, err = e.UpdateWebhook(background, prior.restore(e), want, time.Minute)
	}
	w.warnings = append(w.warnings, out.Warnings...)
	if err != nil {
		return err
	}
	want.Certificate = p.config.stored(want.Certificate)
	s.webhook = storeWebhook(applied, want)
	if prior == nil {
		return out.Failure
	}
	planned := prior.StoredCertificate
	if want.Certificate.KeyInSecret {
		planned.KeyPEM = ""
	}
	if err := checkOutputs(p.unknown, planned, s.webhook.StoredCertificate, applied.Certificate.RenewAt()); err != nil {
		return err
	}
	// A plan cannot name a workload that its refresh did not find.
	if stamp != w.cluster.stamp && !p.restarts && len(prior.restore(e).Record.Workloads) > 0 {
		return fmt.Errorf("%w: a restart that the plan did not show", errInconsistent)
	}
	return out.Failure
}

func (oneResource) destroy(e Engine, resource int, s *state) (out report.Report, err error) {
	if resource != theCertificate || s.webhook == nil {
		return out, nil
	}
	if out, err = e.DestroyWebhook(background, s.webhook.restore(e)); err == nil {
		s.webhook = nil
	}
	return out, err
}
