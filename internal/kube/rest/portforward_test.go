package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moby/spdystream"
	"golang.org/x/sync/semaphore"
)

// These tests run on a fake clock, which also fails them if a goroutine is left
// behind. Their server speaks bare SPDY only, as Kubernetes 1.29 does.

// podFault answers a port-forward to a pod. With no reply and no error, it lets it through.
type podFault func(pod string, r *http.Request) (*http.Response, error)

// scriptedCluster has pods of any name. All answer at once, except as fault says.
type scriptedCluster struct {
	fault                   podFault
	webSockets, spdys, open atomic.Int32
}

func (s *scriptedCluster) client() *Client {
	c := clientOver(&scriptedServer{answer: s.answer}, 0)
	c.forwardSlots = semaphore.NewWeighted(maxForwards)
	c.upgrader = func() (*http.Client, error) { return c.http, nil }
	return c
}

func (s *scriptedCluster) attempts() int32 { return s.webSockets.Load() + s.spdys.Load() }

func (s *scriptedCluster) answer(_ int, r *http.Request) (*http.Response, error) {
	pod := path.Base(path.Dir(r.URL.Path))
	if r.Method == http.MethodGet {
		s.webSockets.Add(1)
	} else {
		s.spdys.Add(1)
	}
	if s.fault != nil {
		if reply, err := s.fault(pod, r); reply != nil || err != nil {
			return reply, err
		}
	}
	if r.Method == http.MethodGet {
		return rawReply(400, `query parameter "port" is required`)
	}
	near, far := net.Pipe()
	s.open.Add(1)
	go s.serveNode(far, pod)
	return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: near}, nil
}

// serveNode greets on the data stream, unless the pod's name says what goes wrong.
func (s *scriptedCluster) serveNode(socket net.Conn, pod string) {
	defer s.open.Add(-1)
	defer socket.Close()
	conn, err := spdystream.NewConnection(socket, true)
	if err != nil {
		return
	}
	var complaints atomic.Pointer[spdystream.Stream]
	conn.Serve(func(stream *spdystream.Stream) {
		if strings.HasSuffix(pod, "-deaf") {
			return
		}
		if stream.Headers().Get("streamType") == "error" {
			complaints.Store(stream)
		}
		_ = stream.SendReply(http.Header{}, false)
		switch {
		case stream == complaints.Load() || strings.HasSuffix(pod, "-hung"):
		case strings.HasSuffix(pod, "-dropped"):
			socket.Close()
		case strings.HasSuffix(pod, "-closed"):
			_ = complaints.Load().WriteData([]byte("connection refused"), true)
			_ = stream.Close()
		default:
			_, _ = stream.Write([]byte("hello"))
			_, _ = stream.Write([]byte("and more, which nobody reads"))
		}
	})
}

func readGreeting(_ context.Context, conn net.Conn) error {
	_, err := io.ReadFull(conn, make([]byte, len("hello")))
	return err
}

// outcome says which kinds of error err is.
func outcome(err error) string {
	if err == nil {
		return "answered"
	}
	var kinds []string
	if permission, ok := MissingPermission(err); ok {
		kinds = append(kinds, permission.String())
	}
	if _, ok := errors.AsType[*RouteError](err); ok {
		kinds = append(kinds, "route")
	}
	if _, ok := errors.AsType[*PodError](err); ok {
		kinds = append(kinds, "pod")
	}
	return strings.Join(kinds, "+")
}

// expectForwards asks the pods all at once, and returns how long that took.
func expectForwards(t *testing.T, c *Client, namespace, want string, pods ...string) time.Duration {
	t.Helper()
	start := time.Now()
	var callers sync.WaitGroup
	for _, pod := range pods {
		callers.Go(func() {
			if err := c.PortForward(t.Context(), namespace, pod, 443, readGreeting); outcome(err) != want {
				t.Errorf("pod %s: got %q (%v), want %q", pod, outcome(err), err, want)
			}
		})
	}
	callers.Wait()
	return time.Since(start)
}

func somePods(n int, suffix string) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("pod-%d%s", i, suffix))
	}
	return names
}

func replyToAll(code int, body string) podFault {
	return func(string, *http.Request) (*http.Response, error) { return rawReply(code, body) }
}

func hangOn(prefix string) podFault {
	return func(pod string, r *http.Request) (*http.Response, error) {
		if strings.HasPrefix(pod, prefix) {
			return neverAnswer(0, r)
		}
		return nil, nil
	}
}

func TestTheProtocolThatWorksIsRememberedAndEightForwardsRunAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &scriptedCluster{}
		client := cluster.client()
		expectForwards(t, client, "a", "answered", "first")
		var callers sync.WaitGroup
		for _, pod := range somePods(20, "") {
			callers.Go(func() {
				err := client.PortForward(t.Context(), "a", pod, 443, func(ctx context.Context, _ net.Conn) error { return Sleep(ctx, 2*time.Second) })
				if err != nil {
					t.Errorf("pod %s: %v", pod, err)
				}
			})
		}
		synctest.Wait()
		if got := cluster.open.Load(); got != 8 {
			t.Errorf("%d are open at once", got)
		}
		callers.Wait()
		synctest.Wait()
		if cluster.webSockets.Load() != 1 || cluster.open.Load() != 0 {
			t.Errorf("WebSocket was tried %d times, and %d connections stay open", cluster.webSockets.Load(), cluster.open.Load())
		}
	})
}

const refusedInA = "get and create pods/portforward in namespace a"

