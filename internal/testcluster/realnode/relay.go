package realnode

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// HoldSecrets keeps news of a namespace's Secrets from the kubelet until release
// is called. Meanwhile new pods mount what it has cached, as they can after a
// restart of the API server.
func (n *Node) HoldSecrets(namespace string) (release func()) {
	path, released := "/api/v1/namespaces/"+namespace+"/secrets", make(chan struct{})
	n.relay.holds.Store(path, released)
	return sync.OnceFunc(func() {
		n.relay.holds.Delete(path)
		close(released)
	})
}

// relay is a proxy between the kubelet and the API server.
type relay struct {
	// holds maps the path of a request to a channel. Its response stalls until that is closed.
	holds sync.Map
}

func (r *relay) start(ca, serving *testcert.Pair) error {
	listener, err := tls.Listen("tcp", relayAddress, &tls.Config{Certificates: []tls.Certificate{serving.TLS()}, NextProtos: []string{"h2"}})
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Cert)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: apiAddress})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // The kubelet logs what fails.
	proxy.ModifyResponse = func(response *http.Response) error {
		response.Body = relayedBody{ReadCloser: response.Body, relay: r, request: response.Request}
		return nil
	}
	go func() { _ = http.Serve(listener, proxy) }() // It ends with the process.
	return nil
}

func (r *relay) awaitRelease(ctx context.Context, path string) {
	hold, _ := r.holds.Load(path)
	if released, held := hold.(chan struct{}); held {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
}

type relayedBody struct {
	io.ReadCloser
	relay   *relay
	request *http.Request
}

// Read waits after it has read, since a watch is already blocked in here when a hold begins.
func (b relayedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.relay.awaitRelease(b.request.Context(), b.request.URL.Path)
	return n, err
}
