package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// A request asks an external issuer for a certificate, and says when the next one is due. Its key lives
// only in a Secret beside the webhook's. There the webhook finds it: see certificate_issued.go.

const (
	// RequestSuffix follows the name of the webhook's Secret in the name of the request's.
	RequestSuffix = "-request"
	// requestKeyKey is the data key of the request's private key. Earlier ones are under previousKeysKey.
	requestKeyKey = "request.key"
)

// RequestSpec is the configuration of a request.
type RequestSpec struct {
	Names      pki.Names
	CommonName string
	Algorithm  pki.Algorithm
	// RenewBefore is nil for a third of the certificate's lifetime.
	RenewBefore *time.Duration
	Triggers    map[string]string
	// Serving is the webhook's Secret, which a request only reads.
	Serving         kube.Ref
	Labels          map[string]string
	CreateNamespace bool
}

// requestSecretOf names the Secret with the private key of the request for a webhook's Secret.
func requestSecretOf(serving kube.Ref) kube.Ref {
	return kube.SecretRef(serving.Namespace, serving.Name+RequestSuffix)
}

// RequestRecord is what a request stores beside its attributes.
type RequestRecord struct {
	Owner Owner `json:"owner"`
	// Term is that of the last certificate that was seen for the key. It is zero until there is one.
	Term pki.Term `json:"term,omitzero"`
	// SeenAt is the time of the last refresh, and KeyLost is set if that did not find the key.
	SeenAt  time.Time `json:"seen_at"`
	KeyLost bool      `json:"key_lost,omitempty"`
}

// Request is one instance of the request resource.
type Request struct {
	Spec   RequestSpec
	CSR    pki.CSR
	Record RequestRecord
}

// RestoreRequest puts a request together from what state holds.
func RestoreRequest(spec RequestSpec, csrPEM string, record []byte) (q Request, err error) {
	q.Spec = spec
	if q.Record, err = requestFormat.decode(record); err != nil {
		return q, err
	}
	q.CSR, err = pki.LoadCSR(csrPEM)
	return q, damaged(err)
}

// Stored is the record that [RestoreRequest] takes.
func (q Request) Stored() ([]byte, error) { return requestFormat.encode(q.Record) }

func (q Request) keyIn(secret webhook.Secret) string {
	return pki.KeyFor(q.CSR.PublicKey, secret.Texts()...)
}

// ownerAt is the request's owner. If its record is gone, a Secret that has its key has its mark too.
func (q Request) ownerAt(secret webhook.Secret) Owner {
	switch {
	case q.Record.Owner.ID != "":
		return q.Record.Owner
	case secret.Mark() != "" && q.keyIn(secret) != "":
		return ownerOf(secret)
	}
	return Owner{ID: pki.DigestOf(q.CSR.PEM)}
}

// DecideRequest returns the first reason for a new key and request, if there is one. It goes by the last refresh.
func DecideRequest(q Request, want RequestSpec) report.Reason {
	have, term := q.Spec, q.Record.Term
	switch {
	case q.Record.KeyLost:
		return report.KeyLost(requestSecretOf(have.Serving))
	case have.Serving != want.Serving:
		return report.PlaceChanged
	case have.CommonName != want.CommonName || !slices.Equal(have.Names.Requested(), want.Names.Requested()):
		return report.NamesChanged
	case have.Algorithm != want.Algorithm:
		return report.AlgorithmChanged
	case !maps.Equal(have.Triggers, want.Triggers):
		return report.TriggersChanged
	case !term.End.IsZero() && !q.Record.SeenAt.Before(term.RenewAt(want.RenewBefore)):
		return report.RenewalDue(term.RenewAt(want.RenewBefore))
	}
	return report.Reason{}
}

// RefreshRequest looks at the clock, at the request's Secret, and for its certificate in the webhook's Secret.
func (e Engine) RefreshRequest(ctx context.Context, snap observe.Snapshot, q Request) (Request, report.Report, error) {
	q.Record.SeenAt = e.Clock.Now().UTC()
	out := clusterUnknown()
	if e.Cluster != nil {
		secret, serving, err := requestSecrets(ctx, e.Observer(snap), q.Spec.Serving)
		if err != nil {
			return q, report.Report{}, err
		}
		q.Record.Owner, q.Record.KeyLost = q.ownerAt(secret), false
		if q.Record.Owner.displacedFrom(secret) {
			return q, report.Report{Pending: []report.Finding{report.RequestDisplaced(secret.Ref)}}, nil
		}
		out = q.record(secret, serving)
	}
	if why := DecideRequest(q, q.Spec); why.Given() {
		out.Pend(report.RequestOwed(why))
	}
	return q, out, nil
}

func requestSecrets(
	ctx context.Context, observer observe.Observer, ref kube.Ref,
) (secret, serving webhook.Secret, err error) {
	if secret, err = observer.Secret(ctx, requestSecretOf(ref), webhook.Keys{}); err != nil {
		return secret, serving, err
	}
	serving, err = observer.Secret(ctx, ref, webhook.DefaultKeys)
	return secret, serving, err
}

// record keeps what a plan needs of the two Secrets, and reports what is wrong in them.
func (q *Request) record(secret, serving webhook.Secret) (out report.Report) {
	if answer, found := serving.Find(q.CSR.AnsweredBy); found {
		// A CA that ends before the leaf ends it too.
		_, since := answer.Revision()
		q.Record.Term = pki.Term{Start: answer.Chain[0].NotBefore, End: answer.Chain.EndUnder(answer.CAs, "", since)}
	}
	if q.Record.KeyLost = q.keyIn(secret) == ""; q.Record.KeyLost {
		return out
	}
	if q.Record.Term.End.IsZero() {
		out.Warn(report.RequestUnanswered(serving.Ref))
	}
	out.Pend(metadataDrift(secret, q.metadata(RequestSpec{}))...)
	return out
}

// PlanRequest reports whether an update makes a new key and request. The webhook's plan says what follows from that.
func (e Engine) PlanRequest(q Request, want RequestSpec) (renews bool, out report.Report) {
	term := q.Record.Term
	renews = DecideRequest(q, want).Given()
	if term.End.IsZero() {
		return renews, out
	}
	renewAt := term.RenewAt(want.RenewBefore)
	if !term.Outlasts(want.RenewBefore) {
		out.Warn(report.RenewBeforeHalved(want.Serving, term, renewAt))
	}
	if !renews {
		subject := report.TheCertificate(want.Serving)
		out.Warn(unseenRenewal(subject, e.Clock.Now(), q.Record.SeenAt, renewAt, term.End)...)
	}
	return renews, out
}