func TestAFailedWebSocketFallsBackToSPDYAndTheMoreTellingFailureIsReported(t *testing.T) {
	works := func(string, *http.Request) (*http.Response, error) { return nil, nil }
	status := func(code int, message string) podFault {
		return func(string, *http.Request) (*http.Response, error) { return statusReply(code, message) }
	}
	refused, unserved := status(403, `User "me" cannot`), replyToAll(400, "no such upgrade")
	deadNode := status(500, "error dialing backend")
	denied := status(403, `admission webhook "a.example" denied the request`)
	for name, c := range map[string]struct {
		webSocket, spdy podFault
		want            string
	}{
		"only create is granted":             {refused, works, "answered"},
		"a gateway forbids WebSockets":       {replyToAll(403, "<html>"), works, "answered"},
		"a gateway fails on WebSockets":      {replyToAll(502, "<html>"), works, "answered"},
		"nothing is granted":                 {refused, refused, refusedInA},
		"only get, from Kubernetes 1.35":     {status(403, `pods "x" is forbidden: `), refused, refusedInA},
		"only get, and no WebSocket":         {unserved, refused, refusedInA},
		"only create, and no SPDY":           {refused, unserved, refusedInA},
		"only get, and the node is dead":     {deadNode, refused, "route"},
		"only create, and the node is dead":  {refused, deadNode, "route"},
		"only get, and the pod is gone":      {status(404, ""), refused, "pod"},
		"only create, and the pod is gone":   {refused, status(404, ""), "pod"},
		"only get, and a policy denies it":   {denied, refused, "route"},
		"a gateway forbids every upgrade":    {replyToAll(403, "<html>"), replyToAll(403, "<html>"), "route"},
		"a gateway shows a page for each":    {replyToAll(200, "<html>"), replyToAll(200, "<html>"), "route"},
		"a gateway drops the Upgrade header": {unserved, unserved, "route"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := &scriptedCluster{fault: func(pod string, r *http.Request) (*http.Response, error) {
					if r.Method == http.MethodGet {
						return c.webSocket(pod, r)
					}
					return c.spdy(pod, r)
				}}
				client := cluster.client()
				expectForwards(t, client, "a", c.want, "x")

				// Only a refusal is remembered, and only for its namespace.
				cluster.fault = nil
				expectForwards(t, client, "b", "answered", "x")
				if c.want == refusedInA {
					expectForwards(t, client, "a", refusedInA, "y")
				} else {
					expectForwards(t, client, "a", "answered", "x")
				}
			})
		})
	}
}

func TestASlowLinkGetsItsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &scriptedCluster{fault: func(_ string, r *http.Request) (*http.Response, error) {
			return nil, Sleep(r.Context(), 3*time.Second)
		}}
		expectForwards(t, cluster.client(), "a", "answered", "x")
	})
}

func TestARunStopsAskingAfterAFewTimeoutsWithNoSuccess(t *testing.T) {
	for name, c := range map[string]struct {
		fault  podFault
		suffix string
	}{
		"no answer to the upgrade": {fault: hangOn("")},
		"no answer to a stream":    {suffix: "-deaf"},
		"no data":                  {suffix: "-hung"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := &scriptedCluster{fault: c.fault}
				took := expectForwards(t, cluster.client(), "a", "route", somePods(100, c.suffix)...)
				if took > 2*(forwardLimit+closeGrace) || cluster.attempts() > 2*(maxForwards+maxTimeouts) {
					t.Errorf("100 pods took %s and %d requests", took, cluster.attempts())
				}
				time.Sleep(2 * forwardLimit)
				if cluster.open.Load() != 0 {
					t.Errorf("%d connections stay open", cluster.open.Load())
				}
			})
		})
	}
}

func TestTimeoutsStopNothingOnceAPodHasAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&scriptedCluster{fault: hangOn("pod")}).client()
		expectForwards(t, client, "a", "route", somePods(maxTimeouts-1, "")...)
		expectForwards(t, client, "a", "answered", "alive")
		expectForwards(t, client, "a", "route", somePods(2*maxTimeouts, "")...)
		expectForwards(t, client, "a", "answered", "alive")
	})
}

func TestOnePodsTroubleSilencesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&scriptedCluster{fault: func(pod string, _ *http.Request) (*http.Response, error) {
			switch pod {
			case "node-deleted":
				return statusReply(404, "")
			case "node-unscheduled":
				return statusReply(400, "pod node-unscheduled does not have a host assigned")
			case "node-unknown":
				return rawReply(404, "pod does not exist\n")
			case "node-stopping":
				return rawReply(500, "sandbox container is not running\n")
			}
			return nil, nil
		}}).client()
		expectForwards(t, client, "a", "pod", "node-deleted", "node-unscheduled", "node-unknown")
		expectForwards(t, client, "a", "route", "node-stopping", "node-dropped")
		expectErrorSays(t, client.PortForward(t.Context(), "a", "node-closed", 443, readGreeting), "Pod/a/node-closed does not answer: connection refused")
		expectForwards(t, client, "a", "route", "node-hung")
		expectForwards(t, client, "a", "answered", "node-0")
		time.Sleep(2 * forwardLimit)
	})
}

func TestAnInterruptEndsAPortForwardAndIsNoTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&scriptedCluster{fault: hangOn("node-slow")}).client()
		for _, pod := range []string{"node-slow", "node-hung", "node-slow", "node-hung"} {
			ctx, interrupt := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, interrupt)
			start := time.Now()
			if err := client.PortForward(ctx, "a", pod, 443, readGreeting); !errors.Is(err, context.Canceled) || time.Since(start) != time.Second {
				t.Errorf("pod %s, after %s: %v", pod, time.Since(start), err)
			}
		}
		expectForwards(t, client, "a", "answered", "node-0")
	})
}
