package engine

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Takeover is what a certificate does with a Secret that it has not written before.
type Takeover int

const (
	// Fill writes a new pair.
	Fill Takeover = iota
	// Adopt keeps the Secret's pair in service.
	Adopt
	// Inherit takes over from a resource that this one replaces.
	Inherit
	// Refuse writes nothing.
	Refuse
)

// DecideTakeover says what becomes of a Secret, and why. The first case that fits decides.
func DecideTakeover(want CertificateSpec, secret webhook.Secret, now time.Time) (Takeover, report.Finding) {
	ref, host := secret.Ref, want.Names.HostFor(secret.Chain)
	forOthers := len(secret.Chain) > 0 && !secret.Chain.IsFor(host)
	usable := secret.Pair.Usable(host, now)
	elsewhere, _ := secret.Find(func(chain pki.Certs) bool { return pki.Pair{Chain: chain}.Usable(host, now) })
	misnamed := !usable && elsewhere.Pair.Chain != nil && !secret.Value(elsewhere.Keys.Cert).HasPrivateKey
	shared := isShared(secret)
	switch {
	case !secret.Exists():
		return Fill, report.SecretIsNew(ref)
	case want.Existing == ExistingFail:
		return Refuse, report.SecretExists(ref)
	case secret.Mark() != "" && want.CA.Cert != nil && secret.CAs.Has(want.CA.Cert) && !forOthers && !shared:
		return Inherit, report.SecretInherited(ref)
	case want.Existing == ExistingReplace:
		return Fill, report.SecretReplaced(ref)
	case forOthers:
		return Refuse, report.SecretForOthers(secret, host)
	case misnamed:
		return Refuse, report.PairUnderOtherKeys(elsewhere, host)
	case shared:
		return Refuse, report.SecretOfAnother(ref)
	case usable:
		return Adopt, report.SecretHasPair(ref, host)
	}
	return Fill, report.SecretHasNothing(ref)
}

// isShared reports whether another certificate keeps its leaf in the Secret, under data keys that are not ours.
func isShared(secret webhook.Secret) bool {
	if secret.Mark() == "" || secret.IsNoted(secret.Chain) {
		return false
	}
	return slices.ContainsFunc(secret.Values, func(value webhook.Value) bool {
		return secret.IsNoted(value.Certs) && !slices.Contains(secret.Keys.All(), value.Key)
	})
}

// takeoverWarnings names the other tools that write a Secret and, if its pair is adopted, what will differ at renewal.
func takeoverWarnings(
	want CertificateSpec, secret webhook.Secret, action Takeover, now time.Time,
) (warnings []report.Finding) {
	if secret.Controller() != webhook.NoController {
		warnings = append(warnings, report.ControllerWrites(secret))
	}
	if action != Adopt {
		return warnings
	}
	for _, owner := range secret.Live.OwnerReferences {
		warnings = append(warnings, report.SecretHasOwner(secret.Ref, kube.Ref{Kind: owner.Kind, Name: owner.Name}))
	}
	var copies []string
	for _, value := range secret.Values {
		if value.Certs.SameLeaf(secret.Chain) && !slices.Contains(secret.Keys.All(), value.Key) {
			copies = append(copies, value.Key)
		}
	}
	if len(copies) > 0 {
		warnings = append(warnings, report.SecretHasCopy(secret.Ref, copies))
	}
	if dropped := unusedCAs(want, secret, now); len(dropped) > 0 {
		warnings = append(warnings, report.AdoptionDropsCAs(secret, dropped))
	}
	if want.Given != nil {
		return warnings
	}
	if dropped := secret.Pair.DroppedNames(want.Request); len(dropped) > 0 {
		warnings = append(warnings, report.RenewalDropsNames(secret.Ref, dropped))
	}
	if algorithm := pki.AlgorithmOf(secret.Chain[0]); want.Algorithm != "" && algorithm != want.Algorithm {
		warnings = append(warnings, report.RenewalChangesKey(secret.Ref, algorithm, want.Algorithm))
	}
	return warnings
}

// unusedCAs lists the CAs in someone else's Secret that adoption does not keep, since its pair does not need them.
func unusedCAs(want CertificateSpec, secret webhook.Secret, now time.Time) (unused pki.Certs) {
	for _, ca := range secret.CAs {
		if secret.Mark() == "" && now.Before(ca.NotAfter) && !ca.Equal(want.CA.Cert) && !secret.Chain.LeadsTo(pki.Certs{ca}) {
			unused = append(unused, ca)
		}
	}
	return unused
}
