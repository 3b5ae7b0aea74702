package engine

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// world is an installed webhook to which a history happens.
type world struct {
	*memoryCluster
	ours *workspace
	// unbridged drops bridges on their way to the Secret.
	unbridged bool

	// cas has every CA that the certificate was given, to tell how far behind a pod or the bundle is.
	cas pki.Certs
	// applied is the configuration that brought the last of them.
	applied config
	// excused holds leaves that one of the documented edges covers.
	excused map[string]bool
}

func newWorld(probingOff bool) *world {
	w := &world{memoryCluster: newMemoryCluster(), excused: map[string]bool{}}
	w.ours, w.probingOff = newWorkspace(w.memoryCluster), probingOff
	must(0, w.apply(allResources, allResources))
	w.watch = w.watchWrite
	return w
}

func (w *world) verify(chain pki.Certs) error {
	return chain.Verify(w.bundle(), testHost, w.clock.Now())
}

func (w *world) watchWrite(object kube.Ref) func() {
	inService := w.ours.state.certificate.restore(w.engine()).Serving.Chain
	return func() {
		if object != secretRef {
			return
		}
		chain := w.mountable()
		// Edge: a leaf that replaces one that was failing already waits for nothing.
		if !chain[0].Equal(inService[0]) && w.verify(inService) != nil && w.verify(chain) != nil {
			w.excused[pki.Fingerprint(chain[0])] = true
		}
		if w.unbridged {
			w.secrets[secretRef].Data[DefaultKeys.Cert] = []byte(chain[:1].PEM())
		}
	}
}

// plan keeps within one edge: only four previous CAs are kept, so nothing may fall further behind.
func (w *world) plan() (*plan, error) {
	if w.lag() >= pki.MaxPrevious {
		w.ours.config.ca, w.ours.config.certificate.CA = w.applied.ca, w.applied.certificate.CA
	}
	return w.ours.plan()
}

func (w *world) apply(reach, saved int) error {
	p, err := w.plan()
	if err != nil {
		return err
	}
	return w.applyPlan(p, reach, saved)
}

func (w *world) applyPlan(p *plan, reach, saved int) error {
	err := w.ours.applyPlan(p, reach, saved)
	w.cas = w.cas.With(w.ours.signer)
	if reach > theCertificate && saved > theCertificate {
		w.applied = p.config
	}
	if codeOf(err) == WaitedTooLong && !w.bundle().Has(w.ours.signer) {
		// Three applies in a row stopped short of the bundle.
		return nil
	}
	return err
}

// lag is how many CAs have come since the oldest one that a pod or the live bundle depends on.
func (w *world) lag() (lag int) {
	bundle := w.bundle()
	for i, ca := range w.cas {
		if bundle.Has(ca) {
			lag = len(w.cas) - 1 - i
		}
	}
	for _, chain := range w.served() {
		signer := slices.IndexFunc(w.cas, func(ca *x509.Certificate) bool { return slices.Equal(ca.SubjectKeyId, chain[0].AuthorityKeyId) })
		lag = max(lag, len(w.cas)-1-signer)
	}
	return lag
}

// check is the promise.
func (w *world) check() error {
	now, secret := w.clock.Now(), w.mountable()
	for i, chain := range append([]pki.Certs{secret}, w.served()...) {
		// Edge: a chain that leans on its bridge lasts only as long as that does.
		lapsed := slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return !now.Before(c.NotAfter) })
		patched := chain[:1].Verify(w.ours.state.bundle.attributes.Spec.Certs, testHost, now) == nil
		if lapsed && (!now.Before(chain[0].NotAfter) || !patched) || w.excused[pki.Fingerprint(chain[0])] {
			continue
		}
		if err := w.verify(chain); err != nil {
			return fmt.Errorf("chain %d (0 is the Secret's) of %d certificates fails: %w", i, len(chain), err)
		}
	}
	if got := len(must(pki.ParseCerts(w.ours.state.certificate.BundlePEM))); got > 1+pki.MaxPrevious {
		return fmt.Errorf("ca_bundle_pem has %d CAs", got)
	}
	if got := len(secret); got > 1+pki.MaxPrevious {
		return fmt.Errorf("the chain has %d certificates", got)
	}
	return nil
}

// converge applies until the plan is empty.
func (w *world) converge() error {
	// Staging, issuing and retiring take one each, a CA that only the live bundle knew one more, and one may fail.
	for applies := 0; ; applies++ {
		p, err := w.plan()
		if err != nil {
			return err
		}
		if p.empty() {
			break
		}
		if applies == 5 {
			return fmt.Errorf("five applies did not converge: %v", p.pending())
		}
		if err := errors.Join(w.applyPlan(p, allResources, allResources), w.check()); err != nil {
			return fmt.Errorf("while converging: %w", err)
		}
	}
	for _, chain := range w.served() {
		if err := w.verify(chain); err != nil {
			return fmt.Errorf("the plan is clean over a broken webhook: %w", err)
		}
	}
	if got := len(w.bundle()); got > 1+pki.MaxPrevious {
		return fmt.Errorf("the live bundle ends with %d CAs", got)
	}
	return nil
}

func (w *world) take(s step) error {
	switch w.clock.advance(stepTime); s.Kind {
	case "apply":
		return w.apply(allResources, allResources)
	case "partial apply":
		return w.apply(1+s.A%allResources, s.B)
	}
	w.ours.undergo(s)
	return nil
}
