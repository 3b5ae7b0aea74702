package engine

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// removal says which extra CAs one update of a bundle may take out.
type removal struct {
	// all is set for an exclusive bundle.
	all          bool
	fingerprints []string
	// retired holds those that left the configuration, whose certificate has judged its pods by age already.
	retired pki.Certs
}

// decideRemoval returns what an update from prior to want may remove. An apply
// that adds a CA removes none, since pods may still serve under a CA that only
// the live bundle knows. That is so even if another resource did the adding,
// which is why the refresh's view counts as well as the present one.
func decideRemoval(prior pki.Certs, want BundleSpec, seen BundleObservation, lackingNow bool) removal {
	if lackingNow || seen.Lacking || len(want.Certs.Without(prior)) > 0 {
		return removal{all: want.Exclusive}
	}
	retired := prior.Without(want.Certs)
	return removal{want.Exclusive, append(retired.Fingerprints(), seen.Extra...), retired}
}

// decideEntry returns the extra CAs that stay in one entry after the wanted ones,
// and whether that takes a write. Junk and expired CAs never stay.
func decideEntry(d pki.Difference, r removal, now time.Time) (kept pki.Certs, write bool) {
	removable := setOf(r.fingerprints)
	kept = slices.DeleteFunc(slices.Clone(d.Extra), func(ca *x509.Certificate) bool {
		return r.all || now.After(ca.NotAfter) || len(d.Missing) == 0 && removable[pki.Fingerprint(ca)]
	})
	return kept, d.Junk || len(d.Missing) > 0 || len(kept) < len(d.Extra)
}

// sparing takes these CAs out of what may be removed.
func (r removal) sparing(cas pki.Certs) removal {
	spared := setOf(cas.Fingerprints())
	r.fingerprints = slices.DeleteFunc(slices.Clone(r.fingerprints), func(fingerprint string) bool {
		return spared[fingerprint]
	})
	return r
}

func setOf(fingerprints []string) map[string]bool {
	set := make(map[string]bool, len(fingerprints))
	for _, fingerprint := range fingerprints {
		set[fingerprint] = true
	}
	return set
}
