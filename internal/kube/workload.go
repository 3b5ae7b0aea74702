package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TemplateAnnotations is where a pod template's annotations usually are.
func TemplateAnnotations() []string { return []string{"spec", "template", "metadata", "annotations"} }

// WorkloadQuery chooses workloads in one namespace.
type WorkloadQuery struct {
	// APIVersion is set only for a kind that is not built in. Kind may be empty unless Name is set.
	APIVersion, Kind string
	Namespace        string
	Name, Selector   string
	Uses             Use
	// Annotation is the key that is stamped, in the map at AnnotationsPath.
	Annotation      string
	AnnotationsPath []string
}

func (q WorkloadQuery) String() string {
	if q.Name != "" {
		return Ref{q.Kind, q.Namespace, q.Name}.String()
	}
	text := fmt.Sprintf("any %s in namespace %s", cmp.Or(q.Kind, "workload"), q.Namespace)
	if q.Selector != "" {
		text += " with the labels " + q.Selector
	}
	if q.Uses.Name != "" {
		text += " that uses " + q.Uses.String()
	}
	return text
}

// Workload is a live workload.
type Workload struct {
	Ref
	UID string
	// Stamp is the value of our annotation. For an Opaque kind, StampedAt is when that was written.
	Stamp     string
	StampedAt time.Time
	Progress
	kind  *workloadKind
	query WorkloadQuery
	// selector is empty if its pods cannot be found.
	selector string
}

// listedWorkload is what is kept of a workload before any query is held against it.
type listedWorkload struct {
	raw  json.RawMessage
	view view
}

// Workloads resolves queries. missing describes what they need and the cluster
// lacks. It may use listings that began at since or later.
func (c *Client) Workloads(ctx context.Context, queries []WorkloadQuery, since time.Time) (found []Workload, missing []string, err error) {
	for _, q := range queries {
		kinds, err := c.kindsFor(ctx, q, since)
		if err != nil {
			return nil, nil, err
		}
		var matched []Workload
		for _, kind := range kinds {
			some, err := c.workloadsOf(ctx, kind, q, since)
			if err != nil {
				return nil, nil, err
			}
			matched = append(matched, some...)
		}
		switch {
		case len(kinds) == 0:
			missing = append(missing, fmt.Sprintf("the cluster serves no kind %s in %s", q.Kind, q.APIVersion))
		case len(matched) == 0 && q.Name != "":
			missing = append(missing, q.String()+" does not exist")
		}
		found = append(found, matched...)
	}
	// Of two queries that match one workload, the first decides how it is stamped.
	slices.SortStableFunc(found, func(a, b Workload) int { return cmp.Compare(a.String(), b.String()) })
	found = slices.CompactFunc(found, func(a, b Workload) bool { return a.UID == b.UID })
	if len(found)+len(missing) == 0 {
		for _, q := range queries {
			missing = append(missing, "there is not "+q.String())
		}
	}
	return found, missing, nil
}

func (c *Client) kindsFor(ctx context.Context, q WorkloadQuery, since time.Time) ([]*workloadKind, error) {
	if q.APIVersion == "" {
		return slices.DeleteFunc(slices.Clone(workloadKinds), func(k *workloadKind) bool { return q.Kind != "" && q.Kind != k.kind }), nil
	}
	res, ok, err := c.discover(ctx, q.APIVersion, q.Kind, since)
	if !ok {
		return nil, err
	}
	return []*workloadKind{customKind(res)}, nil
}

func (c *Client) workloadsOf(ctx context.Context, kind *workloadKind, q WorkloadQuery, since time.Time) (found []Workload, err error) {
	candidates, err := c.candidates(ctx, kind, q, since)
	for _, candidate := range candidates {
		if w, ok := kind.workload(candidate, q); ok {
			found = append(found, w)
		}
	}
	return found, err
}

// candidates gets a named workload afresh, and shares a listing that began late enough.
func (c *Client) candidates(ctx context.Context, kind *workloadKind, q WorkloadQuery, since time.Time) ([]listedWorkload, error) {
	if q.Name != "" {
		raw, err := get[json.RawMessage](ctx, c, kind.resource, q.Namespace, q.Name)
		if err != nil || raw == nil {
			return nil, err
		}
		return []listedWorkload{{*raw, kind.inspect(*raw)}}, nil
	}
	key := strings.Join([]string{kind.apiVersion, kind.kind, q.Namespace, q.Selector}, " ")
	return c.workloads.get(ctx, key, since, func() ([]listedWorkload, error) {
		return list(ctx, c, kind.resource, q.Namespace, byLabels(q.Selector), func(raw *json.RawMessage) (listedWorkload, bool) {
			return listedWorkload{*raw, kind.inspect(*raw)}, true
		})
	})
}

