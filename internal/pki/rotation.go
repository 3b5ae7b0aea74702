package pki

import (
	"crypto/x509"
	"errors"
	"slices"
	"time"
)

// MaxPrevious is how many previous CAs are kept. It bounds the bundle and the chain.
const MaxPrevious = 4

// First issues the first leaf.
func First(want Request, now time.Time) (Serving, error) {
	s := Serving{CA: want.CA}
	return s.issue(s.Resolve(want), now)
}

// Trust makes ca the configured CA, and the one before it a previous CA. The leaf stays.
func (s Serving) Trust(ca CA, now time.Time) Serving {
	if old := s.CA.Cert; !old.Equal(ca.Cert) {
		s = s.Retire(Certs{ca.Cert})
		if previous := s.previous(old); now.Before(previous.LastEnd) {
			s.Previous = append([]Previous{previous}, s.Previous...)
		}
	}
	s.CA = ca
	return s.bounded().Ordered()
}

// Renew puts a new leaf in service. If the CA changes, the old one signs a bridge where it can.
func (s Serving) Renew(want Request, now time.Time) (Serving, error) {
	want = s.Resolve(want)
	if want.Given != nil {
		return s.Trust(want.CA, now).issue(want, now)
	}
	bridged, err := s.Trust(want.CA, now).bridgeFrom(s.CA, want, now)
	if err != nil {
		return s, err
	}
	return bridged.issue(want, now)
}

// Ordered puts a CA that verifies the leaf first in the bundle: some servers read no other.
func (s Serving) Ordered() Serving {
	s.lead = nil
	bundle := s.Bundle()
	for _, chain := range []Certs{s.Chain[:1], s.Chain} {
		if anchors := chain.Anchors(bundle, "", s.Since); len(anchors) > 0 {
			s.lead = anchors[0]
			break
		}
	}
	return s
}

// Retire takes previous CAs out of the bundle. Their bridges stay in the chain until the next leaf.
func (s Serving) Retire(cas Certs) Serving {
	s.Previous = slices.DeleteFunc(slices.Clone(s.Previous), func(p Previous) bool { return cas.Has(p.CA) })
	return s
}

// CannotBridgeTo is true where it is certain, with nothing signed, that no
// chain for want verifies under the present bundle. keyed says whether the present CA's key may be had.
func (s Serving) CannotBridgeTo(want Request, keyed bool) bool {
	if want.Given != nil {
		return !want.Given.Chain.LeadsTo(s.Bundle())
	}
	next := want.CA.Cert
	if s.Bundle().Has(next) || !selfIssued(next) || samePublicKey(next.PublicKey, s.CA.Cert.PublicKey) {
		return false
	}
	return want.NoBridge || !want.Names.bridgeable() || !keyed || s.CA.Cert.MaxPathLenZero
}

// Usable reports whether the leaf in service can still answer for host.
func (s Serving) Usable(host string, now time.Time) bool {
	return now.Before(s.End) && s.Chain.IsFor(host)
}

func (s Serving) previous(ca *x509.Certificate) Previous {
	return Previous{CA: ca, Until: earliest(s.End, ca.NotAfter), LastEnd: earliest(s.LastEnd, ca.NotAfter)}
}

// bounded drops the oldest previous CAs, but not the one that the leaf in service needs.
func (s Serving) bounded() Serving {
	for len(s.Previous) > MaxPrevious {
		last := len(s.Previous) - 1
		drop := s.Previous[last].CA
		if s.Chain.Verify(s.Bundle().Without(Certs{drop}), "", s.Since) != nil {
			drop = s.Previous[last-1].CA
		}
		s = s.Retire(Certs{drop})
	}
	return s
}

// bridgeFrom has the CA that was just replaced vouch for its successor, if it can.
func (s Serving) bridgeFrom(old CA, want Request, now time.Time) (Serving, error) {
	if keyMatches(want.CA.Key, old.Cert) {
		old.Key = want.CA.Key
	}
	i := s.indexOf(old.Cert)
	if i < 0 || want.NoBridge || !want.Names.bridgeable() || old.Key == nil || old.Cert.MaxPathLenZero ||
		!now.Before(s.Previous[i].Until) {
		return s, nil
	}
	bridge, err := newBridge(old, want, s.Previous[i].Until, now)
	s.Previous = slices.Clone(s.Previous)
	s.Previous[i].Bridge = bridge
	return s, err
}

