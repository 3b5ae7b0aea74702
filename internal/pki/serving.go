package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Request is the certificate that a configuration asks for.
type Request struct {
	CA        CA
	Names     Names
	Algorithm Algorithm
	Lifetime  Lifetime
	Triggers  map[string]string
	// ClientAuth is nil, and Format empty, if the configuration does not say.
	ClientAuth *bool
	Format     KeyFormat
	// NoBridge keeps the chain to one certificate.
	NoBridge bool
	// Given, if set, is the leaf: an external issuer has signed it, and CA has no key.
	Given *Issued
}

// Serving is what one webhook serves, and what its callers must trust.
type Serving struct {
	Pair
	// CA is the configured CA. It has not signed the leaf while that is adopted or staged.
	CA CA
	History
	// lead is the CA that comes first in the bundle. If it is nil, or has left, the configured one does.
	lead *x509.Certificate
}

// History is the part of Serving that its PEM does not show. It is stored as JSON.
type History struct {
	Basis Basis `json:"basis"`
	// Since is when the leaf was issued or adopted.
	Since time.Time `json:"since"`
	// End is when the leaf stops verifying, which for an adopted one may be its CA's end.
	End     time.Time `json:"end"`
	Adopted bool      `json:"adopted,omitempty"`
	// Staged is set while a new leaf waits for callers to trust the CA.
	Staged bool `json:"staged,omitempty"`
	// LastEnd is the latest End of any leaf so far. A pod that was never restarted may serve that leaf.
	LastEnd time.Time `json:"last_end"`
	// Previous holds the CAs that are still trusted, newest first.
	Previous []Previous `json:"previous,omitempty"`
	// Lead counts, from 1, the previous CA that is first in the stored bundle. It is 0 if the configured CA is.
	Lead int `json:"lead,omitempty"`
	// Traits are those of the leaf in service, and Found those of the pair that was adopted.
	Traits Traits `json:"traits,omitzero"`
	Found  Traits `json:"found,omitzero"`
}

// Basis is the request that the leaf answers. A change in it calls for a new leaf.
type Basis struct {
	CA        string        `json:"ca"`
	Names     string        `json:"names"`
	Algorithm Algorithm     `json:"algorithm"`
	Validity  time.Duration `json:"validity"`
	Triggers  string        `json:"triggers"`
}

// Previous is a CA that stays trusted for the sake of pods with an old leaf.
type Previous struct {
	// CA is stored in the bundle, and Bridge, its word for its successor, in the
	// chain at BridgeAt. Terraform writes all of state after each resource, so size is time.
	CA       *x509.Certificate `json:"-"`
	Bridge   *x509.Certificate `json:"-"`
	BridgeAt int               `json:"bridge_at,omitempty"`
	// Until is the end of the leaf that was in service when this CA was replaced.
	Until time.Time `json:"until"`
	// LastEnd is later than Until if an earlier leaf outlives that one.
	LastEnd time.Time `json:"last_end"`
	// Replaced is when that leaf left the Secret. It is zero until then.
	Replaced time.Time `json:"replaced,omitzero"`
}

// Restore puts a Serving together from what state holds.
func Restore(pair Pair, want Request, bundle Certs, history History) (Serving, error) {
	s := Serving{Pair: pair, CA: want.CA, History: history}
	if s.Adopted && s.Found.Namespace+string(s.Found.Format) == "" {
		// The first release did not record traits.
		s.Found = traitsOf(pair, want.Names)
		s.Traits = s.Found
	}
	s.Previous = slices.Clone(s.Previous)
	if len(bundle) != 1+len(s.Previous) {
		return s, fmt.Errorf("the bundle has %d CAs where %d are on record", len(bundle), 1+len(s.Previous))
	}
	if s.Lead < 0 || s.Lead >= len(bundle) {
		return s, fmt.Errorf("the bundle has no CA number %d", s.Lead)
	}
	s.lead = bundle[0]
	bundle = slices.Insert(slices.Clone(bundle[1:]), s.Lead, s.lead)
	for i := range s.Previous {
		previous := &s.Previous[i]
		if previous.CA = bundle[1+i]; 0 < previous.BridgeAt && previous.BridgeAt < len(pair.Chain) {
			previous.Bridge = pair.Chain[previous.BridgeAt]
		}
	}
	return s, nil
}