func (k *workloadKind) workload(listed listedWorkload, q WorkloadQuery) (Workload, bool) {
	raw, view := listed.raw, listed.view
	if view.meta.DeletionTimestamp != nil || q.Uses.Name != "" && !slices.Contains(usesOf(&view.pod), q.Uses) {
		return Workload{}, false
	}
	w := Workload{
		Ref: Ref{k.kind, view.meta.Namespace, view.meta.Name}, UID: string(view.meta.UID),
		Progress: view.Progress, kind: k, query: q, selector: view.selector,
	}
	_ = json.Unmarshal(dig(raw, w.stampPath()...), &w.Stamp) // Absent is empty.
	if w.Opaque {
		var fields []string
		for _, step := range w.stampPath() {
			fields = append(fields, "f:"+step)
		}
		w.StampedAt = writtenAt(view.meta, fields...)
	}
	return w, true
}

func (w Workload) stampPath() []string {
	path := w.query.AnnotationsPath
	if w.kind.restartAt {
		// On a Rollout's template it would start a whole canary or blue-green release.
		path = []string{"metadata", "annotations"}
	}
	return append(slices.Clip(path), w.query.Annotation)
}

// Restart stamps the workload, which rolls its pods unless it has that stamp already.
func (c *Client) Restart(ctx context.Context, w Workload, stamp string) error {
	patch := nest(w.stampPath(), mustJSON(stamp))
	if w.kind.restartAt {
		patch["spec"] = mustJSON(map[string]string{"restartAt": c.Now().Format(time.RFC3339)})
	}
	return c.RetryOnConflict(ctx, func() error {
		err := write(ctx, c, mergePatch, w.kind.resource, w.Namespace, w.Name, patch)
		if IsNotFound(err) {
			// It was deleted just now, and its pods go with it.
			return nil
		}
		return err
	})
}

func nest(path []string, value json.RawMessage) map[string]json.RawMessage {
	if len(path) > 1 {
		value = mustJSON(nest(path[1:], value))
	}
	return map[string]json.RawMessage{path[0]: value}
}

// Reread returns the workload as it is now, or nil if it is gone.
func (c *Client) Reread(ctx context.Context, w Workload) (*Workload, error) {
	q := w.query
	q.Name, q.Uses = w.Name, Use{}
	found, err := c.workloadsOf(ctx, w.kind, q, time.Now())
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// HasFindablePods reports whether PodsOf can work.
func (w Workload) HasFindablePods() bool { return w.selector != "" }

// PodsOf lists the workload's own pods. Labels alone may also match a Job's or a neighbour's.
func (c *Client) PodsOf(ctx context.Context, w Workload) ([]Pod, error) {
	if w.Empty || !w.HasFindablePods() {
		return nil, nil
	}
	found, err := c.Pods(ctx, w.Namespace, w.selector)
	return slices.DeleteFunc(found, func(pod Pod) bool { return !w.kind.owns(w, pod) }), err
}

// Obstacle quotes why a workload's pods are not coming up, as far as the cluster says.
func (c *Client) Obstacle(ctx context.Context, w Workload) string {
	obstacle := c.obstacle(ctx, w)
	if strings.Contains(obstacle, "failed calling webhook") {
		obstacle += ". If these pods serve that webhook, it blocks its own repair: set its failurePolicy to Ignore, " +
			"or exempt them with its namespaceSelector or objectSelector, until they run"
	}
	return obstacle
}

func (c *Client) obstacle(ctx context.Context, w Workload) string {
	if w.obstacle != "" {
		return w.obstacle
	}
	// Only a Deployment reports a refused pod in its status. These reads only
	// improve an error message, so their own errors are let go.
	filter := map[string][]string{"fieldSelector": {"reason=FailedCreate,involvedObject.uid=" + w.UID}}
	refusals, _ := list(ctx, c, resource{"Event", "v1", "events"}, w.Namespace, filter, func(e *corev1.Event) (*corev1.Event, bool) { return e, true })
	var causes []string
	if len(refusals) > 0 {
		causes = append(causes, slices.MaxFunc(refusals, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message)
	}
	found, _ := c.PodsOf(ctx, w)
	if i := slices.IndexFunc(found, func(pod Pod) bool { return !pod.Ready }); i >= 0 {
		causes = append(causes, strings.TrimSuffix(fmt.Sprintf("%s is not ready: %s", found[i].Ref, found[i].Trouble), ": "))
	}
	return strings.Join(causes, "; ")
}

func selectorText(selector *metav1.LabelSelector) string {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || selector == nil {
		return ""
	}
	return parsed.String()
}
