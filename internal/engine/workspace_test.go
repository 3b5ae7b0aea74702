package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// The four resources, in the order of their graph. A webhook resource has the certificate's place.
const (
	theCA = iota
	theCertificate
	theBundle
	theTrigger
	allResources
)

// errInconsistent is what Terraform makes of an apply that departs from its plan.
var errInconsistent = errors.New("the provider produced an inconsistent result")

// workspace does what Terraform and package provider do. It has no rule of its own.
type workspace struct {
	cluster   *memoryCluster
	resources resources
	config    config
	state     state
	// reached is the state that the last apply came to, whether or not it was written, and warnings are that apply's.
	reached  state
	warnings []report.Finding
	// meanwhile, if set, is called in an apply before each resource.
	meanwhile func(resource int)
}

// resources is what a workspace consists of: [fourResources], [oneResource] or [withIssuer].
type resources interface {
	// refresh fills in the plan's state and reports.
	refresh(e Engine, snap observe.Snapshot, from state, p *plan) error
	// plan fills in the rest.
	plan(e Engine, p *plan) error
	// apply creates or updates one resource in s, and destroy removes one.
	apply(w *workspace, p *plan, resource int, s *state) error
	destroy(e Engine, resource int, s *state) (report.Report, error)
	// open returns the certificate, which is zero if there is none. It fails if any resource cannot be restored.
	open(e Engine, s state) (Certificate, error)
}

// config is a configuration. The certificate's CA is the workspace's own, unless it is given one.
type config struct {
	ca          CASpec
	certificate CertificateSpec
	// issuer signs the certificates of [withIssuer], unless signsItself is set.
	issuer      issuer
	signsItself bool
	// writeOnly keeps the CA's key out of the certificate's state.
	writeOnly bool
	// targets are the callers that the bundle names. With none, it finds them as the module does.
	targets []kube.Ref
	// noWait is wait_for_rollout = false.
	noWait bool
	// replace marks the resources that are tainted, or that -replace names.
	replace [allResources]bool
}

// state has each resource's attributes and stored record. A resource that does not exist is nil.
type state struct {
	ca          *caState
	certificate *certificateState
	bundle      *bundleState
	trigger     *triggerState
	webhook     *webhookState
	request     *requestState
	signer      *signerState
}

// take copies one resource from another state.
func (s *state) take(resource int, from state) {
	switch resource {
	case theCA:
		s.ca, s.request, s.signer = from.ca, from.request, from.signer
	case theCertificate:
		s.certificate, s.webhook = from.certificate, from.webhook
	case theBundle:
		s.bundle = from.bundle
	case theTrigger:
		s.trigger = from.trigger
	}
}

func newWorkspace(cluster *memoryCluster) *workspace {
	config := config{ca: caSpec(), certificate: certificateSpec(pki.CA{}), targets: []kube.Ref{callerRef}}
	config.issuer = rootIssuer(cluster.clock.Now())
	return &workspace{cluster: cluster, resources: fourResources{}, config: config}
}

// keepKeysIn is key_storage = "secret", with the CA in the Secret of this name.
func (c *config) keepKeysIn(name string) {
	c.ca.Secret = kube.SecretRef(namespace, name)
	c.ca.KeyInSecret, c.certificate.KeyInSecret = true, true
}

// stored is what state keeps of the certificate's arguments.
func (c config) stored(spec CertificateSpec) CertificateSpec {
	if c.writeOnly {
		spec.CA.Key = nil
	}
	return spec
}

func sameArguments(a, b CertificateSpec) bool {
	same := a.CA.Cert.Equal(b.CA.Cert) && (a.CA.Key == nil) == (b.CA.Key == nil) && maps.Equal(a.Triggers, b.Triggers)
	a.CA, a.Triggers = b.CA, b.Triggers
	return same && reflect.DeepEqual(a, b)
}

// plan is a saved plan: the configuration, the refreshed state, and what is to be done.
type plan struct {
	config config
	state  state
	// replaced has the resources that are destroyed first. They are not in state.
	replaced state
	reports  [allResources]report.Report
	work     [allResources]bool
	// unknown says which of the certificate's outputs are known only after apply.
	unknown CertificatePlan
	// restarts is set if the plan says that a workload may restart.
	restarts bool
}

