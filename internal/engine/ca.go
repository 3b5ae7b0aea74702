package engine

import (
	"context"
	"errors"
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
	if ca.Pair, err = restorePair(certPEM, keyPEM); err != nil {
		return ca, err
	}
	if ca.Record.Owner.ID == "" {
		ca.Record.Owner.ID, ca.Record.Issued = ca.Fingerprint()[:16], ca.Chain[0].NotBefore
	}
	return ca, nil
}

func restorePair(certPEM, keyPEM string) (pki.Pair, error) {
	pair, err := pki.LoadPair([]byte(certPEM), []byte(keyPEM))
	if err != nil {
		return pair, damaged(fmt.Errorf("in its own pair, %w", err))
	}
	return pair, nil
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
	report.pend(DecideCA(ca, ca.Spec))
	switch {
	case !ca.Spec.NeedsCluster():
	case e.Cluster == nil:
		report.pend(Finding{Code: ClusterUnknown})
	default:
		live, err := e.Cluster.Secret(ctx, ca.Spec.Secret)
		if err != nil {
			return ca, report, err
		}
		report.pend(ca.drift(live, e.Clock.Now())...)
	}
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
	pair, err := loadCA(live, now)
	if err != nil || pair.Chain.SameLeaf(ca.Chain) || ca.Record.Owner.marked(live) && live.Writer(DefaultKeys.Cert) == kube.FieldManager {
		return Finding{}
	}
	return Finding{Code: CASecretHasOther, Object: ca.Spec.Secret, Certs: pair.Chain[:1]}
}

func (ca CA) isIn(live *kube.Secret) bool { return len(DefaultKeys.pairData(ca.Pair, live)) == 0 }

// PlanCA returns the CA as an update would leave it, unless that makes a new one.
func (e Engine) PlanCA(ca CA, want CASpec) (kept CA, rotates bool, report Report) {
	if DecideCA(ca, want).Found() {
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

// CreateCA makes a CA, or adopts the one in its Secret.
func (e Engine) CreateCA(ctx context.Context, want CASpec) (CA, Report, error) {
	ca, err := CA{Spec: want, Record: CARecord{Owner: Owner{ID: newID()}}}.generate(e.Clock.Now())
	if err != nil {
		return ca, Report{}, err
	}
	return e.keepCA(ctx, ca, nil)
}

// UpdateCA rotates the CA if [DecideCA] says so, and repairs its Secret.
func (e Engine) UpdateCA(ctx context.Context, prior CA, want CASpec) (ca CA, report Report, err error) {
	ca = prior
	ca.Spec = want
	if DecideCA(prior, want).Found() {
		if ca, err = ca.generate(e.Clock.Now()); err != nil {
			return ca, report, err
		}
	}
	if ca, report, err = e.keepCA(ctx, ca, &prior); err == nil && prior.Spec.NeedsCluster() && prior.Spec.Secret != want.Secret {
		report.warn(Finding{Code: CASecretAbandoned, Object: prior.Spec.Secret})
	}
	return ca, report, err
}

func (ca CA) generate(now time.Time) (CA, error) {
	made, err := pki.NewCA(ca.Spec.CommonName, ca.Spec.Algorithm, ca.Spec.Lifetime.Validity, now)
	if err != nil {
		return ca, err
	}
	ca.Chain, ca.CertPEM = made.Chain(), made.Chain().PEM()
	ca.Record.Issued, ca.Record.SeenAt = now.Truncate(time.Second).UTC(), time.Time{}
	ca.KeyPEM, err = pki.KeyPEM(made.Key)
	return ca, err
}

// keepCA writes the CA to its Secret, if it has one. prior is nil on create.
func (e Engine) keepCA(ctx context.Context, ca CA, prior *CA) (CA, Report, error) {
	var report Report
	if !ca.Spec.NeedsCluster() {
		return ca, report, nil
	}
	err := e.Cluster.RetryOnConflict(ctx, func() error {
		live, err := e.Cluster.Secret(ctx, ca.Spec.Secret)
		if err != nil {
			return err
		}
		adopted, reason := decideCASecret(ca, prior, live, e.Clock.Now())
		if adopted != nil {
			ca.Pair, ca.Record.Issued = *adopted, adopted.Chain[0].NotBefore
			report = Report{Warnings: []Finding{reason}}
		} else if reason.Found() {
			return fail(reason)
		}
		var former CASpec
		if prior != nil && prior.Spec.Secret == ca.Spec.Secret {
			former = prior.Spec
		} else {
			ca.Record.Owner = ca.Record.Owner.movingTo(live)
		}
		annotations := map[string]string{kube.OwnerAnnotation: ca.Record.Owner.mark()}
		maps.Copy(annotations, ca.Spec.Annotations)
		_, err = e.writeSecret(ctx, ca.Spec.Secret, live, kube.SecretFields{
			Type: kube.SecretTLS, Data: DefaultKeys.pairData(ca.Pair, live), Labels: ca.Spec.Labels, Annotations: annotations,
			FormerLabels: former.Labels, FormerAnnotations: former.Annotations,
		})
		return err
	})
	return ca, report, err
}

// decideCASecret returns a CA to adopt from the live Secret, or else a reason to refuse
// that Secret, or neither if it may be written. prior is nil on create.
func decideCASecret(ca CA, prior *CA, live *kube.Secret, now time.Time) (adopted *pki.Pair, reason Finding) {
	ref := ca.Spec.Secret
	switch {
	case isBlank(live):
		return nil, Finding{}
	case prior != nil && prior.Spec.Secret == ref:
		return nil, prior.displacedBy(live, now)
	case ca.Record.Owner.marked(live):
		return nil, Finding{}
	case prior != nil:
		// Adoption is for create, so another Secret has to hold this very CA.
		return nil, findingIf(!prior.isIn(live), Finding{Code: CASecretOccupied, Object: ref})
	}
	pair, err := loadCA(live, now)
	if err != nil {
		return nil, Finding{Code: CASecretUnusable, Object: ref, Err: err}
	}
	return &pair, Finding{Code: CAAdopted, Object: ref, Certs: pair.Chain[:1]}
}

// isBlank reports a Secret that is nil or has no value.
func isBlank(secret *kube.Secret) bool {
	if secret == nil {
		return true
	}
	for _, value := range secret.Data {
		if len(value) > 0 {
			return false
		}
	}
	return true
}

func loadCA(live *kube.Secret, now time.Time) (pki.Pair, error) {
	found := DefaultKeys.found(live)
	pair, err := pki.LoadPair(found.Cert, found.Key)
	if err != nil {
		return pair, err
	}
	ca, err := pki.ParseCA(pair.CertPEM)
	if err != nil {
		return pair, err
	}
	if !ca.Cert.Equal(pair.Chain[0]) {
		return pair, errors.New("the key does not match the signing CA of its chain")
	}
	return pair, ca.CheckDates(now)
}

// DestroyNeedsCluster reports whether there is a Secret of ours to delete.
func (ca CA) DestroyNeedsCluster() bool { return ca.Spec.NeedsCluster() && ca.Record.Owner.Created }

// DestroyCA deletes the CA's Secret, if this instance created it.
func (e Engine) DestroyCA(ctx context.Context, ca CA) (Report, error) {
	if !ca.DestroyNeedsCluster() {
		return Report{}, nil
	}
	return e.deleteSecret(ctx, ca.Spec.Secret, ca.Record.Owner, DefaultKeys.Cert, DefaultKeys.Key)
}
