package pki

import (
	"crypto/tls"
	"errors"
	"strings"
	"unicode/utf8"
)

// crypto/tls names the PEM blocks it skipped, so its own error is not passed on.
var errNoPair = errors.New("the certificate and key are missing, unreadable or do not match")

// Pair is a chain and its key as a Secret holds them.
type Pair struct {
	// Chain starts with the leaf.
	Chain   Certs
	CertPEM string
	KeyPEM  string
}

// LoadPair reads a Secret's pair as a server would.
func LoadPair(certPEM, keyPEM []byte) (Pair, error) {
	loaded, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return Pair{}, errNoPair
	}
	chain, junk := LoadCerts(certPEM)
	if len(chain) == 0 || !chain[0].Equal(loaded.Leaf) {
		return Pair{}, errNoPair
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

func onlyCerts(text string) bool {
	_, err := ParseCerts(text)
	return err == nil
}

// HeldBy reports whether a Secret's values mean this pair, whatever their text.
func (p Pair) HeldBy(certPEM, keyPEM []byte) bool {
	if string(certPEM) == p.CertPEM && string(keyPEM) == p.KeyPEM {
		return true
	}
	live, err := LoadPair(certPEM, keyPEM)
	return err == nil && live.Chain.Equal(p.Chain)
}

// Fingerprint is the leaf's.
func (p Pair) Fingerprint() string { return Fingerprint(p.Chain[0]) }

// Combined is the key and then the chain, as one PEM text.
func (p Pair) Combined() string { return strings.TrimRight(p.KeyPEM, "\r\n") + "\n" + p.CertPEM }
