package engine

import (
	"slices"
	"strconv"
	"testing"
	"time"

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

// The time for each entry must not grow with their number. A chart has just emptied them all.
func BenchmarkRepairOfManyEntries(b *testing.B) {
	for _, entries := range []int{100, 1000} {
		b.Run(strconv.Itoa(entries), func(b *testing.B) {
			m := newMemoryCluster()
			holder := m.holders[callerRef]
			holder.Slots = slices.Repeat(holder.Slots, entries)
			names := make([]string, entries)
			for i := range holder.Slots {
				names[i] = "entry-" + strconv.Itoa(i)
				holder.Slots[i].Name = names[i]
			}
			m.touch(&holder.Meta, "helm", names)
			spec := BundleSpec{Certs: pki.Certs{testCA(epoch).Cert}, Targets: []Target{{Kind: validating, Name: callerRef.Name}}}
			for b.Loop() {
				m.holders[callerRef] = holder
				prior, _, err := m.engine().RefreshBundle(b.Context(), m, Bundle{Spec: spec})
				must(0, err)
				_, _, err = m.engine().ApplyBundle(b.Context(), prior, spec, time.Minute)
				must(0, err)
			}
		})
	}
}
