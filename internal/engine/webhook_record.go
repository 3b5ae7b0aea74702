package engine

import (
	"errors"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// Webhook is one instance of the webhook resource.
type Webhook struct {
	Spec WebhookSpec
	// CA is nil unless the webhook has its own.
	CA          *CA
	Certificate Certificate
	// Borrowed holds CAs from live bundles that pods need and that are not ours. They are only shown, never written.
	Borrowed pki.Certs
	Record   WebhookRecord
}

// WebhookRecord is what a webhook stores beside its attributes and the records of its CA and certificate.
type WebhookRecord struct {
	Bundle    BundleRecord  `json:"bundle,omitzero"`
	Trigger   RestartRecord `json:"trigger,omitzero"`
	Workloads []kube.Ref    `json:"workloads,omitempty"`
	// Retired holds the fingerprints of the last CAs that we retired, which are never borrowed.
	Retired []string `json:"retired,omitempty"`
	// Moved is set from a move until the first update.
	Moved bool `json:"moved,omitempty"`
}

// storedWebhook is all of a webhook's private state.
type storedWebhook struct {
	WebhookRecord
	CA          *storedCA         `json:"ca,omitempty"`
	Certificate CertificateRecord `json:"certificate"`
	// Borrowed counts the CAs at the end of ca_bundle_pem that are not the certificate's.
	Borrowed int `json:"borrowed,omitempty"`
}

// storedCA has no key if that lives in a Secret.
type storedCA struct {
	CertPEM string   `json:"cert_pem"`
	KeyPEM  string   `json:"key_pem,omitempty"`
	Record  CARecord `json:"record"`
}

// RestoreWebhook puts a webhook together from what state holds.
func (e Engine) RestoreWebhook(spec WebhookSpec, attributes StoredCertificate) (w Webhook, err error) {
	stored, err := webhookFormat.decode(attributes.Record)
	if err != nil {
		return w, err
	}
	w = Webhook{Spec: spec, Record: stored.WebhookRecord}
	if ca := stored.CA; ca != nil {
		w.CA = &CA{Spec: spec.ca(), Record: ca.Record}
		if w.CA.Pair, err = restorePair(ca.CertPEM, ca.KeyPEM, ca.KeyPEM == ""); err != nil {
			return w, err
		}
	}
	bundle, _ := pki.LoadCerts([]byte(attributes.BundlePEM))
	own := len(bundle) - stored.Borrowed
	if own < 1 || own > len(bundle) {
		return w, damaged(errors.New("its ca_bundle_pem lacks CAs that are on record"))
	}
	w.Borrowed, attributes.BundlePEM = bundle[own:], bundle[:own].PEM()
	w.Certificate, err = e.restoreCertificate(spec.certificate(w.CA), attributes, stored.Certificate)
	return w, err
}

// MovedWebhook is the webhook that a certificate resource becomes. Its first update keeps the CA and the pair.
func MovedWebhook(c Certificate) Webhook {
	return Webhook{Spec: WebhookSpec{Certificate: c.Spec}, Certificate: c, Record: WebhookRecord{Moved: true}}
}

// Stored is the record that [Engine.RestoreWebhook] takes.
func (w Webhook) Stored() ([]byte, error) {
	stored := storedWebhook{WebhookRecord: w.Record, Certificate: w.Certificate.Record, Borrowed: len(w.borrowed())}
	stored.Certificate.History = w.Certificate.Serving.Stored()
	if w.CA != nil {
		stored.CA = &storedCA{CertPEM: w.CA.CertPEM, Record: w.CA.Record}
		if !w.CA.Spec.KeyInSecret {
			stored.CA.KeyPEM = w.CA.KeyPEM
		}
	}
	return webhookFormat.encode(stored)
}

func (w Webhook) borrowed() pki.Certs { return w.Borrowed.Without(w.Certificate.Serving.Bundle()) }

// Bundle is what a chart may be given as caBundle: our CAs, and those that its running pods still need.
func (w Webhook) Bundle() pki.Certs { return w.Certificate.Serving.Bundle().With(w.Borrowed...) }

func (w Webhook) bundle() Bundle {
	return Bundle{Spec: w.Spec.bundle(w.Certificate), Record: w.Record.Bundle}
}

func (w Webhook) trigger() Trigger {
	return Trigger{Spec: w.Spec.trigger(w.Certificate), Matched: w.Record.Workloads, Record: w.Record.Trigger}
}

// maxRetired bounds the retired CAs that are remembered.
const maxRetired = 2 * pki.MaxPrevious

// setCertificate keeps the other parts' records true to a certificate that has changed.
func (w *Webhook) setCertificate(c Certificate) {
	if c.Revision != w.Certificate.Revision {
		w.Record.Trigger.Fresh = nil
	}
	if w.Certificate.Serving.Chain != nil {
		retired := w.Certificate.Serving.Bundle().Without(c.Serving.Bundle()).Fingerprints()
		w.Record.Bundle.Ours = append(slices.Clip(w.Record.Bundle.Ours), retired...)
		retired = append(retired, w.Record.Retired...)
		w.Record.Retired = retired[:min(len(retired), maxRetired)]
	}
	w.Certificate = c
}
