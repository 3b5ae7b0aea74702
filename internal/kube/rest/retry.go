package rest

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	// firstSilence is above the 10 seconds that the API server gives a webhook by
	// default. It doubles after each stall, for slower webhooks and credential plugins.
	firstSilence = 15 * time.Second
	lastSilence  = time.Minute
	// attemptLimit ends a reply that trickles for ever.
	attemptLimit = 5 * time.Minute
	maxPause     = 4 * time.Second
	// warmUp is how long after an outage a refusal is doubted: an API server
	// that has just started refuses everyone until it has loaded its roles.
	warmUp = 15 * time.Second
	// maxRenewals bounds the tries with a fresh credential.
	maxRenewals = 4
)

// patience is how long faults are retried.
type patience struct {
	// usual gives way to the caller's deadline.
	usual time.Duration
	// brief is for faults that are more often lasting than transient: a server
	// that never answered, and a webhook that cannot be called.
	brief time.Duration
}

func newPatience(given time.Duration) patience {
	if given > 0 {
		return patience{given, given}
	}
	// The first outlasts the restart of an API server, and the second one stall.
	return patience{time.Minute, firstSilence + time.Second}
}

// Do makes a request, and retries transient faults until ctx's deadline or, if it
// has none, for the client's patience. Repeating a write is safe: each is
// idempotent or carries a precondition.
func (c *Client) Do(ctx context.Context, r Request) error {
	start, silence := time.Now(), firstSilence
	c.firstTry.CompareAndSwap(nil, &start)
	var pause backoff
	var last *Error
	for tries, renewals := 1, 0; ; tries++ {
		failure := c.attempt(ctx, r, silence)
		if failure == nil {
			return nil
		}
		if ctx.Err() != nil && last != nil {
			// The fault that used up the time says more than the end of it.
			return last
		}
		failure.Tries, last = tries, failure
		if failure.Code == 0 && failure.transient && c.reached.Load() {
			c.outage.Store(new(time.Now()))
		}
		if c.renews && failure.lapsed() && renewals < maxRenewals {
			renewals++
		} else if !c.worthRetrying(ctx, start, failure) {
			return failure
		}
		if c.OnRetry != nil {
			c.OnRetry(ctx, failure)
		}
		if Sleep(ctx, max(pause.next(), min(failure.retryAfter, c.patience.usual))) != nil {
			return failure
		}
		if failure.Reason == TimedOut {
			silence = min(2*silence, lastSilence)
			// HTTP/2 would send the next try down the same dead connection.
			utilnet.CloseIdleConnectionsFor(c.http.Transport)
		}
	}
}

func (c *Client) worthRetrying(ctx context.Context, start time.Time, failure *Error) bool {
	switch {
	case failure.Reason == Unauthorized || failure.Reason == Forbidden:
		return c.warmingUp() && c.hasTime(ctx, start)
	case !failure.transient:
		return false
	case !c.reached.Load():
		// Counted once for all requests, or a wrong host would cost this for each resource.
		return time.Since(*c.firstTry.Load()) <= c.patience.brief
	case failure.Reason == WebhookUnreachable:
		return time.Since(start) <= c.patience.brief
	}
	return c.hasTime(ctx, start)
}

// warmingUp reports that the API server may have only just started.
func (c *Client) warmingUp() bool {
	outage := c.outage.Load()
	return outage != nil && time.Since(*outage) < warmUp
}

func (c *Client) hasTime(ctx context.Context, start time.Time) bool {
	_, bounded := ctx.Deadline()
	return bounded || time.Since(start) <= c.patience.usual
}

// RetryOnConflict repeats step, which reads and then writes, while it loses a race with another writer.
func (c *Client) RetryOnConflict(ctx context.Context, step func() error) error {
	start := time.Now()
	var pause backoff
	var lost error
	for {
		err := step()
		if lost != nil && ctx.Err() != nil && errors.Is(err, context.DeadlineExceeded) {
			return lost
		}
		if !IsConflict(err) || !c.hasTime(ctx, start) || Sleep(ctx, pause.next()/4) != nil {
			return err
		}
		lost = err
	}
}

// Sleep returns early, with ctx's error, if ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

type backoff struct{ last time.Duration }

// next doubles, with jitter so that parallel resources do not retry in step.
func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, 100*time.Millisecond), maxPause)
	return b.last/2 + rand.N(b.last/2)
}
