package engine

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// fourResources is a CA, a certificate, a bundle and a trigger, each depending on the one before.
type fourResources struct{}

type caState struct {
	spec            CASpec
	certPEM, keyPEM string
	record          []byte
}

type certificateState struct {
	spec CertificateSpec
	StoredCertificate
}

type bundleState struct {
	attributes Bundle
	record     []byte
}

type triggerState struct {
	attributes Trigger
	record     []byte
}

func storeCA(ca CA) *caState {
	if ca.Spec.KeyInSecret {
		ca.KeyPEM = ""
	}
	return &caState{ca.Spec, ca.CertPEM, ca.KeyPEM, must(ca.Stored())}
}

func (s *caState) restore() CA { return must(RestoreCA(s.spec, s.certPEM, s.keyPEM, s.record)) }

func storeCertificate(c Certificate) *certificateState {
	s := &certificateState{c.Spec, outputsOf(c)}
	s.Record = must(c.Stored())
	return s
}

func (s *certificateState) restore(e Engine) Certificate {
	return must(e.RestoreCertificate(s.spec, s.StoredCertificate))
}

func storeBundle(b Bundle) *bundleState {
	return &bundleState{Bundle{Spec: b.Spec, Revision: b.Revision, Matched: b.Matched}, must(b.Stored())}
}

func (s *bundleState) restore() Bundle { return must(RestoreBundle(s.attributes, s.record)) }

func storeTrigger(t Trigger) *triggerState {
	return &triggerState{Trigger{Spec: t.Spec, Matched: t.Matched}, must(t.Stored())}
}

func (s *triggerState) restore() Trigger { return must(RestoreTrigger(s.attributes, s.record)) }

func (fourResources) open(e Engine, s state) (c Certificate, err error) {
	var failures [allResources]error
	if s.ca != nil {
		_, failures[theCA] = RestoreCA(s.ca.spec, s.ca.certPEM, s.ca.keyPEM, s.ca.record)
	}
	if s.certificate != nil {
		c, failures[theCertificate] = e.RestoreCertificate(s.certificate.spec, s.certificate.StoredCertificate)
	}
	if s.bundle != nil {
		_, failures[theBundle] = RestoreBundle(s.bundle.attributes, s.bundle.record)
	}
	if s.trigger != nil {
		_, failures[theTrigger] = RestoreTrigger(s.trigger.attributes, s.trigger.record)
	}
	return c, errors.Join(failures[:]...)
}

func (fourResources) refresh(e Engine, snap observe.Snapshot, from state, p *plan) error {
	var failures [allResources]error
	if s := from.ca; s != nil {
		ca, out, err := e.RefreshCA(background, snap, s.restore())
		p.state.ca, p.reports[theCA], failures[theCA] = storeCA(ca), out, err
	}
	if s := from.certificate; s != nil {
		c, out, err := e.RefreshCertificate(background, snap, s.restore(e))
		p.state.certificate, p.reports[theCertificate], failures[theCertificate] = storeCertificate(c), out, err
	}
	if s := from.bundle; s != nil {
		b, out, err := e.RefreshBundle(background, snap, s.restore())
		p.state.bundle, p.reports[theBundle], failures[theBundle] = storeBundle(b), out, err
	}
	if s := from.trigger; s != nil {
		t, out, err := e.RefreshTrigger(background, snap, s.restore())
		p.state.trigger, p.reports[theTrigger], failures[theTrigger] = storeTrigger(t), out, err
	}
	return errors.Join(failures[:]...)
}

// plan plans each resource with what is known of those before it.
func (fourResources) plan(e Engine, p *plan) (err error) {
	s := p.state
	rotates := s.ca == nil
	if !rotates {
		_, rotates, _ = e.PlanCA(s.ca.restore(), p.config.ca, true)
	}
	p.work[theCA] = rotates || p.pends(theCA) || !reflect.DeepEqual(s.ca.spec, p.config.ca)

	p.unknown, p.work[theCertificate] = allUnknown, true
	if s.certificate != nil {
		want, known := p.config.certificate, !rotates || p.config.certificate.CA.Cert != nil
		if known {
			want = p.config.certificateOf(s)
		}
		if p.unknown, p.work[theCertificate], err = p.planCertificate(e, want, known); err != nil {
			return err
		}
	}
	p.work[theBundle] = p.unknown.NewBundle || p.unknown.NewHosts || p.bundleHasWork(p.unknown.Kept)
	p.work[theTrigger] = p.unknown.NewRevision || p.triggerHasWork(s)
	if p.work[theTrigger] && s.trigger != nil {
		want := p.config.triggerOf("")
		if !p.unknown.NewRevision {
			want.Revision = s.certificate.Revision
		}
		p.restarts = len(PlanTrigger(s.trigger.restore(), want, false)) > 0
	}
	return nil
}

// planCertificate runs at plan time, and again at apply.
func (p *plan) planCertificate(e Engine, want CertificateSpec, known bool) (CertificatePlan, bool, error) {
	prior := p.state.certificate
	changed := !known || !sameArguments(prior.spec, p.config.stored(want))
	want.CA.Key = nil
	update, _, err := e.PlanCertificate(prior.restore(e), want, Known{Leaf: known, Bundle: known, Place: true})
	work := changed || p.pends(theCertificate) || update.NewLeaf || update.NewBundle || update.NewRevision
	update.NewBundle = update.NewBundle || update.Reorders && work
	return update, work, err
}

func (p *plan) bundleHasWork(c Certificate) bool {
	if p.state.bundle == nil || p.pends(theBundle) {
		return true
	}
	have, want := p.state.bundle.attributes.Spec, p.config.bundleOf(c)
	return !have.Certs.Equal(want.Certs) || !slices.Equal(have.Hosts, want.Hosts) ||
		len(have.Targets) != len(want.Targets)
}

