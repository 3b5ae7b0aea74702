package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

const (
	// watchSeconds has the server end a watch before attemptLimit does.
	watchSeconds = "240"
	// watchSilence is above the minute between a server's bookmarks.
	watchSilence = 90 * time.Second
)

// EventType is what happened to a watched object.
type EventType string

// The types of event.
const (
	Added    EventType = "ADDED"
	Modified EventType = "MODIFIED"
	Deleted  EventType = "DELETED"
	// Synced follows each full listing: every object that exists has been delivered.
	Synced EventType = "SYNCED"
)

// Event is one change to a watched collection.
type Event[T any] struct {
	Type            EventType
	Namespace, Name string
	// Object is nil for Synced. For a deletion that only a new listing showed,
	// it has just the namespace, name, UID and last resource version.
	Object *T
}

// Watch delivers each object of a collection as Added, and then each change, in
// order and on the caller's goroutine. namespace and filter may be empty.
//
// It resumes after any transient fault. If the server has forgotten the place,
// it lists again and delivers the difference. It returns ctx's error, deliver's,
// or a lasting failure; [MissingPermission] recognises a refusal to list or watch.
func Watch[T any](ctx context.Context, c *Client, res Resource, namespace string, filter url.Values, deliver func(Event[T]) error) error {
	w := &watcher[T]{client: c, resource: res, namespace: namespace, filter: filter, deliver: deliver, known: map[objectKey]identity{}}
	var pause backoff
	for {
		start := time.Now()
		err := w.listAndFollow(ctx)
		failure, _ := errors.AsType[*Error](err)
		switch {
		case w.stopped != nil:
			return w.stopped
		case ctx.Err() != nil:
			return ctx.Err()
		case hasReason(err, Expired):
			w.version = ""
		case err != nil && (failure == nil || !failure.transient):
			return err
		}
		if time.Since(start) > maxPause {
			pause = backoff{}
		}
		if err := Sleep(ctx, pause.next()); err != nil {
			return err
		}
	}
}

// WatchOne delivers each change of one object since a version, for as long as one connection
// lasts, and returns the version reached, or "" if the server has forgotten the place. It lists nothing.
func WatchOne[T any](ctx context.Context, c *Client, res Resource, namespace, name, version string, deliver func(Event[T])) (string, error) {
	w := &watcher[T]{client: c, resource: res, namespace: namespace, version: version, known: map[objectKey]identity{}}
	w.filter = url.Values{"fieldSelector": {fields.OneTermEqualSelector("metadata.name", name).String()}}
	w.deliver = func(event Event[T]) error {
		deliver(event)
		return nil
	}
	err := w.follow(ctx)
	return w.version, errors.Join(err, w.stopped)
}

type watcher[T any] struct {
	client    *Client
	resource  Resource
	namespace string
	filter    url.Values
	deliver   func(Event[T]) error

	// known is what has been delivered and not deleted.
	known map[objectKey]identity
	// version is where to resume, or "" to list.
	version string
	// stopped is an error of the caller's function or type, which no retry mends.
	stopped error
}

type objectKey struct{ namespace, name string }

// identity is the part of an object that tells one version of it from any other.
type identity struct {
	Metadata struct {
		Namespace       string `json:"namespace,omitempty"`
		Name            string `json:"name"`
		UID             string `json:"uid"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
}

func (id identity) key() objectKey { return objectKey{id.Metadata.Namespace, id.Metadata.Name} }

// sighting is an object as the server sent it, or why it does not fit T.
type sighting[T any] struct {
	identity
	object *T
	err    error
}

func sight[T any](raw json.RawMessage) sighting[T] {
	s := sighting[T]{object: new(T)}
	s.err = errors.Join(json.Unmarshal(raw, &s.identity), json.Unmarshal(raw, s.object))
	return s
}

func (w *watcher[T]) listAndFollow(ctx context.Context) error {
	if w.version == "" {
		if err := w.list(ctx); err != nil || w.stopped != nil {
			return err
		}
	}
	return w.follow(ctx)
}

// list delivers whatever differs from what is known.
func (w *watcher[T]) list(ctx context.Context) error {
	unseen := maps.Clone(w.known)
	var page metav1.ListMeta
	for more := true; more && w.stopped == nil; more = page.Continue != "" {
		found, next, err := listPage(ctx, w.client, w.resource, w.namespace, w.filter, page.Continue,
			func(raw *json.RawMessage) (sighting[T], bool) { return sight[T](*raw), true })
		if err != nil {
			return err
		}
		page = next
		for _, s := range found {
			delete(unseen, s.key())
			w.reconcile(s)
		}
	}
	for _, gone := range unseen {
		w.emitDeletion(gone)
	}
	w.version = page.ResourceVersion
	if w.stopped == nil {
		w.stopped = w.deliver(Event[T]{Type: Synced})
	}
	return nil
}

func (w *watcher[T]) reconcile(s sighting[T]) {
	switch earlier, known := w.known[s.key()]; {
	case !known:
		w.emit(Added, s)
	case earlier.Metadata.UID != s.Metadata.UID:
		w.emitDeletion(earlier)
		w.emit(Added, s)
	case earlier != s.identity:
		w.emit(Modified, s)
	}
}

func (w *watcher[T]) emitDeletion(gone identity) {
	// A struct of strings always encodes.
	raw, _ := json.Marshal(gone)
	w.emit(Deleted, sight[T](raw))
}

// emit delivers an event, unless the watch has stopped.
func (w *watcher[T]) emit(kind EventType, s sighting[T]) {
	if w.stopped != nil {
		return
	}
	if s.err != nil {
		w.stopped = fmt.Errorf("decoding %s %s: %w", w.resource.Kind, s.Metadata.Name, s.err)
		return
	}
	w.known[s.key()] = s.identity
	if kind == Deleted {
		delete(w.known, s.key())
	}
	w.stopped = w.deliver(Event[T]{Type: kind, Namespace: s.Metadata.Namespace, Name: s.Metadata.Name, Object: s.object})
}

// follow delivers the events of one connection. However that ends, it is no failure.
func (w *watcher[T]) follow(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	query := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {watchSeconds}, "resourceVersion": {w.version}}
	maps.Copy(query, w.filter)
	return w.client.Do(ctx, Request{Verb: "watch", Resource: w.resource, Namespace: w.namespace, Query: query, silence: watchSilence, Read: func(body io.Reader) error {
		defer hangUp()
		w.readEvents(json.NewDecoder(body))
		return nil
	}})
}

// readEvents reports whether the server ended the stream in good order.
func (w *watcher[T]) readEvents(decoder *json.Decoder) (orderly bool) {
	for w.stopped == nil {
		var event struct {
			Type   EventType       `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := decoder.Decode(&event); err != nil {
			return errors.Is(err, io.EOF)
		}
		s := sight[T](event.Object)
		switch event.Type {
		case Added, Modified, Deleted:
			w.emit(event.Type, s)
		case "BOOKMARK":
		default:
			// An ERROR, most often a 410. Whatever it is, a new listing is safe.
			w.version = ""
			return false
		}
		w.version = s.Metadata.ResourceVersion
	}
	return false
}
