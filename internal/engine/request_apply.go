package engine

import (
	"context"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

var requestKeys = []string{requestKeyKey, previousKeysKey}

// CreateRequest makes a key and a request. It takes over the Secret of an earlier request.
func (e Engine) CreateRequest(ctx context.Context, want RequestSpec) (Request, report.Report, error) {
	return e.applyRequest(ctx, Request{Record: RequestRecord{Owner: Owner{ID: newID()}}}, want, true)
}

// UpdateRequest makes a new key and request if [DecideRequest] says so, and repairs the Secret's metadata.
func (e Engine) UpdateRequest(ctx context.Context, prior Request, want RequestSpec) (Request, report.Report, error) {
	q, out, err := e.applyRequest(ctx, prior, want, DecideRequest(prior, want).Given())
	if err == nil && prior.Spec.Serving != want.Serving {
		// The new request has to reach state, even if the old Secret cannot be deleted.
		part, err := e.DestroyRequest(ctx, prior)
		out.Warnings, out.Failure = part.Warnings, err
	}
	return q, out, err
}

func (e Engine) applyRequest(
	ctx context.Context, prior Request, want RequestSpec, renews bool,
) (q Request, out report.Report, err error) {
	q = Request{Spec: want, CSR: prior.CSR, Record: RequestRecord{Term: prior.Record.Term}}
	var keyPEM string
	if renews {
		q.Record.Term = pki.Term{}
		if q.CSR, keyPEM, err = pki.NewCSR(want.Names, want.CommonName, want.Algorithm); err != nil {
			return q, out, err
		}
	}
	err = e.Cluster.RetryOnConflict(ctx, func() error {
		secret, serving, err := requestSecrets(ctx, e.Look(), want.Serving)
		if err != nil {
			return err
		}
		if q.Record.Owner, err = prior.enter(secret); err != nil {
			return err
		}
		fields := q.metadata(prior.Spec)
		if renews {
			fields.Data = map[string][]byte{requestKeyKey: []byte(keyPEM)}
			if kept := prior.keysToKeep(secret, serving); kept != nil || secret.Exists() {
				fields.Data[previousKeysKey] = kept
			}
		} else if q.keyIn(secret) == "" {
			return report.RequestKeyWentMissing(secret.Ref).Err()
		}
		_, err = e.writeInNamespace(ctx, secret, fields, want.CreateNamespace)
		return err
	})
	return q, out, err
}

// enter checks that the request may write this Secret, and returns its owner there.
func (q Request) enter(secret webhook.Secret) (Owner, error) {
	owner := q.ownerAt(secret)
	ours := secret.Mark() != "" && secret.Value(requestKeyKey).HasPrivateKey
	hasData := slices.ContainsFunc(secret.Texts(), func(text []byte) bool { return len(text) > 0 })
	switch {
	case owner.marked(secret):
		return ownerOf(secret), nil
	case q.CSR.PEM != "" && ours:
		// Only a create can be the replacement of another resource.
		return owner, report.RequestDisplaced(secret.Ref).Err()
	case hasData && !ours && q.keyIn(secret) == "":
		return owner, report.RequestSecretOccupied(secret.Ref).Err()
	}
	return Owner{ID: owner.ID, Created: !secret.Exists() || ownerOf(secret).Created || owner.Created && hasData}, nil
}

// keysToKeep returns the keys that stay beside a new one: that of the certificate in service, and this
// request's own, whose certificate may be on its way. With no certificate in sight, the earlier ones stay too.
func (q Request) keysToKeep(secret, serving webhook.Secret) (kept []byte) {
	inService := ""
	for _, value := range serving.Values {
		if len(value.Certs) > 0 && inService == "" {
			inService = pki.KeyFor(value.Certs[0].PublicKey, secret.Texts()...)
		}
	}
	keys := []string{inService, q.keyIn(secret)}
	if inService == "" {
		keys = append(keys, pki.KeysIn(secret.Data(previousKeysKey))...)
	}
	var distinct []string
	for _, key := range keys {
		if key != "" && len(distinct) < pki.MaxPrevious && !slices.Contains(distinct, key) {
			distinct, kept = append(distinct, key), append(kept, key...)
		}
	}
	return kept
}

// metadata is what the request's Secret holds beside its keys. former is the last apply's configuration.
func (q Request) metadata(former RequestSpec) kube.SecretFields {
	annotations := map[string]string{kube.OwnerAnnotation: q.Record.Owner.mark()}
	if lead := q.Spec.RenewBefore; lead != nil {
		annotations[kube.RenewBeforeAnnotation] = lead.String()
	}
	return kube.SecretFields{
		Type: kube.SecretOpaque, Labels: q.Spec.Labels, Annotations: annotations,
		FormerLabels: former.Labels, FormerAnnotations: map[string]string{kube.RenewBeforeAnnotation: ""},
	}
}

// DestroyRequest deletes the request's Secret, if that is ours alone. The webhook's Secret has its own copy of the key.
func (e Engine) DestroyRequest(ctx context.Context, q Request) (out report.Report, err error) {
	err = e.withSecret(ctx, requestSecretOf(q.Spec.Serving), webhook.Keys{}, func(secret webhook.Secret) (err error) {
		var ours []string
		if q.keyIn(secret) != "" {
			ours = requestKeys
		}
		out.Warnings, err = e.deleteSecret(ctx, secret, q.ownerAt(secret), nil, ours)
		return err
	})
	return out, err
}
