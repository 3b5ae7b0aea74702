package engine

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// maxMounted bounds the Secrets that are read to tell what one Service's pods may serve.
const maxMounted = 50

// served is what the pods behind a bundle's entries serve, by Service and port.
type served map[podQuery]*backend

// backend is the pods behind one port of a Service.
type backend struct {
	servers []server
	// claims say what a pod serves or would load, in Certs. One with no chain is a pod that may serve anything.
	claims []Finding
}

func queryOf(c caller) podQuery { return podQuery{service: c.Service, port: c.Port} }

func (s served) at(c caller) []server {
	if b := s[queryOf(c)]; b != nil {
		return b.servers
	}
	return nil
}

// servedBehind asks a sample of the pods behind each entry. Where a CA may be removed, it asks them all.
func (e Engine) servedBehind(ctx context.Context, snap Snapshot, s survey, r removal) (served, error) {
	all, removing := served{}, len(r.fingerprints) > 0 && !s.spec.Exclusive
	for _, match := range s.matches {
		for _, entry := range match.Entries {
			q := queryOf(caller{match.Ref, entry.Slot})
			if q.service.Name == "" || all[q] != nil {
				continue
			}
			b, key := &backend{}, q
			if removing {
				q.scope = everyPod
			}
			servers, unknown, err := e.servers(ctx, snap, q)
			if b.servers = servers; err == nil && removing {
				b.claims, err = e.claimsOf(ctx, snap, q.service, servers, unknown, r.retired)
			}
			if err != nil {
				return nil, err
			}
			all[key] = b
		}
	}
	return all, nil
}

// claimsOf lists what a Service's pods serve. Unless only answers count, it adds what
// they would load from their Secrets, and judges those that gave no answer by age.
func (e Engine) claimsOf(ctx context.Context, snap Snapshot, service kube.Ref, servers []server, unknown Finding, onlyAnswers bool) (claims []Finding, err error) {
	if unknown.Found() && !onlyAnswers {
		// Without the Service, its pods show by the certificate that they mount.
		pods, err := snap.Pods(ctx, service.Namespace, "")
		if _, refused := kube.MissingPermission(err); err != nil && !refused {
			return nil, err
		}
		for _, pod := range pods {
			servers = append(servers, server{Pod: pod, unasked: unknown})
		}
	}
	host, secrets := kube.Destination{Service: service}.Host(), map[string]*kube.Secret{}
	for _, s := range servers {
		if s.answered() {
			claims = append(claims, s.finding(PodServesUnderCA))
		}
		if onlyAnswers || !s.Scheduled {
			continue
		}
		mounted, err := e.mountedClaims(ctx, s, host, secrets)
		if err != nil {
			return nil, err
		}
		if claims = append(claims, mounted...); len(mounted) == 0 && !unknown.Found() && !s.answered() && s.Running() {
			claims = append(claims, s.finding(PodIsUnknown))
		}
	}
	return claims, nil
}

// mountedClaims is what one pod would load for host, and whether it may hold something older. secrets is a cache.
func (e Engine) mountedClaims(ctx context.Context, s server, host string, secrets map[string]*kube.Secret) (claims []Finding, err error) {
	for _, name := range secretsOf(s.Pod) {
		ref := kube.SecretRef(s.Namespace, name)
		live, read := secrets[name]
		if !read && len(secrets) < maxMounted {
			live, err = e.Cluster.Secret(ctx, ref)
			if _, refused := kube.MissingPermission(err); refused {
				live = nil
			} else if err != nil {
				return nil, err
			}
			secrets[name] = live
		}
		key := leafKey(live, host)
		if key == "" {
			continue
		}
		chain := chainAt(live, key)
		claims = append(claims, Finding{Code: PodWouldLoadCA, Object: s.Ref, Other: ref, Certs: chain})
		if _, at := (Keys{Cert: key, Key: key}).revisionOf(live, pki.Fingerprint(chain[0])); !s.answered() && mayPredate(s.Pod, at, bornAt(live)) {
			claims = append(claims, s.finding(PodIsOld))
		}
	}
	return claims, nil
}

// leafKey is the key under which a Secret, which may be nil, holds the leaf in service for host, or "".
func leafKey(live *kube.Secret, host string) string {
	for _, key := range append([]string{markedKey(live)}, keysOf(live)...) {
		if key != "" && chainAt(live, key).IsFor(host) {
			return key
		}
	}
	return ""
}

// needs is a finding with those of the leaving CAs that a pod behind the caller may
// need, if the caller were left with staying. An expired CA is of no use to any.
func (s served) needs(c caller, leaving, staying pki.Certs, now time.Time) Finding {
	f := c.finding(ExtraCANeeded)
	leaving = slices.DeleteFunc(slices.Clone(leaving), func(ca *x509.Certificate) bool { return now.After(ca.NotAfter) })
	for _, claim := range s.claimsFor(c) {
		needed := leaving
		if claim.Certs != nil {
			if len(leaving) == 0 || claim.Certs.Verify(staying, c.Host(), now) == nil {
				continue
			}
			needed = claim.Certs.Anchors(leaving, c.Host(), now)
		}
		if len(needed.Without(f.Certs)) > 0 {
			f.Certs, f.Causes = f.Certs.With(needed...), append(f.Causes, claim)
		}
	}
	return findingIf(len(f.Certs) > 0, f)
}

// claimsFor gives a caller by URL, whose pods cannot be told, the chains that the other entries' pods have for its host.
func (s served) claimsFor(c caller) (claims []Finding) {
	if b := s[queryOf(c)]; b != nil {
		return b.claims
	}
	for _, b := range s {
		claims = append(claims, slices.DeleteFunc(slices.Clone(b.claims), func(claim Finding) bool { return c.URL == "" || !claim.Certs.IsFor(c.Host()) })...)
	}
	return claims
}
