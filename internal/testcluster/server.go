package testcluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// Served returns, by pod name, the [testcert.Fingerprint] of the leaf that each
// running server of a namespace has loaded, whether it is ready or not.
func (c *Cluster) Served(namespace string) map[string]string {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	served := map[string]string{}
	for _, p := range c.node.pods {
		if p.Namespace == namespace && p.loaded != nil {
			served[p.Name] = testcert.Fingerprint(p.loaded.pair.Leaf)
		}
	}
	return served
}

// Crashes lists why running servers of a namespace have stopped over a reloaded Secret, oldest first.
func (c *Cluster) Crashes(namespace string) []string {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	return slices.Clone(c.node.namespace(namespace).crashes)
}

// material is what a server has read from one version of a Secret.
type material struct {
	secret        string
	version       uint64
	pair          *tls.Certificate
	keyPEM, caPEM []byte
}

// keysOf names the certificate, the key and the CA that a server reads in a Secret.
func keysOf(p *corev1.Pod, secret *corev1.Secret) (cert, key, ca string) {
	if cert, rest, named := strings.Cut(p.Annotations[KeysAnnotation], ","); named {
		key, ca, _ := strings.Cut(rest, ",")
		return cert, key, cmp.Or(ca, caCertKey)
	}
	if _, usual := secret.Data[corev1.TLSCertKey]; usual {
		return corev1.TLSCertKey, corev1.TLSPrivateKeyKey, caCertKey
	}
	return "cert", "key", "ca"
}

func readMaterial(p *corev1.Pod, secret *corev1.Secret) (*material, error) {
	cert, key, ca := keysOf(p, secret)
	pair, err := tls.X509KeyPair(secret.Data[cert], secret.Data[key])
	if err != nil {
		return nil, fmt.Errorf("loading the pair of Secret %s: %w", secret.Name, err)
	}
	// With etcd a resource version is a number that grows. A Secret that a test built has none, and counts as oldest.
	version, _ := strconv.ParseUint(secret.ResourceVersion, 10, 64)
	return &material{secret: secret.Name, version: version, pair: &pair, keyPEM: secret.Data[key], caPEM: secret.Data[ca]}, nil
}

// load returns the first pair that a starting pod finds, or nil if it needs none. A pod that has
// a Secret and listens on a port is a TLS server, and cannot start without a pair. Any other pod can.
func (n *node) load(ctx context.Context, p *corev1.Pod, mounted []*corev1.Secret) (*material, error) {
	candidates, err := n.candidates(ctx, p, mounted)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, secret := range candidates {
		m, err := readMaterial(p, secret)
		switch {
		case err != nil:
			failures = append(failures, err)
		case m.pair.Leaf.IsCA && len(candidates) > 1:
			failures = append(failures, fmt.Errorf("the pair of Secret %s is a CA's", secret.Name))
		default:
			return m, checkStrictly(p, m)
		}
	}
	if len(tlsPorts(p)) > 0 {
		return nil, errors.Join(failures...)
	}
	return nil, nil
}

// candidates returns the Secrets in which a server looks for its pair.
func (n *node) candidates(ctx context.Context, p *corev1.Pod, mounted []*corev1.Secret) ([]*corev1.Secret, error) {
	name, named := p.Annotations[SecretAnnotation]
	if named {
		secret, err := n.readSecret(ctx, p, mounted, name)
		return []*corev1.Secret{secret}, err
	}
	wanted := serverSecrets(p)
	unwanted := func(s *corev1.Secret) bool { return !slices.Contains(wanted, s.Name) }
	return slices.DeleteFunc(slices.Clone(mounted), unwanted), nil
}

func reloads(p *corev1.Pod) bool {
	return p.Annotations[HotReloadAnnotation] == "true" || p.Annotations[OwnRotationAnnotation] != ""
}

func (n *node) secretChanged(_ context.Context, secret *corev1.Secret, gone bool) {
	defer n.wake(secret.Namespace)
	if gone {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		if p.Namespace == secret.Namespace && reloads(p.Pod) {
			n.reload(p, secret)
		}
	}
}

// reload shows a version of a Secret to a reloading server. It needs n.mu to be held.
func (n *node) reload(p *pod, secret *corev1.Secret) {
	if p.loaded == nil || p.loaded.secret != secret.Name || p.staleCopy(secret.Name) != nil {
		return
	}
	m, err := readMaterial(p.Pod, secret)
	// A server keeps its last pair while the Secret holds none.
	if err != nil || m.version <= p.loaded.version {
		return
	}
	if err := checkStrictly(p.Pod, m); err != nil {
		state := n.namespace(p.Namespace)
		state.crashes = append(state.crashes, p.Name+": "+err.Error())
		p.loaded, p.ready = nil, false
		p.crash()
		return
	}
	p.loaded = m
}

// catchUp gives a reloading server the writes that it missed while it started, or while its mount was stale.
func (n *node) catchUp(ctx context.Context, p *pod, name string) {
	if !n.await(ctx, p.Namespace, func() bool { return n.staleCopy(p, name) == nil }) {
		return
	}
	persist(ctx, func() error {
		secret, err := Get[corev1.Secret](ctx, n.cluster, p.Namespace, name)
		if err != nil {
			return err
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.reload(p, secret)
		return nil
	})
}
