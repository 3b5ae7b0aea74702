package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// CASpec is the configuration of a CA.
type CASpec struct {
	CommonName string
	Algorithm  pki.Algorithm
	Lifetime   pki.Lifetime
	Triggers   map[string]string
	// Secret has no name if the CA is kept in state alone.
	Secret              kube.Ref
	Labels, Annotations map[string]string
	// KeyInSecret is set if the key lives only in Secret, and state is to have none.
	KeyInSecret     bool
	CreateNamespace bool
}

// NeedsCluster reports whether the CA is also kept in a Secret.
func (s CASpec) NeedsCluster() bool { return s.Secret.Name != "" }

// leftBehind has a warning if the next configuration no longer keeps this one's Secret.
func (s CASpec) leftBehind(next CASpec) []report.Finding {
	if !s.NeedsCluster() || s.Secret == next.Secret {
		return nil
	}
	return []report.Finding{report.CASecretAbandoned(s.Secret)}
}

// CARecord is what a CA stores beside its attributes.
type CARecord struct {
	Owner Owner `json:"owner"`
	// Issued is an adopted CA's start, for want of anything better.
	Issued time.Time `json:"issued"`
	// SeenAt is the time of the last refresh.
	SeenAt time.Time `json:"seen_at"`
	// KeyLost is set if that did not find the key in the Secret, where alone it lives.
	KeyLost bool `json:"key_lost,omitempty"`
	// Moved is set for a CA that another resource made, until its first update. No configuration has asked for it yet.
	Moved bool `json:"moved,omitempty"`
	// Former holds the fingerprints of this resource's last CAs, newest first. A restore may put one back in the Secret.
	Former []string `json:"former,omitempty"`
}

// CA is one instance of the CA resource.
type CA struct {
	Spec CASpec
	pki.Pair
	Record CARecord
}

// RestoreCA puts a CA together from what state holds.
func RestoreCA(spec CASpec, certPEM, keyPEM string, record []byte) (ca CA, err error) {
	ca.Spec = spec
	if ca.Record, err = caFormat.decode(record); err != nil {
		return ca, err
	}
	if ca.Pair, err = restorePair(certPEM, keyPEM, spec.KeyInSecret); err != nil {
		return ca, err
	}
	if ca.Record.Owner.ID == "" {
		ca.Record.Issued = ca.Chain[0].NotBefore
	}
	return ca, nil
}

// ownerAt is the CA's owner. If its record is gone, as after `terraform taint`, the Secret tells.
func (ca CA) ownerAt(secret webhook.Secret) Owner {
	if ca.Record.Owner.ID == "" {
		return recoveredOwner(secret, ca.Chain)
	}
	return ca.Record.Owner
}

func restorePair(certPEM, keyPEM string, keyless bool) (pki.Pair, error) {
	pair, err := pki.LoadPair([]byte(certPEM), []byte(keyPEM))
	if keyless {
		pair, err = pki.KeylessPair(certPEM)
	}
	if err != nil {
		return pair, damaged(fmt.Errorf("in its own pair, %w", err))
	}
	return pair, nil
}

// MovedCA is a CA that another resource has made. Its first update takes it as it is, whatever the configuration.
func (e Engine) MovedCA(certPEM, keyPEM string) (CA, error) {
	pair, _ := pki.LoadPair([]byte(certPEM), []byte(keyPEM))
	if err := checkCA(pair, e.Clock.Now()); err != nil {
		return CA{}, err
	}
	return CA{Pair: pair, Record: CARecord{Owner: Owner{ID: newID()}, Issued: pair.Chain[0].NotBefore, Moved: true}}, nil
}

// Stored is the record that [RestoreCA] takes.
func (ca CA) Stored() ([]byte, error) { return caFormat.encode(ca.Record) }

// RenewAt is when the CA is due.
func (ca CA) RenewAt() time.Time {
	return ca.Spec.Lifetime.RenewAt(ca.Record.Issued, ca.Chain[0].NotAfter)
}

// DecideCA returns the first reason for a new CA, if there is one. It goes by the time of the last refresh.
func DecideCA(ca CA, want CASpec) report.Reason {
	have, seenAt, cert := ca.Spec, ca.Record.SeenAt, ca.Chain[0]
	ca.Spec = want
	switch {
	case !seenAt.Before(ca.RenewAt()):
		return report.CADue(ca.RenewAt(), cert.NotAfter)
	case !seenAt.IsZero() && seenAt.Before(cert.NotBefore):
		return report.CANotYetValid(cert.NotBefore)
	case ca.Record.KeyLost:
		return report.CAKeyLost(have.Secret)
	case ca.Record.Moved:
	case have.CommonName != want.CommonName:
		return report.NamesChanged
	case have.Algorithm != want.Algorithm:
		return report.AlgorithmChanged
	case have.Lifetime.Validity != want.Lifetime.Validity:
		return report.ValidityChanged
	case !maps.Equal(have.Triggers, want.Triggers):
		return report.TriggersChanged
	}
	return report.Reason{}
}

