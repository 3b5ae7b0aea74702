package engine

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// The resources of a workspace, in the order of its graph.
const (
	theCA = iota
	theCertificate
	theBundle
	theTrigger
	allResources
)

// errInconsistent is what Terraform makes of an apply that departs from its plan.
var errInconsistent = errors.New("the provider produced an inconsistent result")

// workspace does for the four resources what Terraform and package provider do. It has no rule of its own.
type workspace struct {
	cluster *memoryCluster
	config  config
	state   state
	// signer is the CA that the certificate's last apply was given, whether or not its state was written.
	signer *x509.Certificate
	// meanwhile, if set, is called in an apply before each resource.
	meanwhile func(resource int)
}

// config is a configuration. The certificate's CA is the CA resource, unless it is given one.
type config struct {
	ca          CASpec
	certificate CertificateSpec
	// writeOnly keeps the CA's key out of the certificate's state.
	writeOnly bool
	// noWait is wait_for_rollout = false.
	noWait bool
}

// state has each resource's attributes and stored record. A resource that does not exist is nil.
type state struct {
	ca          *caState
	certificate *certificateState
	bundle      *bundleState
	trigger     *triggerState
}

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

func newWorkspace(cluster *memoryCluster) *workspace {
	return &workspace{cluster: cluster, config: config{ca: caSpec(), certificate: certificateSpec(pki.CA{})}}
}

// keepKeysIn is key_storage = "secret" on both resources, with the CA in the Secret of this name.
func (c *config) keepKeysIn(name string) {
	c.ca.Secret = kube.SecretRef(namespace, name)
	c.ca.KeyInSecret, c.certificate.KeyInSecret = true, true
}

func storeCA(ca CA) *caState {
	if ca.Spec.KeyInSecret {
		ca.KeyPEM = ""
	}
	return &caState{ca.Spec, ca.CertPEM, ca.KeyPEM, must(ca.Stored())}
}

func (s *caState) restore() CA { return must(RestoreCA(s.spec, s.certPEM, s.keyPEM, s.record)) }