var allUnknown = CertificatePlan{NewLeaf: true, NewBundle: true, NewRevision: true, NewHosts: true}

func (p *plan) empty() bool { return p.work == [allResources]bool{} }

// report is all that the refresh said.
func (p *plan) report() (all report.Report) {
	for _, out := range p.reports {
		all.Add(out)
	}
	return all
}

func (p *plan) pending() []report.Finding { return p.report().Pending }

func (p *plan) pends(resource int) bool { return len(p.reports[resource].Pending) > 0 }

// refresh reads each resource that exists.
func (w *workspace) refresh() (*plan, error) {
	p := &plan{config: w.config}
	e := w.cluster.engine()
	return p, w.resources.refresh(e, e.Cluster.Snapshot(), w.state, p)
}

func (w *workspace) plan() (*plan, error) {
	p, err := w.refresh()
	if err != nil {
		return nil, err
	}
	for resource, replaces := range w.config.replace {
		if replaces {
			p.replaced.take(resource, p.state)
			p.state.take(resource, state{})
		}
	}
	return p, w.resources.plan(w.cluster.engine(), p)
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
func (w *workspace) applyPlan(p *plan, reach, saved int) error {
	w.warnings = nil
	left := p.replaced
	if err := w.destroyAll(&left); err != nil {
		return err
	}
	next := p.state
	var err error
	for resource := range reach {
		if w.meanwhile != nil {
			w.meanwhile(resource)
		}
		w.cluster.clock.advance(stepTime)
		if p.work[resource] && err == nil {
			err = w.unlessKilled(&next, func(s *state) error { return w.resources.apply(w, p, resource, s) })
		}
	}
	w.reached = next
	for resource := range saved {
		w.state.take(resource, next)
		w.config.replace[resource] = w.config.replace[resource] && !p.config.replace[resource]
	}
	return err
}

// destroyAll destroys the resources in s, the last first.
func (w *workspace) destroyAll(s *state) error {
	for resource := allResources - 1; resource >= 0; resource-- {
		err := w.unlessKilled(s, func(s *state) error {
			out, err := w.resources.destroy(w.cluster.engine(), resource, s)
			w.warnings = append(w.warnings, out.Warnings...)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// unlessKilled keeps what an operation makes of the state only if the provider lives to return that.
func (w *workspace) unlessKilled(s *state, operation func(*state) error) error {
	next := *s
	err := operation(&next)
	if w.cluster.killed {
		return errKilled
	}
	*s = next
	return err
}

// certificate is what state has, or zero.
func (w *workspace) certificate() Certificate {
	return must(w.resources.open(w.cluster.engine(), w.state))
}

// outputsOf is what state keeps of a certificate.
func outputsOf(c Certificate) StoredCertificate {
	if c.Spec.KeyInSecret {
		c.Serving.KeyPEM = ""
	}
	s := c.Serving
	return StoredCertificate{CertPEM: s.CertPEM, KeyPEM: s.KeyPEM, BundlePEM: s.Bundle().PEM(), Revision: c.Revision}
}

// checkOutputs fails if an apply has changed an output that its plan showed as known.
func checkOutputs(shown CertificatePlan, planned, got StoredCertificate, renewAt time.Time) error {
	var changed []string
	for name, differs := range map[string]bool{
		"cert_pem":        !shown.NewLeaf && got.CertPEM != planned.CertPEM,
		"private_key_pem": !shown.NewLeaf && planned.KeyPEM != "" && got.KeyPEM != planned.KeyPEM,
		"renew_at":        !shown.NewLeaf && !renewAt.Equal(shown.Kept.RenewAt()),
		"revision":        !shown.NewRevision && got.Revision != planned.Revision,
		"ca_bundle_pem":   !shown.NewBundle && got.BundlePEM != planned.BundlePEM,
	} {
		if differs {
			changed = append(changed, name)
		}
	}
	if len(changed) > 0 {
		return fmt.Errorf("%w: it changed %v", errInconsistent, slices.Sorted(slices.Values(changed)))
	}
	return nil
}

// background is the context of every operation. The fake clock ends their waits.
var background = context.Background()

// caSecret is where the workspace's own CA lives, if that is in a Secret.
func (w *workspace) caSecret() kube.Ref {
	if w.resources != (fourResources{}) {
		return w.config.webhook().ca().Secret
	}
	return w.config.ca.Secret
}
