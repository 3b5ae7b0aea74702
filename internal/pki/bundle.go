package pki

import (
	"crypto/x509"
	"encoding/pem"
)

// Difference is how a live bundle departs from the wanted one. Order and text do not count.
type Difference struct {
	// Extra also has stand-ins for the CAs that Go does not read. [Certs.PEM] writes those back as they were.
	Missing, Extra Certs
	Junk           bool
}

// Compare reads a live bundle and holds it against want.
func Compare(live []byte, want Certs) Difference {
	certs, junk := loadBlocks(live, func(block pem.Block) *x509.Certificate {
		if cert, err := parseBlock(block); err == nil {
			return cert
		}
		return standIn(block)
	})
	return Difference{Missing: want.Without(certs), Extra: Certs{}.With(certs.Without(want)...), Junk: junk}
}
