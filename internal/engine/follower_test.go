package engine

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

var crdKind = must(kube.ParseHolderKind("crd"))

// longWait is a cluster, and a clock on which a wait ends after five minutes.
type longWait struct {
	*memoryCluster
	*fakeClock
	// meanwhile is called at each pause, with the time waited.
	meanwhile   func(waited time.Duration)
	crdListings int
	// cached, if set, is what a watch cache that lags has.
	cached map[kube.Ref]kube.Holder
}

func newLongWait() *longWait {
	m := newMemoryCluster()
	return &longWait{memoryCluster: m, fakeClock: m.clock, meanwhile: func(time.Duration) {}}
}

func (w *longWait) Snapshot() Snapshot { return w }

func (w *longWait) Sleep(_ context.Context, d time.Duration) error {
	w.advance(d)
	if w.meanwhile(w.Now().Sub(epoch)); w.Now().Sub(epoch) >= 5*time.Minute {
		return context.DeadlineExceeded
	}
	return nil
}

func (w *longWait) FollowCallers(ctx context.Context, kind *kube.HolderKind, selector string) ([]kube.Holder, bool, error) {
	if w.cached != nil {
		return slices.DeleteFunc(slices.Collect(maps.Values(w.cached)), func(h kube.Holder) bool { return h.Type != kind }), false, nil
	}
	if kind == crdKind {
		w.crdListings++
	}
	return w.memoryCluster.FollowCallers(ctx, kind, selector)
}

func (w *longWait) applyFor(t *testing.T, service kube.Ref) (Bundle, error) {
	spec := BundleSpec{Certs: pki.Certs{testCA(epoch).Cert}, Service: service}
	b, _, err := Engine{Clock: w, Cluster: w}.ApplyBundle(t.Context(), Bundle{}, spec, time.Hour)
	return b, err
}

func TestAWaitThatMayNotWatchListsCRDsSeldom(t *testing.T) {
	w := newLongWait()
	// Two of ten are left for previews.
	if _, err := w.applyFor(t, kube.ServiceRef(namespace, "never")); err == nil || w.crdListings > 8 {
		t.Fatalf("CRDs were listed %d times in five minutes, with the result %v", w.crdListings, err)
	}
}

func TestAWaitThatMayNotWatchMissesNoCRD(t *testing.T) {
	const arrival = 75 * time.Second
	late := kube.Destination{Service: kube.ServiceRef(namespace, "late")}
	for name, c := range map[string]struct {
		matches int
		within  time.Duration
	}{"beside a webhook configuration": {2, 3 * time.Second}, "alone": {1, maxListingPause}} {
		w := newLongWait()
		w.meanwhile = func(waited time.Duration) {
			if waited < arrival {
				return
			}
			crd := kube.Holder{Ref: crdKind.Ref("", "widgets.example.com"), Type: crdKind, Slots: []kube.Slot{{Destination: late}}}
			w.touch(&crd.Meta, "helm", nil)
			if w.holders[crd.Ref] = crd; c.matches == 2 {
				w.addCaller("late", late)
			}
		}
		b, err := w.applyFor(t, late.Service)
		if delay := w.Now().Sub(epoch) - arrival; err != nil || len(b.Matched) != c.matches || delay > c.within {
			t.Errorf("%s: matched %v after %s: %v", name, b.Matched, delay, err)
		}
	}
}

func TestACacheThatLagsDoesNotHideALostBundle(t *testing.T) {
	w := newLongWait()
	b := must(w.applyFor(t, serviceRef))
	w.cached = maps.Clone(w.holders)
	w.putBundle(nil)

	_, _, err := Engine{Clock: w, Cluster: w}.ApplyBundle(t.Context(), b, b.Spec, time.Hour)

	if err != nil || !w.bundle().Equal(b.Spec.Certs) {
		t.Fatalf("the caller has %s: %v", w.bundle(), err)
	}
}
