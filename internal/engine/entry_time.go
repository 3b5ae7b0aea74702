package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// A revision's time parts the pods that may hold an earlier pair from those that cannot, so it
// has to be by the API server's clock. Yet it is written in one request with the pair, so that
// no crash can part the two. It is therefore a guess, which is then compared with the time
// that the server stamped on the write, and corrected in the rare case that it is wrong.

const (
	// maxDrift is how far a revision's time may lie before its write, if no pod lies in between.
	maxDrift = 2 * time.Second
	// maxTimeWait bounds the wait for a revision's time.
	maxTimeWait = 2 * time.Second
)

// entry is the guess at when a pair enters its Secret.
type entry struct {
	secret kube.Ref
	at     time.Time
	// born is when the Secret was created, unless this write does that.
	born time.Time
	// floor is the earliest time that is later than every pod which may hold another pair.
	floor time.Time
	// first is set if the Secret is new, and never if it has never held a pair.
	first, never bool
}

func (e Engine) planEntry(ctx context.Context, c Certificate, live *kube.Secret) *entry {
	n := &entry{secret: c.Spec.Secret, born: bornAt(live), first: live == nil}
	pods, all, _ := e.Cluster.SomePods(ctx, n.secret.Namespace)
	pods = slices.DeleteFunc(pods, func(pod kube.Pod) bool { return !pod.Uses(n.secret.Use()) })
	found := c.Spec.Keys.found(live)
	_, unloadable := pki.LoadPair(found.Cert, found.Key)
	if live != nil && unloadable != nil && markOn(live) == "" && all && !slices.ContainsFunc(pods, kube.Pod.Running) {
		// It is a placeholder, so its pods are as good as those that wait for a Secret to exist.
		n.at, n.never = bornAt(live), true
		return n
	}
	n.floor = n.after(pods)
	if prior, _ := c.Revision.Time(); c.Revision.IsFor(c.Serving.Fingerprint()) {
		// The pair stays, so only the time can tell the revisions apart.
		n.floor = later(n.floor, prior.Add(time.Second))
	}
	guess := e.Cluster.GuessTime()
	if !all && !n.first {
		guess = guess.Add(time.Second)
	}
	n.at = later(guess, n.floor)
	return n
}

// after is the second after the creation of the newest pod that may have read the Secret. It is after
// the Secret's own too, or a pod that waited for the first pair would pass for one that has this.
func (n entry) after(pods []kube.Pod) (floor time.Time) {
	for _, pod := range pods {
		if pod.Uses(n.secret.Use()) && (pod.Running() || !n.first) {
			floor = later(floor, later(pod.Created, n.born).Add(time.Second))
		}
	}
	return floor
}

// confirmEntry returns the time that was written if that is good enough, or else the right one.
func (e Engine) confirmEntry(ctx context.Context, n entry, written time.Time, stored *kube.Secret) time.Time {
	stamp := stored.OurWriteAt()
	if n.never || stamp.IsZero() {
		return written
	}
	next := stamp.Add(time.Second)
	floor, ceiling := n.floor, next
	if n.first {
		// Pods that were waiting count as new only if the Secret is no older than the revision.
		ceiling = stamp
	} else if written.Before(next) {
		// A pod may have come since the guess. If the pods cannot be read in one request, assume so.
		pods, all, _ := e.Cluster.SomePods(ctx, n.secret.Namespace)
		if newest := n.after(pods); all && newest.Before(next) {
			floor = later(floor, newest)
		} else {
			floor = later(floor, next)
		}
	}
	if written.Before(later(floor, stamp.Add(-maxDrift))) || written.After(later(floor, ceiling)) {
		return later(floor, stamp)
	}
	return written
}

// awaitTime returns once the API server's clock, which showed stamp at our write, has
// reached at. No pod that is made from then on can count as old.
func (e Engine) awaitTime(ctx context.Context, at, stamp time.Time) {
	if at.After(stamp) {
		// An interrupt only cuts the wait short: the write before it must still reach state.
		_ = e.Clock.Sleep(ctx, min(at.Sub(stamp), maxTimeWait))
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
