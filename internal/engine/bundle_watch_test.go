package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

func holderCalling(service kube.Ref, bundle pki.Certs) kube.Holder {
	return kube.Holder{
		Ref: callerRef, Type: validating, Meta: metav1.ObjectMeta{ResourceVersion: "1", Labels: map[string]string{"app": "policy"}},
		Slots: []kube.Slot{{Name: "entry", Bundle: []byte(bundle.PEM()), Destination: kube.Destination{Service: service}}},
	}
}

func TestWatchAddsWhatIsMissingAndRemovesNothing(t *testing.T) {
	a, b, foreign := testCA(epoch).Cert, testCA(epoch).Cert, testCA(epoch).Cert
	all := Target{Kind: validating}
	ours := BundleSpec{Certs: pki.Certs{a}, Service: serviceRef, Exclusive: true}
	for name, c := range map[string]struct {
		live, want pki.Certs
		targets    []watched
	}{
		"empty":                    {nil, pki.Certs{a}, []watched{{ours, all}}},
		"another CA, if exclusive": {pki.Certs{foreign}, pki.Certs{a, foreign}, []watched{{ours, all}}},
		"ours among others":        {pki.Certs{foreign, a}, nil, []watched{{ours, all}}},
		"two bundles":              {nil, pki.Certs{b, a}, []watched{{ours, all}, {BundleSpec{Certs: pki.Certs{b}}, all}}},
		"by host":                  {nil, pki.Certs{a}, []watched{{BundleSpec{Certs: pki.Certs{a}, Hosts: []string{testHost}}, all}}},
		"by label":                 {nil, pki.Certs{a}, []watched{{ours, Target{Kind: validating, Selector: "app=policy"}}}},
		"another label":            {nil, nil, []watched{{ours, Target{Kind: validating, Selector: "app=other"}}}},
		"another name":             {nil, nil, []watched{{ours, Target{Kind: validating, Name: "other"}}}},
		"another entry":            {nil, nil, []watched{{ours, Target{Kind: validating, Webhooks: []string{"other"}}}}},
		"another Service":          {nil, nil, []watched{{BundleSpec{Certs: pki.Certs{a}, Service: kube.ServiceRef(namespace, "other")}, all}}},
	} {
		t.Run(name, func(t *testing.T) {
			match, bundles := additions(holderCalling(serviceRef, c.live), c.targets)
			if string(bundles["entry"]) != c.want.PEM() || len(match.Entries) != len(bundles) {
				t.Errorf("%d entries get\n%s\nwant\n%s", len(match.Entries), bundles["entry"], c.want.PEM())
			}
		})
	}
}

// watchedCluster has at most one object. Its watch behaves as the test says.
type watchedCluster struct {
	Cluster
	watcher Watcher
	watch   watchBehaviour
	events  chan kube.HolderEvent

	mu                         sync.Mutex
	object                     *kube.Holder
	refusal                    error
	versions, listings, writes int
	told                       []report.Code
}

type watchBehaviour string

const (
	watchWorks    watchBehaviour = "works"
	watchIsSilent watchBehaviour = "is silent"
	watchEnds     watchBehaviour = "ends"
)

// whileWatching runs test on a fake clock, after the apply of a bundle for one kind has ended.
func whileWatching(t *testing.T, kind *kube.HolderKind, watch watchBehaviour, test func(*testing.T, *watchedCluster)) {
	t.Run(kind.String()+", and a watch that "+string(watch), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c := &watchedCluster{watch: watch, events: make(chan kube.HolderEvent, 100)}
			e := Engine{Clock: clock.System{}, Cluster: c, Progress: func(_ context.Context, f report.Finding) {
				c.locked(func() { c.told = append(c.told, f.Code) })
			}}
			ctx, endApply := context.WithCancel(t.Context())
			c.watcher.keep(ctx, e, BundleSpec{Certs: pki.Certs{testCA(epoch).Cert}, Targets: []Target{{Kind: kind}}})
			defer c.watcher.Stop()
			endApply()
			test(t, c)
		})
	})
}

func (c *watchedCluster) locked(action func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	action()
}

// store gives the object a new version with this bundle. The caller holds c.mu.
func (c *watchedCluster) store(bundle []byte) {
	c.versions++
	holder := holderCalling(serviceRef, nil)
	holder.Meta.ResourceVersion, holder.Slots[0].Bundle = strconv.Itoa(c.versions), bundle
	c.object = &holder
	c.events <- kube.HolderEvent{Holder: holder}
}

// wipeAndWait takes the bundle out of the object, and reports whether it is back after a while.
func (c *watchedCluster) wipeAndWait(wait time.Duration) (patched bool) {
	c.locked(func() { c.store(nil) })
	return c.isPatchedAfter(wait)
}

func (c *watchedCluster) isPatchedAfter(wait time.Duration) (patched bool) {
	time.Sleep(wait)
	synctest.Wait()
	c.locked(func() { patched = len(c.object.Slots[0].Bundle) > 0 })
	return patched
}

