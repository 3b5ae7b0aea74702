package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Existing is what a new certificate does if its Secret exists.
type Existing string

// The choices for a Secret that exists.
const (
	ExistingAdopt   Existing = "adopt"
	ExistingReplace Existing = "replace"
	ExistingFail    Existing = "fail"
)

// CertificateSpec is the configuration of a certificate.
type CertificateSpec struct {
	pki.Request
	// Overlap is nil to trust a previous CA until its leaf expires.
	Overlap                     *time.Duration
	Secret                      kube.Ref
	Keys                        webhook.Keys
	Labels, Annotations         map[string]string
	Existing                    Existing
	KeepSecret, CreateNamespace bool
	// CASecret, if it has a name, holds the CA's key.
	CASecret kube.Ref
	// KeyInSecret is set if the leaf's key lives only in Secret, and state is to have none.
	KeyInSecret bool
	// KeepsInherited keeps the leaf of a resource that this one replaces, in place of issuing a new one.
	KeepsInherited bool
	// YieldsToControllers refuses to replace a pair that a controller manages, in place of only warning.
	YieldsToControllers bool
	// requestLead is the renew_before of the request whose key a given leaf has. Only an apply sets it.
	requestLead *time.Duration
}

// CertificateRecord is what a certificate stores beside its attributes.
type CertificateRecord struct {
	Owner Owner `json:"owner"`
	// SecretType is what a deleted Secret is put back as.
	SecretType string `json:"secret_type"`
	// Left holds the Secrets that we wrote under earlier names, whose pairs pods may still serve.
	Left    []kube.Ref  `json:"left,omitempty"`
	History pki.History `json:"history"`
	// Writer is who had written the pair when we last knew that pods could have loaded no other.
	Writer PairWriter `json:"writer,omitzero"`
	// MovedFor holds the fingerprints of leaves that pods served, and for which the revision has moved.
	MovedFor []string `json:"moved_for,omitempty"`
	// Earlier holds our earlier leaves, as long as a pod may still serve them.
	Earlier []EarlierLeaf `json:"earlier,omitempty"`
	// RequestLead is the renew_before of the request that the leaf answers.
	RequestLead *time.Duration `json:"request_lead,omitempty"`
	// Waits counts the applies in a row in which a write has waited, and WaitedFor is the caller that
	// the last one waited for.
	Waits     int                    `json:"waits,omitempty"`
	WaitedFor kube.Ref               `json:"waited_for,omitzero"`
	Seen      CertificateObservation `json:"seen,omitzero"`
}

// PairWriter tells one write of a pair from another that has the same bytes.
type PairWriter struct {
	SecretUID string `json:"secret_uid"`
	Manager   string `json:"manager,omitempty"`
}

// EarlierLeaf is when a leaf left the Secret, and when it expires.
type EarlierLeaf struct {
	Replaced time.Time `json:"replaced"`
	End      time.Time `json:"end"`
}

// CertificateObservation is what the last refresh saw. A plan and its apply both judge by it.
type CertificateObservation struct {
	At time.Time `json:"at"`
	// MayBeForeign is set if the Secret could not be looked at, and OtherLeaf if it held another leaf than state does.
	MayBeForeign bool `json:"may_be_foreign,omitempty"`
	OtherLeaf    bool `json:"other_leaf,omitempty"`
	// Wait says why a staged leaf cannot be issued yet.
	Wait Hold `json:"wait,omitzero"`
	// KeyLost is set if the leaf's key was not in the Secret, where alone it lives.
	KeyLost bool `json:"key_lost,omitempty"`
	// Reload says why pods must load the pair again, though it does not change.
	Reload report.Reason `json:"reload,omitzero"`
	// Needed says, by fingerprint, why a previous CA that is due to leave has to stay.
	Needed map[string]report.Reason `json:"needed,omitempty"`
	// Displaced is set if another resource has taken the Secret, and RepairWaits if our pair may not go back in yet.
	Displaced   bool `json:"displaced,omitempty"`
	RepairWaits bool `json:"repair_waits,omitempty"`
	// ForeignChain is set if a pod presented a chain that our bundle does not verify.
	ForeignChain bool `json:"foreign_chain,omitempty"`
	// Called holds the hosts by which callers accept the leaf.
	Called []string `json:"called,omitempty"`
	// Controller says what else would overwrite a new leaf.
	Controller report.Reason `json:"controller,omitzero"`
	// Yields is set if that controller manages the Secret's pair.
	Yields bool `json:"yields,omitempty"`
}

