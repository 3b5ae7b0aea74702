package observe

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

const (
	// sampleSize is how many pods behind a Service a sample asks: half the oldest, and half the newest.
	sampleSize = 10
	// maxAsking bounds the pods that are asked at once.
	maxAsking = 8
)

// ask sorts the endpoints by age, and fills in what each presents for host. Only the end of ctx is an error.
func (l *look) ask(ctx context.Context, endpoints []webhook.Endpoint, ports []kube.ServicePort, host string) error {
	slices.SortFunc(endpoints, func(a, b webhook.Endpoint) int {
		return cmp.Or(a.Pod.Created.Compare(b.Pod.Created), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
	var chosen []*webhook.Endpoint
	for i := range endpoints {
		e := &endpoints[i]
		switch {
		case !l.Probe:
			e.Silence.Cause = webhook.ProbingOff
		case !e.Pod.Running():
			e.Silence.Cause = webhook.NotRunning
		default:
			e.Silence.Cause = webhook.NotSampled
			if e.Serving || l.Depth == Thorough {
				chosen = append(chosen, e)
			}
		}
	}
	if l.Depth != Thorough && len(chosen) > sampleSize {
		chosen = slices.Delete(chosen, sampleSize/2, len(chosen)-sampleSize/2)
	}
	var asking errgroup.Group
	asking.SetLimit(maxAsking)
	for _, e := range chosen {
		asking.Go(func() error {
			e.Answer, e.Silence = l.askPod(ctx, e.Pod, ports, host)
			return ctx.Err()
		})
	}
	return asking.Wait()
}

// askPod returns the pod's chain, or why there is none. There are several ports only if we saw no
// caller. One of them may serve metrics, so we prefer an answer that comes from the Secret's CAs.
func (l *look) askPod(
	ctx context.Context, pod kube.Pod, ports []kube.ServicePort, host string,
) (pki.Certs, webhook.Silence) {
	secret := l.result.Secret
	var answer pki.Certs
	var silence webhook.Silence
	for _, port := range ports {
		if port.On(pod) == 0 {
			continue
		}
		ders, err := l.Snapshot.Handshake(ctx, pod, port.On(pod), host)
		chain := pki.ParseChain(ders)
		switch {
		case len(ports) == 1 && err == nil, chain.SameLeaf(secret.Chain), chain.IsFor(host) && chain.LeadsTo(secret.CAs):
			return chain, webhook.Silence{}
		case answer == nil && chain.IsFor(host):
			answer = chain
		case len(ports) > 1 && kube.IsNotTLS(err):
			// Nothing says that this is the port that is called.
		case err != nil:
			silence = silenceOf(err)
		}
	}
	return answer, silence
}

func silenceOf(err error) webhook.Silence {
	permission, refused := kube.MissingPermission(err)
	switch {
	case refused:
		return webhook.Silence{Cause: webhook.Forbidden, Permission: permission}
	case kube.IsNotTLS(err):
		return webhook.Silence{Cause: webhook.NotTLS, Err: err}
	case kube.IsPodSilent(err) && !kube.IsPodGone(err):
		return webhook.Silence{Cause: webhook.PortClosed, Err: err}
	}
	return webhook.Silence{Cause: webhook.Unreachable, Err: err}
}