func storeCertificate(c Certificate) *certificateState {
	if c.Spec.KeyInSecret {
		c.Serving.KeyPEM = ""
	}
	return &certificateState{c.Spec, StoredCertificate{
		CertPEM: c.Serving.CertPEM, KeyPEM: c.Serving.KeyPEM, BundlePEM: c.Serving.Bundle().PEM(), Revision: c.Revision, Record: must(c.Stored()),
	}}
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

// plan is a saved plan: the configuration, the refreshed state, and what is to be done.
type plan struct {
	config  config
	state   state
	reports [allResources]Report
	work    [allResources]bool
	// unknown says which of the certificate's outputs are known only after apply.
	unknown  CertificatePlan
	restarts []Finding
}

func (p *plan) empty() bool { return p.work == [allResources]bool{} }

func (p *plan) pending() (codes []Code) {
	for _, report := range p.reports {
		codes = append(codes, codesIn(report.Pending...)...)
	}
	return codes
}

func (p *plan) pends(resource int) bool { return len(p.reports[resource].Pending) > 0 }

// refresh reads each resource that exists.
func (w *workspace) refresh() (*plan, error) {
	ctx, e, snap := context.Background(), w.cluster.engine(), w.cluster.Snapshot()
	p := &plan{config: w.config}
	w.cluster.answers = nil
	var failures [allResources]error
	if s := w.state.ca; s != nil {
		ca, report, err := e.RefreshCA(ctx, s.restore())
		p.state.ca, p.reports[theCA], failures[theCA] = storeCA(ca), report, err
	}
	if s := w.state.certificate; s != nil {
		c, report, err := e.RefreshCertificate(ctx, snap, s.restore(e))
		p.state.certificate, p.reports[theCertificate], failures[theCertificate] = storeCertificate(c), report, err
	}
	if s := w.state.bundle; s != nil {
		b, report, err := e.RefreshBundle(ctx, snap, s.restore())
		p.state.bundle, p.reports[theBundle], failures[theBundle] = storeBundle(b), report, err
	}
	if s := w.state.trigger; s != nil {
		t, report, err := e.RefreshTrigger(ctx, snap, s.restore())
		p.state.trigger, p.reports[theTrigger], failures[theTrigger] = storeTrigger(t), report, err
	}
	return p, errors.Join(failures[:]...)
}

// plan refreshes, and then plans each resource with what is known of those before it.
func (w *workspace) plan() (*plan, error) {
	p, err := w.refresh()
	if err != nil {
		return nil, err
	}
	e, s := w.cluster.engine(), p.state
	rotates := s.ca == nil
	if !rotates {
		_, rotates, _ = e.PlanCA(s.ca.restore(), p.config.ca)
	}
	p.work[theCA] = rotates || p.pends(theCA) || !reflect.DeepEqual(s.ca.spec, p.config.ca)

	p.unknown, p.work[theCertificate] = CertificatePlan{NewLeaf: true, NewBundle: true, NewRevision: true}, true
	if s.certificate != nil {
		want, known := p.config.certificate, !rotates || p.config.certificate.CA.Cert != nil
		if known {
			want = p.config.certificateOf(s)
		}
		if p.unknown, p.work[theCertificate], err = p.planCertificate(e, want, known); err != nil {
			return nil, err
		}
	}
	p.work[theBundle] = p.unknown.NewBundle || p.bundleHasWork(s)
	p.work[theTrigger] = p.unknown.NewRevision || p.triggerHasWork(s)
	if p.work[theTrigger] && s.trigger != nil {
		want := p.config.triggerOf("")
		if !p.unknown.NewRevision {
			want.Revision = s.certificate.Revision
		}
		p.restarts = PlanTrigger(s.trigger.restore(), want, false)
	}
	return p, nil
}

// planCertificate runs at plan time, and again at apply.
func (p *plan) planCertificate(e Engine, want CertificateSpec, known bool) (update CertificatePlan, work bool, err error) {
	prior := p.state.certificate
	changed := !known || !sameArguments(prior.spec, p.config.stored(want))
	want.CA.Key = nil
	update, _, err = e.PlanCertificate(prior.restore(e), want, Known{Leaf: known, Bundle: known, Place: true})
	work = changed || p.pends(theCertificate) || update.NewLeaf || update.NewBundle || update.NewRevision
	update.NewBundle = update.NewBundle || update.Reorders && work
	return update, work, err
}

func sameArguments(a, b CertificateSpec) bool {
	same := a.CA.Cert.Equal(b.CA.Cert) && (a.CA.Key == nil) == (b.CA.Key == nil) && maps.Equal(a.Triggers, b.Triggers)
	a.CA, a.Triggers = b.CA, b.Triggers
	return same && reflect.DeepEqual(a, b)
}

func (p *plan) bundleHasWork(s state) bool {
	return s.bundle == nil || p.pends(theBundle) || s.bundle.attributes.Spec.Certs.PEM() != s.certificate.BundlePEM
}

func (p *plan) triggerHasWork(s state) bool {
	return s.trigger == nil || p.pends(theTrigger) || !reflect.DeepEqual(s.trigger.attributes.Spec, p.config.triggerOf(s.certificate.Revision))
}

func (c config) certificateOf(s state) CertificateSpec {
	spec := c.certificate
	switch {
	case spec.CA.Cert != nil:
	case c.ca.KeyInSecret:
		spec.CA, spec.CASecret = must(pki.ParseCA(s.ca.certPEM)), c.ca.Secret
	default:
		spec.CA = must(must(pki.ParseCA(s.ca.certPEM)).WithKey(must(pki.ParseKey(s.ca.keyPEM))))
	}
	return spec
}

// stored is what state keeps of the certificate's arguments.
func (c config) stored(spec CertificateSpec) CertificateSpec {
	if c.writeOnly {
		spec.CA.Key = nil
	}
	return spec
}

func (c config) triggerOf(revision pki.Revision) RestartSpec {
	query := kube.WorkloadQuery{Kind: deploymentRef.Kind, Namespace: namespace, Name: deploymentRef.Name}
	return RestartSpec{Revision: revision, Queries: []kube.WorkloadQuery{query}, Wait: !c.noWait, Patience: 10 * time.Minute}
}

// apply plans, and applies all of that.
func (w *workspace) apply() error {
	p, err := w.plan()
	if err != nil {
		return err
	}
	return w.applyPlan(p, allResources, allResources)
}

// applyPlan runs the first reach resources that the plan has work for, up to the
// first error. Of the state that this gives, only the first saved resources' is written.
func (w *workspace) applyPlan(p *plan, reach, saved int) (err error) {
	next := p.state
	w.cluster.answers = nil
	for i, apply := range []func(*plan, *state) error{w.applyCA, w.applyCertificate, w.applyBundle, w.applyTrigger}[:reach] {
		if w.meanwhile != nil {
			w.meanwhile(i)
		}
		if w.cluster.clock.advance(stepTime); p.work[i] && err == nil {
			err = apply(p, &next)
		}
	}
	for _, save := range []func(){
		func() { w.state.ca = next.ca }, func() { w.state.certificate = next.certificate },
		func() { w.state.bundle = next.bundle }, func() { w.state.trigger = next.trigger },
	}[:saved] {
		save()
	}
	return err
}

func (w *workspace) applyCA(p *plan, s *state) (err error) {
	var ca CA
	if e := w.cluster.engine(); s.ca == nil {
		ca, _, err = e.CreateCA(context.Background(), p.config.ca)
	} else {
		ca, _, err = e.UpdateCA(context.Background(), s.ca.restore(), p.config.ca)
	}
	if err == nil {
		s.ca = storeCA(ca)
	}
	return err
}

func (w *workspace) applyCertificate(p *plan, s *state) error {
	e, want, prior := w.cluster.engine(), p.config.certificateOf(*s), s.certificate
	w.signer = want.CA.Cert
	store := func(c Certificate, report Report, err error) error {
		if err != nil {
			return err
		}
		c.Spec = p.config.stored(c.Spec)
		s.certificate = storeCertificate(c)
		return fail(report.Failure)
	}
	if prior == nil {
		return store(e.CreateCertificate(context.Background(), want))
	}
	final, work, err := p.planCertificate(e, want, true)
	if err != nil || !work {
		return err
	}
	if err := store(e.UpdateCertificate(context.Background(), prior.restore(e), want)); err != nil {
		return err
	}
	if !final.NewRevision {
		s.certificate.Revision = prior.Revision
	}
	switch first := p.unknown; {
	case final.NewLeaf && !first.NewLeaf, final.NewBundle && !first.NewBundle, final.NewRevision && !first.NewRevision, final.NewHosts && !first.NewHosts:
		return fmt.Errorf("%w: a known output became unknown", errInconsistent)
	case !final.NewLeaf && s.certificate.CertPEM != prior.CertPEM:
		return fmt.Errorf("%w: cert_pem changed", errInconsistent)
	case !final.NewBundle && s.certificate.BundlePEM != prior.BundlePEM:
		return fmt.Errorf("%w: ca_bundle_pem changed", errInconsistent)
	case !final.NewHosts && !slices.Equal(s.certificate.restore(e).Hosts(), final.Kept.Hosts()):
		return fmt.Errorf("%w: hosts changed", errInconsistent)
	}
	return nil
}

func (w *workspace) applyBundle(p *plan, s *state) error {
	if !p.bundleHasWork(*s) {
		return nil
	}
	var prior Bundle
	if s.bundle != nil {
		prior = s.bundle.restore()
	}
	want := BundleSpec{Certs: must(pki.ParseCerts(s.certificate.BundlePEM)), Targets: []Target{{Kind: validating, Name: callerRef.Name}}}
	b, _, err := w.cluster.engine().ApplyBundle(context.Background(), prior, want, time.Minute)
	if err == nil {
		s.bundle = storeBundle(b)
	}
	return err
}

func (w *workspace) applyTrigger(p *plan, s *state) error {
	if !p.triggerHasWork(*s) {
		return nil
	}
	var prior *Trigger
	if s.trigger != nil {
		prior = new(s.trigger.restore())
	}
	stamp := w.cluster.stamp
	t, _, err := w.cluster.engine().ApplyTrigger(context.Background(), prior, p.config.triggerOf(s.certificate.Revision), time.Minute)
	if err == nil {
		s.trigger = storeTrigger(t)
	}
	if prior != nil && stamp != w.cluster.stamp && !slices.Contains(codesIn(p.restarts...), MayRestart) {
		return fmt.Errorf("%w: a restart that the plan did not show", errInconsistent)
	}
	return err
}
