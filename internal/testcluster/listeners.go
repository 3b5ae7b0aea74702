package testcluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// errPlainHTTP is what a TLS client meets on a port that is marked [PlainHTTP].
var errPlainHTTP = errors.New("the port answers in plain HTTP")

// listener is the left side of an entry in [ListenersAnnotation]. An empty serverName fits every client.
type listener struct {
	port       int32
	serverName string
}

// loadListeners returns the pair of each entry in a pod's [ListenersAnnotation], or nil for plain HTTP.
func (n *node) loadListeners(ctx context.Context, p *pod) (map[listener]*tls.Certificate, error) {
	pairs := map[listener]*tls.Certificate{}
	entries := strings.FieldsFunc(p.Annotations[ListenersAnnotation], func(r rune) bool { return r == ',' })
	for _, entry := range entries {
		address, source, _ := strings.Cut(entry, "=")
		portText, serverName, _ := strings.Cut(address, "/")
		port, err := parsePort(portText)
		if err != nil || source == "" {
			return nil, fmt.Errorf("%s has %q, which is not PORT[/NAME]=SECRET", ListenersAnnotation, entry)
		}
		if source == PlainHTTP {
			pairs[listener{port: port}] = nil
			continue
		}
		secret, err := n.readSecret(ctx, p.Pod, p.mounted, source)
		if err != nil {
			return nil, err
		}
		m, err := readMaterial(p.Pod, secret)
		if err != nil {
			return nil, err
		}
		pairs[listener{port, serverName}] = m.pair
	}
	return pairs, nil
}

// readSecret returns a Secret as the pod has mounted it, or else as the API has it.
func (n *node) readSecret(
	ctx context.Context, p *corev1.Pod, mounted []*corev1.Secret, name string,
) (*corev1.Secret, error) {
	i := slices.IndexFunc(mounted, func(s *corev1.Secret) bool { return s.Name == name })
	if i >= 0 {
		return mounted[i], nil
	}
	return Get[corev1.Secret](ctx, n.cluster, p.Namespace, name)
}

// pairOn returns the pair that a port shows to a client that asks for serverName. It needs node.mu to be held.
func (p *pod) pairOn(port int32, serverName string) (*tls.Certificate, error) {
	pair, listed := p.listeners[listener{port, serverName}]
	if !listed {
		pair, listed = p.listeners[listener{port: port}]
	}
	switch {
	case p.loaded == nil || !listed && !slices.Contains(tlsPorts(p.Pod), port):
		return nil, fmt.Errorf("dial tcp4 127.0.0.1:%d: connect: connection refused", port)
	case !listed:
		return p.loaded.pair, nil
	case pair == nil:
		return nil, errPlainHTTP
	}
	return pair, nil
}
