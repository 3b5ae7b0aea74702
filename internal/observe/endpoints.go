package observe

import (
	"context"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// apiServer is the Service that the API server answers itself, and calls with its own trust.
var apiServer = kube.ServiceRef("default", "kubernetes")

// servicePort is what a caller calls. Port is zero for an assumed caller, which may call any.
type servicePort struct {
	service kube.Ref
	port    int32
}

func calledBy(c webhook.Caller) servicePort { return servicePort{c.Service, c.Port} }

// findEndpoints routes each caller to its pods, and asks them. It adds an assumed caller for each
// Service that no caller is seen to reach, so that every pod of the webhook is in the observation.
func (l *look) findEndpoints(ctx context.Context) error {
	routed := map[servicePort]webhook.Caller{}
	reached := map[kube.Ref]bool{}
	for i := range l.result.Callers {
		c := &l.result.Callers[i]
		if c.Route == webhook.ByURL {
			continue
		}
		if same, known := routed[calledBy(*c)]; known {
			c.Route, c.Endpoints, c.MissingPort = same.Route, same.Endpoints, same.MissingPort
			continue
		}
		if err := l.route(ctx, c); err != nil {
			return err
		}
		routed[calledBy(*c)] = *c
		reached[c.Service] = reached[c.Service] || !c.Route.DeadEnd()
	}
	for _, service := range l.Services[:min(len(l.Services), maxServices)] {
		if reached[service] && !l.result.Hidden.Has(webhook.Configurations) {
			continue
		}
		assumed := webhook.Caller{Destination: kube.Destination{Service: service}, Assumed: true}
		if err := l.route(ctx, &assumed); err != nil {
			return err
		}
		l.result.Callers = append(l.result.Callers, assumed)
	}
	return nil
}

// route finds a caller's endpoints as Kubernetes does: the pods that the Service selects, and that
// have its target port.
func (l *look) route(ctx context.Context, c *webhook.Caller) error {
	if c.Service == apiServer {
		c.Route = webhook.ToAPIServer
		return nil
	}
	service, err := l.Snapshot.Service(ctx, c.Service)
	if err != nil {
		c.Route = webhook.RouteHidden
		return hide(&l.result.Hidden, webhook.Services, err)
	}
	ports := portsOf(service, c.Port)
	c.Route = routeOf(service, ports)
	if c.Route.DeadEnd() || c.Route == webhook.ExternalName {
		return nil
	}
	pods, err := l.podsBehind(ctx, c.Service.Namespace, service)
	if err != nil {
		c.Route = webhook.RouteHidden
		return hide(&l.result.Hidden, webhook.Pods, err)
	}
	for _, pod := range pods {
		if slices.ContainsFunc(ports, func(port kube.ServicePort) bool { return port.On(pod) != 0 }) {
			c.Endpoints = append(c.Endpoints, webhook.Endpoint{Pod: pod, Serving: pod.Ready || service.PublishNotReady})
		}
	}
	if len(pods) > 0 && len(c.Endpoints) == 0 {
		c.MissingPort = ports[0].Target.String()
	}
	return l.ask(ctx, c.Endpoints, ports, c.Host())
}

func routeOf(service *kube.Service, ports []kube.ServicePort) webhook.Route {
	switch {
	case service == nil:
		return webhook.NoService
	case service.ExternalName:
		return webhook.ExternalName
	case len(ports) == 0:
		return webhook.NoPort
	case service.Selector == "":
		return webhook.NoSelector
	case service.Headless:
		return webhook.Headless
	}
	return webhook.ToPods
}

// portsOf returns the called port or, if none is given, all of the Service's with the likeliest first.
func portsOf(service *kube.Service, called int32) []kube.ServicePort {
	if service == nil {
		return nil
	}
	ports := keep(service.Ports, func(p kube.ServicePort) bool { return called == 0 || p.Port == called })
	rank := func(p kube.ServicePort) int {
		return slices.Index([]bool{p.Port == 443, strings.Contains(p.Name, "webhook"), p.Port%1000 == 443, true}, true)
	}
	slices.SortStableFunc(ports, func(a, b kube.ServicePort) int { return rank(a) - rank(b) })
	return ports
}

// podsBehind lists the pods that a Service selects. If it has no selector, those that mount the Secret stand in.
func (l *look) podsBehind(ctx context.Context, namespace string, service *kube.Service) ([]kube.Pod, error) {
	if service.Selector != "" && l.Depth == Sample {
		return l.Snapshot.Pods(ctx, namespace, service.Selector)
	}
	pods, err := l.Snapshot.Pods(ctx, namespace, "")
	if service.Selector == "" {
		return keep(pods, func(pod kube.Pod) bool { return pod.Mounts(l.result.Secret.Ref) }), err
	}
	return service.Chooses(pods), err
}

// addStandIns lists the pods that may serve the Secret's pair, and adds them to every caller that lacks them.
// They serve a caller whose own pods we cannot tell. For any other they only count in the guard.
func (l *look) addStandIns(ctx context.Context) error {
	if err := l.listPods(ctx); err != nil {
		return err
	}
	own := l.result.Secret.Ref
	for i := range l.result.Callers {
		c := &l.result.Callers[i]
		if c.Route == webhook.ToAPIServer {
			continue
		}
		present := map[string]bool{}
		for _, e := range c.Endpoints {
			present[e.Pod.UID] = e.Loads(own) || !e.Pod.Mounts(own)
		}
		standsIn := len(c.Endpoints) == 0 && c.Route != webhook.ToPods
		c.Endpoints = slices.Clip(c.Endpoints)
		for _, e := range l.result.Pods {
			if present[e.Pod.UID] || !standsIn && !l.mountsOurs(e.Pod) {
				continue
			}
			e.Serving = standsIn && e.Pod.Ready
			c.Endpoints = append(c.Endpoints, e)
		}
	}
	return nil
}

// listPods fills in the observation's pods: those that load the Secret, those behind the webhook's
// own Service and, where the guard needs them or nothing else is known, all others that mount it.
func (l *look) listPods(ctx context.Context) error {
	own := l.result.Secret.Ref
	position := map[string]int{}
	routed := false
	for _, c := range l.result.Callers {
		routed = routed || c.Route == webhook.ToPods
		for _, e := range c.Endpoints {
			if !e.Loads(own) && (e.Pod.Mounts(own) || !l.isOwn(c.Service)) {
				continue
			}
			i, listed := position[e.Pod.UID]
			if !listed {
				position[e.Pod.UID] = len(l.result.Pods)
				l.result.Pods = append(l.result.Pods, e)
			} else if !l.result.Pods[i].Answered() && e.Answered() {
				l.result.Pods[i] = e
			}
		}
	}
	if own.Name == "" || routed && l.Depth != Thorough {
		return nil
	}
	for _, secret := range slices.Concat([]kube.Ref{own}, l.Former) {
		pods, err := l.Snapshot.Pods(ctx, secret.Namespace, "")
		if err := hide(&l.result.Hidden, webhook.Pods, err); err != nil {
			return err
		}
		for _, pod := range pods {
			if _, listed := position[pod.UID]; listed || !pod.Mounts(secret) {
				continue
			}
			position[pod.UID] = len(l.result.Pods)
			l.result.Pods = append(l.result.Pods,
				webhook.Endpoint{Pod: pod, Silence: l.whyUnrouted(), Source: l.ownOrFormer(pod)})
		}
	}
	return nil
}

// whyUnrouted says why a pod that only mounts the Secret was not asked.
func (l *look) whyUnrouted() webhook.Silence {
	refusal, hidden := l.result.Hidden.Of(webhook.Services)
	switch {
	case !l.Probe:
		return webhook.Silence{Cause: webhook.ProbingOff}
	case hidden:
		return webhook.Silence{Cause: webhook.Forbidden, Permission: refusal.Permission}
	}
	return webhook.Silence{Cause: webhook.NotBehindService}
}

// Stopping lists the pods that have been told to stop, and that are behind a caller's Service or mount the Secret.
// An observation leaves those out. Any that may not be listed are left out here too.
func (o Observer) Stopping(ctx context.Context, seen webhook.Observation) (stopping []kube.Pod, err error) {
	var hidden webhook.Hidden
	if secret := seen.Secret.Ref; secret.Name != "" {
		pods, err := o.Snapshot.StoppingPods(ctx, secret.Namespace)
		if err := hide(&hidden, webhook.Pods, err); err != nil {
			return nil, err
		}
		stopping = keep(pods, func(pod kube.Pod) bool { return pod.Mounts(secret) })
	}
	for _, c := range seen.Callers {
		if c.Route != webhook.ToPods && c.Route != webhook.Headless {
			continue
		}
		service, err := o.Snapshot.Service(ctx, c.Service)
		if err != nil || service == nil {
			return stopping, err
		}
		pods, err := o.Snapshot.StoppingPods(ctx, c.Service.Namespace)
		if err != nil {
			return nil, err
		}
		stopping = append(stopping, service.Chooses(pods)...)
	}
	return stopping, nil
}
