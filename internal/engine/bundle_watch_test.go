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

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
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

// watchedCluster delivers the events that a test sends, and refuses patches until a given time.
type watchedCluster struct {
	Cluster
	events       chan kube.Holder
	refusesUntil time.Time

	mu                sync.Mutex
	attempts, patches int
	told              []Code
}

func (c *watchedCluster) WatchHolders(ctx context.Context, _ *kube.HolderKind, _, _ string, deliver func(kube.HolderEvent)) error {
	for {
		select {
		case holder := <-c.events:
			deliver(kube.HolderEvent{Holder: holder})
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *watchedCluster) WriteBundles(_ context.Context, m kube.Match, _ map[string][]byte, _ string) (metav1.ObjectMeta, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempts++
	if time.Now().Before(c.refusesUntil) {
		return m.Meta, errors.New("refused")
	}
	c.patches++
	return m.Meta, nil
}

// watchThroughWipes takes the bundle out of one object n times, and lets an hour pass.
func watchThroughWipes(t *testing.T, n int, refusedFor time.Duration) (c *watchedCluster) {
	synctest.Test(t, func(t *testing.T) {
		c = &watchedCluster{events: make(chan kube.Holder), refusesUntil: time.Now().Add(refusedFor)}
		e := Engine{Clock: SystemClock{}, Cluster: c, Progress: func(_ context.Context, f Finding) { c.told = append(c.told, f.Code) }}
		var w Watcher
		defer w.Stop()
		ctx, endApply := context.WithCancel(t.Context())
		w.keep(ctx, e, BundleSpec{Certs: pki.Certs{testCA(epoch).Cert}, Targets: []Target{{Kind: validating}}})
		endApply()
		for version := range n {
			wiped := holderCalling(serviceRef, nil)
			wiped.Meta.ResourceVersion = strconv.Itoa(version)
			c.events <- wiped
			synctest.Wait()
		}
		time.Sleep(time.Hour)
	})
	return c
}

func TestWatchGivesUpOnceOnAnObjectThatKeepsReverting(t *testing.T) {
	c := watchThroughWipes(t, 3*maxRepatches, 0)
	if want := append(slices.Repeat([]Code{WatchPatched}, maxRepatches), WatchGaveUp); c.attempts != maxRepatches || !slices.Equal(c.told, want) {
		t.Errorf("made %d patches and said %v, want %v", c.attempts, c.told, want)
	}
}

func TestWatchOutlastsAnObjectThatRefusesItsPatchForMinutes(t *testing.T) {
	const versions = 2 * maxRepatches
	c := watchThroughWipes(t, versions, 5*time.Minute)
	if most := versions + 30; c.patches != 1 || c.attempts > most {
		t.Errorf("%d of %d attempts succeeded, want 1 of at most %d", c.patches, c.attempts, most)
	}
}
