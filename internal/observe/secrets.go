package observe

import (
	"context"
	"maps"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// maxMounted bounds the Secrets that one observation reads to learn what its pods mount.
const maxMounted = 50

// Secret reads and parses a Secret, which need not exist. Here a refused read is an error.
func (o Observer) Secret(ctx context.Context, ref kube.Ref, keys webhook.Keys) (webhook.Secret, error) {
	live, err := o.Snapshot.Secret(ctx, ref)
	return ParseSecret(ref, live, keys), err
}

// ParseSecret parses every value of a Secret, which may be nil, as a server would.
func ParseSecret(ref kube.Ref, live *kube.Secret, keys webhook.Keys) webhook.Secret {
	secret := webhook.Secret{Ref: ref, Live: live}
	if live == nil {
		return secret.Under(keys)
	}
	names := slices.Sorted(maps.Keys(live.Data))
	if i := slices.Index(names, webhook.DefaultKeys.Cert); i > 0 {
		names[0], names[i] = names[i], names[0]
	}
	private := keep(names, func(name string) bool { return pki.HasPrivateKey(live.Data[name]) })
	for _, name := range names {
		value := webhook.Value{Key: name, HasPrivateKey: slices.Contains(private, name), Pairs: map[string]pki.Pair{}}
		value.Certs, value.HasJunk = pki.LoadCerts(live.Data[name])
		for _, key := range private {
			if pair, err := pki.LoadPair(live.Data[name], live.Data[key]); err == nil {
				value.Pairs[key] = pair
			}
		}
		secret.Values = append(secret.Values, value)
	}
	return secret.Under(keys)
}

// Mounted returns the Secrets that the pods use, as far as those exist and may be read.
func (o Observer) Mounted(ctx context.Context, pods []kube.Pod) ([]webhook.Secret, error) {
	l := &look{Observer: o, result: &webhook.Observation{}, secrets: map[kube.Ref]webhook.Secret{}}
	return l.mounted(ctx, pods...)
}

func (l *look) mounted(ctx context.Context, pods ...kube.Pod) (secrets []webhook.Secret, err error) {
	listed := map[kube.Ref]bool{}
	for _, pod := range pods {
		for _, ref := range pod.Secrets() {
			if _, read := l.secrets[ref]; !read && len(l.secrets) < maxMounted {
				l.secrets[ref], err = l.Observer.Secret(ctx, ref, webhook.DefaultKeys)
				if err == nil && !l.secrets[ref].Exists() {
					l.result.Unmet = append(l.result.Unmet, webhook.Mount{Secret: ref, Pod: pod.Ref})
				}
				if err := hide(&l.result.Hidden, webhook.Secrets, err); err != nil {
					return nil, err
				}
			}
			if l.secrets[ref].Exists() && !listed[ref] {
				secrets, listed[ref] = append(secrets, l.secrets[ref]), true
			}
		}
	}
	return secrets, nil
}

// FindPair returns the first of the Secrets that has a pair for the first wish that any of them meets.
func FindPair(secrets []webhook.Secret, wishes ...func(pki.Certs) bool) (webhook.Secret, bool) {
	for _, wish := range wishes {
		for _, secret := range secrets {
			if found, ok := secret.Find(wish); ok {
				return found, true
			}
		}
	}
	return webhook.Secret{}, false
}

// findSecret looks for the webhook's Secret among those that its pods mount. It prefers the one
// with a leaf that a pod serves, then one that a caller accepts, then any for the Service.
func (l *look) findSecret(ctx context.Context) error {
	if !l.FindSecret || l.result.Secret.Ref.Name != "" || len(l.Services) == 0 {
		return nil
	}
	service := kube.Destination{Service: l.Services[0]}
	var pods []kube.Pod
	var answers []pki.Certs
	routed := false
	for _, c := range l.result.Callers {
		if c.Destination != service {
			continue
		}
		routed = routed || c.Route == webhook.ToPods
		for _, e := range c.Endpoints {
			pods, answers = append(pods, e.Pod), append(answers, e.Answer)
		}
	}
	byURL := slices.ContainsFunc(l.result.Callers, func(c webhook.Caller) bool { return c.Route == webhook.ByURL })
	if !routed && (l.Depth == Thorough || byURL) {
		// With no Service to go by, the webhook's pods show only by the certificate that they mount.
		all, err := l.Snapshot.Pods(ctx, service.Service.Namespace, "")
		if err := hide(&l.result.Hidden, webhook.Pods, err); err != nil {
			return err
		}
		pods = append(pods, all...)
	}
	secrets, err := l.mounted(ctx, pods...)
	isServed := func(chain pki.Certs) bool { return slices.ContainsFunc(answers, chain.SameLeaf) }
	isForService := func(chain pki.Certs) bool { return chain.IsFor(service.Host()) }
	secret, found := FindPair(secrets, isServed, l.acceptedAt(service.Service), isForService)
	if !found {
		// A chart may have put a certificate for a URL alone into a Secret of ours.
		marked := keep(secrets, func(s webhook.Secret) bool { return s.Mark() != "" })
		secret, _ = FindPair(marked, func(chain pki.Certs) bool { return slices.ContainsFunc(l.Hosts, chain.IsFor) })
	}
	l.result.Secret = secret
	return err
}

// acceptedAt returns a test of whether any caller of the Service accepts a chain.
func (l *look) acceptedAt(service kube.Ref) func(pki.Certs) bool {
	return func(chain pki.Certs) bool {
		return slices.ContainsFunc(l.result.Callers, func(c webhook.Caller) bool {
			return c.Service == service && chain.Verify(c.Bundle, c.Host(), l.Clock.Now()) == nil
		})
	}
}

// findSources works out which Secret each endpoint loads. Callers of one port share their endpoints.
func (l *look) findSources(ctx context.Context) (err error) {
	if l.result.Secret.Ref.Name == "" && !l.FindSecret {
		return nil
	}
	done := map[servicePort]bool{}
	for _, c := range l.result.Callers {
		if done[calledBy(c)] {
			continue
		}
		done[calledBy(c)] = true
		for i, e := range c.Endpoints {
			if c.Endpoints[i].Source, err = l.sourceOf(ctx, c, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// sourceOf returns the Secret from which a pod serves a caller, or nil.
// A pod may mount several pairs for one host, such as one for its metrics.
func (l *look) sourceOf(ctx context.Context, c webhook.Caller, e webhook.Endpoint) (*webhook.Secret, error) {
	own := &l.result.Secret
	mountsOwn := e.Pod.Mounts(own.Ref)
	if !mountsOwn && l.mountsOurs(e.Pod) || e.Answer.SameLeaf(own.Chain) {
		return l.ownOrFormer(e.Pod), nil
	}
	others := e.Pod
	others.Used = keep(e.Pod.Used, func(use kube.Use) bool { return !mountsOwn || use != own.Ref.Use() })
	secrets, err := l.mounted(ctx, others)
	if err != nil {
		return nil, err
	}
	if other, found := FindPair(secrets, e.Answer.SameLeaf); found {
		return &other, nil
	}
	accepted := l.acceptedAt(c.Service)
	other, found := FindPair(secrets, accepted)
	// If our Secret is lost or overwritten, a caller's refusal of it does not show that the pod loads another.
	intact := own.Exists() && (own.Mark() == "" || own.IsNoted(own.Chain))
	if mountsOwn && (!found || !intact || accepted(own.Chain)) {
		return own, nil
	}
	if !found {
		other, found = FindPair(secrets, func(chain pki.Certs) bool { return chain.IsFor(c.Host()) })
	}
	if found {
		return &other, nil
	}
	// The pod mounts no pair at all. If it is the webhook's, it may read the Secret through the API.
	if own.Ref.Name != "" && l.isOwn(c.Service) && (!e.Answered() || e.Answer.LeadsTo(own.CAs)) {
		return own, nil
	}
	return nil, nil
}

// mountsOurs reports whether a pod mounts the webhook's Secret, or one of its former Secrets.
func (l *look) mountsOurs(pod kube.Pod) bool {
	return pod.Mounts(l.result.Secret.Ref) || slices.ContainsFunc(l.Former, pod.Mounts)
}

// ownOrFormer returns the webhook's Secret, unless the pod mounts only a former one.
// We no longer write that, so it may hold any pair that we ever had.
func (l *look) ownOrFormer(pod kube.Pod) *webhook.Secret {
	i := slices.IndexFunc(l.Former, pod.Mounts)
	if i < 0 || pod.Mounts(l.result.Secret.Ref) {
		return &l.result.Secret
	}
	return new(ParseSecret(l.Former[i], nil, webhook.Keys{}))
}
