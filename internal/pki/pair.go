package pki

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"
	"time"
	"unicode/utf8"
)

// ErrNoPair stands for every failure to load a pair.
// crypto/tls names the PEM blocks it skipped, so its own error is not passed on.
var ErrNoPair = errors.New("the certificate and key are missing, unreadable or do not match")

// Pair is a chain and its key as a Secret holds them.
type Pair struct {
	// Chain starts with the leaf.
	Chain   Certs
	CertPEM string
	// KeyPEM is empty while the key is only in a Secret, or lost.
	KeyPEM string
}

// LoadPair reads a Secret's pair as a server would.
func LoadPair(certPEM, keyPEM []byte) (Pair, error) {
	loaded, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return Pair{}, ErrNoPair
	}
	chain, junk := LoadCerts(certPEM)
	if len(chain) == 0 || !chain[0].Equal(loaded.Leaf) {
		return Pair{}, ErrNoPair
	}
	pair := Pair{Chain: chain, CertPEM: string(certPEM), KeyPEM: string(keyPEM)}
	// CertPEM is shown in plans, and what stands beside the chain may be the key.
	if junk || !utf8.Valid(certPEM) || !onlyCerts(pair.CertPEM) {
		pair.CertPEM = chain.PEM()
	}
	if !utf8.Valid(keyPEM) {
		pair.KeyPEM = CleanPEM(pair.KeyPEM)
	}
	return pair, nil
}

// HasPrivateKey reports whether a text has a PEM private key of any kind, readable or not.
func HasPrivateKey(text []byte) bool { return bytes.Contains(text, []byte("PRIVATE KEY-----")) }

func onlyCerts(text string) bool {
	_, err := ParseCerts(text)
	return err == nil
}

// KeylessPair is a pair of which only the chain is at hand.
func KeylessPair(certPEM string) (Pair, error) {
	chain, _ := LoadCerts([]byte(certPEM))
	if len(chain) == 0 {
		return Pair{}, ErrNoPair
	}
	return Pair{Chain: chain, CertPEM: certPEM}, nil
}

// WithKeyFrom gives the pair the first key in these texts that fits its leaf, if one does.
func (p Pair) WithKeyFrom(texts ...[]byte) Pair {
	if p.KeyPEM == "" && len(p.Chain) > 0 {
		p.KeyPEM = KeyFor(p.Chain[0].PublicKey, texts...)
	}
	return p
}

// KeyFor returns the first private key in these texts that belongs to a public key, or "".
func KeyFor(public crypto.PublicKey, texts ...[]byte) string {
	for _, text := range KeysIn(texts...) {
		block, _ := pem.Decode([]byte(text))
		if key := parseKeyDER(block.Bytes); key != nil && samePublicKey(key.Public(), public) {
			return text
		}
	}
	return ""
}

// KeysIn returns each private key in these texts as PEM of its own.
func KeysIn(texts ...[]byte) (keys []string) {
	for _, text := range texts {
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if isKey(*block) {
				keys = append(keys, string(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})))
			}
		}
	}
	return keys
}

// WithKeyFrom gives the CA the first key in these texts that fits it, unless it has one.
func (ca CA) WithKeyFrom(texts ...[]byte) CA {
	block, _ := pem.Decode([]byte(Pair{Chain: Certs{ca.Cert}}.WithKeyFrom(texts...).KeyPEM))
	if block != nil && ca.Key == nil {
		ca.Key = parseKeyDER(block.Bytes)
	}
	return ca
}

// IssuedAt is when one of our own certificates was made.
func IssuedAt(cert *x509.Certificate) time.Time { return cert.NotBefore.Add(backdate) }

// IsBackdatedFor reports whether a certificate that is issued now is valid at once for a verifier whose clock shows at.
func IsBackdatedFor(now, at time.Time) bool { return !now.Add(-backdate).After(at) }

// Fingerprint is the leaf's.
func (p Pair) Fingerprint() string { return Fingerprint(p.Chain[0]) }

// Combined is the key and then the chain, as one PEM text.
func (p Pair) Combined() string { return strings.TrimRight(p.KeyPEM, "\r\n") + "\n" + p.CertPEM }
