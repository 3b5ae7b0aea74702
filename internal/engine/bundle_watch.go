package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

const (
	// maxRepatches is how often one object is patched before we conclude that something else keeps reverting it.
	maxRepatches = 10
	// refusalLimit is how long a refused patch is retried. A webhook that is starting can refuse a CRD for minutes.
	refusalLimit  = 10 * time.Minute
	maxRetryPause = 15 * time.Second
	// patchLimit bounds one patch, so that a blocked object does not hold up the others of its kind.
	patchLimit = 5 * time.Second
)

var errReverted = errors.New("something else keeps taking the CA bundle out of it")

// Watcher goes on patching the targets of bundles after their applies have ended. It only ever adds CAs.
// All bundles share one watch for each kind. A watch can fail without a sign, so a poll always runs beside it.
// The zero value is ready to use.
type Watcher struct {
	mu    sync.Mutex
	feeds map[feedKey]*feed
}

// WatchFailure is an object that lacked a bundle when the watcher last saw it, and that it could not patch.
type WatchFailure struct {
	Object kube.Ref
	Err    error
	// GaveUp is set if the watcher has stopped trying.
	GaveUp bool
}

// Finding words the failure.
func (f WatchFailure) Finding() report.Finding { return report.WatchRefused(f.Object, f.Err) }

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

// feed follows the objects of one key.
type feed struct {
	Engine
	key  feedKey
	stop context.CancelFunc

	// mu is held during a patch too, so that the watch and the poll do not both send it.
	mu      sync.Mutex
	targets []watched
	// patches counts the writes to each object, and patched has the version that the last one replaced.
	patches  map[kube.Ref]int
	patched  map[kube.Ref]string
	failures map[kube.Ref]patchFailure
}

// patchFailure is a failure with what decides the next attempt.
type patchFailure struct {
	WatchFailure
	// version is the one that refused the patch. Another is tried without waiting for retryAt.
	version        string
	since, retryAt time.Time
}

// Stop ends all watches, and forgets their failures.
func (w *Watcher) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.feeds {
		f.stop()
	}
	w.feeds = nil
}

// Failures is sorted by object. A failure goes once its object is seen to have the bundle, or to be gone.
func (w *Watcher) Failures() (failures []WatchFailure) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.feeds {
		f.mu.Lock()
		for _, failure := range f.failures {
			failures = append(failures, failure.WatchFailure)
		}
		f.mu.Unlock()
	}
	slices.SortFunc(failures, func(a, b WatchFailure) int { return strings.Compare(a.Object.String(), b.Object.String()) })
	return failures
}

// keep adds a bundle. The watch outlives ctx, and only uses its values.
func (w *Watcher) keep(ctx context.Context, e Engine, spec BundleSpec) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.feeds == nil {
		w.feeds = map[feedKey]*feed{}
	}
	for _, target := range spec.allTargets() {
		key := feedKey{kind: target.Kind}
		if !target.isCaller() {
			key.namespace, key.name = target.Namespace, target.Name
		}
		// A pin is the apply's to restore.
		target.Pin = nil
		if f := w.feeds[key]; f != nil {
			f.mu.Lock()
			f.targets = append(f.targets, watched{spec, target})
			f.mu.Unlock()
		} else {
			w.feeds[key] = startFeed(ctx, e, key, watched{spec, target})
		}
	}
}

func startFeed(ctx context.Context, e Engine, key feedKey, first watched) *feed {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	f := &feed{
		Engine: e, key: key, stop: stop, targets: []watched{first},
		patches: map[kube.Ref]int{}, patched: map[kube.Ref]string{}, failures: map[kube.Ref]patchFailure{},
	}
	go f.watch(ctx)
	go f.poll(ctx)
	return f
}

func (f *feed) watch(ctx context.Context) {
	// If the watch ends, the poll does its work.
	_ = f.Cluster.WatchHolders(ctx, f.key.kind, f.key.namespace, f.key.name, func(event kube.HolderEvent) {
		if event.Gone {
			f.forget(func(ref kube.Ref) bool { return ref == event.Ref })
		} else {
			f.repair(ctx, event.Holder)
		}
	})
}

