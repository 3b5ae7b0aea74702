package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// These tests script the server and run on a fake clock, so that minutes of
// faults take no time. The acceptance tests meet the real server.

// serverScript answers the nth request, counted from 1.
type serverScript func(n int, r *http.Request) (*http.Response, error)

type scriptedServer struct {
	answer   serverScript
	requests atomic.Int32
}

func (s *scriptedServer) RoundTrip(r *http.Request) (*http.Response, error) {
	return s.answer(int(s.requests.Add(1)), r)
}

func (s *scriptedServer) CloseIdleConnections() {}

func clientOver(transport http.RoundTripper, retryTimeout time.Duration) *Client {
	base := &url.URL{Scheme: "http", Host: "api.invalid"}
	return &Client{http: &http.Client{Transport: transport}, base: base, route: Route{Host: base.Host}, limiter: newLimiter(), patience: newPatience(retryTimeout)}
}

func rawReply(code int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func statusReply(code int, message string) (*http.Response, error) {
	return rawReply(code, fmt.Sprintf(`{"kind":"Status","message":%q}`, message))
}

func always(code int, message string) serverScript {
	return func(int, *http.Request) (*http.Response, error) { return statusReply(code, message) }
}

func refuseConnection(int, *http.Request) (*http.Response, error) { return nil, syscall.ECONNREFUSED }

func neverAnswer(_ int, r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// trickle sends a space each second for that long, and then an object.
func trickle(ctx context.Context, length time.Duration) (*http.Response, error) {
	reader, writer := io.Pipe()
	go func() {
		for start := time.Now(); time.Since(start) < length; {
			if err := Sleep(ctx, time.Second); err != nil {
				writer.CloseWithError(err)
				return
			}
			_, _ = io.WriteString(writer, " ")
		}
		_, _ = io.WriteString(writer, "{}")
		writer.Close()
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: reader}, nil
}

var secrets = Resource{Kind: "Secret", APIVersion: "v1", Plural: "secrets"}

func getSecret(ctx context.Context, c *Client) (*struct{}, error) {
	return Get[struct{}](ctx, c, secrets, "policy", "tls")
}

func writeSecret(ctx context.Context, c *Client, how Change) error {
	return Write(ctx, c, how, secrets, "policy", "tls", struct{}{})
}

func expectErrorSays(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got: %v", part, err)
		}
	}
}

