package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// This file has all that differs for a leaf which an external issuer has signed: its checks, where its key
// comes from, and when it is due. Staging, the guard and retirement treat it as they treat a leaf of ours.

// startPatience is how long an apply waits for a certificate to start. Some issuers do not set the start back at all.
const startPatience = 30 * time.Second

// usesRequest reports whether the leaf's key comes from a request's Secret.
func (s CertificateSpec) usesRequest() bool { return s.Given != nil && s.KeyInSecret }

// owedIssued is owed for a given leaf. Time is no reason here, since only the issuer can renew it.
func (c Certificate) owedIssued(want pki.Request) report.Reason {
	s := c.Serving
	switch {
	case !s.Chain.Equal(want.Given.Chain):
		return report.NewIssued
	case s.Adopted || s.Basis.CA != want.Basis().CA:
		return report.CAChanged
	}
	return report.Reason{}
}

func (c Certificate) term() pki.Term {
	return pki.Term{Start: c.Serving.Chain[0].NotBefore, End: c.Serving.End}
}

// issuedRenewAt follows the request, unless the webhook has a renew_before of its own.
func (c Certificate) issuedRenewAt() time.Time {
	if c.Spec.usesRequest() {
		return c.term().RenewAt(cmp.Or(c.Spec.Lifetime.RenewBefore, c.Record.RequestLead))
	}
	return c.term().RenewAt(c.Spec.Lifetime.RenewBefore)
}

// planKeptIssued warns if the given leaf stays in service though it is due or unusable.
func (e Engine) planKeptIssued(c Certificate, want CertificateSpec) (out report.Report) {
	out = e.PlanNewCertificate(want)
	if len(out.Warnings) > 0 || !c.Serving.Chain.SameLeaf(want.Given.Chain) {
		return out
	}
	c.Spec = want
	if !c.term().Outlasts(want.Lifetime.RenewBefore) {
		out.Warn(report.RenewBeforeHalved(want.Secret, c.term(), c.RenewAt()))
	}
	if !e.Clock.Now().Before(c.RenewAt()) {
		out.Warn(report.IssuedIsDue(want.Secret, c.RenewAt(), c.Serving.End))
	}
	return out
}

// planIssued warns of what the apply will refuse. An error here would also stop a destroy.
func (e Engine) planIssued(want CertificateSpec) (out report.Report) {
	if !want.Given.Known() || want.Names.Service == "" || want.Names.Namespace == "" {
		return out
	}
	if err := want.Given.Check(want.Names, soonestUse(*want.Given, e.Clock.Now())); err != nil {
		out.Warn(report.IssuedWillBeRefused(err))
	}
	return out
}

// soonestUse is now, or the certificate's start if that is worth waiting for.
func soonestUse(given pki.Issued, now time.Time) time.Time {
	if start := given.Chain[0].NotBefore; start.After(now) && start.Sub(now) <= startPatience {
		return start
	}
	return now
}

// admitIssued checks a given leaf before anything is written, and returns the configuration with its key.
func (e Engine) admitIssued(ctx context.Context, want CertificateSpec) (CertificateSpec, error) {
	if want.Given == nil {
		return want, nil
	}
	given := *want.Given
	if err := given.Check(want.Names, soonestUse(given, e.Clock.Now())); err != nil {
		return want, report.IssuedRefused(err).Err()
	}
	// This read also tells the API server's time.
	serving, err := e.Look().Secret(ctx, want.Secret, want.Keys)
	if err != nil {
		return want, err
	}
	if want.usesRequest() {
		request, err := e.Look().Secret(ctx, requestSecretOf(want.Secret), webhook.Keys{})
		if err != nil {
			return want, err
		}
		given.Pair = given.WithKeyFrom(append(request.Texts(), serving.Texts()...)...)
		if given.KeyPEM == "" {
			return want, report.IssuedKeyNotFound(request.Ref, request.Exists()).Err()
		}
		want.requestLead = leadOf(request)
	}
	want.Given = &given
	return want, e.awaitStart(ctx, want)
}

// awaitStart returns once the given leaf is valid by our clock and by the API server's, which verifies it.
func (e Engine) awaitStart(ctx context.Context, want CertificateSpec) error {
	slower := e.Clock.Now()
	if server := e.Cluster.GuessTime(); server.Before(slower) {
		slower = server
	}
	wait := want.Given.Chain[0].NotBefore.Sub(slower)
	switch {
	case wait <= 0:
		return nil
	case wait > startPatience:
		return report.IssuedRefused(want.Given.Check(want.Names, slower)).Err()
	}
	return waitError(e.Clock.Sleep(ctx, wait), nil, 0)
}

// leadOf is a request's renew_before, or nil.
func leadOf(request webhook.Secret) *time.Duration {
	lead, err := time.ParseDuration(request.Annotation(kube.RenewBeforeAnnotation))
	if err != nil {
		return nil
	}
	return &lead
}

// learnFromRequest takes the leaf's key from the request's Secret, so that a repair needs no new signature.
func (c *Certificate) learnFromRequest(ctx context.Context, observer observe.Observer) error {
	if !c.Spec.usesRequest() {
		return nil
	}
	request, err := observer.Secret(ctx, requestSecretOf(c.Spec.Secret), webhook.Keys{})
	c.Serving.Pair = c.Serving.WithKeyFrom(request.Texts()...)
	if request.Exists() {
		c.Record.RequestLead = leadOf(request)
	}
	return err
}

// dropPreviousKeys removes the earlier keys from the request's Secret, once its present key is in service.
func (e Engine) dropPreviousKeys(ctx context.Context, c Certificate) (out report.Report) {
	if !c.Spec.usesRequest() {
		return out
	}
	ref := requestSecretOf(c.Spec.Secret)
	err := e.withSecret(ctx, ref, webhook.Keys{}, func(request webhook.Secret) error {
		if request.Mark() == "" || pki.KeyFor(c.Serving.Chain[0].PublicKey, request.Data(requestKeyKey)) == "" {
			return nil
		}
		_, err := e.writeSecret(ctx, request, kube.SecretFields{Data: map[string][]byte{previousKeysKey: nil}})
		return err
	})
	if err != nil {
		out.Warn(report.PreviousKeyStays(ref, err))
	}
	return out
}