func (p *plan) triggerHasWork(s state) bool {
	return s.trigger == nil || p.pends(theTrigger) ||
		!reflect.DeepEqual(s.trigger.attributes.Spec, p.config.triggerOf(s.certificate.Revision))
}

func (c config) certificateOf(s state) CertificateSpec {
	spec := c.certificate
	if spec.CA.Cert != nil {
		return spec
	}
	spec.CA = must(pki.ParseCA(s.ca.certPEM))
	if c.ca.KeyInSecret {
		spec.CASecret = c.ca.Secret
	} else {
		spec.CA = spec.CA.WithKeyFrom([]byte(s.ca.keyPEM))
	}
	return spec
}

func (c config) bundleOf(of Certificate) BundleSpec {
	spec := BundleSpec{Certs: of.Serving.Bundle(), AllowMissing: true}
	for _, caller := range c.targets {
		spec.Targets = append(spec.Targets, Target{Kind: validating, Name: caller.Name})
	}
	if c.targets == nil {
		spec.Service, spec.Hosts = serviceRef, of.Hosts()
	}
	return spec
}

func (c config) triggerOf(revision pki.Revision) RestartSpec {
	query := kube.WorkloadQuery{Kind: deploymentRef.Kind, Namespace: namespace, Name: deploymentRef.Name}
	return RestartSpec{
		Revision: revision, Queries: []kube.WorkloadQuery{query},
		Wait: !c.noWait, AllowMissing: true, Patience: 10 * time.Minute,
	}
}

func (fourResources) apply(w *workspace, p *plan, resource int, s *state) error {
	applies := [...]func(*plan, *state) (report.Report, error){
		w.applyCA, w.applyCertificate, w.applyBundle, w.applyTrigger,
	}
	out, err := applies[resource](p, s)
	w.warnings = append(w.warnings, out.Warnings...)
	return errors.Join(err, out.Failure)
}

func (w *workspace) applyCA(p *plan, s *state) (out report.Report, err error) {
	var ca CA
	if e := w.cluster.engine(); s.ca == nil {
		ca, out, err = e.CreateCA(background, p.config.ca)
	} else {
		ca, out, err = e.UpdateCA(background, s.ca.restore(), p.config.ca)
	}
	if err == nil {
		s.ca = storeCA(ca)
	}
	return out, err
}

func (w *workspace) applyCertificate(p *plan, s *state) (report.Report, error) {
	e, want, prior := w.cluster.engine(), p.config.certificateOf(*s), s.certificate
	store := func(c Certificate) {
		c.Spec = p.config.stored(c.Spec)
		s.certificate = storeCertificate(c)
	}
	if prior == nil {
		c, out, err := e.CreateCertificate(background, want)
		if err == nil {
			store(c)
		}
		return out, err
	}
	final, work, err := p.planCertificate(e, want, true)
	if err != nil || !work {
		return report.Report{}, err
	}
	c, out, err := e.UpdateCertificate(background, prior.restore(e), want)
	if err != nil {
		return out, err
	}
	store(c)
	switch first := p.unknown; {
	case final.NewLeaf && !first.NewLeaf, final.NewBundle && !first.NewBundle,
		final.NewRevision && !first.NewRevision, final.NewHosts && !first.NewHosts:
		return out, fmt.Errorf("%w: a known output became unknown", errInconsistent)
	case !final.NewHosts && !slices.Equal(c.Hosts(), final.Kept.Hosts()):
		return out, fmt.Errorf("%w: it changed hosts", errInconsistent)
	}
	final.Kept.Spec.KeyInSecret = want.KeyInSecret
	return out, checkOutputs(final, outputsOf(final.Kept), s.certificate.StoredCertificate, c.RenewAt())
}

func (w *workspace) applyBundle(p *plan, s *state) (report.Report, error) {
	e := w.cluster.engine()
	c := s.certificate.restore(e)
	if !p.bundleHasWork(c) {
		return report.Report{}, nil
	}
	var prior Bundle
	if s.bundle != nil {
		prior = s.bundle.restore()
	}
	b, out, err := e.ApplyBundle(background, prior, p.config.bundleOf(c), time.Minute)
	if err == nil {
		s.bundle = storeBundle(b)
	}
	return out, err
}

func (w *workspace) applyTrigger(p *plan, s *state) (report.Report, error) {
	if !p.triggerHasWork(*s) {
		return report.Report{}, nil
	}
	var prior *Trigger
	if s.trigger != nil {
		prior = new(s.trigger.restore())
	}
	stamp, want := w.cluster.stamp, p.config.triggerOf(s.certificate.Revision)
	t, out, err := w.cluster.engine().ApplyTrigger(background, prior, want, time.Minute)
	if err == nil {
		s.trigger = storeTrigger(t)
	}
	// A plan cannot name a workload that its refresh did not find.
	if prior != nil && len(prior.Matched) > 0 && stamp != w.cluster.stamp && !p.restarts {
		return out, fmt.Errorf("%w: a restart that the plan did not show", errInconsistent)
	}
	return out, err
}

func (fourResources) destroy(e Engine, resource int, s *state) (out report.Report, err error) {
	switch {
	case resource == theCA && s.ca != nil:
		out, err = e.DestroyCA(background, s.ca.restore())
	case resource == theCertificate && s.certificate != nil:
		out, err = e.DestroyCertificate(background, s.certificate.restore(e))
	case resource == theBundle && s.bundle != nil:
		out, err = e.DestroyBundle(background, s.bundle.restore())
	}
	if err == nil {
		s.take(resource, state{})
	}
	return out, err
}
