package rest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"time"
)

const (
	// forwardLimit bounds one port-forward, from the dial to the close. That takes about ten round trips.
	forwardLimit = 8 * time.Second
	// maxForwards is how many run at a time.
	maxForwards = 8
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
	// Cause is not unwrapped, so that our time limit is not taken for the caller's.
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
// It takes about eight seconds at most once its turn has come, and is not retried.
//
// It fails with ctx's error, a refusal that [MissingPermission] recognises, a
// [RouteError], or a [PodError], which is also what talk's error becomes.
// It makes no attempt in a namespace that has refused one, or after a few timeouts with no success.
func (c *Client) PortForward(
	ctx context.Context, namespace, pod string, port int32, talk func(context.Context, net.Conn) error,
) error {
	if err := c.forwardSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.forwardSlots.Release(1)
	to := target{namespace, pod}
	if err := c.forwards.recall(to); err != nil {
		return err
	}

	bounded, cancel := context.WithTimeout(ctx, forwardLimit)
	defer cancel()
	l, failure := c.connect(bounded, to)
	if failure != nil {
		return c.judgeUpgrade(ctx, to, failure)
	}
	err := converse(bounded, l, to, port, talk)
	_, podsOwn := errors.AsType[*PodError](err)
	switch {
	case err == nil || podsOwn:
		c.forwards.noteSuccess()
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		c.forwards.noteTimeout()
		return to.routeError(errStalled)
	}
	return to.routeError(err)
}

// judgeUpgrade says whether a failed upgrade is the fault of the pod, of a permission or of the route.
func (c *Client) judgeUpgrade(ctx context.Context, to target, failure *Error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case isAboutThePod(failure):
		return to.podError(failure)
	case failure.Reason == Forbidden:
		if !c.warmingUp() {
			c.forwards.noteRefusal(failure)
		}
		return failure
	case failure.Reason == TimedOut:
		c.forwards.noteTimeout()
	}
	return to.routeError(failure)
}

func isAboutThePod(failure *Error) bool {
	return failure.Reason == NotFound || podAbsent.MatchString(failure.Message)
}