// poll doubles its pause, and starts again with the shortest when it had to patch something. It also retries refusals.
func (f *feed) poll(ctx context.Context) {
	shortest, longest := time.Second, 15*time.Second
	if f.key.kind.IsWebhook() {
		// These are small, and admissions fail for as long as one has no bundle.
		shortest, longest = 100*time.Millisecond, time.Second
	}
	pause := shortest
	var took time.Duration
	// A listing that is slow is not repeated at once.
	for f.Clock.Sleep(ctx, max(pause, 4*took)) == nil {
		began := f.Clock.Now()
		holders, err := f.read(ctx)
		took, pause = f.Clock.Now().Sub(began), min(2*pause, longest)
		exists := map[kube.Ref]bool{}
		for _, holder := range holders {
			exists[holder.Ref] = true
			if f.repair(ctx, holder) {
				pause = shortest
			}
		}
		if err == nil {
			f.forget(func(ref kube.Ref) bool { return !exists[ref] })
		}
	}
}

// read lists the kind if any target needs that, and otherwise gets the named objects, as many as it can.
func (f *feed) read(ctx context.Context) (holders []kube.Holder, err error) {
	names := map[string]bool{}
	f.mu.Lock()
	for _, w := range f.targets {
		names[w.target.Name] = true
	}
	f.mu.Unlock()
	if names[""] {
		return f.Cluster.Snapshot().Holders(ctx, f.key.kind, f.key.namespace, "")
	}
	for name := range names {
		holder, readErr := f.Cluster.Snapshot().Holder(ctx, f.key.kind, f.key.namespace, name)
		if holder != nil {
			holders = append(holders, *holder)
		}
		err = errors.Join(err, readErr)
	}
	return holders, err
}

// forget drops the failures of objects that are gone.
func (f *feed) forget(gone func(kube.Ref) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.failures, func(ref kube.Ref, _ patchFailure) bool { return gone(ref) })
}

// repair gives one object the CAs that it lacks, and reports whether it wrote them.
func (f *feed) repair(ctx context.Context, holder kube.Holder) (wrote bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	ref, version := holder.Ref, holder.Meta.ResourceVersion
	match, bundles := additions(holder, f.targets)
	earlier := f.failures[ref]
	switch {
	case len(bundles) == 0:
		delete(f.failures, ref)
		return false
	case version == f.patched[ref], earlier.GaveUp, version == earlier.version && f.Clock.Now().Before(earlier.retryAt):
		return false
	case f.patches[ref] == maxRepatches:
		f.failures[ref] = patchFailure{WatchFailure: WatchFailure{Object: ref, Err: errReverted, GaveUp: true}}
		f.tell(ctx, report.WatchGaveUp(ref, errReverted))
		return false
	}
	bounded, cancel := context.WithTimeout(ctx, patchLimit)
	defer cancel()
	_, err := f.Cluster.WriteBundles(bounded, match, bundles, "")
	if err == nil {
		f.patches[ref]++
		f.patched[ref] = version
		delete(f.failures, ref)
		f.tell(ctx, report.WatchPatched(ref))
		return true
	}
	// After a conflict, the watch or the poll brings the newer version.
	if ctx.Err() == nil && !kube.IsConflict(err) {
		f.noteRefusal(ctx, ref, version, err)
	}
	return false
}

// noteRefusal keeps a failed patch, and logs the first and the last. The caller holds f.mu.
func (f *feed) noteRefusal(ctx context.Context, ref kube.Ref, version string, err error) {
	now := f.Clock.Now()
	failure, known := f.failures[ref]
	if !known {
		failure.since = now
		f.tell(ctx, report.WatchRefused(ref, err))
	}
	lasted := now.Sub(failure.since)
	failure.WatchFailure = WatchFailure{Object: ref, Err: err, GaveUp: lasted >= refusalLimit}
	failure.version, failure.retryAt = version, now.Add(min(lasted, maxRetryPause))
	f.failures[ref] = failure
	if failure.GaveUp {
		f.tell(ctx, report.WatchGaveUp(ref, err))
	}
}

// additions is the write, by entry, that puts each bundle's CAs in front of what a holder has.
func additions(holder kube.Holder, targets []watched) (kube.Match, map[string][]byte) {
	match, bundles := kube.Match{Holder: holder}, map[string][]byte{}
	for _, w := range targets {
		selector, err := labels.Parse(w.target.Selector)
		if err != nil || !selector.Matches(labels.Set(holder.Meta.Labels)) ||
			w.target.Name != "" && w.target.Name != holder.Name {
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
