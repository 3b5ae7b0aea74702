package testcluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// source is a Secret or ConfigMap that a pod refers to.
type source struct {
	secret, volume bool
	name           string
	optional       *bool
}

// mount checks that all a pod refers to exists, and returns the Secrets of its
// volumes. It reads them live: a cache could hand a new pod the previous pair.
func (n *node) mount(ctx context.Context, p *corev1.Pod) ([]*corev1.Secret, error) {
	var mounted []*corev1.Secret
	for _, s := range slices.Concat(volumeSources(p), environmentSources(p)) {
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

func volumeSources(p *corev1.Pod) []source {
	var sources []source
	for _, v := range p.Spec.Volumes {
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

// servingPair returns the first pair among the mounted Secrets, and that Secret's
// name. A pod that mounts a Secret and declares a container port is a TLS
// server, and cannot start without a pair. Any other pod can.
func servingPair(p *corev1.Pod, mounted []*corev1.Secret) (string, *tls.Certificate, error) {
	var failures []error
	for _, secret := range mounted {
		pair, err := loadPair(p, secret)
		if err == nil {
			return secret.Name, pair, nil
		}
		failures = append(failures, err)
	}
	if len(tlsPorts(p)) > 0 {
		return "", nil, errors.Join(failures...)
	}
	return "", nil, nil
}

func loadPair(p *corev1.Pod, secret *corev1.Secret) (*tls.Certificate, error) {
	cert, key, named := strings.Cut(p.Annotations[KeysAnnotation], ",")
	if !named {
		cert, key = corev1.TLSCertKey, corev1.TLSPrivateKeyKey
		if _, usual := secret.Data[cert]; !usual {
			cert, key = "cert", "key"
		}
	}
	pair, err := tls.X509KeyPair(secret.Data[cert], secret.Data[key])
	if err != nil {
		return nil, fmt.Errorf("loading the pair of Secret %s: %w", secret.Name, err)
	}
	return &pair, nil
}
