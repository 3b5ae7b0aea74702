package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Issued is a leaf that an external issuer has signed. The zero value stands for one that is not known yet.
type Issued struct {
	// Pair has the leaf and then its intermediates, without the root. Its key is empty until it has been found.
	Pair
	// CA is what callers are to trust.
	CA *x509.Certificate
}

// ParseIssuedChain reads a leaf and any of its issuers, in any order. It puts the leaf first.
func ParseIssuedChain(text string) (Certs, error) {
	certs, err := ParseIssuers(text)
	if err != nil || len(certs) == 1 {
		// A single self-signed leaf often says that it is a CA.
		return certs, err
	}
	leaves := slices.DeleteFunc(slices.Clone(certs), func(cert *x509.Certificate) bool { return cert.IsCA })
	if len(leaves) == 0 {
		return nil, fmt.Errorf("it holds only CAs (%s); give the serving certificate, and any chain", certs)
	}
	if len(leaves) > 1 {
		return nil, fmt.Errorf("it holds %d serving certificates (%s); give one, and any chain", len(leaves), leaves)
	}
	return leaves.With(certs...), nil
}

// ParseIssuers reads certificates that may belong to a chain.
func ParseIssuers(text string) (Certs, error) {
	certs, err := ParseCerts(text)
	if len(certs) > maxChain {
		return nil, fmt.Errorf("it holds %d certificates, over the limit of %d; give only the certificate's own chain",
			len(certs), maxChain)
	}
	return certs, err
}

// ParseServingKey reads a leaf's private key. It returns clean PEM, in the format that the key came in.
func ParseServingKey(text string) (string, error) {
	key, err := ParseKey(text)
	if key != nil && err != nil {
		return "", fmt.Errorf("the key is RSA with fewer than %d bits; get a certificate for a new key", minRSABits)
	}
	if err != nil {
		return "", err
	}
	return KeyFor(key.Public(), []byte(CleanPEM(text))), nil
}

// NewIssued puts a chain in order, and picks its CA among cas. Neither may be empty. Trusting the highest of
// the chain's issuers is the same as trusting them all, so that is the CA, and the lower ones are served.
// If cas has no issuer of the chain, [Issued.Check] says so.
func NewIssued(chain, cas Certs) Issued {
	leaf := chain[0]
	var ca *x509.Certificate
	for _, issuer := range ancestry(leaf, chain.With(cas...)).Among(cas) {
		// A cross-signature may lead on to an older root, which must not cut the leaf short.
		if ca == nil || !issuer.NotAfter.Before(earliest(leaf.NotAfter, ca.NotAfter)) {
			ca = issuer
		}
	}
	if ca == nil {
		ca = cas[0]
	}
	above := ancestry(ca, cas)
	served := ancestry(leaf, chain.With(cas.Without(above)...))
	served = served[:1].With(slices.DeleteFunc(slices.Clone(served), isRoot)...)
	return Issued{Pair: Pair{Chain: served, CertPEM: served.PEM()}, CA: ca}
}

// ancestry is a certificate followed by those of pool that it descends from, nearest first.
func ancestry(cert *x509.Certificate, pool Certs) Certs {
	line := Certs{cert}
	for i := 0; i < len(line); i++ {
		for _, issuer := range pool {
			if issuedBy(line[i], issuer) {
				line = line.With(issuer)
			}
		}
	}
	return line
}

func isRoot(cert *x509.Certificate) bool { return issuedBy(cert, cert) }

// Known reports whether there is a certificate to look at.
func (i Issued) Known() bool { return len(i.Chain) > 0 }

// The faults that [Issued.Check] finds. Each error wraps one of these.
var (
	ErrOtherKey     = errors.New("the certificate is for another key")
	ErrOtherNames   = errors.New("the certificate is for other names")
	ErrExpired      = errors.New("the certificate expired")
	ErrNotYetValid  = errors.New("the certificate is not valid yet")
	ErrNoServerAuth = errors.New("the certificate lacks the extended key usage serverAuth")
	ErrOtherCA      = errors.New("the certificate does not verify under ca_pem")
)

