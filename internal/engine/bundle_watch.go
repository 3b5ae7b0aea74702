package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	// maxRepatches is how often one object is patched before we conclude that something else keeps reverting it.
	maxRepatches = 10
	// maxRetryPause is what the pause grows to while an object refuses its patch.
	maxRetryPause = 16 * time.Second
	// patchLimit bounds one patch, so that a blocked object does not hold up the others of its kind.
	patchLimit = 5 * time.Second
	// quickPoll is for webhook configurations where they may not be watched, and slowPoll for the other kinds and for retries.
	quickPoll = 100 * time.Millisecond
	slowPoll  = time.Second
)

// Watcher goes on patching the targets of bundles after their applies have ended. It only ever
// adds CAs. The zero value is ready to use, and all bundles share one watch for each kind.
type Watcher struct {
	mu    sync.Mutex
	feeds map[feedKey]*feed
	stops []context.CancelFunc
}

// feedKey is a kind of caller, or one target's ConfigMaps or Secrets.
type feedKey struct {
	kind            *kube.HolderKind
	namespace, name string
}

// watched is one target of one bundle.
type watched struct {
	spec   BundleSpec
	target Target
}

// feed follows the objects of one key, and patches them on a goroutine of its own.
type feed struct {
	Engine
	key  feedKey
	wake chan struct{}

	mu      sync.Mutex
	targets []watched
	holders map[kube.Ref]kube.Holder
	// dirty holds the objects that have to be looked at.
	dirty map[kube.Ref]bool
	// retrying holds the objects that will become dirty again after a pause.
	retrying map[kube.Ref]bool

	// patches counts the writes to each object that took effect, and failures those that have
	// failed since. Only the patching goroutine uses them.
	patches, failures map[kube.Ref]int
}

// Stop ends all watches.
func (w *Watcher) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, stop := range w.stops {
		stop()
	}
	w.feeds, w.stops = nil, nil
}

// keep adds a bundle. It returns at once, and ctx only lends its values.
func (w *Watcher) keep(ctx context.Context, e Engine, spec BundleSpec) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, target := range spec.allTargets() {
		key := feedKey{kind: target.Kind}
		if !target.isCaller() {
			key.namespace, key.name = target.Namespace, target.Name
		}
		f, running := w.feeds[key]
		if !running {
			f = &feed{Engine: e, key: key, wake: make(chan struct{}, 1),
				holders: map[kube.Ref]kube.Holder{}, dirty: map[kube.Ref]bool{}, retrying: map[kube.Ref]bool{},
				patches: map[kube.Ref]int{}, failures: map[kube.Ref]int{}}
		}
		// A pin is the apply's to restore.
		target.Pin = nil
		f.change(func() {
			f.targets = append(f.targets, watched{spec, target})
			for ref := range f.holders {
				f.dirty[ref] = true
			}
		})
		if running {
			continue
		}
		if w.feeds == nil {
			w.feeds = map[feedKey]*feed{}
		}
		ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
		w.feeds[key], w.stops = f, append(w.stops, stop)
		go f.follow(ctx)
		go f.patch(ctx)
	}
}

func (f *feed) change(edit func()) {
	f.mu.Lock()
	edit()
	f.mu.Unlock()
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *feed) see(event kube.HolderEvent) {
	f.change(func() {
		if event.Gone {
			delete(f.holders, event.Ref)
		} else if f.holders[event.Ref].Meta.ResourceVersion != event.Meta.ResourceVersion {
			f.holders[event.Ref], f.dirty[event.Ref] = event.Holder, true
		}
	})
}

// follow watches or, if that fails for good, polls.
func (f *feed) follow(ctx context.Context) {
	// Whatever the watch's fault is, polling is the answer to it.
	_ = f.Cluster.WatchHolders(ctx, f.key.kind, f.key.namespace, f.key.name, f.see)
	pause := slowPoll
	if f.key.kind.IsWebhook() {
		pause = quickPoll
	}
	for ctx.Err() == nil {
		began := f.Clock.Now()
		for _, holder := range f.read(ctx) {
			f.see(kube.HolderEvent{Holder: holder})
		}
		// A listing that is slow is not repeated at once.
		_ = f.Clock.Sleep(ctx, max(pause, 4*f.Clock.Now().Sub(began)))
	}
}

