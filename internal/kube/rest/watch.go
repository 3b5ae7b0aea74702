package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// watchSeconds has the server end a watch before attemptLimit does.
	watchSeconds = "240"
	// watchSilence is above the minute between a server's bookmarks.
	watchSilence = 90 * time.Second
	// maxReopenPause is long because a watch that keeps breaking may list every object each time.
	maxReopenPause   = 30 * time.Second
	firstReopenPause = 100 * time.Millisecond
)

// EventType is what happened to a watched object.
type EventType string

// The types of event.
const (
	Added    EventType = "ADDED"
	Modified EventType = "MODIFIED"
	Deleted  EventType = "DELETED"
	bookmark EventType = "BOOKMARK"
)

// Event is one change to a watched collection.
type Event[T any] struct {
	Type   EventType
	Object *T
}

// Watch delivers each object of a collection as Added, and then each change, on
// the caller's goroutine. namespace and filter may be empty.
//
// After a fault it resumes, or lists again if the server has forgotten its place. So it can repeat
// events and miss a deletion, and a gateway can hold it silent: a caller that must know polls too.
// It returns ctx's error, deliver's, or the refusal of a watch that was never permitted.
func Watch[T any](
	ctx context.Context, c *Client, res Resource, namespace string, filter url.Values, deliver func(Event[T]) error,
) error {
	w := &watcher[T]{client: c, resource: res, namespace: namespace, filter: filter, deliver: deliver}
	for pause := firstReopenPause; ; pause = min(2*pause, maxReopenPause) {
		start := time.Now()
		err := w.listAndFollow(ctx)
		switch {
		case w.stopped != nil:
			return w.stopped
		case hasReason(err, Expired):
			w.version = ""
		case hasReason(err, Forbidden) && !w.opened:
			// A later refusal may come from an API server that has restarted, and not yet loaded its roles.
			return err
		}
		if time.Since(start) > watchSilence {
			pause = firstReopenPause
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

type watcher[T any] struct {
	client    *Client
	resource  Resource
	namespace string
	filter    url.Values
	deliver   func(Event[T]) error

	// opened is set once the server has accepted the watch.
	opened bool
	// version is where to resume, or "" to list.
	version string
	// stopped is an error of the caller's function or type, which no retry repairs.
	stopped error
}

// listAndFollow lists first if it has no version. A watch with none would send every
// object too, but Kubernetes 1.34 on an older etcd answers that with an error.
func (w *watcher[T]) listAndFollow(ctx context.Context) error {
	keep := func(raw *json.RawMessage) (json.RawMessage, bool) { return *raw, true }
	for token := ""; w.version == ""; {
		objects, page, err := listPage(ctx, w.client, w.resource, w.namespace, w.filter, token, keep)
		if err != nil {
			return err
		}
		for _, object := range objects {
			w.emit(Added, object)
		}
		token = page.Continue
		if token == "" {
			w.version = page.ResourceVersion
			break
		}
	}
	if w.stopped != nil {
		return w.stopped
	}
	return w.follow(ctx)
}

// follow delivers the events of one connection. However an open connection ends, that is no failure.
func (w *watcher[T]) follow(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	query := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {watchSeconds}}
	query.Set("resourceVersion", w.version)
	maps.Copy(query, w.filter)
	r := Request{Verb: "watch", Resource: w.resource, Namespace: w.namespace, Query: query}
	r.Read = func(body io.Reader) error {
		defer hangUp()
		w.opened = true
		w.readEvents(json.NewDecoder(body))
		return nil
	}
	if failure := w.client.attempt(ctx, r, watchSilence); failure != nil {
		return failure
	}
	return nil
}

func (w *watcher[T]) readEvents(decoder *json.Decoder) {
	for w.stopped == nil {
		var event struct {
			Type   EventType       `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if decoder.Decode(&event) != nil {
			return
		}
		switch event.Type {
		case Added, Modified, Deleted:
			w.emit(event.Type, event.Object)
		case bookmark:
		default:
			// This is an ERROR, most often for a version that has expired.
			w.version = ""
			return
		}
		var seen metav1.PartialObjectMetadata
		_ = json.Unmarshal(event.Object, &seen) // With no version it lists again, which is safe.
		w.version = seen.ResourceVersion
	}
}

// emit delivers an event, unless the watch has stopped.
func (w *watcher[T]) emit(kind EventType, raw json.RawMessage) {
	if w.stopped != nil {
		return
	}
	object := new(T)
	if err := json.Unmarshal(raw, object); err != nil {
		w.stopped = fmt.Errorf("decoding a watched %s: %w", w.resource.Kind, err)
		return
	}
	w.stopped = w.deliver(Event[T]{kind, object})
}
