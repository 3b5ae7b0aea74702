package engine

import (
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

func TestACreateThatFindsItsIssuedLeafRestartsOnlyPodsThatLackItsChain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// before changes what the create finds.
		before   func(w *world, given pki.Issued)
		restarts bool
	}{
		"the pods have it": {func(*world, pki.Issued) {}, false},
		"a new pod has another leaf": {func(w *world, _ pki.Issued) {
			w.evict(0)
			w.pods[0].chain = w.theirPair(day).Chain
		}, true},
		"the Secret and the pods lack its intermediate": {func(w *world, given pki.Issued) {
			intermediate := given.Chain[1:]
			w.putSecret(secretData{"tls.crt": []byte(given.Chain[:1].PEM()), "ca.crt": []byte(intermediate.PEM())})
			w.putBundle(intermediate)
			w.clock.advance(time.Minute)
			w.deploy()
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(withIssuer{}, history{})
			config := &w.ours.config
			config.issuer, config.certificate.Overlap = config.issuer.withIntermediate(epoch), new(time.Duration)
			must(0, w.applyUndisturbed())
			given := w.ours.state.signer.Issued
			w.clock.advance(time.Hour)
			c.before(w, given)
			w.clock.advance(time.Hour)
			w.ours.state.webhook = nil

			if err := w.applyUndisturbed(); err != nil {
				t.Fatal(err)
			}
			if restarted := w.stamp != ""; restarted != c.restarts {
				t.Errorf("the pods were restarted: %t", restarted)
			}
			for _, chain := range w.served() {
				if !chain.Equal(given.Chain) {
					t.Errorf("a pod serves %s", chain)
				}
			}
			if !w.bundle().Equal(pki.Certs{given.CA}) {
				t.Errorf("caBundle holds %s", w.bundle())
			}
		})
	}
}
