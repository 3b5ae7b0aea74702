package rest

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	portForward         = "portforward"
	portForwardProtocol = "portforward.k8s.io"
	spdyVersion         = "SPDY/3.1"
	// closeGrace is how long the other end gets to finish, once we have what we came for.
	closeGrace = 250 * time.Millisecond
)

var errNoUpgrade = errors.New("the reply is not the upgrade that was asked for")

// link is an upgraded connection that carries SPDY frames.
type link struct {
	// Conn's Close says goodbye, and can block. socket's does neither.
	net.Conn
	socket io.Closer
}

func (l link) close() {
	impatience := time.AfterFunc(closeGrace, func() { _ = l.socket.Close() })
	defer impatience.Stop()
	_ = l.Close()
	_ = l.socket.Close()
}

// connect opens a link to a pod's kubelet. A WebSocket crosses more gateways, and is served from Kubernetes 1.31.
// Bare SPDY needs another permission. So if one fails the other is tried, and the last that worked goes first.
//
// client-go's dialers are not used: they take no context, so a silent route would hold a connection for ever.
func (c *Client) connect(ctx context.Context, to target) (link, *Error) {
	dial, fallBack := c.dialWebSocket, c.dialSPDY
	spdyFirst := c.spdyFirst.Load()
	if spdyFirst {
		dial, fallBack = fallBack, dial
	}
	l, first := dial(ctx, to)
	if first == nil || isAboutThePod(first) || ctx.Err() != nil {
		return l, first
	}
	l, second := fallBack(ctx, to)
	if second == nil {
		c.spdyFirst.Store(!spdyFirst)
		return l, nil
	}
	if weight(first) > weight(second) {
		return link{}, first
	}
	return link{}, second
}

// weight says which of two failed upgrades to report. A failure that comes after authorization
// outweighs a refusal, because it shows that the other protocol is permitted.
func weight(failure *Error) int {
	switch {
	case isAboutThePod(failure) || failure.Reason == TimedOut:
		return 3
	case failure.transient || failure.Reason == Denied:
		return 2
	case failure.Reason == Forbidden:
		return 1
	}
	return 0
}

func (c *Client) dialSPDY(ctx context.Context, to target) (link, *Error) {
	header := http.Header{"Connection": {"Upgrade"}, "Upgrade": {spdyVersion},
		"X-Stream-Protocol-Version": {portForwardProtocol}}
	_, socket, failure := c.upgrade(ctx, to.request("create"), header) //nolint:bodyclose // The body is the socket.
	return link{socketConn{socket}, socket}, failure
}

func (c *Client) dialWebSocket(ctx context.Context, to target) (link, *Error) {
	const subprotocol = spdyVersion + "+" + portForwardProtocol
	r := to.request("get")
	var socket io.ReadWriteCloser
	var failure *Error
	// The library words the request and checks the reply. The trip itself is ours.
	trip := roundTripper(func(req *http.Request) (reply *http.Response, _ error) {
		if reply, socket, failure = c.upgrade(ctx, r, req.Header); failure != nil {
			return nil, failure
		}
		return reply, nil
	})
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: trip}, Subprotocols: []string{subprotocol}}
	conn, _, err := websocket.Dial(ctx, r.url(c.base).String(), options) //nolint:bodyclose // The body is the socket.
	switch {
	case failure != nil:
		return link{}, failure
	case err != nil:
		return link{}, r.failure(c.route, Rejected, errNoUpgrade)
	case conn.Subprotocol() != subprotocol:
		_ = conn.CloseNow()
		return link{}, r.failure(c.route, Rejected, errNoUpgrade)
	}
	return link{websocket.NetConn(ctx, conn, websocket.MessageBinary), socket}, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// upgrade asks to switch protocols, and returns the connection, which closes when ctx ends.
func (c *Client) upgrade(
	ctx context.Context, r Request, header http.Header,
) (*http.Response, io.ReadWriteCloser, *Error) {
	client, err := c.upgrader()
	if err != nil {
		return nil, nil, r.failure(c.route, BadEndpoint, err)
	}
	reply, socket, failure := c.tryUpgrade(ctx, client, r, header)
	if failure != nil && failure.lapsed() && c.renews {
		reply, socket, failure = c.tryUpgrade(ctx, client, r, header)
	}
	if failure != nil {
		// This also ends a dial that is still under way.
		utilnet.CloseIdleConnectionsFor(client.Transport)
		return nil, nil, failure
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return reply, socket, nil
}

// tryUpgrade does not set the server's clock by its reply, whose Date may be the node's.
func (c *Client) tryUpgrade(
	ctx context.Context, client *http.Client, r Request, header http.Header,
) (*http.Response, io.ReadWriteCloser, *Error) {
	if err := c.awaitTurn(ctx); err != nil {
		return nil, nil, transportError(r, c.route, err)
	}
	req, failure := c.newRequest(ctx, r)
	if failure != nil {
		return nil, nil, failure
	}
	// The API server passes this header on, and a kubelet answers 406 to a request for JSON alone.
	req.Header.Set("Accept", "application/json, */*")
	maps.Copy(req.Header, header)
	reply, err := send(ctx, client, req)
	if err != nil {
		return nil, nil, transportError(r, c.route, err)
	}
	if socket, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		return reply, socket, nil
	}
	defer func() { _ = reply.Body.Close() }()
	return nil, nil, statusError(r, c.route, reply)
}

// socketConn is an upgraded reply's body as a net.Conn. It has no deadlines: a context closes it.
type socketConn struct{ io.ReadWriteCloser }

func (socketConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (socketConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (socketConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (socketConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (socketConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
