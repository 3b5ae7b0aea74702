package engine

import (
	"context"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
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

// arrival is the guess at when a pair arrives in its Secret.
type arrival struct {
	secret kube.Ref
	at     time.Time
	// created is when the Secret was created, unless this write does that.
	created time.Time
	// floor is the earliest time that is later than every pod which may hold another pair.
	floor time.Time
	// first is set if the Secret is new, and never if it has never held a pair.
	first, never bool
}

func (e Engine) planArrival(ctx context.Context, c Certificate, secret webhook.Secret) *arrival {
	n := &arrival{secret: secret.Ref, created: secret.CreatedAt(), first: !secret.Exists()}
	pods, all, _ := e.Cluster.SomePods(ctx, n.secret.Namespace)
	pods = slices.DeleteFunc(pods, func(pod kube.Pod) bool { return !pod.Uses(n.secret.Use()) })
	empty := secret.Exists() && secret.Pair.Chain == nil && secret.Mark() == ""
	if empty && all && !slices.ContainsFunc(pods, kube.Pod.Running) {
		// It is a placeholder, so its pods are as good as those that wait for a Secret to exist.
		n.at, n.never = n.created, true
		return n
	}
	n.floor = n.after(pods)
	if prior, _ := c.Revision.Time(); c.Revision.IsFor(c.Serving.Fingerprint()) {
		// The pair stays, so only the time can tell the revisions apart.
		n.floor = clock.Later(n.floor, prior.Add(time.Second))
	}
	guess := e.Cluster.GuessTime()
	if !all && !n.first {
		guess = guess.Add(time.Second)
	}
	n.at = clock.Later(guess, n.floor)
	return n
}

// after is the second after the creation of the newest pod that may have read the Secret. It is after
// the Secret's own too, or a pod that waited for the first pair would pass for one that has this.
func (n arrival) after(pods []kube.Pod) (floor time.Time) {
	for _, pod := range pods {
		if pod.Uses(n.secret.Use()) && (pod.Running() || !n.first) {
			floor = clock.Later(floor, clock.Later(pod.Created, n.created).Add(time.Second))
		}
	}
	return floor
}

// confirmArrival returns the time that was written if that is good enough, or else the right one.
func (e Engine) confirmArrival(ctx context.Context, n arrival, stored *kube.Secret) time.Time {
	written, stamp := n.at, stored.OurWriteAt()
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
			floor = clock.Later(floor, newest)
		} else {
			floor = clock.Later(floor, next)
		}
	}
	if written.Before(clock.Later(floor, stamp.Add(-maxDrift))) || written.After(clock.Later(floor, ceiling)) {
		return clock.Later(floor, stamp)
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
