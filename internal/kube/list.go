package kube

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"time"
)

func byLabels(selector string) url.Values {
	if selector == "" {
		return nil
	}
	return url.Values{"labelSelector": {selector}}
}

// listCache lets many resources share one listing.
type listCache[V any] struct {
	mu      sync.Mutex
	entries map[string]*listing[V]
}

type listing[V any] struct {
	// turn is a lock that can be waited for with a context.
	turn    chan struct{}
	started time.Time
	value   V
	// failure is from the last fetch, which ended at failedAt.
	failure  error
	failedAt time.Time
}

// get returns a listing that began at since or later. The zero time takes any.
func (l *listCache[V]) get(ctx context.Context, key string, since time.Time, fetch func() (V, error)) (value V, err error) {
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
		return value, fmt.Errorf("a listing of %s did not end in time (%w); check the API server's health, then run Terraform again", key, ctx.Err())
	}
	if entry.started.After(since) {
		return entry.value, nil
	}
	// Otherwise each resource that waited would spend its own patience on the same fault, one after another.
	if entry.failedAt.After(asked) {
		return value, entry.failure
	}
	started := time.Now()
	if value, err = fetch(); err == nil {
		entry.started, entry.value = started, value
	} else if ctx.Err() == nil {
		entry.failure, entry.failedAt = err, time.Now()
	}
	return value, err
}
