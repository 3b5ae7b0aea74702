package pki

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

const (
	// maxHandshakeBytes is the largest certificate message that Go's TLS client, and so the API server, reads.
	maxHandshakeBytes = 256 << 10
	// MaxNameBytes limits [Names.Bytes]. A chain holds each name once in the leaf and twice in each
	// of MaxPrevious bridges, which leaves 40 KiB of a handshake for keys, signatures and intermediates.
	MaxNameBytes = 24 << 10
	// maxComparisons is how often an older Go holds a leaf's names against one CA's constraints,
	// before it refuses the chain.
	maxComparisons = 250_000
)

// Bytes is about the room that the names take, each time that a chain repeats them.
func (n Names) Bytes() int {
	const aroundName, address = 5, 20
	total := address * len(sortedSet(n.IPs))
	for _, name := range n.allDNS() {
		total += len(name) + aroundName
	}
	return total
}

// bridgeable reports whether every API server can check a leaf against a bridge that permits and
// excludes each of these names.
func (n Names) bridgeable() bool {
	names, addresses := len(n.allDNS()), len(n.IPs)
	return 2*names*names+addresses*addresses <= maxComparisons
}

// handshakeBytes is the size of the chain's message in TLS 1.3, which is a little more than in 1.2.
func (c Certs) handshakeBytes() int {
	const aroundChain, aroundCert = 4, 5
	total := aroundChain
	for _, cert := range c {
		total += len(cert.Raw) + aroundCert
	}
	return total
}

// chainFor puts the bridges and intermediates behind a leaf. Bridges that a handshake has no room for
// leave, oldest first: they may be for more names than are allowed now, and must not block the repair.
func (s Serving) chainFor(leaf *x509.Certificate, want Request, now time.Time) (Serving, Certs, error) {
	s.Previous = slices.Clone(s.Previous)
	for i := len(s.Previous); ; i-- {
		chain := Certs{leaf}.With(s.bridges(now)...).With(want.CA.intermediates()...)
		if want.NoBridge {
			chain = chain[:1]
		}
		if chain.handshakeBytes() <= maxHandshakeBytes {
			return s, chain, nil
		}
		if i == 0 {
			return s, nil, fmt.Errorf("the chain would take %d bytes, %d of them for the certificate, and a TLS handshake "+
				"holds 256 KiB; use fewer names, other_services among them, or a CA with smaller intermediates",
				chain.handshakeBytes(),
				len(leaf.Raw))
		}
		s.Previous[i-1].Bridge = nil
	}
}
