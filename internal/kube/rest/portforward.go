package rest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"time"
)

const (
	// forwardLimit bounds one port-forward, from the dial to the close.
	forwardLimit = 3 * time.Second
	// nodeLookupLimit bounds the request that finds a pod's node.
	nodeLookupLimit = 500 * time.Millisecond
)

var (
	pods = Resource{Kind: "Pod", APIVersion: "v1", Plural: "pods"}
	// podAbsent is how the API server and the kubelet say that a pod is not on a node.
	podAbsent  = regexp.MustCompile(`does not have a host assigned|pod does not exist|pod not found`)
	errStalled = fmt.Errorf("nothing came through it within %s", forwardLimit)
)

// RouteError is a port-forward that did not get as far as the pod, and so says
// nothing of it: a timeout, a gateway that cannot upgrade a connection, a
// policy's denial, or an API server that cannot reach the kubelet.
type RouteError struct {
	Namespace, Pod string
	// Cause may come from an earlier port-forward. It is not unwrapped, so that a
	// gateway's 403 is no missing permission, and our time limit not the caller's.
	Cause error
}

func (e *RouteError) Error() string {
	return fmt.Sprintf("a port-forward to Pod/%s/%s does not work: %v", e.Namespace, e.Pod, e.Cause)
}

// PodError is a pod that does not answer: it is gone, its port is closed, or it speaks another protocol.
type PodError struct {
	Namespace, Pod string
	Cause          error
}

func (e *PodError) Error() string {
	return fmt.Sprintf("Pod/%s/%s does not answer: %v", e.Namespace, e.Pod, e.Cause)
}

// target is the pod that a port-forward leads to.
type target struct{ namespace, pod string }

func (t target) request(verb string) Request {
	return Request{Verb: verb, Resource: pods, Namespace: t.namespace, Name: t.pod, Subresource: portForward}
}

func (t target) routeError(cause error) error { return &RouteError{t.namespace, t.pod, cause} }
func (t target) podError(cause error) error   { return &PodError{t.namespace, t.pod, cause} }

// PortForward gives talk a connection to a pod's port, through the API server.
// It takes about three seconds at most once its turn has come, and is not retried.
//
// It fails with ctx's error, a refusal that [MissingPermission] recognises, a
// [RouteError], or a [PodError], which is also what talk's error becomes.
// Refusals and broken routes are remembered, and then fail with no attempt.
func (c *Client) PortForward(ctx context.Context, namespace, pod string, port int32, talk func(context.Context, net.Conn) error) error {
	to := target{namespace, pod}
	if err := c.forwards.recall(to); err != nil {
		return err
	}
	if err := c.forwards.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.forwards.slots.Release(1)
	answered := c.forwards.awaitFirst(ctx, namespace)
	defer answered()
	if err := c.recallAt(ctx, to); err != nil {
		return err
	}

	bounded, cancel := context.WithTimeout(ctx, forwardLimit)
	defer cancel()
	l, failure := c.connect(bounded, to)
	if failure != nil {
		return c.judgeUpgrade(ctx, to, failure)
	}
	answered()
	err := converse(bounded, l, to, port, talk)
	_, podsOwn := errors.AsType[*PodError](err)
	switch {
	case err == nil || podsOwn:
		c.forwards.reachedPod()
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		c.forwards.stall(to, c.nodeOf(ctx, to))
		return to.routeError(errStalled)
	}
	return to.routeError(err)
}

// recallAt is the remembered failure of the pod's namespace, route or node.
// Finding the node takes a request, which is made only while some node is down.
func (c *Client) recallAt(ctx context.Context, to target) error {
	if err := c.forwards.recall(to); err != nil || !c.forwards.anyNodeDown() {
		return err
	}
	return c.forwards.recallNode(to, c.nodeOf(ctx, to))
}

// judgeUpgrade types a failed upgrade, and remembers it for as many pods as it speaks for.
func (c *Client) judgeUpgrade(ctx context.Context, to target, failure *Error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case isAboutThePod(failure):
		return to.podError(failure)
	case failure.Reason == Forbidden && !failure.foreign:
		if !c.warmingUp() {
			c.forwards.refuse(to.namespace, failure)
		}
		return failure
	case failure.Reason == Denied || failure.Reason == WebhookUnreachable:
		c.forwards.deny(to.namespace, failure)
	case mayLast(failure):
		c.forwards.failNode(c.nodeOf(ctx, to), failure)
	}
	return to.routeError(failure)
}

func isAboutThePod(failure *Error) bool {
	return failure.Reason == NotFound || podAbsent.MatchString(failure.Message)
}

// mayLast reports a failure that the next pod on the same node would meet too.
// The others come at once, so that trying again costs little.
func mayLast(failure *Error) bool {
	switch failure.Code {
	case 0:
		return failure.Reason == TimedOut || failure.Reason == Rejected
	case http.StatusTooManyRequests:
		return false
	case http.StatusUnauthorized:
		return failure.foreign
	case http.StatusInternalServerError:
		// In plain text, this is the container runtime's trouble with one pod.
		return !failure.foreign
	}
	return true
}

// nodeOf names the pod's node. If that cannot be had, the pod stands for a node of its own.
func (c *Client) nodeOf(ctx context.Context, to target) string {
	ctx, cancel := context.WithTimeout(ctx, nodeLookupLimit)
	defer cancel()
	type placed struct {
		Spec struct {
			NodeName string `json:"nodeName"`
		} `json:"spec"`
	}
	// Whoever found the pod may list pods, and may well not get them.
	byName := url.Values{"fieldSelector": {"metadata.name=" + to.pod}}
	nodes, _, err := ListPage(ctx, c, pods, to.namespace, byName, "", func(p *placed) (string, bool) { return p.Spec.NodeName, p.Spec.NodeName != "" })
	if err != nil || len(nodes) == 0 {
		return to.namespace + "/" + to.pod
	}
	return nodes[0]
}
