package testcluster

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// service listens on a Service's cluster IP, on all its ports.
type service struct {
	*corev1.Service
	close func()
	turn  int // guarded by node.mu
}

func (n *node) serviceChanged(ctx context.Context, obj *corev1.Service, gone bool) {
	n.mu.Lock()
	old := n.services[obj.UID]
	if old != nil && !gone && reflect.DeepEqual(old.Spec, obj.Spec) {
		n.mu.Unlock()
		return
	}
	delete(n.services, obj.UID)
	n.mu.Unlock()
	if old != nil {
		old.close()
	}
	if gone || len(obj.Spec.Selector) == 0 || !net.ParseIP(obj.Spec.ClusterIP).IsLoopback() {
		return
	}
	s := n.serve(ctx, obj)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services[obj.UID] = s
}

func (n *node) serve(ctx context.Context, obj *corev1.Service) *service {
	server := &http.Server{
		Handler:           webhookHandler(),
		ReadHeaderTimeout: time.Minute,
		// Failed handshakes are what many tests are about; the prober reports them.
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	// A kept connection or a resumed session would hide a broken chain.
	server.SetKeepAlivesEnabled(false)
	s := &service{Service: obj}
	var listeners []net.Listener
	for _, port := range obj.Spec.Ports {
		if port.Protocol != corev1.ProtocolTCP {
			continue
		}
		config := serverConfig(func(name string) (*tls.Certificate, error) { return n.nextPair(s, port.TargetPort, name) })
		l, err := listen(ctx, obj.Spec.ClusterIP, port.Port)
		if err != nil {
			log.Printf("testcluster: Service %s/%s is unreachable (a port below 1024 needs the privilege to bind it): %v", obj.Namespace, obj.Name, err)
			continue
		}
		listeners = append(listeners, l)
		n.tasks.Go(func() { _ = server.Serve(tls.NewListener(l, config)) })
	}
	forget := context.AfterFunc(ctx, func() { _ = server.Close() })
	s.close = func() {
		forget()
		// Closing the listeners alone frees the ports at once and lets calls in flight finish.
		for _, l := range listeners {
			_ = l.Close()
		}
	}
	return s
}

// serverConfig returns the TLS settings of a pod's server, which calls pair at each handshake.
func serverConfig(pair func(serverName string) (*tls.Certificate, error)) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true,
		CurvePreferences:       []tls.CurveID{tls.X25519}, // The cheapest, as every request shakes hands.
		GetCertificate:         func(h *tls.ClientHelloInfo) (*tls.Certificate, error) { return pair(h.ServerName) },
	}
}

// nextPair returns the pair of the Service's endpoints in turn, and fails for one with no TLS on the target port.
func (n *node) nextPair(s *service, target intstr.IntOrString, serverName string) (*tls.Certificate, error) {
	selector := labels.SelectorFromValidatedSet(s.Spec.Selector)
	n.mu.Lock()
	defer n.mu.Unlock()
	var backends []*pod
	for _, p := range n.pods {
		published := p.ready || s.Spec.PublishNotReadyAddresses
		if !published || p.loaded == nil || p.Namespace != s.Namespace || !selector.Matches(labels.Set(p.Labels)) {
			continue
		}
		if _, isEndpoint := resolvePort(p.Pod, target); isEndpoint {
			backends = append(backends, p)
		}
	}
	if len(backends) == 0 {
		return nil, errors.New("no ready pod")
	}
	slices.SortFunc(backends, func(a, b *pod) int { return strings.Compare(a.Name, b.Name) })
	s.turn++
	backend := backends[s.turn%len(backends)]
	port, _ := resolvePort(backend.Pod, target)
	return backend.pairOn(port, serverName)
}
