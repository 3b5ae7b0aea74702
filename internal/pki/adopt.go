package pki

import (
	"crypto/x509"
	"slices"
	"time"
)

// Usable reports whether a server that loads the pair could answer for host with it.
func (p Pair) Usable(host string, now time.Time) bool {
	return len(p.Chain) > 0 && p.Chain.Verify(p.Chain[:1], host, p.started(now)) == nil
}

// Adopt keeps someone else's pair in service. It trusts the configured CA, and those of
// cas that verify the pair. It is the first stage of a staged rotation.
func Adopt(pair Pair, cas Certs, want Request, now time.Time) Serving {
	now = pair.started(now)
	host := want.Names.HostFor(pair.Chain)
	anchors := pair.Chain.Anchors(Certs{want.CA.Cert}.With(cas...), host, now)
	if len(anchors) == 0 {
		// Go, and so the API server, takes a leaf as its own trust anchor.
		anchors = pair.Chain[:1]
	}
	s := Serving{Pair: pair, CA: want.CA, History: History{Basis: want.Basis(), Since: now.Truncate(time.Second).UTC(),
		Adopted: true}}
	s.End = pair.Chain.EndUnder(anchors, host, now)
	s.LastEnd, s.Found = s.End, traitsOf(pair, want.Names)
	s.Traits = s.Found
	for _, ca := range anchors.Without(Certs{want.CA.Cert}) {
		s.Previous = append(s.Previous, s.previous(ca))
	}
	return s.bounded().Ordered()
}

// started allows for a pair that was just made on a machine whose clock is ahead of ours.
func (p Pair) started(now time.Time) time.Time {
	return earliest(latest(now, p.Chain[0].NotBefore), now.Add(backdate))
}

// Inherit takes over from a replaced instance, with its bridges and previous
// CAs. Its pair stays in service. If there is none, a leaf is issued.
func Inherit(pair Pair, chain, cas Certs, want Request, now time.Time) (Serving, error) {
	if pair.Chain == nil {
		s, err := First(want, now)
		if err != nil {
			return s, err
		}
		return s.inherit(chain, cas, now), nil
	}
	return Adopt(pair, cas, want, now).inherit(chain, cas, now), nil
}

// inherit rebuilds Previous from the Secret's chain and CAs. A bridge ends with the
// leaf that its issuer is kept for, so it tells how long that is.
func (s Serving) inherit(chain, cas Certs, now time.Time) Serving {
	s.Previous = nil
	for _, ca := range (Certs{}).With(cas...).Without(Certs{s.CA.Cert}) {
		previous := s.previous(ca)
		if i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return isBridge(c) && issuedBy(c, ca) }); i >= 0 {
			previous.Bridge, previous.Until = chain[i], chain[i].NotAfter
			previous.LastEnd = previous.Until
		}
		if !now.After(previous.LastEnd) {
			s.Previous = append(s.Previous, previous)
		}
	}
	return s.bounded().Ordered()
}

// isBridge tells a bridge from a company's constrained intermediate, which also signs revocation lists.
func isBridge(cert *x509.Certificate) bool {
	return cert.IsCA && cert.PermittedDNSDomainsCritical && cert.KeyUsage == x509.KeyUsageCertSign
}