// Check says why the certificate cannot serve these names now. It checks the key only if there is one.
func (i Issued) Check(names Names, now time.Time) error {
	leaf, host := i.Chain[0], names.HostFor(i.Chain)
	lacking := names.Lacking(leaf)
	if !i.Chain.IsFor(host) {
		lacking = append([]string{host}, lacking...)
	}
	serves := slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth) ||
		slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny)
	switch {
	case i.KeyPEM != "" && KeyFor(leaf.PublicKey, []byte(i.KeyPEM)) == "":
		return fmt.Errorf("%w than private_key_pem; give the key that belongs to %s", ErrOtherKey, Describe(leaf))
	case len(lacking) > 0:
		return fmt.Errorf("%w: it has %s, and lacks %s; ask for those, and check that the issuer keeps them",
			ErrOtherNames, NamesOf(leaf), listed(lacking))
	case !now.Before(leaf.NotAfter):
		return fmt.Errorf("%w at %s; get a new one, for example by changing the request's rotation_triggers",
			ErrExpired, Timestamp(leaf.NotAfter))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("%w: it starts at %s, and the time is %s; wait until then, or check the clocks",
			ErrNotYetValid, Timestamp(leaf.NotBefore), Timestamp(now))
	case !serves:
		return fmt.Errorf("%w; have the issuer sign it for a TLS server", ErrNoServerAuth)
	case !i.Chain.LeadsTo(Certs{i.CA}):
		return fmt.Errorf("%w: its chain ends at the issuer '%s', which ca_pem lacks; give that CA in ca_pem, "+
			"or add the missing intermediates to cert_pem", ErrOtherCA, nameOf(i.Chain[len(i.Chain)-1].Issuer))
	case i.Chain.handshakeBytes() > maxHandshakeBytes:
		return fmt.Errorf("the chain takes %d bytes, and a TLS handshake holds 256 KiB; give a shorter one",
			i.Chain.handshakeBytes())
	}
	if err := i.Chain.Verify(Certs{i.CA}, host, now); err != nil {
		return fmt.Errorf("%w (%w); check the dates and constraints of %s and of any intermediates",
			ErrOtherCA, err, Describe(i.CA))
	}
	return nil
}

// accept puts a given pair in service.
func (s Serving) accept(want Request, now time.Time) Serving {
	sameChain := s.Chain.Equal(want.Given.Chain)
	s = s.serve(want.Given.Pair, want, now)
	s.End = s.Chain.EndUnder(Certs{s.CA.Cert}, "", now)
	if sameChain {
		// No write of the pair will follow, and the previous CAs' overlap has to start.
		return s.Entered(s.Since, false)
	}
	return s
}

// Term is when an issuer's certificate starts and ends.
type Term struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// Lifetime is what the issuer granted. It leaves out the seconds, or the hour, by which an issuer sets the start back.
func (t Term) Lifetime() time.Duration {
	span := t.End.Sub(t.Start)
	switch {
	case span >= day && span%day <= time.Hour:
		return span.Truncate(day)
	case span >= time.Hour:
		return span.Truncate(time.Minute)
	}
	return span
}

// Outlasts reports whether the certificate lasts longer than a renew_before, which may be nil.
func (t Term) Outlasts(renewBefore *time.Duration) bool {
	return renewBefore == nil || *renewBefore < t.Lifetime()
}

// RenewAt is when the certificate is due.
// A renewBefore that would make every new one due at once counts as half its life.
func (t Term) RenewAt(renewBefore *time.Duration) time.Time {
	if !t.Outlasts(renewBefore) {
		renewBefore = new(t.Lifetime() / 2)
	}
	return Lifetime{RenewBefore: renewBefore}.RenewAt(t.Start, t.End)
}
