package observe

import (
	"context"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Callers lists the callers in the cluster whose destination is wanted, without their endpoints.
func (o Observer) Callers(
	ctx context.Context, wanted func(kube.Destination) bool,
) ([]webhook.Caller, webhook.Hidden, error) {
	var callers []webhook.Caller
	var hidden webhook.Hidden
	for _, kind := range kube.CallerKinds() {
		part := webhook.OtherCallers
		if kind.IsWebhook() {
			part = webhook.Configurations
		}
		holders, err := o.Snapshot.Holders(ctx, kind, "", "")
		if err := hide(&hidden, part, err); err != nil {
			return nil, nil, err
		}
		for _, holder := range holders {
			for _, slot := range holder.Slots {
				if wanted(slot.Destination) {
					callers = append(callers, Caller(holder, slot))
				}
			}
		}
	}
	return callers, hidden, nil
}

// Any wants every destination.
func Any(kube.Destination) bool { return true }

// Caller reads one slot of a webhook configuration, CRD or APIService.
func Caller(holder kube.Holder, slot kube.Slot) webhook.Caller {
	bundle, _ := pki.LoadCerts(slot.Bundle)
	caller := webhook.Caller{
		Object: holder.Ref, Entry: slot.Name, Destination: slot.Destination, Port: slot.Port,
		Bundle: bundle, Injector: holder.Injector(), Unavailable: slot.Unavailable,
		SkipsVerification: slot.Unverified, FailsClosed: slot.FailsClosed(),
	}
	if slot.URL != "" {
		caller.Route = webhook.ByURL
	}
	return caller
}

// findCallers finds the callers that are the webhook's: by Service, by a host that its certificate
// names, or by a wildcard in that certificate, if they accept it.
func (l *look) findCallers(ctx context.Context) error {
	if l.Query.Callers != nil {
		return nil
	}
	chain, now := l.result.Secret.Chain, l.Clock.Now()
	hosts := slices.Concat(l.Hosts, chain.Hosts())
	named := func(to kube.Destination) bool {
		return slices.Contains(l.Services, to.Service) || slices.Contains(hosts, to.Host())
	}
	candidates, hidden, err := l.Observer.Callers(ctx, func(to kube.Destination) bool {
		return named(to) || to.URL != "" || chain.IsFor(to.Host())
	})
	l.result.Hidden = append(l.result.Hidden, hidden...)
	l.result.Callers = keep(candidates, func(c webhook.Caller) bool {
		return named(c.Destination) || !c.SkipsVerification && c.Verify(chain, now) == nil
	})
	if len(l.result.Callers) == 0 && l.result.Secret.Mark() != "" {
		// Nothing calls a name that our certificate has. A URL that trusts its CA most likely has the wrong host.
		l.result.Callers = keep(candidates, func(c webhook.Caller) bool { return chain.Verify(c.Bundle, "", now) == nil })
	}
	l.otherURLs = keep(candidates, func(c webhook.Caller) bool {
		isListed := func(listed webhook.Caller) bool { return listed.Object == c.Object && listed.Entry == c.Entry }
		return c.URL != "" && !c.SkipsVerification && !slices.ContainsFunc(l.result.Callers, isListed)
	})
	return err
}

// findCallersOfPods adds the callers by URL that accept what a pod serves, though not what the Secret holds.
func (l *look) findCallersOfPods(context.Context) error {
	var answers []pki.Certs
	for _, c := range l.result.Callers {
		for _, e := range c.Endpoints {
			if e.Answered() && e.Pod.Mounts(l.result.Secret.Ref) && !e.Answer.SameLeaf(l.result.Secret.Chain) {
				answers = append(answers, e.Answer)
			}
		}
	}
	for _, c := range l.otherURLs {
		if slices.ContainsFunc(answers, func(answer pki.Certs) bool { return c.Verify(answer, l.Clock.Now()) == nil }) {
			l.result.Callers = append(l.result.Callers, c)
		}
	}
	return nil
}

func keep[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}
