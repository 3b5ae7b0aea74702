package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// sighting is the facts of a health check, found from a Service's name alone and as
// far as permissions allow. Its Secret is zero unless the pods mount one with their certificate.
type sighting struct {
	healthFacts
	// hidden has the permissions that were missing.
	hidden []kube.Permission
	// podsHidden is set if the Service or its pods may not be read, and secretHidden if a Secret that they mount may not.
	podsHidden, secretHidden bool
	// gone has a finding for each Secret that a pod mounts and that does not exist.
	gone []Finding
}

// secretReader returns nil for a Secret that does not exist.
type secretReader func(context.Context, kube.Ref) (*kube.Secret, error)

// readingOnce reads each Secret once, however many Services lead to it.
func (e Engine) readingOnce() secretReader {
	var mu sync.Mutex
	reads := map[kube.Ref]func() (*kube.Secret, error){}
	return func(ctx context.Context, ref kube.Ref) (*kube.Secret, error) {
		mu.Lock()
		if reads[ref] == nil {
			reads[ref] = sync.OnceValues(func() (*kube.Secret, error) { return e.Cluster.Secret(ctx, ref) })
		}
		read := reads[ref]
		mu.Unlock()
		return read()
	}
}

// sight looks at a Service, asks its pods, and finds their Secret.
func (e Engine) sight(ctx context.Context, snap Snapshot, read secretReader, service kube.Ref, callers []caller) (*sighting, error) {
	s := &sighting{healthFacts: healthFacts{HealthSpec: HealthSpec{Service: service}, now: e.Clock.Now(), callers: callers, servers: map[podQuery][]server{}}}
	routes, err := snap.Service(ctx, service)
	if err == nil {
		s.routes = map[kube.Ref]*kube.Service{service: routes}
	}
	if s.choosesPods() {
		// One listing serves all the Services of a namespace.
		s.pods, err = snap.Pods(ctx, service.Namespace, "")
		s.pods = routes.Chooses(s.pods)
	}
	if s.podsHidden = err != nil; s.podsHidden || !s.choosesPods() {
		return s, s.unlessHidden(err)
	}
	for _, c := range callers {
		if s.servers[s.queryOf(c)], err = e.ask(ctx, snap, s.pods, routes, s.queryOf(c)); err != nil {
			return s, err
		}
	}
	return s, s.findSecret(ctx, read)
}

func (s *sighting) choosesPods() bool {
	return s.routes[s.Service] != nil && s.routes[s.Service].Selector != ""
}

// unlessHidden notes a missing permission, and passes on any other error.
func (s *sighting) unlessHidden(err error) error {
	if permission, refused := kube.MissingPermission(err); refused {
		s.hidden = append(s.hidden, permission)
		return nil
	}
	return err
}

// findSecret takes the first mounted Secret that has a served leaf, or else the first with a leaf for the Service.
func (s *sighting) findSecret(ctx context.Context, read secretReader) error {
	host, served := kube.Destination{Service: s.Service}.Host(), s.answers()
	var tried []string
	var refusal error
	for _, pod := range s.pods {
		for _, name := range secretsOf(pod) {
			if slices.Contains(tried, name) || len(tried) == maxMounted {
				continue
			}
			tried = append(tried, name)
			ref := kube.SecretRef(s.Service.Namespace, name)
			live, err := read(ctx, ref)
			switch _, refused := kube.MissingPermission(err); {
			case refused:
				refusal = err
			case err != nil:
				return err
			case live == nil:
				s.gone = append(s.gone, Finding{Code: MountedSecretGone, Object: ref, Other: pod.Ref})
			case !hasPrivateKey(live):
				// A self-signed leaf is its own CA, and so is in the Secrets of its clients too.
			case servedKey(live, served) != "":
				s.take(ref, live, servedKey(live, served), host)
				return nil
			case s.live == nil && leafKey(live, host) != "":
				s.take(ref, live, leafKey(live, host), host)
			}
		}
	}
	if s.live != nil {
		return nil
	}
	s.secretHidden = refusal != nil
	return s.unlessHidden(refusal)
}

