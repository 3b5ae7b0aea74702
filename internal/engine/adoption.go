package engine

import (
	"maps"
	"slices"
	"strings"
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
	found := want.Keys.found(live)
	chain := found.Chain()
	host := want.Names.HostFor(chain)
	cas, _ := pki.LoadCerts(found.CA)
	forOthers := len(chain) > 0 && !chain.IsFor(host)
	usable := found.Usable(host, now)
	elsewhere := Keys{}
	if !usable {
		elsewhere = findPair(live, host, now)
	}
	// If the leaf that goes with the mark is only under other keys, another certificate uses the Secret.
	sharing := markOn(live) != "" && markedKey(live) != "" && !isMarked(live, chain)
	for _, row := range []struct {
		fits   bool
		action Takeover
		reason Code
	}{
		{live == nil, Fill, SecretIsNew},
		{want.Existing == ExistingFail, Refuse, SecretExists},
		{markOn(live) != "" && cas.Has(want.CA.Cert) && !forOthers && !sharing, Inherit, SecretInherited},
		{want.Existing == ExistingReplace, Fill, SecretReplaced},
		{forOthers, Refuse, SecretForOthers},
		{elsewhere != Keys{}, Refuse, PairUnderOtherKeys},
		{sharing, Refuse, SecretOfAnother},
		{usable, Adopt, SecretHasPair},
	} {
		if row.fits {
			return row.action, Finding{Code: row.reason, Object: want.Secret, Host: host, Certs: chain, Names: []string{elsewhere.Cert, elsewhere.Key, elsewhere.CA}}
		}
	}
	return Fill, Finding{Code: SecretHasNothing, Object: want.Secret}
}

// keysOf lists a Secret's keys, tls.crt first. The Secret may be nil.
func keysOf(live *kube.Secret) []string {
	if live == nil {
		return nil
	}
	keys := slices.Sorted(maps.Keys(live.Data))
	if i := slices.Index(keys, DefaultKeys.Cert); i > 0 {
		keys[0], keys[i] = keys[i], keys[0]
	}
	return keys
}

func chainAt(live *kube.Secret, key string) pki.Certs { return pki.Found{Cert: live.Data[key]}.Chain() }

// markedKey is the key of the leaf that the Secret's revision annotation is for, or "".
func markedKey(live *kube.Secret) string {
	for _, key := range keysOf(live) {
		if isMarked(live, chainAt(live, key)) {
			return key
		}
	}
	return ""
}

func isMarked(live *kube.Secret, chain pki.Certs) bool {
	return len(chain) > 0 && pki.Revision(live.Annotations[kube.RevisionAnnotation]).IsFor(pki.Fingerprint(chain[0]))
}

func isPrivateKey(text string) bool { return strings.Contains(text, "PRIVATE KEY-----") }

func holdsKey(live *kube.Secret, key string) bool { return isPrivateKey(string(live.Data[key])) }

// findPair returns the keys under which a Secret holds a usable pair for host, or none.
// CA is the default unless another key verifies the pair.
func findPair(live *kube.Secret, host string, now time.Time) Keys {
	keys := keysOf(live)
	private := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !holdsKey(live, key) })
	for _, cert := range keys {
		chain := chainAt(live, cert)
		if !chain.IsFor(host) || slices.Contains(private, cert) {
			continue
		}
		key := slices.IndexFunc(private, func(key string) bool { return pki.Found{Cert: live.Data[cert], Key: live.Data[key]}.Usable(host, now) })
		if key < 0 {
			continue
		}
		pair := Keys{Cert: cert, Key: private[key], CA: DefaultKeys.CA}
		verifies := func(key string) bool {
			return key != cert && !holdsKey(live, key) && chain.Verify(chainAt(live, key), host, now) == nil
		}
		if ca := slices.IndexFunc(keys, verifies); ca >= 0 && !verifies(pair.CA) {
			pair.CA = keys[ca]
		}
		return pair
	}
	return Keys{}
}

// adoptionWarnings tells of what else has a hand in a Secret whose pair is adopted, and of what will differ at renewal.
func adoptionWarnings(want CertificateSpec, adopted pki.Serving, live *kube.Secret) (warnings []Finding) {
	const caKey = "ca.key"
	dropped, algorithm := adopted.DroppedNames(want.Request), pki.AlgorithmOf(adopted.Chain[0])
	for _, owner := range live.OwnerReferences {
		warnings = append(warnings, Finding{Code: SecretHasOwner, Object: want.Secret, Other: kube.Ref{Kind: owner.Kind, Name: owner.Name}})
	}
	leaf := want.Keys.found(live).Chain()
	copies := slices.DeleteFunc(keysOf(live), func(key string) bool {
		return slices.Contains(want.Keys.all(), key) || !chainAt(live, key).SameLeaf(leaf)
	})
	return append(warnings,
		findingIf(len(dropped) > 0, Finding{Code: RenewalDropsNames, Object: want.Secret, Names: dropped}),
		findingIf(algorithm != want.Algorithm, Finding{Code: RenewalChangesKey, Object: want.Secret, Names: []string{string(algorithm), string(want.Algorithm)}}),
		findingIf(len(live.Data[caKey]) > 0, Finding{Code: SecretHasCAKey, Object: want.Secret, Entry: caKey}),
		findingIf(len(copies) > 0, Finding{Code: SecretHasCopy, Object: want.Secret, Names: copies}))
}

// certManagerClaim is a warning if cert-manager would overwrite the Secret, which may be nil.
func certManagerClaim(ref kube.Ref, live *kube.Secret) Finding {
	const annotation = "cert-manager.io/certificate-name"
	if live == nil || live.Annotations[annotation] == "" {
		return Finding{}
	}
	return Finding{Code: CertManagerOwns, Object: ref, Entry: annotation, Names: []string{live.Annotations[annotation]}}
}
