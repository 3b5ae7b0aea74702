package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// An admission policy has the API server fill in an empty caBundle itself. It is one more place that holds the bundle.

// policyFor is the policy that a bundle should have. Of the CAs that are not in the configuration it
// keeps those that it has and that an entry keeps too, so that it never fills in less than pods need.
func (s survey) policyFor(live kube.Policy, inEntries pki.Certs) kube.PolicySpec {
	held, _ := pki.LoadCerts(live.Bundle())
	want := kube.PolicySpec{
		Service: s.spec.Service, Owner: live.Owner(),
		OtherServices: slices.DeleteFunc(servicesNamed(s.spec.Hosts), func(other kube.Ref) bool {
			return other == s.spec.Service
		}),
		Bundle: []byte(s.spec.Certs.With(held.Among(inEntries)...).PEM()),
	}
	for _, match := range s.matches {
		byService := slices.ContainsFunc(match.Entries, func(entry kube.Entry) bool { return entry.URL == "" })
		if match.Kind == "CustomResourceDefinition" && byService {
			want.CRDs = append(want.CRDs, match.Name)
		}
	}
	return want
}

// policyDrift leaves the mark out, since the module's two bundles share one policy. What keeps us from
// reading the policy is no error here, since a plan must still be able to turn the policy off.
func (e Engine) policyDrift(ctx context.Context, b Bundle, s survey) (pending []report.Finding, err error) {
	if hasStalePolicy(b.Spec, b.Record) {
		pending = append(pending, report.PolicyUnwanted(b.Record.Policy))
	}
	if !b.Spec.Policy {
		return pending, nil
	}
	live, err := e.Cluster.Policy(ctx, b.Spec.Service)
	if err != nil {
		obstacles, err := policyObstacles(err)
		return append(pending, obstacles...), err
	}
	var inEntries pki.Certs
	for _, match := range s.matches {
		for _, entry := range match.Entries {
			inEntries = inEntries.With(pki.Compare(entry.Bundle, b.Spec.Certs).Extra...)
		}
	}
	for _, drift := range live.Drift(s.policyFor(live, inEntries)) {
		if drift != kube.PolicyOwnerDiffers {
			pending = append(pending, report.PolicyDrifted(b.Spec.Service, drift))
		}
	}
	return pending, nil
}

// hasStalePolicy reports a policy of ours that the configuration no longer asks for.
func hasStalePolicy(spec BundleSpec, record BundleRecord) bool {
	return record.Policy.Name != "" && (!spec.Policy || record.Policy != spec.Service)
}

// PreviewPolicy says what would keep an apply from writing a new policy, as far as a plan's permissions can show.
// Whatever is not known yet goes unchecked.
func (e Engine) PreviewPolicy(ctx context.Context, want BundleSpec) ([]report.Finding, error) {
	if want.Service.Namespace == "" || want.Service.Name == "" {
		return nil, nil
	}
	_, err := e.Cluster.Policy(ctx, want.Service)
	if err == nil {
		err = trialPolicy(want.Service, want.Certs).Validate()
	}
	return policyObstacles(err)
}

// trialPolicy stands in for a policy whose bundle is not known yet, except that it will hold these CAs.
func trialPolicy(service kube.Ref, cas pki.Certs) kube.PolicySpec {
	return kube.PolicySpec{Service: service, Bundle: []byte(cmp.Or(cas.PEM(), "a bundle")), Owner: newID()}
}

// checkWebhookPolicy fails if the cluster would not take a webhook's policy. It writes nothing.
func (e Engine) checkWebhookPolicy(ctx context.Context, want WebhookSpec) error {
	if !want.Policy {
		return nil
	}
	var given pki.Certs
	if ca := want.Certificate.CA.Cert; ca != nil {
		given = pki.Certs{ca}
	}
	return policyError(e.Cluster.CheckPolicy(ctx, trialPolicy(want.service(), given)))
}

// policyObstacles words an error that the user can remove, and returns any other as it is.
func policyObstacles(err error) ([]report.Finding, error) {
	if unserved, ok := errors.AsType[*kube.NoPolicyAPIError](err); ok {
		return []report.Finding{report.NoPolicyAPI(unserved)}, nil
	}
	if large, ok := errors.AsType[*kube.PolicyTooLargeError](err); ok {
		return []report.Finding{report.PolicyTooLarge(large)}, nil
	}
	if missing, refused := kube.MissingPermission(err); refused {
		return []report.Finding{report.PolicyForbidden(missing)}, nil
	}
	return nil, err
}

func policyError(err error) error {
	obstacles, err := policyObstacles(err)
	if len(obstacles) > 0 {
		return obstacles[0].Err()
	}
	return err
}

// writePolicy brings the policy up to date, and waits until it is in effect. It goes before the entries, so
// that one which is emptied meanwhile gets the new bundle. kept holds the extra CAs that stay in any entry.
func (b *bundleRun) writePolicy(ctx context.Context, kept pki.Certs) error {
	if !b.spec.Policy {
		return nil
	}
	live, err := b.Cluster.Policy(ctx, b.spec.Service)
	if err != nil {
		return policyError(err)
	}
	want := b.survey.policyFor(live, kept)
	if b.record.Policy != b.spec.Service || want.Owner == "" {
		// A resource that is new to this policy takes the mark, so that the one it replaces does not delete it.
		want.Owner = b.record.Owner
	}
	if len(live.Drift(want)) > 0 {
		if err := b.Cluster.CheckPolicy(ctx, want); err != nil {
			return policyError(err)
		}
		// Before the write, whose reply may be lost. Another Service's policy stays on record until it is deleted.
		b.record.Policy, b.policyInEffect = cmp.Or(b.record.Policy, b.spec.Service), false
		if err := b.Cluster.WritePolicy(ctx, live, want); err != nil {
			return err
		}
	}
	return b.awaitPolicy(ctx, want)
}

// awaitPolicy also checks a policy that needed no write, since the apply that wrote it may have failed here.
func (b *bundleRun) awaitPolicy(ctx context.Context, want kube.PolicySpec) error {
	if b.policyInEffect {
		return nil
	}
	err := clock.Poll(ctx, b.Clock, func() (bool, error) { return b.Cluster.PolicyInEffect(ctx, want) })
	if errors.Is(err, context.DeadlineExceeded) {
		return report.PolicyNotInEffect(b.spec.Service).Err()
	}
	b.policyInEffect = err == nil
	return policyError(err)
}

// deleteStalePolicy comes last, so that after a change of Service one of the two policies is always in effect.
func (b *bundleRun) deleteStalePolicy(ctx context.Context) error {
	if hasStalePolicy(b.spec, b.record) {
		if _, err := b.Cluster.DeletePolicy(ctx, b.record.Policy, b.record.Owner); err != nil {
			return err
		}
	}
	b.record.Policy = kube.Ref{}
	if b.spec.Policy {
		b.record.Policy = b.spec.Service
	}
	return nil
}
