package kube

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// watchDoubt is how long a watch may be silent before the workload is read, in case a gateway holds its events back.
const watchDoubt = 15 * time.Second

// NextWorkload returns a later state of one workload at each call, or nil once that is gone.
type NextWorkload func() (*Workload, error)

// FollowWorkload follows a rollout with few requests, until ctx ends. One of a crowd that was found by
// a listing shares further listings. Any other is read once and then watched or, if that fails, polled.
func (c *Client) FollowWorkload(ctx context.Context, w Workload, crowded bool) NextWorkload {
	if crowded && w.query.Name == "" {
		return func() (*Workload, error) { return c.rereadTogether(ctx, w) }
	}
	var changes <-chan *Workload
	reads := 0
	return func() (*Workload, error) {
		// An operator's own status may not change when its pods do.
		if reads++; reads == 1 || w.Opaque {
			now, err := c.Reread(ctx, w)
			if now != nil {
				w.version = now.version
			}
			return now, err
		}
		if changes == nil {
			changes = c.watchWorkload(ctx, w)
		}
		select {
		case now, open := <-changes:
			if open {
				return now, nil
			}
		case <-time.After(watchDoubt):
		}
		return c.Reread(ctx, w)
	}
}

// watchWorkload keeps the newest state in a channel, which it closes when the watch has failed or ctx has ended.
func (c *Client) watchWorkload(ctx context.Context, w Workload) <-chan *Workload {
	changes, q := make(chan *Workload, 1), w.query
	q.Uses = Use{}
	deliver := func(event rest.Event[json.RawMessage]) {
		var now *Workload
		if live, ok := w.kind.workload(listedWorkload{*event.Object, w.kind.inspect(*event.Object)}, q); ok && event.Type != rest.Deleted {
			now = &live
		}
		select {
		case <-changes:
		default:
		}
		changes <- now
	}
	go func() {
		defer close(changes)
		for version := w.version; version != ""; {
			began := time.Now()
			reached, err := rest.WatchOne(ctx, c.rest, w.kind.rest(), w.Namespace, w.Name, version, deliver)
			// Watches that are cut short would cost more than polling.
			if err != nil || time.Since(began) < watchDoubt {
				return
			}
			version = reached
		}
	}()
	return changes
}

// Reread returns the workload as it is now, or nil if it is gone.
func (c *Client) Reread(ctx context.Context, w Workload) (*Workload, error) {
	q := w.query
	q.Name, q.Uses = w.Name, Use{}
	found, err := c.Snapshot().workloadsOf(ctx, w.kind, q)
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// beat is how often workloads that are followed together are listed, at most.
const beat = 500 * time.Millisecond

// rereadTogether is Reread for one of many. It waits for the next beat, so that all
// which came from one listing, and ask before then, share that listing again.
func (c *Client) rereadTogether(ctx context.Context, w Workload) (*Workload, error) {
	now := time.Now()
	next := now.Add(beat - time.Duration(now.UnixNano())%beat)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(time.Until(next)):
	}
	q := w.query
	q.Uses = Use{}
	listed, err := Snapshot{c, next}.candidates(ctx, w.kind, q)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(listed, func(l listedWorkload) bool { return l.view.meta.Name == w.Name }); i >= 0 {
		if live, ok := w.kind.workload(listed[i], q); ok {
			return &live, nil
		}
	}
	// It is gone, or only its labels are.
	return c.Reread(ctx, w)
}
