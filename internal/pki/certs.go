package pki

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

const certLabel = "CERTIFICATE"

// Certs is a chain or a bundle. Its members are compared by DER.
type Certs []*x509.Certificate

// ParseCerts reads certificates from a user's input, in order and without duplicates.
func ParseCerts(text string) (Certs, error) {
	blocks, err := decodeInput(text)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(blocks, isKey) {
		return nil, errors.New("it holds a private key, and this value is published; remove the key and give " +
			"certificates only")
	}
	var certs Certs
	for i, block := range blocks {
		cert, err := parseBlock(block)
		if err != nil {
			return nil, explainBlock(i+1, block, err)
		}
		certs = append(certs, cert)
	}
	return Certs{}.With(certs...), nil
}

// LoadCerts reads a live field as a server would, with none of the leniency
// of ParseCerts. junk reports content that is no certificate.
func LoadCerts(data []byte) (certs Certs, junk bool) {
	return loadBlocks(data, func(block pem.Block) *x509.Certificate {
		cert, _ := parseBlock(block)
		return cert
	})
}

// loadBlocks takes for junk each block for which read returns nil.
func loadBlocks(data []byte, read func(pem.Block) *x509.Certificate) (certs Certs, junk bool) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		cert := read(*block)
		if cert == nil {
			junk = true
			continue
		}
		certs = append(certs, cert)
	}
	return certs, junk || len(certs) == 0 && len(data) > 0
}

// PEM encodes the certificates in order.
func (c Certs) PEM() string {
	var out strings.Builder
	for _, cert := range c {
		if bytes.HasPrefix(cert.Raw, []byte("-----")) {
			// See standIn.
			out.Write(cert.Raw)
			continue
		}
		out.Write(pem.EncodeToMemory(&pem.Block{Type: certLabel, Bytes: cert.Raw}))
	}
	return out.String()
}

// Has reports whether cert is a member. For many, use [Certs.Without].
func (c Certs) Has(cert *x509.Certificate) bool { return slices.ContainsFunc(c, cert.Equal) }

// With returns c followed by those of more that it lacks.
func (c Certs) With(more ...*x509.Certificate) Certs {
	out, held := slices.Clip(c), c.set()
	for _, cert := range more {
		if !held[string(cert.Raw)] {
			out, held[string(cert.Raw)] = append(out, cert), true
		}
	}
	return out
}

// Without returns the members that are not in other.
func (c Certs) Without(other Certs) Certs {
	held := other.set()
	return slices.DeleteFunc(slices.Clone(c), func(cert *x509.Certificate) bool { return held[string(cert.Raw)] })
}

// Among returns the members that are also in other.
func (c Certs) Among(other Certs) Certs { return c.Without(c.Without(other)) }

// set has the members' DER.
func (c Certs) set() map[string]bool {
	held := make(map[string]bool, len(c))
	for _, cert := range c {
		held[string(cert.Raw)] = true
	}
	return held
}

// Equal reports whether both hold the same certificates in the same order.
func (c Certs) Equal(other Certs) bool { return slices.EqualFunc(c, other, (*x509.Certificate).Equal) }

// Fingerprints lists the members' fingerprints in order.
func (c Certs) Fingerprints() []string {
	prints := make([]string, len(c))
	for i, cert := range c {
		prints[i] = Fingerprint(cert)
	}
	return prints
}

// Digest identifies the set, whatever its order.
func (c Certs) Digest() string {
	prints := c.Fingerprints()
	slices.Sort(prints)
	sum := sha256.Sum256([]byte(strings.Join(prints, "")))
	return hex.EncodeToString(sum[:])
}

// String names the members for people.
func (c Certs) String() string {
	names := make([]string, len(c))
	for i, cert := range c {
		names[i] = Describe(cert)
	}
	return listed(names)
}

