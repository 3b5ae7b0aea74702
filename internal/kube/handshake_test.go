package kube

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/spdystream"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// clientOfOnePod is connected to a mock API server whose every port-forward leads to serve.
func clientOfOnePod(t *testing.T, serve func(net.Conn)) *Client {
	t.Helper()
	return clientOfHandler(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.Error(w, "no WebSocket here", http.StatusBadRequest)
			return
		}
		socket, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer socket.Close()
		_, _ = io.WriteString(socket, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
		conn, err := spdystream.NewConnection(socket, true)
		if err != nil {
			t.Error(err)
			return
		}
		conn.Serve(func(stream *spdystream.Stream) {
			isData := stream.Headers().Get("streamType") == "data"
			_ = stream.SendReply(http.Header{}, !isData)
			if isData {
				go func() {
					serve(stream)
					_ = stream.Close()
					_, _ = io.Copy(io.Discard, stream)
				}()
			}
		})
	})
}

func clientOfHandler(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	client, err := NewClient(Connection{Host: server.URL, Insecure: true, Token: "token"}, "test", 0)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

var somePod = Ref{Kind: "Pod", Namespace: "policy", Name: "webhook"}

// servedChain is a leaf and its CA.
func servedChain(t *testing.T) tls.Certificate {
	t.Helper()
	ca, err := testcert.NewCA(testcert.Options{})
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := ca.Issue(testcert.Options{DNSNames: []string{"another.example"}})
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{leaf.Cert.Raw, ca.Cert.Raw}, PrivateKey: leaf.Key}
}

func TestAHandshakeGivesTheWholeChainEvenIfAClientCertificateIsDemanded(t *testing.T) {
	pair := servedChain(t)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		client := clientOfOnePod(t, func(conn net.Conn) {
			config := &tls.Config{Certificates: []tls.Certificate{pair}, MaxVersion: version, ClientAuth: tls.RequireAnyClientCert}
			if tls.Server(conn, config).HandshakeContext(t.Context()) == nil {
				t.Error("the server did not insist")
			}
		})
		chain, err := client.Handshake(t.Context(), somePod, 443, "webhook.policy.svc")
		if err != nil || !slices.EqualFunc(chain, pair.Certificate, bytes.Equal) {
			t.Errorf("%s: got %d certificates and %v", tls.VersionName(version), len(chain), err)
		}
	}
}

func TestAHandshakeIsFinishedAndNothingFollowsIt(t *testing.T) {
	pair, done := servedChain(t), make(chan struct{})
	client := clientOfOnePod(t, func(conn net.Conn) {
		defer close(done)
		server := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true})
		if err := server.HandshakeContext(t.Context()); err != nil || server.ConnectionState().ServerName != "webhook.policy.svc" {
			t.Errorf("the server was asked for %q, and got %v", server.ConnectionState().ServerName, err)
		}
		if more, _ := io.ReadAll(conn); len(more) > 0 {
			t.Errorf("%d bytes followed the handshake", len(more))
		}
	})
	if _, err := client.Handshake(t.Context(), somePod, 443, "webhook.policy.svc"); err != nil {
		t.Fatal(err)
	}
	<-done
}

func TestAPortThatDoesNotSpeakTLSIsASilentPod(t *testing.T) {
	for _, reply := range []string{"", "HTTP/1.1 400 Bad Request\r\n\r\n"} {
		client := clientOfOnePod(t, func(conn net.Conn) { _, _ = io.WriteString(conn, reply) })
		if chain, err := client.Handshake(t.Context(), somePod, 80, "webhook.policy.svc"); chain != nil || !IsPodSilent(err) || IsRouteBroken(err) {
			t.Errorf("the reply %q gave %v", reply, err)
		}
	}
}

func TestAHandshakeFollowsNoRedirect(t *testing.T) {
	var followed atomic.Bool
	client := clientOfHandler(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" {
			followed.Store(true)
		}
		http.Redirect(w, r, "/login", http.StatusFound)
	})
	_, err := client.Handshake(t.Context(), somePod, 443, "webhook.policy.svc")
	if followed.Load() || !IsRouteBroken(err) || !strings.Contains(err.Error(), "302 Found") {
		t.Errorf("followed: %t; %v", followed.Load(), err)
	}
}
