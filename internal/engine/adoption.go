package engine

import (
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Takeover is what a certificate does with a Secret that it has not written before.
type Takeover int

const (
	// Fill writes a new pair.
	Fill Takeover = iota
	// Adopt keeps the Secret's pair in service.
	Adopt
	// Inherit takes over from an instance that this one replaces.
	Inherit
	// Refuse writes nothing.
	Refuse
)

// DecideTakeover is the adoption table: the first row that fits decides. live is nil if there is no Secret.
func DecideTakeover(want CertificateSpec, live *kube.Secret, now time.Time) (Takeover, Finding) {
	found, host := want.Keys.found(live), want.Names.Host()
	chain := found.Chain()
	cas, _ := pki.LoadCerts(found.CA)
	forOthers := len(chain) > 0 && !chain.IsFor(host)
	for _, row := range []struct {
		fits   bool
		action Takeover
		reason Code
	}{
		{live == nil, Fill, SecretIsNew},
		{want.Existing == ExistingFail, Refuse, SecretExists},
		{markOn(live) != "" && cas.Has(want.CA.Cert) && !forOthers, Inherit, SecretInherited},
		{want.Existing == ExistingReplace, Fill, SecretReplaced},
		{forOthers, Refuse, SecretForOthers},
		{found.Usable(host, now), Adopt, SecretHasPair},
	} {
		if row.fits {
			return row.action, Finding{Code: row.reason, Object: want.Secret, Host: host, Certs: chain}
		}
	}
	return Fill, Finding{Code: SecretHasNothing, Object: want.Secret}
}

// certManagerClaim is a warning if cert-manager would overwrite the Secret, which may be nil.
func certManagerClaim(ref kube.Ref, live *kube.Secret) Finding {
	const annotation = "cert-manager.io/certificate-name"
	if live == nil || live.Annotations[annotation] == "" {
		return Finding{}
	}
	return Finding{Code: CertManagerOwns, Object: ref, Entry: annotation, Names: []string{live.Annotations[annotation]}}
}
