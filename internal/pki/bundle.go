package pki

// Difference is how a live bundle departs from the wanted one. Order and text do not count.
type Difference struct {
	Missing, Extra Certs
	Junk           bool
}

// Compare reads a live bundle and holds it against want.
func Compare(live []byte, want Certs) Difference {
	certs, junk := LoadCerts(live)
	return Difference{Missing: want.Without(certs), Extra: Certs{}.With(certs.Without(want)...), Junk: junk}
}