// RefreshCA looks at the clock, and at the CA's Secret if it has one.
func (e Engine) RefreshCA(ctx context.Context, snap observe.Snapshot, ca CA) (_ CA, out report.Report, err error) {
	now := e.Clock.Now()
	ca.Record.SeenAt = now.UTC()
	switch {
	case !ca.Spec.NeedsCluster():
	case e.Cluster == nil:
		out = clusterUnknown()
	default:
		secret, err := e.Observer(snap).Secret(ctx, ca.Spec.Secret, webhook.DefaultKeys)
		if err != nil {
			return ca, out, err
		}
		ca.Record.Owner = ca.ownerAt(secret)
		_, displaced := ca.displacedFrom(secret, now)
		ca.Record.KeyLost = ca.Spec.KeyInSecret && ca.WithKeyFrom(secret.Texts()...).KeyPEM == "" && !displaced
		out.Pend(ca.drift(secret, now)...)
		if _, expired := previousKeys(secret, now); len(expired) > 0 {
			out.Pend(report.PreviousKeyDue(secret.Ref, expired))
		}
	}
	if why := DecideCA(ca, ca.Spec); why.Given() {
		out.Pend(report.Due(why))
	}
	return ca, out, nil
}

// drift leaves the mark out: workspaces that share a CA through its Secret would take turns at it.
func (ca CA) drift(secret webhook.Secret, now time.Time) []report.Finding {
	refusal, displaced := ca.displacedFrom(secret, now)
	switch {
	case !secret.Exists():
		return []report.Finding{report.SecretMissing(secret.Ref)}
	case displaced:
		return []report.Finding{refusal}
	case !secret.Holds(ca.Chain):
		return []report.Finding{report.CASecretAltered(secret.Ref)}
	}
	return metadataDrift(secret, kube.SecretFields{Labels: ca.Spec.Labels, Annotations: ca.Spec.Annotations})
}

// displacedFrom reports whether the Secret holds someone else's private key, which we never overwrite.
func (ca CA) displacedFrom(secret webhook.Secret, now time.Time) (refusal report.Finding, displaced bool) {
	restored := secret.Pair.Chain != nil && slices.Contains(ca.Record.Former, pki.Fingerprint(secret.Pair.Chain[0]))
	if restored || !ca.Record.Owner.findsForeignKey(secret, ca.Chain) {
		return refusal, false
	}
	if checkCA(secret.Pair, now) != nil {
		return report.CASecretOccupied(secret.Ref), true
	}
	return report.CASecretHasOther(secret.Ref, secret.Chain[:1]), true
}

// PlanCA returns the CA as an update would leave it, unless that makes a new one.
// placeKnown is false while the name of its Secret is not known.
func (e Engine) PlanCA(ca CA, want CASpec, placeKnown bool) (kept CA, rotates bool, out report.Report) {
	if want.KeyInSecret && !ca.Spec.KeyInSecret {
		out.Warn(report.KeyLeftState(want.Secret))
	}
	if placeKnown {
		out.Warn(ca.Spec.leftBehind(want)...)
	}
	if why := DecideCA(ca, want); why.Given() {
		out.Warn(report.CARotates(ca.Chain[:1], why))
		return ca, true, out
	}
	ca.Spec = want
	out.Warn(unseenRenewal(report.TheCA(ca.Chain[:1]), e.Clock.Now(), ca.Record.SeenAt, ca.RenewAt(),
		ca.Chain[0].NotAfter)...)
	return ca, false, out
}

// unseenRenewal is the only place where a plan reads the clock, and it only warns.
// Without a refresh, a plan would otherwise show no changes over an expired certificate.
func unseenRenewal(subject string, now, refreshed, renewAt, end time.Time) []report.Finding {
	switch {
	case !now.Before(end) && refreshed.Before(end):
		return []report.Finding{report.UnseenExpiry(subject, end)}
	case !now.Before(renewAt) && refreshed.Before(renewAt):
		return []report.Finding{report.UnseenRenewal(subject, renewAt)}
	}
	return nil
}
