package testcluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

const portForwardProtocol = "portforward.k8s.io"

// RouteFault is a way in which the route from the API server to a pod does not work.
type RouteFault int

const (
	// RouteFails drops the API server's connection to the kubelet, so the client's upgrade fails.
	RouteFails RouteFault = iota + 1
	// RouteHangs never answers the upgrade, like a firewall that drops packets.
	RouteHangs
	// RouteStalls accepts the upgrade and the streams, and then sends nothing.
	RouteStalls
)

// BreakPortForwards makes new port-forwards to a namespace's pods meet a fault until restore is called.
func (c *Cluster) BreakPortForwards(namespace string, fault RouteFault) (restore func()) {
	c.node.change(namespace, func(s *namespaceState) { s.routeFault = fault })
	return sync.OnceFunc(func() { c.node.change(namespace, func(s *namespaceState) { s.routeFault = 0 }) })
}

// Handshakes counts, by pod name, the TLS handshakes that have reached a
// namespace's pods through port-forwards. Pods that have gone stay in it.
func (c *Cluster) Handshakes(namespace string) map[string]int {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	return maps.Clone(c.node.namespace(namespace).handshakes)
}

// serveKubeletAPI answers the one call of the kubelet's API that is needed, for
// every Node, and returns its port. The API server turns WebSocket into SPDY.
func (n *node) serveKubeletAPI(ctx context.Context) (int32, error) {
	l, err := listen(ctx, n.cluster.address.String(), 0)
	if err != nil {
		return 0, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/portForward/{namespace}/{pod}", n.portForward)
	server := &http.Server{
		Handler:           mux,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	config := &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{n.cluster.serving.TLS()},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    x509.NewCertPool(),
	}
	config.ClientCAs.AddCert(n.cluster.ca.Cert)
	n.tasks.Go(func() { _ = server.Serve(tls.NewListener(l, config)) })
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_, port, err := net.SplitHostPort(l.Addr().String())
	if err != nil {
		return 0, err
	}
	return parsePort(port)
}

func (n *node) portForward(w http.ResponseWriter, r *http.Request) {
	p, fault := n.route(r.PathValue("namespace"), r.PathValue("pod"))
	switch accept := r.Header.Get("Accept"); {
	case accept != "" && !strings.Contains(accept, "*/*"):
		// A kubelet's route for this offers no media type.
		http.Error(w, "406: Not Acceptable", http.StatusNotAcceptable)
		return
	case fault == RouteFails:
		panic(http.ErrAbortHandler)
	case fault == RouteHangs:
		<-r.Context().Done()
		return
	case p == nil:
		http.Error(w, "pod does not exist", http.StatusNotFound)
		return
	}
	if _, err := httpstream.Handshake(r, w, []string{portForwardProtocol}); err != nil {
		return // Handshake has answered.
	}
	streams := streamPairs{waiting: map[string]openedStream{}}
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		data, failure, complete := streams.add(openedStream{stream, replied})
		if complete && fault != RouteStalls {
			go n.forward(r.Context(), p, data, failure)
		}
		return nil
	})
	if conn == nil {
		return
	}
	defer func() { _ = conn.Close() }()
	select {
	case <-conn.CloseChan():
	case <-r.Context().Done():
	}
}

// route returns the pod of this name, if any, and the fault on the way to it.
func (n *node) route(namespace, name string) (*pod, RouteFault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	fault := n.namespace(namespace).routeFault
	for _, p := range n.pods {
		if p.Namespace == namespace && p.Name == name {
			return p, fault
		}
	}
	return nil, fault
}

// openedStream is a stream that may be written once replied is closed.
type openedStream struct {
	httpstream.Stream
	replied <-chan struct{}
}

// streamPairs joins the data stream and the error stream of each forwarded connection.
type streamPairs struct {
	mu      sync.Mutex
	waiting map[string]openedStream // by request id
}

func (s *streamPairs) add(stream openedStream) (data, failure openedStream, complete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := stream.Headers().Get(corev1.PortForwardRequestIDHeader)
	other, complete := s.waiting[id]
	if !complete {
		s.waiting[id] = stream
		return data, failure, false
	}
	delete(s.waiting, id)
	if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
		return other, stream, true
	}
	return stream, other, true
}

// forward connects a data stream to the pod's server, or says on the error stream why it cannot.
func (n *node) forward(ctx context.Context, p *pod, data, failure openedStream) {
	<-data.replied
	<-failure.replied
	defer func() {
		_ = failure.Close()
		_ = data.Close()
	}()
	port := data.Headers().Get(corev1.PortHeader)
	config, err := n.accept(p, port)
	if errors.Is(err, errPlainHTTP) {
		// An HTTP server takes the start of a handshake for a malformed request.
		_, _ = data.Read(make([]byte, 4096))
		_, _ = io.WriteString(data, "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")
		return
	}
	if err != nil {
		_, _ = fmt.Fprintf(failure, "error forwarding port %s to pod %s, uid %s: %v", port, p.Name, p.UID, err)
		return
	}
	// TLS needs a net.Conn, which a stream is not.
	outside, inside := net.Pipe()
	go func() {
		_, _ = io.Copy(outside, data)
		_ = outside.Close()
	}()
	go func() {
		server := tls.Server(inside, config)
		if server.HandshakeContext(ctx) == nil {
			_, _ = io.Copy(io.Discard, server)
		}
		_ = inside.Close()
	}()
	_, _ = io.Copy(data, outside)
}

// accept returns the TLS settings of the server on a pod's port.
func (n *node) accept(p *pod, portText string) (*tls.Config, error) {
	port, err := parsePort(portText)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, err := p.pairOn(port, ""); err != nil {
		return nil, err
	}
	config := serverConfig(func(serverName string) (*tls.Certificate, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.namespace(p.Namespace).handshakes[p.Name]++
		return p.pairOn(port, serverName)
	})
	if slices.Contains(strictModes(p.Pod), DemandsClientCertificate) {
		config.ClientAuth, config.MaxVersion = tls.RequireAnyClientCert, tls.VersionTLS12
	}
	return config, nil
}
