package pki

import (
	"crypto/x509"
	"slices"
	"time"
)

// Found is what an existing Secret holds under the configured keys.
type Found struct{ Cert, Key, CA []byte }

// Chain is the certificates in Cert, whether or not Key fits them.
func (f Found) Chain() Certs {
	chain, _ := LoadCerts(f.Cert)
	return chain
}

// Usable reports whether a server could load the pair and answer for host with it.
func (f Found) Usable(host string, now time.Time) bool {
	pair, err := LoadPair(f.Cert, f.Key)
	return err == nil && pair.Chain.Verify(pair.Chain[:1], host, pair.started(now)) == nil
}

// Adopt keeps a found pair in service, and trusts the configured CA beside
// whatever verifies that pair. It is the first stage of a staged rotation.
func Adopt(f Found, want Request, now time.Time) (Serving, error) {
	pair, err := LoadPair(f.Cert, f.Key)
	if err != nil {
		return Serving{}, err
	}
	cas, _ := LoadCerts(f.CA)
	return AdoptPair(pair, cas, want, now), nil
}

// AdoptPair is [Adopt] for a pair that has been read, with the CAs that were beside it.
func AdoptPair(pair Pair, cas Certs, want Request, now time.Time) Serving {
	now = pair.started(now)
	host := want.Names.HostFor(pair.Chain)
	anchors := pair.Chain.Anchors(Certs{want.CA.Cert}.With(cas...), host, now)
	if len(anchors) == 0 {
		// Go, and so the API server, takes a leaf as its own trust anchor.
		anchors = pair.Chain[:1]
	}
	s := Serving{Pair: pair, CA: want.CA, History: History{Basis: want.Basis(), Since: now.Truncate(time.Second).UTC(), Adopted: true}}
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
// CAs. Its pair stays in service, and a new leaf is owed; with no pair, that is issued at once.
func Inherit(f Found, want Request, now time.Time) (Serving, error) {
	s, err := Adopt(f, want, now)
	if err == nil {
		// No request has an empty basis.
		s.Basis.CA = ""
	} else if s, err = First(want, now); err != nil {
		return s, err
	}
	return s.inherit(f, now), nil
}

// inherit rebuilds Previous from ca.crt. A bridge ends with the leaf that its
// issuer is kept for, so it tells how long that is.
func (s Serving) inherit(f Found, now time.Time) Serving {
	cas, _ := LoadCerts(f.CA)
	chain := f.Chain()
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

func isBridge(cert *x509.Certificate) bool { return cert.IsCA && cert.PermittedDNSDomainsCritical }