// revisionMayMove reports whether an apply may give a pair that stays a new revision.
func (seen CertificateObservation) revisionMayMove() bool {
	return seen.MayBeForeign || seen.Reload.Given()
}

// Certificate is one instance of the certificate resource.
type Certificate struct {
	Spec     CertificateSpec
	Serving  pki.Serving
	Revision pki.Revision
	Record   CertificateRecord
}

// StoredCertificate is what state holds of a certificate, beside its configuration.
type StoredCertificate struct {
	CertPEM, KeyPEM, BundlePEM string
	Revision                   pki.Revision
	Record                     []byte
}

// RestoreCertificate puts a certificate together from what state holds.
func (e Engine) RestoreCertificate(spec CertificateSpec, stored StoredCertificate) (Certificate, error) {
	record, err := certificateFormat.decode(stored.Record)
	if err != nil {
		return Certificate{}, err
	}
	return e.restoreCertificate(spec, stored, record)
}

func (e Engine) restoreCertificate(
	spec CertificateSpec, stored StoredCertificate, record CertificateRecord,
) (Certificate, error) {
	c := Certificate{Spec: spec, Revision: stored.Revision, Record: record}
	pair, err := restorePair(stored.CertPEM, stored.KeyPEM, stored.KeyPEM == "")
	if err != nil {
		return c, err
	}
	if spec.CA.Cert == nil {
		return c, damaged(errors.New("its CA cannot be read"))
	}
	bundle, _ := pki.LoadCerts([]byte(stored.BundlePEM))
	if c.Record.Owner.ID == "" {
		// The record is gone, so start again from what the attributes show. The Secret will tell the id.
		c.Serving = pki.Adopt(pair, bundle, spec.Request, e.Clock.Now())
		return c, nil
	}
	c.Serving, err = pki.Restore(pair, spec.Request, bundle, c.Record.History)
	return c, damaged(err)
}

// Stored is the record that [Engine.RestoreCertificate] takes.
func (c Certificate) Stored() ([]byte, error) {
	c.Record.History = c.Serving.Stored()
	return certificateFormat.encode(c.Record)
}

// RenewAt is when the leaf is due.
func (c Certificate) RenewAt() time.Time {
	if c.Spec.Given != nil {
		return c.issuedRenewAt()
	}
	return c.Serving.RenewAt(c.Spec.Lifetime)
}

// Hosts lists the exact names and addresses that the leaf in service is for. While a leaf is staged it has
// that leaf's too, since the leaf may be waiting for a caller of a new name to get the bundle.
func (c Certificate) Hosts() []string {
	hosts := c.Serving.Hosts(c.Spec.Request)
	if c.Phase() == Staged {
		return sortedSet(slices.Concat(hosts, c.Serving.NextHosts(c.Spec.Request)))
	}
	return hosts
}

// caLimit warns if a renewal would gain no time.
func (c Certificate) caLimit() []report.Finding {
	if !c.Serving.EndsWithCA() {
		return nil
	}
	return []report.Finding{report.CAIsTheLimit(c.Spec.Secret, pki.Certs{c.Serving.CA.Cert})}
}

func (c *Certificate) recoverOwner(secret webhook.Secret) {
	if c.Record.Owner.ID == "" {
		c.Record.Owner = recoveredOwner(secret, c.Serving.Chain)
	}
}

func writerOf(secret webhook.Secret) PairWriter {
	return PairWriter{SecretUID: string(secret.Live.UID), Manager: secret.Writer()}
}