func (c *watchedCluster) WatchHolders(
	ctx context.Context, _ *kube.HolderKind, _, _ string, deliver func(kube.HolderEvent),
) error {
	for c.watch != watchEnds {
		select {
		case event := <-c.events:
			if c.watch == watchWorks {
				deliver(event)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errors.New("refused")
}

func (c *watchedCluster) Snapshot() observe.Snapshot { return watchedListing{cluster: c} }

type watchedListing struct {
	observe.Snapshot
	cluster *watchedCluster
}

func (l watchedListing) Holders(context.Context, *kube.HolderKind, string, string) (holders []kube.Holder, _ error) {
	c := l.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listings++
	if c.object != nil {
		holders = append(holders, *c.object)
	}
	return holders, nil
}

func (c *watchedCluster) WriteBundles(
	_ context.Context, m kube.Match, bundles map[string][]byte, _ string,
) (metav1.ObjectMeta, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes++
	if c.refusal == nil {
		c.store(bundles["entry"])
	}
	return m.Meta, c.refusal
}

func (c *watchedCluster) expectFailures(t *testing.T, want ...WatchFailure) {
	t.Helper()
	if got := c.watcher.Failures(); !slices.Equal(got, want) {
		t.Errorf("the failures are %v, want %v", got, want)
	}
}

func TestAWatchPatchesAtOnceAndThePollBesideItBacksOff(t *testing.T) {
	kinds := kube.CallerKinds()
	crds := kinds[slices.IndexFunc(kinds, func(k *kube.HolderKind) bool { return !k.IsWebhook() })]
	for _, row := range []struct {
		kind          *kube.HolderKind
		watch         watchBehaviour
		first, second time.Duration
		mostListings  int
	}{
		{validating, watchWorks, 0, 0, 310},
		{validating, watchIsSilent, time.Second, time.Second / 2, 310},
		{validating, watchEnds, time.Second, time.Second / 2, 310},
		{crds, watchWorks, 0, 0, 25},
		{crds, watchIsSilent, 15 * time.Second, 5 * time.Second, 25},
	} {
		whileWatching(t, row.kind, row.watch, func(t *testing.T, c *watchedCluster) {
			time.Sleep(5 * time.Minute)
			c.locked(func() {
				if c.listings > row.mostListings {
					t.Errorf("five quiet minutes took %d listings", c.listings)
				}
			})
			// A poll that has found something looks again sooner.
			for _, wait := range []time.Duration{row.first, row.second} {
				patched := c.wipeAndWait(0)
				for start := time.Now(); !patched && time.Since(start) < wait; {
					patched = c.isPatchedAfter(wait / 100)
				}
				if !patched {
					t.Errorf("the bundle is not back after %s", wait)
				}
			}
			c.isPatchedAfter(time.Minute)
			if c.writes != 2 {
				t.Errorf("two wipes took %d writes", c.writes)
			}
			c.expectFailures(t)
		})
	}
}

func TestWatchGivesUpOnceOnAnObjectThatKeepsReverting(t *testing.T) {
	whileWatching(t, validating, watchWorks, func(t *testing.T, c *watchedCluster) {
		for range 3 * maxRepatches {
			c.wipeAndWait(time.Minute)
		}
		want := append(slices.Repeat([]report.Code{"watch-patched"}, maxRepatches), "watch-gave-up")
		if c.writes != maxRepatches || !slices.Equal(c.told, want) {
			t.Errorf("made %d patches and said %v, want %v", c.writes, c.told, want)
		}
		c.expectFailures(t, WatchFailure{callerRef, errReverted, true})
	})
}

func TestARefusedPatchIsReportedAndRetriedForMinutesButNotForEver(t *testing.T) {
	refusal := &rest.Error{Reason: rest.Denied}
	for _, watch := range []watchBehaviour{watchWorks, watchEnds} {
		whileWatching(t, validating, watch, func(t *testing.T, c *watchedCluster) {
			c.locked(func() { c.refusal = refusal })
			c.wipeAndWait(5 * time.Minute)
			c.expectFailures(t, WatchFailure{callerRef, refusal, false})
			c.locked(func() { c.refusal = nil })
			if !c.isPatchedAfter(time.Minute) || c.writes > 30 {
				t.Errorf("want the bundle back in at most 30 attempts, after %d", c.writes)
			}
			c.expectFailures(t)

			c.locked(func() { c.refusal = refusal })
			c.wipeAndWait(refusalLimit + time.Minute)
			c.expectFailures(t, WatchFailure{callerRef, refusal, true})
			writes := c.writes
			c.wipeAndWait(time.Hour)
			want := []report.Code{"watch-refused", "watch-patched", "watch-refused", "watch-gave-up"}
			if c.writes != writes || !slices.Equal(c.told, want) {
				t.Errorf("made %d more attempts and said %v, want none and %v", c.writes-writes, c.told, want)
			}

			c.locked(func() { c.object = nil })
			time.Sleep(time.Minute)
			c.expectFailures(t)
		})
	}
}
