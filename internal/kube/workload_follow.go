package kube

import (
	"context"
	"slices"
	"time"
)

// Reread returns the workload as it is now, or nil if it is gone.
func (c *Client) Reread(ctx context.Context, w Workload) (*Workload, error) {
	q := w.query
	q.Name, q.Uses = w.Name, Use{}
	snap := c.Snapshot()
	found, err := snap.workloadsOf(ctx, w.kind, q)
	if len(found) == 0 {
		return nil, err
	}
	return snap.confirmedByPods(ctx, found[0])
}

// beat is how often workloads that are followed together are listed, at most.
const beat = 500 * time.Millisecond

// RereadTogether is [Client.Reread] for one of many workloads. It waits for the next beat,
// so that all the workloads that came from one listing share the next listing too.
func (c *Client) RereadTogether(ctx context.Context, w Workload) (*Workload, error) {
	if w.query.Name != "" {
		// A role that names the workload may not list it.
		return c.Reread(ctx, w)
	}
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
			return c.Snapshot().confirmedByPods(ctx, live)
		}
	}
	// It is gone, or only its labels are.
	return c.Reread(ctx, w)
}
