package rest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	clientrest "k8s.io/client-go/rest"
)

// The rate limit guards the API server against a runaway loop or a very wide
// fan-out. Ordinary work on a hundred webhooks stays under it.
const (
	requestsPerSecond = 250
	requestBurst      = 1000
)

// Client talks to one API server. It uses client-go for the connection and
// makes requests itself, because it needs each reply's Date, must keep a
// Secret's error bodies out of every log, and has to stream long lists.
type Client struct {
	// OnRetry, if set before the first request, hears of each failure that is tried again.
	OnRetry func(context.Context, error)

	http      *http.Client
	base      *url.URL
	route     Route
	limiter   *rate.Limiter
	tokenFile string
	// renews is set if a second try may carry another credential.
	renews   bool
	patience patience
	// firstTry is when the first request began, and outage when a connection last failed.
	firstTry, outage atomic.Pointer[time.Time]
	reached          atomic.Bool
	clock            serverClock

	// upgrader makes the requests that become port-forwards.
	upgrader     func() (*http.Client, error)
	forwardSlots *semaphore.Weighted
	forwards     forwardMemory
	// spdyFirst is set if the last fallback that worked was to bare SPDY.
	spdyFirst atomic.Bool
}

// Route is what lies between the client and a reply.
type Route struct {
	Host string
	// Proxy is set if a proxy is configured, and Plugin if a credential plugin is.
	Proxy, Plugin bool
}

// NewClient sends no request. retryTimeout is how long a transient fault is
// retried where the caller sets no deadline; zero takes the defaults.
func NewClient(connection Connection, userAgent string, retryTimeout time.Duration) (*Client, error) {
	config, err := connection.restConfig()
	if err != nil {
		return nil, err
	}
	c := &Client{
		tokenFile: config.BearerTokenFile, patience: newPatience(retryTimeout),
		limiter: newLimiter(), forwardSlots: semaphore.NewWeighted(maxForwards),
	}
	c.renews = c.tokenFile != "" || config.ExecProvider != nil || config.AuthProvider != nil
	if c.tokenFile != "" {
		// client-go would read the file again only once a minute.
		config.BearerToken, config.BearerTokenFile = "", ""
	}
	config.UserAgent = userAgent
	if c.base, _, err = clientrest.DefaultServerUrlFor(config); err != nil {
		return nil, &ConnectionError{Problem: BadServer}
	}
	c.route = Route{Host: c.base.Host, Proxy: config.Proxy != nil, Plugin: config.ExecProvider != nil}
	if c.http, err = newHTTPClient(config); err != nil {
		return nil, err
	}
	// Only HTTP/1.1 can upgrade a connection.
	http1 := clientrest.CopyConfig(config)
	http1.NextProtos = []string{"http/1.1"}
	c.upgrader = sync.OnceValues(func() (*http.Client, error) { return newHTTPClient(http1) })
	return c, nil
}

func newHTTPClient(config *clientrest.Config) (*http.Client, error) {
	transport, err := clientrest.TransportFor(config)
	if err != nil {
		return nil, &ConnectionError{Problem: BadTransport, Err: err}
	}
	// Following a redirect would carry the token to another host, and can turn a write into a GET that succeeds.
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}, nil
}

func newLimiter() *rate.Limiter { return rate.NewLimiter(requestsPerSecond, requestBurst) }

// awaitTurn waits for the rate limit. The limiter's own Wait would fail ahead
// of a deadline, with an error that is not the context's.
func (c *Client) awaitTurn(ctx context.Context) error {
	turn := c.limiter.Reserve()
	if turn.Delay() == 0 {
		return nil
	}
	err := Sleep(ctx, turn.Delay())
	if err != nil {
		turn.Cancel()
	}
	return err
}

// attempt makes one request. It gives up after silence for that long, so a long reply on a slow link gets through.
func (c *Client) attempt(ctx context.Context, r Request, silence time.Duration) *Error {
	if err := c.awaitTurn(ctx); err != nil {
		return transportError(r, c.route, err)
	}
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	watchdog := time.AfterFunc(silence, func() { abandon(context.DeadlineExceeded) })
	defer watchdog.Stop()
	broken := func(err error) *Error {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return transportError(r, c.route, err)
	}

	req, failure := c.newRequest(ctx, r)
	if failure != nil {
		return failure
	}
	reply, err := send(ctx, c.http, req)
	if err != nil {
		return broken(err)
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode >= http.StatusMultipleChoices {
		failure := statusError(r, c.route, reply)
		if failure.Code != 0 && !failure.foreign {
			c.heard(reply)
		}
		return failure
	}
	c.heard(reply)
	body := watchedReader{reply.Body, func() { watchdog.Reset(silence) }}
	if r.Read != nil {
		if err := r.Read(body); err != nil {
			return broken(fmt.Errorf("reading the reply: %w", err))
		}
	}
	// A body that is read to its end leaves the connection fit for reuse.
	_, _ = io.Copy(io.Discard, body)
	return nil
}

func (c *Client) newRequest(ctx context.Context, r Request) (*http.Request, *Error) {
	req, err := http.NewRequestWithContext(ctx, methods[r.Verb], r.url(c.base).String(), bytes.NewReader(r.Body))
	if err != nil {
		return nil, r.failure(c.route, BadEndpoint, err)
	}
	req.Header.Set("Accept", "application/json")
	if r.Body != nil {
		req.Header.Set("Content-Type", r.ContentType)
	}
	if c.tokenFile != "" {
		token, err := readToken(c.tokenFile)
		if err != nil {
			return nil, r.failure(c.route, TokenUnreadable, err)
		}
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return req, nil
}

// heard notes a reply from the API server itself. A gateway's has another clock.
func (c *Client) heard(reply *http.Response) {
	c.reached.Store(true)
	c.clock.observe(reply.Header.Get("Date"))
}

type watchedReader struct {
	reader   io.Reader
	progress func()
}

func (w watchedReader) Read(p []byte) (int, error) {
	defer w.progress()
	return w.reader.Read(p)
}

// send returns when ctx ends, even if a credential plugin, which client-go
// runs without a context, hangs.
func send(ctx context.Context, client *http.Client, req *http.Request) (*http.Response, error) {
	type result struct {
		reply *http.Response
		err   error
	}
	done := make(chan result)
	go func() {
		reply, err := client.Do(req)
		select {
		case done <- result{reply, err}:
		case <-ctx.Done():
			if err == nil {
				_ = reply.Body.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.reply, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
