package engine

import (
	"crypto/rand"
	"crypto/x509"
	"errors"
	"reflect"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// withIssuer is a request and a signer in the CA's place, and a webhook resource that is given their certificate.
type withIssuer struct{ oneResource }

// issuer is a CA that signs requests, and the root that callers are to trust. The two may be the same.
type issuer struct{ signing, root pki.CA }

func rootIssuer(now time.Time) issuer {
	root := testCA(now)
	return issuer{root, root}
}

// withIntermediate has a new intermediate sign under the same root.
func (i issuer) withIntermediate(now time.Time) issuer {
	i.signing = customCA(now, func(*x509.Certificate) {})
	cert := i.signing.Cert
	der := must(x509.CreateCertificate(rand.Reader, cert, i.root.Cert, cert.PublicKey, i.root.Key))
	i.signing.Cert = must(x509.ParseCertificate(der))
	return i
}

var errSigner = errors.New("the issuer does not answer")

type requestState struct {
	spec   RequestSpec
	csrPEM string
	record []byte
}

// signerState is a certificate with what it was made from. A change in any of that has it signed again.
type signerState struct {
	pki.Issued
	csrPEM   string
	signedBy *x509.Certificate
	validity time.Duration
}

func storeRequest(q Request) *requestState { return &requestState{q.Spec, q.CSR.PEM, must(q.Stored())} }

func (s *requestState) restore() Request { return must(RestoreRequest(s.spec, s.csrPEM, s.record)) }

func (c config) request() RequestSpec {
	spec := c.certificate
	return RequestSpec{
		Names: spec.Names, CommonName: testHost, Algorithm: pki.ECDSAP256, Triggers: spec.Triggers, Serving: spec.Secret,
	}
}

// webhookGiven leaves out the arguments that are refused beside issued.
func (c config) webhookGiven(given pki.Issued) WebhookSpec {
	spec := certificateSpec(pki.CA{Cert: given.CA})
	spec.Names, spec.Overlap, spec.Given, spec.KeyInSecret = c.certificate.Names, c.certificate.Overlap, &given, true
	return config{certificate: spec}.webhook()
}

// needsSignature is for a request that stays.
func (c config) needsSignature(s state) bool {
	return s.signer == nil || s.signer.csrPEM != s.request.csrPEM || !s.signer.signedBy.Equal(c.issuer.signing.Cert) ||
		s.signer.validity != c.certificate.Lifetime.Validity
}

// sign sets the start back by 30 seconds, as Vault does.
func (c config) sign(q Request, now time.Time) *signerState {
	ca, validity := c.issuer.signing, c.certificate.Lifetime.Validity
	template := &x509.Certificate{
		DNSNames: q.Spec.Names.Requested(), NotBefore: now.Add(-30 * time.Second), NotAfter: now.Add(validity),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, ca.Cert, q.CSR.PublicKey, ca.Key))
	chain := pki.ParseChain([][]byte{der, ca.Cert.Raw})
	return &signerState{pki.NewIssued(chain, c.issuer.root.Chain()), q.CSR.PEM, ca.Cert, validity}
}

func (r withIssuer) refresh(e Engine, snap observe.Snapshot, from state, p *plan) error {
	p.state.signer = from.signer
	if from.request != nil {
		q, out, err := e.RefreshRequest(background, snap, from.request.restore())
		if err != nil {
			return err
		}
		p.state.request, p.reports[theCA] = storeRequest(q), out
	}
	return r.oneResource.refresh(e, snap, from, p)
}

func (r withIssuer) plan(e Engine, p *plan) error {
	s, want := p.state, p.config.request()
	if p.config.signsItself {
		p.work[theCA] = s.request != nil
		return r.oneResource.plan(e, p)
	}
	signs := s.request == nil || DecideRequest(s.request.restore(), want).Given() || p.config.needsSignature(s)
	p.work[theCA] = signs || p.pends(theCA) || !reflect.DeepEqual(s.request.spec, want)
	if !signs {
		return p.planWebhook(e, p.config.webhookGiven(s.signer.Issued), allKnown)
	}
	return p.planWebhook(e, p.config.webhookGiven(pki.Issued{}), Known{CA: true, Place: true, Names: true})
}

func (r withIssuer) apply(w *workspace, p *plan, resource int, s *state) error {
	switch {
	case resource == theCA && p.config.signsItself:
		_, err := r.destroy(w.cluster.engine(), resource, s)
		return err
	case resource == theCA:
		return w.applyRequest(p, s)
	case p.config.signsItself:
		return r.oneResource.apply(w, p, resource, s)
	}
	return w.applyWebhook(p, s, p.config.webhookGiven(s.signer.Issued))
}

// applyRequest also has the request signed.
func (w *workspace) applyRequest(p *plan, s *state) (err error) {
	var q Request
	var out report.Report
	if e := w.cluster.engine(); s.request == nil {
		q, out, err = e.CreateRequest(background, p.config.request())
	} else {
		q, out, err = e.UpdateRequest(background, s.request.restore(), p.config.request())
	}
	w.warnings = append(w.warnings, out.Warnings...)
	if err != nil {
		return err
	}
	s.request = storeRequest(q)
	if !p.config.needsSignature(*s) {
		return out.Failure
	}
	// Terraform destroys the old certificate's resource first.
	s.signer = nil
	if w.cluster.signerFails {
		return errSigner
	}
	s.signer = p.config.sign(q, w.cluster.clock.Now())
	return out.Failure
}

func (r withIssuer) destroy(e Engine, resource int, s *state) (out report.Report, err error) {
	if resource != theCA || s.request == nil {
		return r.oneResource.destroy(e, resource, s)
	}
	if out, err = e.DestroyRequest(background, s.request.restore()); err == nil {
		s.take(theCA, state{})
	}
	return out, err
}