// read lists the kind if any target needs that, and otherwise gets the named ones. What fails is left to the next poll.
func (f *feed) read(ctx context.Context) (holders []kube.Holder) {
	names := map[string]bool{}
	f.mu.Lock()
	for _, w := range f.targets {
		names[w.target.Name] = true
	}
	f.mu.Unlock()
	if names[""] {
		holders, _ = f.Cluster.Snapshot().Holders(ctx, f.key.kind, f.key.namespace, "")
		return holders
	}
	for name := range names {
		if holder, _ := f.Cluster.Holder(ctx, f.key.kind, f.key.namespace, name); holder != nil {
			holders = append(holders, *holder)
		}
	}
	return holders
}

// patch mends each dirty object, until ctx ends.
func (f *feed) patch(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		}
		f.mu.Lock()
		targets, refs := f.targets, slices.Collect(maps.Keys(f.dirty))
		clear(f.dirty)
		f.mu.Unlock()
		for _, ref := range refs {
			if f.mend(ctx, ref, targets) {
				delete(f.failures, ref)
			} else {
				f.retryLater(ctx, ref)
			}
		}
	}
}

// retryLater never gives up: a webhook that is still starting can refuse a ConfigMap or CRD for minutes.
func (f *feed) retryLater(ctx context.Context, ref kube.Ref) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.retrying[ref] {
		return
	}
	f.retrying[ref] = true
	f.failures[ref]++
	pause := min(time.Duration(f.failures[ref])*slowPoll, maxRetryPause)
	go func() {
		if f.Clock.Sleep(ctx, pause) == nil {
			f.change(func() { f.dirty[ref], f.retrying[ref] = true, false })
		}
	}()
}

// mend gives one object the CAs that it lacks. It reports false if that has to be tried again.
func (f *feed) mend(ctx context.Context, ref kube.Ref, targets []watched) (done bool) {
	f.mu.Lock()
	holder, exists := f.holders[ref]
	f.mu.Unlock()
	if !exists || f.patches[ref] > maxRepatches {
		return true
	}
	match, bundles := additions(holder, targets)
	if len(bundles) == 0 {
		return true
	}
	if f.patches[ref] == maxRepatches {
		f.patches[ref]++
		f.tell(ctx, Finding{Code: WatchGaveUp, Object: ref})
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, patchLimit)
	defer cancel()
	// After a conflict the newer version comes as an event, sooner than the retry.
	if _, err := f.Cluster.WriteBundles(ctx, match, bundles, ""); err != nil {
		// A poll does not report deletions.
		return kube.IsNotFound(err)
	}
	f.patches[ref]++
	f.tell(ctx, Finding{Code: WatchPatched, Object: ref})
	return true
}

// additions is the write, by entry, that puts each bundle's CAs in front of what a holder has.
func additions(holder kube.Holder, targets []watched) (kube.Match, map[string][]byte) {
	match, bundles := kube.Match{Holder: holder}, map[string][]byte{}
	for _, w := range targets {
		selector, err := labels.Parse(w.target.Selector)
		if err != nil || !selector.Matches(labels.Set(holder.Meta.Labels)) || w.target.Name != "" && w.target.Name != holder.Name {
			continue
		}
		for _, entry := range (&survey{spec: w.spec}).choose(w.target, holder) {
			have, changed := bundles[entry.Name]
			if !changed {
				have = entry.Bundle
			}
			if d := pki.Compare(have, w.spec.Certs); len(d.Missing) > 0 {
				bundles[entry.Name] = []byte(w.spec.Certs.With(d.Extra...).PEM())
				if !changed {
					match.Entries = append(match.Entries, entry)
				}
			}
		}
	}
	return match, bundles
}