// Stored is the history that Restore takes.
func (s Serving) Stored() History {
	history := s.History
	history.Previous, history.Lead = slices.Clone(s.Previous), 1+s.indexOf(s.lead)
	for i, previous := range s.Previous {
		history.Previous[i].BridgeAt = max(0, slices.IndexFunc(s.Chain, previous.Bridge.Equal))
	}
	return history
}

// Bundle is the configured CA, then the previous ones, except that the one which verifies the leaf leads.
func (s Serving) Bundle() Certs {
	bundle := Certs{s.CA.Cert}
	if s.indexOf(s.lead) >= 0 {
		bundle = Certs{s.lead}.With(s.CA.Cert)
	}
	for _, previous := range s.Previous {
		bundle = bundle.With(previous.CA)
	}
	return bundle
}

// RenewAt is when the leaf is due. An adopted one is due at its own time or as
// if issued at adoption, whichever is sooner.
func (s Serving) RenewAt(lifetime Lifetime) time.Time {
	if !s.Adopted {
		return lifetime.RenewAt(s.Since, s.End)
	}
	return earliest(lifetime.RenewAt(s.Chain[0].NotBefore, s.End),
		lifetime.RenewAt(s.Since, s.Since.Add(lifetime.Validity)))
}

// EndsWithCA reports whether renewing the leaf would gain no time.
func (s Serving) EndsWithCA() bool {
	return !s.End.Before(s.CA.Cert.NotAfter) && (!s.Adopted || issuedBy(s.Chain[0], s.CA.Cert))
}

// Entered notes that the pair went into the Secret at this time. If it took
// the place of a foreign pair, any earlier leaf may have been loaded until now.
func (s Serving) Entered(at time.Time, overForeign bool) Serving {
	s.Previous = slices.Clone(s.Previous)
	inService := s.Adopted || s.Staged
	for i, previous := range s.Previous {
		if previous.Replaced.IsZero() && !inService || !previous.Replaced.IsZero() && overForeign {
			s.Previous[i].Replaced = at
		}
	}
	return s
}

// Displacing notes the chain that a write is about to overwrite. An apply whose
// state was lost leaves one from our CAs, and pods may serve it to its end.
func (s Serving) Displacing(chain Certs, now time.Time) Serving {
	s.Previous = slices.Clone(s.Previous)
	for _, ca := range chain.Anchors(s.Bundle(), "", now) {
		s.LastEnd = latest(s.LastEnd, chain[0].NotAfter)
		if i := s.indexOf(ca); i >= 0 {
			s.Previous[i].LastEnd = latest(s.Previous[i].LastEnd, chain.EndUnder(Certs{ca}, "", now))
		}
	}
	return s
}

func (s Serving) indexOf(previous *x509.Certificate) int {
	return slices.IndexFunc(s.Previous, func(p Previous) bool { return p.CA.Equal(previous) })
}

// Basis is what a leaf for this request answers. It holds digests, since names can be many and triggers can be secret.
func (r Request) Basis() Basis {
	// The further Services are among the traits, and what the CA forbids comes with the CA.
	r.Names.Others, r.Names.inherited, r.Names.omitted = nil, nil, nil
	var triggers []string
	for _, key := range slices.Sorted(maps.Keys(r.Triggers)) {
		triggers = append(triggers, key, r.Triggers[key])
	}
	return Basis{
		CA:        Fingerprint(r.CA.Cert),
		Names:     digest(r.Names.all()),
		Algorithm: r.Algorithm,
		Validity:  r.Lifetime.Validity,
		Triggers:  digest(triggers),
	}
}

// Digest identifies all that the next leaf is made from.
func (s Serving) Digest(want Request) string {
	return DigestOf(fmt.Sprint(want.Basis(), s.NextTraits(want), want.NoBridge))
}

// DigestOf identifies a text, without showing it.
func DigestOf(text string) string { return digest([]string{text}) }

func digest(items []string) string {
	var text []byte
	for _, item := range items {
		text = fmt.Appendf(text, "%d:%s", len(item), item)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
