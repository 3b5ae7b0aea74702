package kube

import (
	"context"
	"encoding/json"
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

// Workload is a live workload.
type Workload struct {
	Ref
	UID string
	// Annotations are the workload's own, and not those of its pods.
	Annotations map[string]string
	// Stamp is the value of our annotation, and StampedAt when that was written.
	// That time is zero if the status shows a finished rollout.
	Stamp     string
	StampedAt time.Time
	Progress
	// Unsure is set for an idle Deployment if Argo Rollouts, which may take their template from it, may not be listed.
	Unsure Permission
	// PodSelector is empty if its pods cannot be found.
	PodSelector string
	kind        *workloadKind
	query       WorkloadQuery
	argo        argoFacts
}

// listedWorkload is what is kept of a workload before any query is held against it.
type listedWorkload struct {
	raw  json.RawMessage
	view view
}

// Workloads resolves a query. served is false if the cluster has no such kind.
func (s Snapshot) Workloads(ctx context.Context, q WorkloadQuery) (found []Workload, served bool, err error) {
	kinds, err := s.kindsFor(ctx, q)
	if err != nil {
		return nil, false, err
	}
	for _, kind := range kinds {
		some, err := s.workloadsOf(ctx, kind, q)
		if err != nil {
			return nil, false, err
		}
		found = append(found, some...)
	}
	found, err = s.throughRollouts(ctx, q, found)
	return found, len(kinds) > 0, err
}

// throughRollouts puts, in the place of each idle Deployment, the Argo Rollouts that take their
// template from it. Those run the pods, and a stamp on the Deployment would start a release.
func (s Snapshot) throughRollouts(
	ctx context.Context, q WorkloadQuery, found []Workload,
) (resolved []Workload, err error) {
	isTemplate := func(w Workload) bool { return w.kind == workloadKinds[0] && w.Idle }
	if !slices.ContainsFunc(found, isTemplate) {
		return found, nil
	}
	rollouts, _, err := s.Workloads(ctx, WorkloadQuery{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout",
		Namespace: q.Namespace, Annotation: q.Annotation})
	permission, refused := MissingPermission(err)
	if err != nil && !refused {
		return nil, err
	}
	for _, w := range found {
		users := slices.DeleteFunc(slices.Clone(rollouts), func(r Workload) bool {
			return !isTemplate(w) || r.argo.template != w.Name
		})
		if w.Unsure = when(isTemplate(w), permission); len(users) == 0 {
			users = []Workload{w}
		}
		resolved = append(resolved, users...)
	}
	return resolved, nil
}

func (s Snapshot) kindsFor(ctx context.Context, q WorkloadQuery) ([]*workloadKind, error) {
	if q.APIVersion == "" {
		return slices.DeleteFunc(slices.Clone(workloadKinds), func(k *workloadKind) bool {
			return q.Kind != "" && q.Kind != k.kind
		}), nil
	}
	res, ok, err := s.discover(ctx, q.APIVersion, q.Kind)
	if !ok {
		return nil, err
	}
	return []*workloadKind{customKind(res)}, nil
}

func (s Snapshot) workloadsOf(ctx context.Context, kind *workloadKind, q WorkloadQuery) (found []Workload, err error) {
	candidates, err := s.candidates(ctx, kind, q)
	for _, candidate := range candidates {
		if candidate.view.argo.template != "" && q.Uses.Name != "" {
			// What a Rollout with workloadRef uses is in its Deployment.
			template := WorkloadQuery{Namespace: q.Namespace, Name: candidate.view.argo.template}
			source, err := s.candidates(ctx, workloadKinds[0], template)
			if err != nil {
				return nil, err
			}
			for _, deployment := range source {
				candidate.view.pod = deployment.view.pod
			}
		}
		if w, ok := kind.workload(candidate, q); ok {
			found = append(found, w)
		}
	}
	return found, err
}

// candidates gets a named workload afresh, and shares a listing.
func (s Snapshot) candidates(ctx context.Context, kind *workloadKind, q WorkloadQuery) ([]listedWorkload, error) {
	if q.Name != "" {
		raw, err := get[json.RawMessage](ctx, s.client, kind.resource, q.Namespace, q.Name)
		if err != nil || raw == nil {
			return nil, err
		}
		return []listedWorkload{{*raw, kind.inspect(*raw)}}, nil
	}
	key := strings.Join([]string{kind.apiVersion, kind.kind, q.Namespace, q.Selector}, " ")
	return s.client.shared.workloads.get(ctx, key, s.taken, func() ([]listedWorkload, error) {
		return list(ctx, s.client, kind.resource, q.Namespace, byLabels(q.Selector),
			func(raw *json.RawMessage) (listedWorkload, bool) {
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
		Ref: Ref{k.kind, view.meta.Namespace, view.meta.Name}, UID: string(view.meta.UID), Annotations: view.meta.Annotations,
		Progress: view.Progress, kind: k, query: q, PodSelector: view.selector, argo: view.argo,
	}
	_ = json.Unmarshal(dig(raw, w.stampPath()...), &w.Stamp) // Absent is empty.
	if w.Stamp != "" && (w.Opaque || !w.Finished()) {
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
		at, err := c.restartTime(ctx, w)
		if err != nil {
			return err
		}
		patch["spec"] = mustJSON(map[string]string{"restartAt": at.Format(time.RFC3339)})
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

// HasFindablePods reports whether PodsOf can work.
func (w Workload) HasFindablePods() bool { return w.PodSelector != "" }

// PodsOf lists the workload's own pods. Labels alone may also match a Job's or a neighbour's.
func (s Snapshot) PodsOf(ctx context.Context, w Workload) ([]Pod, error) {
	if w.Empty || !w.HasFindablePods() {
		return nil, nil
	}
	found, err := s.Pods(ctx, w.Namespace, w.PodSelector)
	return slices.DeleteFunc(found, func(pod Pod) bool { return !w.kind.owns(w, pod) }), err
}

// Obstacle is what the cluster says of why a workload's pods are not coming up.
type Obstacle struct {
	// Refusal is a controller's own message, such as for a pod that it could not create.
	Refusal string
	// Unready is a pod that is not ready, if there is one.
	Unready *Pod
}

// Obstacle looks for one. It only improves an error message, so its own errors are let go.
func (c *Client) Obstacle(ctx context.Context, w Workload) Obstacle {
	if w.obstacle != "" {
		return Obstacle{Refusal: w.obstacle}
	}
	// Only a Deployment reports a refused pod in its status.
	filter := map[string][]string{"fieldSelector": {"reason=FailedCreate,involvedObject.uid=" + w.UID}}
	refusals, _ := list(ctx, c, resource{"Event", "v1", "events"}, w.Namespace, filter,
		func(e *corev1.Event) (*corev1.Event, bool) { return e, true })
	var obstacle Obstacle
	if len(refusals) > 0 {
		obstacle.Refusal = slices.MaxFunc(refusals, func(a, b *corev1.Event) int {
			return a.LastTimestamp.Compare(b.LastTimestamp.Time)
		}).Message
	}
	found, _ := c.Snapshot().PodsOf(ctx, w)
	if i := slices.IndexFunc(found, func(pod Pod) bool { return !pod.Ready }); i >= 0 {
		obstacle.Unready = &found[i]
	}
	return obstacle
}

func selectorText(selector *metav1.LabelSelector) string {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || selector == nil {
		return ""
	}
	return parsed.String()
}
