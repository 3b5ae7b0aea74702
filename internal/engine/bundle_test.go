package engine

import (
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

func TestAWriteThatAddsACARemovesNone(t *testing.T) {
	type certs = pki.Certs
	a, b, x := testCA(epoch).Cert, testCA(epoch).Cert, testCA(epoch).Cert
	expired := must(pki.NewCA("old", pki.ECDSAP256, day, epoch.Add(-2*day))).Cert
	const junk = "-----BEGIN CERTIFICATE-----\nAQ==\n-----END CERTIFICATE-----\n"
	var sawNothing BundleObservation
	sawX := BundleObservation{Extra: []string{pki.Fingerprint(x)}}
	for name, c := range map[string]struct {
		live        string
		prior, want certs
		exclusive   bool
		seen        BundleObservation
		kept        certs
		write       bool
	}{
		"another order and text": {"# ours\n" + certs{b, a, b}.PEM(), certs{a, b}, certs{a, b}, false, sawNothing, nil, false},
		"adding keeps":           {certs{x}.PEM(), certs{a}, certs{a}, false, sawX, certs{x}, true},
		"unless it is exclusive": {certs{x}.PEM(), certs{a}, certs{a}, true, sawX, nil, true},
		"the next one removes":   {certs{a, x}.PEM(), certs{a}, certs{a}, false, sawX, nil, true},
		"but not what is new":    {certs{a, x}.PEM(), certs{a}, certs{a}, false, sawNothing, certs{x}, false},
		"nor on create":          {certs{a, x}.PEM(), nil, certs{a}, false, sawNothing, certs{x}, false},
		"nor after another adds": {certs{b, a, x}.PEM(), certs{a}, certs{b, a}, false, sawX, certs{x}, false},
		"a retired CA goes":      {certs{b, a}.PEM(), certs{b, a}, certs{b}, false, sawNothing, nil, true},
		"an expired one at once": {certs{expired}.PEM(), nil, certs{a}, false, sawNothing, nil, true},
		"and junk":               {certs{a}.PEM() + junk, nil, certs{a}, false, sawNothing, nil, true},
	} {
		d := pki.Compare([]byte(c.live), c.want)
		allowed := decideRemoval(c.prior, BundleSpec{Certs: c.want, Exclusive: c.exclusive}, c.seen, len(d.Missing) > 0)
		if kept, write := decideEntry(d, allowed, epoch); !kept.Equal(c.kept) || write != c.write {
			t.Errorf("%s: kept %s, write %t", name, kept, write)
		}
	}
}
