package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var pods = resource{"Pod", "v1", "pods"}

// Pod is the little that we need of a pod that has not finished.
type Pod struct {
	Ref
	UID string
	// Created and Deleted are by the API server's clock. Deleted is zero unless the pod has been told to stop.
	Created, Deleted time.Time
	// Scheduled is set once it has a node, and so may have mounted its volumes.
	Scheduled, Ready bool
	// Since is when its longest-running container started, by the node's clock. It is zero if none runs.
	Since time.Time
	// Restarted is when a container that has run before last started, by the node's clock.
	Restarted time.Time
	// Restarts is how often its containers have been started again.
	Restarts int32
	// Reported is when its status was last written, by the API server's clock.
	Reported time.Time
	// LastWrite leaves the status out.
	LastWrite Write
	// Trouble is why it does not start, if it says.
	Trouble string
	// Used holds the Secrets and ConfigMaps that it reads.
	Used []Use
	// Ports has the TCP port that each name leads to, as a Service's targetPort.
	Ports  map[string]int32
	Labels map[string]string
	owner  *metav1.OwnerReference
}

// Running reports whether any of its containers runs.
func (p Pod) Running() bool { return !p.Since.IsZero() }

func (p Pod) isStopping() bool { return !p.Deleted.IsZero() }

// RanBefore reports whether the node or the API server has the pod running strictly before t.
func (p Pod) RanBefore(t time.Time) bool {
	return p.Running() && (p.Since.Before(t) || !p.Reported.IsZero() && p.Reported.Before(t))
}

// Uses reports whether the pod reads this Secret or ConfigMap.
func (p Pod) Uses(use Use) bool { return slices.Contains(p.Used, use) }

// Mounts reports whether the pod reads this Secret.
func (p Pod) Mounts(secret Ref) bool { return p.Namespace == secret.Namespace && p.Uses(secret.Use()) }

// Secrets lists the Secrets that the pod reads.
func (p Pod) Secrets() (refs []Ref) {
	for _, use := range p.Used {
		if ref := SecretRef(p.Namespace, use.Name); use.IsSecret() && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Pods lists a namespace's pods, or those that match selector. It leaves out those that are stopping.
func (s Snapshot) Pods(ctx context.Context, namespace, selector string) ([]Pod, error) {
	found, err := s.allPods(ctx, namespace, selector)
	return slices.DeleteFunc(found, Pod.isStopping), err
}

// StoppingPods lists a namespace's pods that have been told to stop, and still run.
func (s Snapshot) StoppingPods(ctx context.Context, namespace string) ([]Pod, error) {
	found, err := s.allPods(ctx, namespace, "")
	return slices.DeleteFunc(found, func(pod Pod) bool { return !pod.isStopping() || !pod.Running() }), err
}

func (s Snapshot) allPods(ctx context.Context, namespace, selector string) ([]Pod, error) {
	found, err := s.client.shared.pods.get(ctx, namespace+" "+selector, s.taken, func() ([]Pod, error) {
		return list(ctx, s.client, pods, namespace, byLabels(selector), summarisePod)
	})
	return slices.Clone(found), err
}

// SomePods is [Snapshot.Pods] for only one page of a namespace's pods. It says whether that was all.
func (c *Client) SomePods(ctx context.Context, namespace string) (found []Pod, all bool, err error) {
	found, next, err := listPage(ctx, c, pods, namespace, url.Values{}, "", summarisePod)
	return slices.DeleteFunc(found, Pod.isStopping), err == nil && next == "", err
}

func summarisePod(pod *corev1.Pod) (Pod, bool) {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return Pod{}, false
	}
	p := Pod{
		Ref: Ref{pods.kind, pod.Namespace, pod.Name}, UID: string(pod.UID), Created: pod.CreationTimestamp.Time,
		Scheduled: pod.Spec.NodeName != "",
		Used:      usesOf(&pod.Spec), Ports: namedPorts(&pod.Spec), Labels: pod.Labels, owner: metav1.GetControllerOf(pod),
		LastWrite: LastWrite(pod.ObjectMeta),
	}
	if pod.DeletionTimestamp != nil {
		// That timestamp is the end of the grace period.
		grace := *cmp.Or(pod.DeletionGracePeriodSeconds, new(int64))
		p.Deleted = pod.DeletionTimestamp.Add(-time.Duration(grace) * time.Second)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		p.note(status)
	}
	for _, entry := range pod.ManagedFields {
		if entry.Subresource == "status" && entry.Time != nil && entry.Time.After(p.Reported) {
			p.Reported = entry.Time.Time
		}
	}
	for _, condition := range pod.Status.Conditions {
		p.Ready = p.Ready || condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
		if condition.Status == corev1.ConditionFalse && p.Trouble == "" {
			p.Trouble = strings.TrimSpace(condition.Reason + " " + condition.Message)
		}
	}
	return p, true
}

// namedPorts resolves names as Kubernetes does: the first TCP port of that name among the
// ordinary containers, and then among the init containers that keep running.
func namedPorts(spec *corev1.PodSpec) map[string]int32 {
	containers := slices.Clone(spec.Containers)
	for _, container := range spec.InitContainers {
		if container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			containers = append(containers, container)
		}
	}
	ports := map[string]int32{}
	for _, container := range containers {
		for _, port := range container.Ports {
			if ports[port.Name] == 0 && port.Protocol == corev1.ProtocolTCP {
				ports[port.Name] = port.ContainerPort
			}
		}
	}
	return ports
}

func (p *Pod) note(status corev1.ContainerStatus) {
	p.Restarts += status.RestartCount
	if waiting := status.State.Waiting; waiting != nil && p.Trouble == "" {
		p.Trouble = strings.TrimSpace(waiting.Reason + " " + waiting.Message)
	}
	if status.State.Running == nil {
		return
	}
	started := status.State.Running.StartedAt.Time
	if p.Since.IsZero() || started.Before(p.Since) {
		p.Since = started
	}
	if status.RestartCount > 0 && started.After(p.Restarted) {
		p.Restarted = started
	}
}

// CreatedAt is when the API server created a Secret or ConfigMap. It is zero if there is none.
func (s Snapshot) CreatedAt(ctx context.Context, namespace string, use Use) (time.Time, error) {
	return s.client.shared.births.get(ctx, namespace+" "+use.String(), s.taken, func() (time.Time, error) {
		res := configMaps
		if use.IsSecret() {
			res = secrets
		}
		live, err := get[metav1.PartialObjectMetadata](ctx, s.client, res, namespace, use.Name)
		if err != nil || live == nil {
			return time.Time{}, err
		}
		return live.CreationTimestamp.Time, nil
	})
}

// Use is a Secret or ConfigMap in a pod's own namespace.
type Use struct{ Kind, Name string }

func (u Use) String() string { return u.Kind + "/" + u.Name }

// IsSecret reports whether it is a Secret.
func (u Use) IsSecret() bool { return u.Kind == secrets.kind }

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