// listed joins items for people, who do not read a long list to its end.
func listed(items []string) string {
	const most = 12
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// IsFor reports whether the chain's leaf has this name or address.
func (c Certs) IsFor(host string) bool { return len(c) > 0 && c[0].VerifyHostname(host) == nil }

// Verify checks the chain c, leaf first, as a TLS client that trusts bundle
// and dials host would. An empty host checks no name.
func (c Certs) Verify(bundle Certs, host string, at time.Time) error {
	_, err := c.paths(bundle, host, at)
	return err
}

func (c Certs) paths(bundle Certs, host string, at time.Time) ([][]*x509.Certificate, error) {
	if len(c) == 0 {
		return nil, errors.New("there is no certificate")
	}
	return c[0].Verify(x509.VerifyOptions{DNSName: host, Roots: bundle.pool(), Intermediates: c[1:].pool(),
		CurrentTime: at})
}

// Anchors returns the members of bundle that each verify the chain c alone.
func (c Certs) Anchors(bundle Certs, host string, at time.Time) Certs {
	return slices.DeleteFunc(slices.Clone(bundle), func(ca *x509.Certificate) bool {
		return c.Verify(Certs{ca}, host, at) != nil
	})
}

// LeadsTo reports whether one of these CAs is in the chain c or has signed a member of it, whatever their dates.
func (c Certs) LeadsTo(cas Certs) bool {
	return slices.ContainsFunc(c, func(cert *x509.Certificate) bool {
		return slices.ContainsFunc(cas, func(ca *x509.Certificate) bool { return cert.Equal(ca) || issuedBy(cert, ca) })
	})
}

// LastEnd is when the last member expires. It is zero if there is none.
func (c Certs) LastEnd() (end time.Time) {
	for _, cert := range c {
		end = latest(end, cert.NotAfter)
	}
	return end
}

func (c Certs) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range c {
		pool.AddCert(cert)
	}
	return pool
}

// Fingerprint is the SHA-256 of a certificate's DER, in hex.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// Describe names a certificate for people. Subjects repeat, so it adds the fingerprint's start.
func Describe(cert *x509.Certificate) string {
	subject := cert.Subject
	if names := namesIn(cert); nameOf(subject) == "" && len(names) > 0 {
		// Some issuers, such as cert-manager, leave the subject empty.
		subject.CommonName = names[0]
	}
	return fmt.Sprintf("'%s' (%s)", nameOf(subject), Fingerprint(cert)[:shortDigits])
}

func nameOf(subject pkix.Name) string {
	return fmt.Sprintf("%.*s", 2*MaxCommonName, cmp.Or(subject.CommonName, subject.String()))
}

// ParseChain reads the DER certificates of a TLS handshake, up to the first that does not parse.
func ParseChain(ders [][]byte) (chain Certs) {
	for _, der := range ders {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			break
		}
		chain = append(chain, cert)
	}
	return chain
}

// SameLeaf reports whether two chains start with one certificate.
func (c Certs) SameLeaf(other Certs) bool {
	return len(c) > 0 && len(other) > 0 && c[0].Equal(other[0])
}

// Covers reports whether the chain's leaf has every name and address of other's.
func (c Certs) Covers(other Certs) bool {
	for _, name := range other[0].DNSNames {
		if !slices.Contains(c[0].DNSNames, name) && !c.IsFor(name) {
			return false
		}
	}
	return !slices.ContainsFunc(other[0].IPAddresses, func(ip net.IP) bool { return !c.IsFor(ip.String()) })
}

// EndUnder is the last moment at which the chain verifies under bundle, or else the leaf's own end.
func (c Certs) EndUnder(bundle Certs, host string, now time.Time) time.Time {
	paths, err := c.paths(bundle, host, now)
	if err != nil {
		return c[0].NotAfter
	}
	var best time.Time
	for _, path := range paths {
		end := c[0].NotAfter
		for _, cert := range path {
			end = earliest(end, cert.NotAfter)
		}
		best = latest(best, end)
	}
	return best
}
