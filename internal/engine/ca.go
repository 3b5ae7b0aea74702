package engine

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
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
	KeyInSecret bool
}

// NeedsCluster reports whether the CA is also kept in a Secret.
func (s CASpec) NeedsCluster() bool { return s.Secret.Name != "" }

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
		ca.Record.Owner.ID, ca.Record.Issued = ca.Fingerprint()[:16], ca.Chain[0].NotBefore
	}
	return ca, nil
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
	pair, err := loadCA(pki.Found{Cert: []byte(certPEM), Key: []byte(keyPEM)}, e.Clock.Now())
	if err != nil {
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

// DecideCA returns the first reason for a new CA, or the zero finding. It goes by the time of the last refresh.
func DecideCA(ca CA, want CASpec) Finding {
	have := ca.Spec
	ca.Spec = want
	switch {
	case !ca.Record.SeenAt.Before(ca.RenewAt()):
		return Finding{Code: CADue, At: ca.RenewAt(), Certs: ca.Chain[:1]}
	case ca.Record.KeyLost:
		return Finding{Code: CAKeyLost, Object: have.Secret}
	case ca.Record.Moved:
	case have.CommonName != want.CommonName:
		return Finding{Code: NamesChanged}
	case have.Algorithm != want.Algorithm:
		return Finding{Code: AlgorithmChanged}
	case have.Lifetime.Validity != want.Lifetime.Validity:
		return Finding{Code: ValidityChanged}
	case !maps.Equal(have.Triggers, want.Triggers):
		return Finding{Code: TriggersChanged}
	}
	return Finding{}
}

// RefreshCA looks at the clock, and at the CA's Secret if it has one.
func (e Engine) RefreshCA(ctx context.Context, ca CA) (CA, Report, error) {
	var report Report
	ca.Record.SeenAt = e.Clock.Now().UTC()
	switch {
	case !ca.Spec.NeedsCluster():
	case e.Cluster == nil:
		report.pend(Finding{Code: ClusterUnknown})
	default:
		live, err := e.Cluster.Secret(ctx, ca.Spec.Secret)
		if err != nil {
			return ca, report, err
		}
		now := e.Clock.Now()
		ca.Record.KeyLost = ca.Spec.KeyInSecret && ca.WithKeyFrom(values(live)...).KeyPEM == "" && !ca.displacedBy(live, now).Found()
		report.pend(ca.drift(live, now)...)
		if _, expired := previousKeys(live, now); len(expired) > 0 {
			report.pend(Finding{Code: PreviousKeyDue, Object: ca.Spec.Secret, Certs: expired})
		}
	}
	report.pend(DecideCA(ca, ca.Spec))
	return ca, report, nil
}

// drift leaves the owner out: workspaces that share a CA through its Secret would take turns at it.
func (ca CA) drift(live *kube.Secret, now time.Time) []Finding {
	switch other := ca.displacedBy(live, now); {
	case live == nil:
		return []Finding{{Code: SecretMissing, Object: ca.Spec.Secret}}
	case other.Found():
		return []Finding{other}
	case !ca.isIn(live):
		return []Finding{{Code: CASecretAltered, Object: ca.Spec.Secret}}
	}
	return metadataDrift(ca.Spec.Secret, live, kube.SecretFields{Labels: ca.Spec.Labels, Annotations: ca.Spec.Annotations})
}

// displacedBy is a finding if the Secret holds another valid CA, which this instance did not write.
// One that it did is from an apply whose state was lost.
func (ca CA) displacedBy(live *kube.Secret, now time.Time) Finding {
	pair, err := loadCA(DefaultKeys.found(live), now)
	if err != nil || pair.Chain.SameLeaf(ca.Chain) || ca.Record.Owner.marked(live) && live.Writer(DefaultKeys.Cert) == kube.FieldManager {
		return Finding{}
	}
	return Finding{Code: CASecretHasOther, Object: ca.Spec.Secret, Certs: pair.Chain[:1]}
}

func (ca CA) isIn(live *kube.Secret) bool { return len(DefaultKeys.pairData(ca.Pair, live)) == 0 }

// PlanCA returns the CA as an update would leave it, unless that makes a new one.
func (e Engine) PlanCA(ca CA, want CASpec) (kept CA, rotates bool, report Report) {
	report.warn(findingIf(want.KeyInSecret && !ca.Spec.KeyInSecret, Finding{Code: KeyLeftState, Object: want.Secret}))
	if reason := DecideCA(ca, want); reason.Found() {
		report.warn(Finding{Code: CARotates, Certs: ca.Chain[:1]}.because(reason))
		return ca, true, report
	}
	ca.Spec = want
	report.warn(e.unseenRenewal(Finding{Certs: ca.Chain[:1]}, ca.Record.SeenAt, ca.RenewAt(), ca.Chain[0].NotAfter))
	return ca, false, report
}

// unseenRenewal is where a plan reads the clock, and it only warns: without a
// refresh, a plan would show no changes over an expired certificate.
func (e Engine) unseenRenewal(about Finding, seen, renewAt, end time.Time) Finding {
	switch now := e.Clock.Now(); {
	case !now.Before(end) && seen.Before(end):
		about.Code, about.At = UnseenExpiry, end
	case !now.Before(renewAt) && seen.Before(renewAt):
		about.Code, about.At = UnseenRenewal, renewAt
	}
	return about
}
