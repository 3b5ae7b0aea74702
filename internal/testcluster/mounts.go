package testcluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// rootCAConfigMap is in every namespace of a real cluster. Its controller does not run here.
const rootCAConfigMap = "kube-root-ca.crt"

// source is a Secret or ConfigMap that a pod refers to.
type source struct {
	secret, volume bool
	name           string
	optional       *bool
}

// mount checks that all a pod refers to exists, and returns the Secrets of its
// volumes. It reads them live: a new pod gets a stale pair only where a test asks for it.
func (n *node) mount(ctx context.Context, p *pod) ([]*corev1.Secret, error) {
	var mounted []*corev1.Secret
	for _, s := range slices.Concat(volumeSources(p.Spec.Volumes), environmentSources(p.Pod)) {
		if stale := n.staleCopy(p, s.name); stale != nil && s.secret && s.volume {
			mounted = append(mounted, stale)
			continue
		}
		if !s.secret && s.name == rootCAConfigMap {
			continue
		}
		var obj Object = &corev1.ConfigMap{}
		if s.secret {
			obj = &corev1.Secret{}
		}
		obj.SetNamespace(p.Namespace)
		obj.SetName(s.name)
		if err := n.cluster.Refresh(ctx, obj); apierrors.IsNotFound(err) && s.optional != nil && *s.optional {
			continue
		} else if err != nil {
			return nil, err
		}
		if secret, ok := obj.(*corev1.Secret); ok && s.volume {
			mounted = append(mounted, secret)
		}
	}
	return mounted, nil
}

func volumeSources(volumes []corev1.Volume) []source {
	var sources []source
	for _, v := range volumes {
		switch {
		case v.Secret != nil:
			sources = append(sources, source{secret: true, volume: true, name: v.Secret.SecretName, optional: v.Secret.Optional})
		case v.ConfigMap != nil:
			sources = append(sources, source{volume: true, name: v.ConfigMap.Name, optional: v.ConfigMap.Optional})
		case v.Projected != nil:
			for _, s := range v.Projected.Sources {
				if s.Secret != nil {
					sources = append(sources, source{secret: true, volume: true, name: s.Secret.Name, optional: s.Secret.Optional})
				}
				if s.ConfigMap != nil {
					sources = append(sources, source{volume: true, name: s.ConfigMap.Name, optional: s.ConfigMap.Optional})
				}
			}
		}
	}
	return sources
}

func environmentSources(p *corev1.Pod) []source {
	var sources []source
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		for _, from := range c.EnvFrom {
			if ref := from.SecretRef; ref != nil {
				sources = append(sources, source{secret: true, name: ref.Name, optional: ref.Optional})
			}
			if ref := from.ConfigMapRef; ref != nil {
				sources = append(sources, source{name: ref.Name, optional: ref.Optional})
			}
		}
		for _, env := range c.Env {
			if env.ValueFrom == nil {
				continue
			}
			if ref := env.ValueFrom.SecretKeyRef; ref != nil {
				sources = append(sources, source{secret: true, name: ref.Name, optional: ref.Optional})
			}
			if ref := env.ValueFrom.ConfigMapKeyRef; ref != nil {
				sources = append(sources, source{name: ref.Name, optional: ref.Optional})
			}
		}
	}
	return sources
}

// secretNames lists the Secrets of these volumes.
func secretNames(volumes []corev1.Volume) []string {
	var names []string
	for _, s := range volumeSources(volumes) {
		if s.secret {
			names = append(names, s.name)
		}
	}
	return names
}

// serverSecrets lists the Secrets that containers with ports mount, or else those of all the pod's volumes.
func serverSecrets(p *corev1.Pod) []string {
	volumes := slices.DeleteFunc(slices.Clone(p.Spec.Volumes), func(v corev1.Volume) bool {
		return !slices.ContainsFunc(p.Spec.Containers, func(c corev1.Container) bool {
			return len(c.Ports) > 0 && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name })
		})
	})
	if names := secretNames(volumes); len(names) > 0 {
		return names
	}
	return secretNames(p.Spec.Volumes)
}