func TestLastingFaultsEndWithinTheirLimits(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		answer                 serverScript
		reached                bool
		retryTimeout, deadline time.Duration
		atLeast, atMost        time.Duration
		says                   string
	}{
		"503":                      {answer: always(503, ""), atLeast: 60 * s, atMost: 65 * s, says: "503 Service Unavailable"},
		"503, with retry_timeout":  {answer: always(503, ""), retryTimeout: 5 * s, atLeast: 5 * s, atMost: 10 * s, says: "503"},
		"503, with timeouts":       {answer: always(503, ""), deadline: 300 * s, atLeast: 300 * s, atMost: 300 * s, says: "503"},
		"a server that went":       {answer: refuseConnection, reached: true, atLeast: 60 * s, atMost: 65 * s, says: "connection refused"},
		"a wrong host":             {answer: refuseConnection, deadline: 300 * s, atLeast: 15 * s, atMost: 21 * s, says: "connection refused"},
		"a host that is awaited":   {answer: refuseConnection, retryTimeout: 600 * s, atLeast: 600 * s, atMost: 605 * s, says: "connection refused"},
		"silence":                  {answer: neverAnswer, reached: true, atLeast: 60 * s, atMost: 125 * s, says: "did not answer in time"},
		"a webhook that is broken": {answer: always(500, `failed calling webhook "a.example"`), deadline: 300 * s, atLeast: 15 * s, atMost: 21 * s, says: "a.example"},
		"a policy's denial":        {answer: always(500, `admission webhook "a.example" denied the request`), says: "a.example denied"},
		"401":                      {answer: always(401, ""), says: "401 Unauthorized"},
		"403":                      {answer: always(403, ""), says: "403 Forbidden"},
		"a reply with no end": {
			answer:  func(_ int, r *http.Request) (*http.Response, error) { return trickle(r.Context(), time.Hour) },
			atLeast: 300 * s, atMost: 300 * s, says: "did not answer in time",
		},
		"the API server's plain-text 429": {
			answer: func(int, *http.Request) (*http.Response, error) {
				return rawReply(429, "Too many requests, please try again later.\n")
			},
			atLeast: 60 * s, atMost: 65 * s, says: "429 Too Many Requests",
		},
		"a gateway's 429": {
			answer:  func(int, *http.Request) (*http.Response, error) { return rawReply(429, "<html>") },
			atLeast: 15 * s, atMost: 21 * s, says: "429 Too Many Requests",
		},
		"a gateway's 404": {
			answer:  func(int, *http.Request) (*http.Response, error) { return rawReply(404, "no route") },
			atLeast: 15 * s, atMost: 21 * s, says: "did not answer as an API server does",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx := t.Context()
				if c.deadline > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, c.deadline)
					defer cancel()
				}
				server := &scriptedServer{answer: c.answer}
				client, start := clientOver(server, c.retryTimeout), time.Now()
				client.reached.Store(c.reached)
				_, err := getSecret(ctx, client)
				expectErrorSays(t, err, "cannot get Secret/policy/tls", c.says)
				took := time.Since(start)
				if took < c.atLeast || took > c.atMost {
					t.Errorf("it ended after %s, want %s to %s", took, c.atLeast, c.atMost)
				}
				if got := server.requests.Load(); got > 8+int32(took.Seconds())/2 {
					t.Errorf("%d requests in %s is no back-off", got, took)
				}
			})
		})
	}
}

// getThrough reads a Secret that must arrive in the end, and returns how long that took.
func getThrough(t *testing.T, client *Client) time.Duration {
	t.Helper()
	start := time.Now()
	if secret, err := getSecret(t.Context(), client); secret == nil || err != nil {
		t.Fatalf("got %v, %v", secret, err)
	}
	return time.Since(start)
}

func TestRetryAfterIsObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOver(&scriptedServer{answer: func(n int, _ *http.Request) (*http.Response, error) {
			if n > 1 {
				return rawReply(200, "{}")
			}
			reply, err := statusReply(429, "")
			reply.Header.Set("Retry-After", "7")
			return reply, err
		}}, 0)
		if took := getThrough(t, client); took != 7*time.Second {
			t.Errorf("the retry came after %s", took)
		}
	})
}

func TestAllRequestsShareOneRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOver(&scriptedServer{answer: func(int, *http.Request) (*http.Response, error) { return rawReply(200, "{}") }}, 0)
		flood := func(requests int) time.Duration {
			start := time.Now()
			var callers sync.WaitGroup
			for range requests {
				callers.Go(func() {
					if _, err := getSecret(t.Context(), client); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			return time.Since(start).Round(time.Millisecond)
		}
		if took := flood(requestBurst); took != 0 {
			t.Errorf("the burst waited for %s", took)
		}
		if took := flood(2 * requestsPerSecond); took != 2*time.Second {
			t.Errorf("two seconds' worth of requests took %s", took)
		}
	})
}

func TestASlowReplyIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &scriptedServer{answer: func(_ int, r *http.Request) (*http.Response, error) { return trickle(r.Context(), 3*time.Minute) }}
		getThrough(t, clientOver(server, 0))
		if got := server.requests.Load(); got != 1 {
			t.Errorf("it took %d requests", got)
		}
	})
}

func TestAServerThatHasJustRestartedMayRefuseForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOver(&scriptedServer{answer: func(n int, _ *http.Request) (*http.Response, error) {
			switch n {
			case 1, 5:
				return rawReply(200, "{}")
			case 2:
				return nil, syscall.ECONNREFUSED
			}
			return statusReply(403, "")
		}}, 0)
		getThrough(t, client)
		getThrough(t, client)
		if _, err := getSecret(t.Context(), client); !hasReason(err, Forbidden) {
			t.Errorf("a lasting 403 gave: %v", err)
		}
	})
}

func TestAWrongHostCostsItsWaitOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, start := clientOver(&scriptedServer{answer: refuseConnection}, 0), time.Now()
		for range 100 {
			_, err := getSecret(t.Context(), client)
			expectErrorSays(t, err, "connection refused")
		}
		if took := time.Since(start); took > 21*time.Second {
			t.Errorf("100 resources took %s", took)
		}
	})
}

func TestAnInterruptEndsAStalledRequestAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, interrupt)
		start := time.Now()
		_, err := getSecret(ctx, clientOver(&scriptedServer{answer: neverAnswer}, 0))
		if took := time.Since(start); !errors.Is(err, context.Canceled) || took != time.Second {
			t.Errorf("after %s: %v", took, err)
		}
	})
}

// client-go runs a credential plugin with no context.
func TestAHungCredentialPluginHangsNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOver(&scriptedServer{answer: func(int, *http.Request) (*http.Response, error) {
			<-t.Context().Done()
			return nil, io.EOF
		}}, 0)
		_, err := getSecret(t.Context(), client)
		expectErrorSays(t, err, "did not answer in time")
	})
}

func TestARaceThatIsLostUntilTheDeadlineIsReportedAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOver(&scriptedServer{answer: func(n int, r *http.Request) (*http.Response, error) {
			if n > 2 {
				return neverAnswer(n, r)
			}
			return statusReply(409, "")
		}}, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := client.RetryOnConflict(ctx, func() error { return writeSecret(ctx, client, Create) })
		expectErrorSays(t, err, "409 Conflict")
	})
}

func TestATokenFileThatIsBeingRewrittenIsReadAgain(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	synctest.Test(t, func(t *testing.T) {
		client := clientOver(&scriptedServer{answer: func(_ int, r *http.Request) (*http.Response, error) {
			if r.Header.Get("Authorization") != "Bearer new" {
				return statusReply(403, "")
			}
			return rawReply(200, "{}")
		}}, 0)
		client.tokenFile, client.renews = file, true
		// It is missing at the first try, and empty at the second.
		contents := []string{"", "new\n"}
		client.OnRetry = func(context.Context, error) {
			if err := os.WriteFile(file, []byte(contents[0]), 0o600); err != nil {
				t.Error(err)
			}
			contents = contents[1:]
		}
		getThrough(t, client)
	})
}

// pipeListener accepts in-memory connections, which the fake clock can wait on.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func TestAStallMovesToANewHTTP2Connection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var protocols http.Protocols
		protocols.SetUnencryptedHTTP2(true)
		var dials atomic.Int32
		listener := make(pipeListener)
		server := &http.Server{Protocols: &protocols, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if dials.Load() == 1 {
				<-r.Context().Done()
			}
			_, _ = io.WriteString(w, "{}")
		})}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		getThrough(t, clientOver(&http.Transport{Protocols: &protocols, DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			dials.Add(1)
			listener <- far
			return near, nil
		}}, 0))
	})
}

func TestTheClockIsTheAPIServersAndNotAGateways(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const skew = -time.Hour
		client := clientOver(&scriptedServer{answer: func(n int, _ *http.Request) (*http.Response, error) {
			code, body, date := 200, "{}", time.Now().Add(skew)
			if n > 1 {
				code, body, date = 400, "<html>", time.Now()
			}
			reply, err := rawReply(code, body)
			reply.Header.Set("Date", date.UTC().Format(http.TimeFormat))
			return reply, err
		}}, 0)
		getThrough(t, client)
		time.Sleep(time.Minute)
		_, err := getSecret(t.Context(), client)
		expectErrorSays(t, err, "400")
		if want := time.Now().Add(skew); !client.Now().Equal(want) {
			t.Errorf("Now is %s, want %s", client.Now(), want)
		}
	})
}
