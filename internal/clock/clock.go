// Package clock is the time as an argument, and the one way to wait for the cluster.
package clock

import (
	"context"
	"time"
)

// Clock is this machine's time.
type Clock interface {
	Now() time.Time
	// Sleep returns early, with ctx's error, if ctx ends.
	Sleep(ctx context.Context, d time.Duration) error
}

// System is the real [Clock].
type System struct{}

// Now implements [Clock].
func (System) Now() time.Time { return time.Now() }

// Sleep implements [Clock].
func (System) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Poll calls check until it reports done or fails, or until ctx ends.
// The pause grows, so that a short wait ends promptly and a long one costs the cluster little.
func Poll(ctx context.Context, c Clock, check func() (done bool, err error)) error {
	start := c.Now()
	for {
		done, err := check()
		if done || err != nil {
			return err
		}
		pause := min(100*time.Millisecond+c.Now().Sub(start)/10, 2*time.Second)
		if err := c.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Sooner returns the sooner of two times. A zero time is one that is not known, and never wins.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
