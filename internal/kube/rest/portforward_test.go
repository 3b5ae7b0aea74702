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
)

// These tests run on a fake clock, which also fails them if a goroutine is left
// behind. Their server speaks bare SPDY only, as Kubernetes 1.29 does.

// podFault answers a port-forward to a pod. With no reply and no error, it lets it through.
type podFault func(pod string, r *http.Request) (*http.Response, error)

// scriptedCluster has pods named NODE-N. All answer at once, except as fault says.
type scriptedCluster struct {
	fault                   podFault
	webSockets, spdys, open atomic.Int32
}

func (s *scriptedCluster) client() *Client {
	c := clientOver(&scriptedServer{answer: s.answer}, 0)
	c.forwards, c.upgrader = newForwards(), func() (*http.Client, error) { return c.http, nil }
	return c
}

func (s *scriptedCluster) attempts() int32 { return s.webSockets.Load() + s.spdys.Load() }

func (s *scriptedCluster) answer(_ int, r *http.Request) (*http.Response, error) {
	if pod, ok := strings.CutPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name="); ok {
		node, _, _ := strings.Cut(pod, "-")
		return rawReply(200, fmt.Sprintf(`{"items":[{"spec":{"nodeName":%q}}]}`, node))
	}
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

// podsOn names n pods, spread over that many nodes.
func podsOn(nodes, n int, suffix string) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("node%d-%d%s", i%nodes, i, suffix))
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
		var callers sync.WaitGroup
		for _, pod := range podsOn(3, 20, "") {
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

func TestARefusalCostsOneRequestForEachNamespace(t *testing.T) {
	for _, verb := range []string{"get", "create"} {
		synctest.Test(t, func(t *testing.T) {
			cluster := &scriptedCluster{fault: func(_ string, r *http.Request) (*http.Response, error) {
				if strings.Contains(r.URL.Path, "/allowed/") {
					return nil, nil
				}
				time.Sleep(100 * time.Millisecond)
				return statusReply(403, `User "me" cannot `+verb+` resource "pods/portforward"`)
			}}
			client := cluster.client()
			for _, namespace := range []string{"a", "b", "a"} {
				expectForwards(t, client, namespace, verb+" pods/portforward in namespace "+namespace, podsOn(3, 20, "")...)
				time.Sleep(time.Hour)
			}
			if got := cluster.attempts(); got != 2 {
				t.Errorf("two namespaces took %d requests", got)
			}
			expectForwards(t, client, "allowed", "answered", "node0-0")
		})
	}
}

func TestABrokenRouteIsPaidForOnceAndTriedAgainLater(t *testing.T) {
	for name, c := range map[string]struct {
		fault  podFault
		suffix string
	}{
		"no answer to the upgrade":      {fault: hangOn("")},
		"no answer to a stream":         {suffix: "-deaf"},
		"no data":                       {suffix: "-hung"},
		"a gateway that drops Upgrade":  {fault: replyToAll(400, `{"kind":"Status","message":"Upgrade request required"}`)},
		"a gateway that forbids it":     {fault: replyToAll(403, "<html>")},
		"a gateway that shows a page":   {fault: replyToAll(200, "<html>")},
		"a kubelet that is not reached": {fault: replyToAll(500, `{"kind":"Status","message":"error dialing backend"}`)},
		"a policy that denies it":       {fault: replyToAll(403, `{"kind":"Status","message":"admission webhook \"a.example\" denied the request"}`)},
	} {
		for _, nodes := range []int{1, 50} {
			t.Run(fmt.Sprintf("%s, on %d nodes", name, nodes), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					cluster := &scriptedCluster{fault: c.fault}
					client := cluster.client()
					took := expectForwards(t, client, "a", "route", podsOn(nodes, 100, c.suffix)...)
					if took > 2*forwardLimit || cluster.attempts() > 2*(maxForwards+1) {
						t.Errorf("100 pods took %s and %d requests", took, cluster.attempts())
					}
					time.Sleep(faultMemory)
					// An abandoned request has read the fault too.
					synctest.Wait()
					cluster.fault = nil
					expectForwards(t, client, "a", "answered", podsOn(nodes, 3, "")...)
					if synctest.Wait(); cluster.open.Load() != 0 {
						t.Errorf("%d connections stay open", cluster.open.Load())
					}
				})
			})
		}
	}
}

func TestDeadNodesSilenceOnlyTheirOwnPods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&scriptedCluster{fault: hangOn("dead")}).client()
		for _, node := range []string{"dead1", "dead2", "dead3"} {
			expectForwards(t, client, "a", "route", node+"-0")
			if took := expectForwards(t, client, "b", "route", node+"-1"); took != 0 {
				t.Errorf("a second pod on %s took %s", node, took)
			}
			expectForwards(t, client, "a", "answered", "alive-0")
		}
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
		if took := expectForwards(t, client, "a", "route", "node-hung"); took != 0 {
			t.Errorf("a hung pod took another %s", took)
		}
		expectForwards(t, client, "a", "answered", "node-0")
		time.Sleep(2 * forwardLimit)
	})
}

func TestAnInterruptEndsAPortForwardAndBlamesNoNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := (&scriptedCluster{fault: hangOn("node-slow")}).client()
		for _, pod := range []string{"node-slow", "node-hung"} {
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
