package rest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/url"
	"time"
)

const (
	// shortWatch is the least that an API server takes as timeoutSeconds.
	shortWatch = time.Second
	// quietEnd is the silence before a watch's end that shows that nothing was left to send.
	quietEnd = 250 * time.Millisecond
	// maxShortWatches bounds the tries at a collection that keeps changing.
	maxShortWatches = 5
	// shortWatchLimit bounds one of them, retries included: a listing can take its place.
	shortWatchLimit = 5 * time.Second
)

// ErrBehind says that [CatchUp] has not reached the present, and that only a new listing will.
var ErrBehind = errors.New("the changes since the last listing cannot all be had")

// CatchUp delivers what has changed in a cluster-wide collection since a version, and returns the
// version reached. It takes a second or more, and sees what the API server's cache knows by then.
//
// The API server ends each watch itself. A long one would be quicker, but behind a gateway
// that buffers it, or on a dead connection, its silence would pass for "no change".
func CatchUp[T any](ctx context.Context, c *Client, res Resource, filter url.Values, version string, deliver func(Event[T])) (string, error) {
	var lastEvent time.Time
	w := &watcher[T]{resource: res, version: version, known: map[objectKey]identity{}, deliver: func(event Event[T]) error {
		deliver(event)
		lastEvent = time.Now()
		return nil
	}}
	for range maxShortWatches {
		query := url.Values{"watch": {"true"}, "timeoutSeconds": {"1"}, "resourceVersion": {w.version}}
		maps.Copy(query, filter)
		began, orderly := time.Now(), false
		limited, cancel := context.WithTimeout(ctx, shortWatchLimit)
		err := c.Do(limited, Request{Verb: "watch", Resource: res, Query: query, Read: func(body io.Reader) error {
			orderly = w.readEvents(json.NewDecoder(body))
			return nil
		}})
		cancel()
		switch {
		case hasReason(err, Expired) || w.version == "":
			return "", ErrBehind
		case err != nil || w.stopped != nil:
			return "", errors.Join(err, w.stopped)
		case orderly && time.Since(began) >= shortWatch && time.Since(lastEvent) >= quietEnd:
			return w.version, nil
		}
	}
	return "", ErrBehind
}
