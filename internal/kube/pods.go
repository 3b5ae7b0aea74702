package kube

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	pods     = resource{"Pod", "v1", "pods"}
	services = resource{"Service", "v1", "services"}
)

// Pod is the little that we need of a pod that is neither finished nor terminating.
type Pod struct {
	Ref
	UID   string
	Ready bool
	// Since is when its longest-running container started, or its creation if
	// that is later. It is zero if no container runs. Creation alone does not
	// tell: a pod that waited for its Secret is older than the Secret, yet fresh.
	Since time.Time
	// Trouble is why it does not start, if it says.
	Trouble string
	// Used holds the Secrets and ConfigMaps that it reads.
	Used  []Use
	owner *metav1.OwnerReference
	// templateHash ends the name of a Deployment's ReplicaSet.
	templateHash string
}

// OlderThan reports whether the pod has run since strictly before t.
func (p Pod) OlderThan(t time.Time) bool { return !p.Since.IsZero() && p.Since.Before(t) }

// Uses reports whether the pod reads this Secret or ConfigMap.
func (p Pod) Uses(use Use) bool { return slices.Contains(p.Used, use) }

// Pods lists a namespace's pods, or those that match selector.
func (s Snapshot) Pods(ctx context.Context, namespace, selector string) ([]Pod, error) {
	found, err := s.client.shared.pods.get(ctx, namespace+" "+selector, s.taken, func() ([]Pod, error) {
		return list(ctx, s.client, pods, namespace, byLabels(selector), summarisePod)
	})
	return slices.Clone(found), err
}

// SomePods reads one page of a namespace's pods, and says whether that was all.
func (c *Client) SomePods(ctx context.Context, namespace string) (found []Pod, all bool, err error) {
	found, next, err := listPage(ctx, c, pods, namespace, url.Values{}, "", summarisePod)
	return found, err == nil && next == "", err
}

func summarisePod(pod *corev1.Pod) (Pod, bool) {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return Pod{}, false
	}
	p := Pod{
		Ref:          Ref{pods.kind, pod.Namespace, pod.Name},
		UID:          string(pod.UID),
		Used:         usesOf(&pod.Spec),
		owner:        metav1.GetControllerOf(pod),
		templateHash: pod.Labels["pod-template-hash"],
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if running := status.State.Running; running != nil && (p.Since.IsZero() || running.StartedAt.Time.Before(p.Since)) {
			p.Since = running.StartedAt.Time
		}
		if waiting := status.State.Waiting; waiting != nil && p.Trouble == "" {
			p.Trouble = strings.TrimSpace(waiting.Reason + " " + waiting.Message)
		}
	}
	if !p.Since.IsZero() && p.Since.Before(pod.CreationTimestamp.Time) {
		p.Since = pod.CreationTimestamp.Time
	}
	for _, condition := range pod.Status.Conditions {
		p.Ready = p.Ready || condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
		if condition.Status == corev1.ConditionFalse && p.Trouble == "" {
			p.Trouble = strings.TrimSpace(condition.Reason + " " + condition.Message)
		}
	}
	return p, true
}

// Use is a Secret or ConfigMap in a pod's own namespace.
type Use struct{ Kind, Name string }

func (u Use) String() string { return u.Kind + "/" + u.Name }

// Use is how a pod would refer to the object.
func (r Ref) Use() Use { return Use{r.Kind, r.Name} }

// ParseUse reads "Secret/NAME" or "ConfigMap/NAME", with the kind spelt as kubectl allows.
func ParseUse(text string) (Use, error) {
	kind, name, _ := strings.Cut(strings.TrimSpace(text), "/")
	for _, res := range []resource{secrets, configMaps} {
		if res.isCalled(kind) && name != "" {
			return Use{res.kind, name}, CheckName(name)
		}
	}
	return Use{}, fmt.Errorf("%q names no Secret or ConfigMap; write Secret/NAME or ConfigMap/NAME", text)
}

func usesOf(spec *corev1.PodSpec) []Use {
	var uses []Use
	secret := func(name string) { uses = append(uses, Use{secrets.kind, name}) }
	configMap := func(name string) { uses = append(uses, Use{configMaps.kind, name}) }
	for _, volume := range spec.Volumes {
		switch {
		case volume.Secret != nil:
			secret(volume.Secret.SecretName)
		case volume.ConfigMap != nil:
			configMap(volume.ConfigMap.Name)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					secret(source.Secret.Name)
				}
				if source.ConfigMap != nil {
					configMap(source.ConfigMap.Name)
				}
			}
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				secret(source.SecretRef.Name)
			}
			if source.ConfigMapRef != nil {
				configMap(source.ConfigMapRef.Name)
			}
		}
		for _, env := range container.Env {
			switch from := env.ValueFrom; {
			case from == nil:
			case from.SecretKeyRef != nil:
				secret(from.SecretKeyRef.Name)
			case from.ConfigMapKeyRef != nil:
				configMap(from.ConfigMapKeyRef.Name)
			}
		}
	}
	return uses
}

// Service is what a live Service routes.
type Service struct {
	// Selector is empty if the Service does not choose pods by label.
	Selector string
	// Ports is nil for an ExternalName Service, which takes any.
	Ports []int32
}

// Service returns nil if there is no such Service.
func (s Snapshot) Service(ctx context.Context, ref Ref) (*Service, error) {
	return s.client.shared.services.get(ctx, ref.String(), s.taken, func() (*Service, error) { return s.client.service(ctx, ref) })
}

func (c *Client) service(ctx context.Context, ref Ref) (*Service, error) {
	live, err := get[corev1.Service](ctx, c, services, ref.Namespace, ref.Name)
	if err != nil || live == nil {
		return nil, err
	}
	service := &Service{Selector: Selector(live.Spec.Selector)}
	if live.Spec.Type != corev1.ServiceTypeExternalName {
		for _, port := range live.Spec.Ports {
			service.Ports = append(service.Ports, port.Port)
		}
	}
	return service, nil
}

// ServiceRef names a Service.
func ServiceRef(namespace, name string) Ref { return Ref{services.kind, namespace, name} }