// hasPrivateKey also counts a tls.key that is damaged.
func hasPrivateKey(live *kube.Secret) bool {
	return slices.ContainsFunc(keysOf(live), func(key string) bool { return key == DefaultKeys.Key || holdsKey(live, key) })
}

// servedKey is the key under which a Secret holds the leaf of one of these chains, or "". A key with no private key in it is preferred.
func servedKey(live *kube.Secret, served []pki.Certs) (combined string) {
	for _, key := range keysOf(live) {
		if slices.ContainsFunc(served, chainAt(live, key).SameLeaf) {
			if !holdsKey(live, key) {
				return key
			}
			combined = key
		}
	}
	return combined
}

// take makes live the webhook's Secret, with its leaf under certKey.
func (s *sighting) take(ref kube.Ref, live *kube.Secret, certKey, host string) {
	s.Secret, s.live, s.chain = ref, live, chainAt(live, certKey)
	// An expired pair was usable at its end.
	if s.Keys = findPair(live, host, sooner(s.now, s.chain[0].NotAfter)); s.Keys.Cert != "" && chainAt(live, s.Keys.Cert).SameLeaf(s.chain) {
		return
	}
	s.Keys = Keys{Cert: certKey, CA: DefaultKeys.CA}
	for _, key := range keysOf(live) {
		if _, err := pki.LoadPair(live.Data[certKey], live.Data[key]); key != certKey && (err == nil || key == DefaultKeys.Key && s.Keys.Key == "") {
			s.Keys.Key = key
		}
	}
}

// hasPair reports whether the Secret has a certificate and a private key, each under a key of its own.
func (s *sighting) hasPair() bool { return s.Keys.Key != "" && !holdsKey(s.live, s.Keys.Cert) }

// answers lists the chains that the pods have shown on any called port.
func (s *sighting) answers() (chains []pki.Certs) {
	for _, servers := range s.servers {
		for _, pod := range servers {
			if pod.answered() {
				chains = append(chains, pod.chain)
			}
		}
	}
	return chains
}

// chainsFor lists what the ready pods serve to a caller. The Secret's chain stands in for one that gave no answer.
func (s *sighting) chainsFor(c caller) (chains []pki.Certs) {
	for _, pod := range s.servers[s.queryOf(c)] {
		if pod.Ready && pod.answered() {
			chains = append(chains, pod.chain)
		}
	}
	if len(s.chain) > 0 && (len(chains) == 0 || slices.ContainsFunc(s.servers[s.queryOf(c)], server.withheld)) {
		chains = append(chains, s.chain)
	}
	return chains
}

// withheld reports a ready pod whose answer was wanted, and is lacking.
func (s server) withheld() bool { return s.Ready && !s.answered() && s.unasked.Code != PodNotSampled }

// verified reports whether any caller looks at the certificate.
func (s *sighting) verified() bool {
	return slices.ContainsFunc(s.callers, func(c caller) bool { return !c.Unverified })
}

// blind reports whether a caller verifies a certificate that could not be seen.
func (s *sighting) blind() bool {
	return slices.ContainsFunc(s.callers, func(c caller) bool { return !c.Unverified && len(s.chainsFor(c)) == 0 })
}

// unreachable says why no call gets as far as a handshake.
func (s *sighting) unreachable() []Finding {
	problems := s.callersReachService()
	if unready := found(s.podIsReady()); len(unready) > 0 && s.choosesPods() && !s.podsHidden {
		problems = slices.Concat(problems, unready, s.gone)
	}
	return found(problems)
}

// refusalBy is a finding if the caller refuses what a ready pod serves, or by its Secret should serve.
func (s *sighting) refusalBy(c caller) Finding {
	if c.Unverified {
		return Finding{}
	}
	if len(c.bundle()) == 0 {
		return c.finding(CallerHasNoCA)
	}
	bySecret := c.finding(CallerDistrusts)
	if slices.ContainsFunc(s.chainsFor(c), s.chain.Equal) {
		bySecret.Other, bySecret.Err = s.Secret, s.chain.Verify(c.bundle(), c.Host(), s.now)
	}
	return firstFound(c.refusal(s.servers[s.queryOf(c)], s.now), findingIf(bySecret.Err != nil, bySecret))
}
