package kube

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"time"
)

// Snapshot is a view of the cluster that is no older than the moment it was
// taken. It reads each listing when first asked, and at most once. Snapshots of
// one client share a listing that is new enough for both.
type Snapshot struct {
	client *Client
	taken  time.Time
}

// Snapshot takes one. It sends no request.
func (c *Client) Snapshot() Snapshot { return Snapshot{c, time.Now()} }

// caches holds the newest reading of everything that snapshots share.
type caches struct {
	secrets   listCache[*Secret]
	holder    listCache[*Holder]
	holders   listCache[[]Holder]
	groups    listCache[[]apiResource]
	workloads listCache[[]listedWorkload]
	pods      listCache[[]Pod]
	services  listCache[*Service]
	births    listCache[time.Time]
	chains    listCache[handshakeResult]
}

// Secret is [Client.Secret], shared like a listing.
func (s Snapshot) Secret(ctx context.Context, ref Ref) (*Secret, error) {
	return s.client.shared.secrets.get(ctx, ref.String(), s.taken, func() (*Secret, error) {
		return s.client.Secret(ctx, ref)
	})
}

// Holder is [Client.Holder], shared like a listing.
func (s Snapshot) Holder(ctx context.Context, kind *HolderKind, namespace, name string) (*Holder, error) {
	return s.client.shared.holder.get(ctx, kind.Ref(namespace, name).String(), s.taken, func() (*Holder, error) {
		return s.client.Holder(ctx, kind, namespace, name)
	})
}

type handshakeResult struct {
	chain [][]byte
	err   error
}

// Handshake is [Client.Handshake], once for each pod, port and server name however many resources ask.
func (s Snapshot) Handshake(ctx context.Context, pod Pod, port int32, serverName string) ([][]byte, error) {
	key := fmt.Sprint(pod.Ref, pod.UID, port, serverName)
	result, err := s.client.shared.chains.get(ctx, key, s.taken, func() (handshakeResult, error) {
		chain, err := s.client.Handshake(ctx, pod.Ref, port, serverName)
		return handshakeResult{chain, err}, ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return result.chain, result.err
}

func byLabels(selector string) url.Values {
	if selector == "" {
		return nil
	}
	return url.Values{"labelSelector": {selector}}
}

// listCache holds one listing for each key. Its values are shared, and must not be changed.
type listCache[V any] struct {
	mu      sync.Mutex
	entries map[string]*listing[V]
}

type listing[V any] struct {
	// turn is a lock that can be waited for with a context.
	turn    chan struct{}
	started time.Time
	value   V
	// refusal stands in for value: a permission does not come within a run.
	refusal error
	// failure is from the last fetch, which ended at failedAt.
	failure  error
	failedAt time.Time
}

// get returns a listing that began at since or later.
func (l *listCache[V]) get(
	ctx context.Context, key string, since time.Time, fetch func() (V, error),
) (value V, err error) {
	asked := time.Now()
	l.mu.Lock()
	if l.entries == nil {
		l.entries = map[string]*listing[V]{}
	}
	entry := l.entries[key]
	if entry == nil {
		entry = &listing[V]{turn: make(chan struct{}, 1)}
		l.entries[key] = entry
	}
	l.mu.Unlock()

	select {
	case entry.turn <- struct{}{}:
		defer func() { <-entry.turn }()
	case <-ctx.Done():
		return value, fmt.Errorf("a listing of %s did not end in time (%w); check the API server's health, then try again",
			key, ctx.Err())
	}
	if !entry.started.IsZero() && !entry.started.Before(since) {
		return entry.value, entry.refusal
	}
	// Otherwise each resource that waited would spend its own patience on the same fault, one after another.
	if entry.failedAt.After(asked) {
		return value, entry.failure
	}
	started := time.Now()
	value, err = fetch()
	if _, refused := Refused(err); err == nil || refused {
		entry.started, entry.value, entry.refusal = started, value, err
	} else if ctx.Err() == nil {
		entry.failure, entry.failedAt = err, time.Now()
	}
	return value, err
}