// issue puts a new leaf in service, followed by the bridges that still lead somewhere.
func (s Serving) issue(want Request, now time.Time) (Serving, error) {
	if want.Given != nil {
		return s.accept(want, now), nil
	}
	leaf, keyPEM, err := newLeaf(want, now)
	if err != nil {
		return s, err
	}
	s, chain, err := s.chainFor(leaf, want, now)
	if err != nil {
		return s, err
	}
	return s.serve(Pair{Chain: chain, CertPEM: chain.PEM(), KeyPEM: keyPEM}, want, now), nil
}

// Recover puts a pair in service that an earlier apply issued for want, and whose state was lost.
func (s Serving) Recover(pair Pair, want Request, now time.Time) Serving {
	want, s = s.Resolve(want), s.Trust(want.CA, now)
	s.Previous = slices.Clone(s.Previous)
	for i, previous := range s.Previous {
		isItsBridge := func(c *x509.Certificate) bool { return isBridge(c) && issuedBy(c, previous.CA) }
		if at := slices.IndexFunc(pair.Chain, isItsBridge); at >= 0 {
			s.Previous[i].Bridge = pair.Chain[at]
		}
	}
	return s.serve(pair, want, IssuedAt(pair.Chain[0]))
}

// serve puts a pair in service that was issued at this time for a resolved request.
func (s Serving) serve(pair Pair, want Request, now time.Time) Serving {
	leaf := pair.Chain[0]
	s.Pair = pair
	s.History = History{
		Basis:    want.Basis(),
		Since:    now.Truncate(time.Second).UTC(),
		End:      leaf.NotAfter,
		LastEnd:  latest(s.LastEnd, leaf.NotAfter),
		Previous: s.Previous,
		Found:    s.Found,
		Traits:   want.traits(),
	}
	return s.Ordered()
}

// SafeAfter reports whether the certificates alone show that whoever accepts
// inService also accepts the chain c. bundle is the CAs that callers are known to trust.
func (c Certs) SafeAfter(inService, bundle Certs, now time.Time) bool {
	// A caller may trust the issuer of a bridge or an intermediate, though bundle lacks it.
	dropsLink := slices.ContainsFunc(inService[1:], func(link *x509.Certificate) bool {
		return now.Before(link.NotAfter) && !c.Has(link)
	})
	return !dropsLink && c.Covers(inService) && !c.LosesAnchor(inService, bundle, now)
}

// LosesAnchor reports whether a member of bundle verifies inService and not the chain c, or none verifies either.
func (c Certs) LosesAnchor(inService, bundle Certs, now time.Time) bool {
	anchors := inService.Anchors(bundle, "", now)
	return len(anchors) == 0 || len(c.Anchors(anchors, "", now)) < len(anchors)
}

// Forecast is the chain that a renewal will give, foretold with nothing signed.
type Forecast struct {
	Serving Serving
	Request Request
}

// IsFor reports whether the next leaf will be for host.
func (f Forecast) IsFor(host string) bool {
	if given := f.Request.Given; given != nil {
		return !given.Known() || given.Chain.IsFor(host)
	}
	return f.Serving.Resolve(f.Request).Names.Cover(host)
}

// Verify is [Certs.Verify] for the next chain.
func (f Forecast) Verify(bundle Certs, host string, now time.Time) error {
	s, want := f.Serving, f.Request
	if want.Given != nil {
		return want.Given.Chain.Verify(bundle, host, now)
	}
	if host != "" && !f.IsFor(host) {
		return errors.New("the next certificate is not for that host")
	}
	if want.CA.TrustedBy(bundle) {
		return nil
	}
	if want.NoBridge || !issuedBy(s.Chain[0], want.CA.Cert) || len(want.Names.Lacking(s.Chain[0])) > 0 {
		return errors.New("the next certificate's CA is not trusted")
	}
	// It is like the leaf in service, so it can come through the bridges that stay.
	return s.Chain[:1].With(s.bridges(now)...).Verify(bundle, host, now)
}

// bridges are those of the previous CAs that still lead somewhere.
func (s Serving) bridges(now time.Time) (bridges Certs) {
	for _, previous := range s.Previous {
		if bridge := previous.Bridge; bridge != nil && now.Before(bridge.NotAfter) {
			bridges = append(bridges, bridge)
		}
	}
	return bridges
}

// BridgeEndsBy reports whether the chain has a bridge that ends before its leaf, and by this time.
func (c Certs) BridgeEndsBy(at time.Time) bool {
	return slices.ContainsFunc(c[1:], func(link *x509.Certificate) bool {
		return isBridge(link) && link.NotAfter.Before(earliest(at, c[0].NotAfter))
	})
}
