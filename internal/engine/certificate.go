package engine

import (
	"errors"
	"strings"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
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
	Keys                        Keys
	Labels, Annotations         map[string]string
	Existing                    Existing
	KeepSecret, CreateNamespace bool
	// CASecret, if it has a name, holds the CA's key.
	CASecret kube.Ref
	// KeyInSecret is set if the leaf's key lives only in Secret, and state is to have none.
	KeyInSecret bool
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
	// Waits counts the applies in a row in which a write has waited, and WaitedFor is the caller that the last one waited for.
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
	// MayBeForeign is set if the Secret held another pair, or could not be looked at.
	MayBeForeign bool `json:"may_be_foreign,omitempty"`
	// Wait says why a staged leaf cannot be issued yet.
	Wait Finding `json:"wait,omitzero"`
	// KeyLost is set if the leaf's key was not in the Secret, where alone it lives.
	KeyLost bool `json:"key_lost,omitempty"`
	// Reload says why pods must load the pair again, though it does not change.
	Reload Finding `json:"reload,omitzero"`
	// Needed says, by fingerprint, why a previous CA that is due to leave has to stay.
	Needed map[string]Finding `json:"needed,omitempty"`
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
func (e Engine) RestoreCertificate(spec CertificateSpec, stored StoredCertificate) (c Certificate, err error) {
	c = Certificate{Spec: spec, Revision: stored.Revision}
	if c.Record, err = certificateFormat.decode(stored.Record); err != nil {
		return c, err
	}
	pair, err := restorePair(stored.CertPEM, stored.KeyPEM, spec.KeyInSecret)
	if err != nil {
		return c, err
	}
	if spec.CA.Cert == nil {
		return c, damaged(errors.New("its CA cannot be read"))
	}
	bundle, _ := pki.LoadCerts([]byte(stored.BundlePEM))
	if c.Record.Owner.ID == "" {
		// The record is gone, so start again from what the attributes show. The Secret will tell the id.
		c.Serving = pki.AdoptPair(pair, bundle, spec.Request, e.Clock.Now())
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
func (c Certificate) RenewAt() time.Time { return c.Serving.RenewAt(c.Spec.Lifetime) }

// Hosts lists the exact names and addresses that the leaf in service is for.
func (c Certificate) Hosts() []string { return c.Serving.Hosts(c.Spec.Request) }

// about is a finding about the certificate.
func (c Certificate) about(code Code, causes ...Finding) Finding {
	return Finding{Code: code, Object: c.Spec.Secret, Causes: causes}
}

func (c Certificate) caLimit() Finding {
	return findingIf(c.Serving.EndsWithCA(), Finding{Code: CAIsTheLimit, Object: c.Spec.Secret, Certs: pki.Certs{c.Serving.CA.Cert}})
}

// claim gives an instance whose record is gone the id that the Secret has beside its leaf, or else one of its own.
func (c *Certificate) claim(live *kube.Secret) {
	switch mark := markOn(live); {
	case c.Record.Owner.ID != "":
	case mark != "" && c.contentOf(live) == ourLeaf:
		id, adopted := strings.CutPrefix(mark, adoptedPrefix)
		c.Record.Owner = Owner{ID: id, Created: !adopted}
	default:
		c.Record.Owner.ID = c.Serving.Fingerprint()[:16]
	}
}

func (c Certificate) writerOf(live *kube.Secret) PairWriter {
	return PairWriter{SecretUID: string(live.UID), Manager: live.Writer(c.Spec.Keys.Cert)}
}

// content is which leaf a live Secret has.
type content int

const (
	noLeaf content = iota
	ourLeaf
	otherLeaf
)

func (c Certificate) contentOf(live *kube.Secret) content {
	switch chain := c.Spec.Keys.found(live).Chain(); {
	case len(chain) == 0:
		return noLeaf
	case chain[0].Equal(c.Serving.Chain[0]):
		return ourLeaf
	}
	return otherLeaf
}
