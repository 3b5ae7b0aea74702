package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/url"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// CheckPolicy finds out, by dry runs, whether an apply could write the policy, change it later and see it take
// effect. It stores nothing, but needs the permissions of an apply. It returns a [*PolicyTooLargeError],
// a [*NoPolicyAPIError], a refusal that [MissingPermission] reads, or the error of another failed request.
func (c *Client) CheckPolicy(ctx context.Context, want PolicySpec) error {
	err := want.Validate()
	if err != nil {
		return err
	}
	api, err := c.findPolicyAPI(ctx)
	if err != nil {
		return err
	}
	err = c.RetryOnConflict(ctx, func() error {
		live, err := c.Policy(ctx, want.Service)
		if err != nil {
			return err
		}
		err = checkPolicyPart(ctx, c, api.policies, live.policy, newPolicyPart(api.policies, want, want.policy()))
		if err != nil {
			return err
		}
		return checkPolicyPart(ctx, c, api.bindings, live.binding, newPolicyPart(api.bindings, want, want.binding()))
	})
	if err != nil {
		return err
	}
	_, err = c.PolicyInEffect(ctx, want)
	return err
}

func checkPolicyPart[Spec any](ctx context.Context, c *Client, res resource, live, want *policyPart[Spec]) error {
	if live == nil {
		err := c.rest.Do(ctx, policyDryRun("create", "application/json", res, want.Metadata.Name, mustJSON(want)))
		if err != nil {
			return err
		}
	}
	// One apply can create a policy and then change its bundle. The API server checks
	// the permission before it looks for the object, so "not found" is a yes.
	patch := mustJSON([]patchOp{{"add", "/spec", mustJSON(want.Spec)}})
	err := c.rest.Do(ctx, policyDryRun("patch", "application/json-patch+json", res, want.Metadata.Name, patch))
	if IsNotFound(err) {
		return nil
	}
	return err
}

// PolicyInEffect reports whether the API server already fills in bundles as want says, which takes about a second
// after a write. It sends one dry run of a new webhook configuration, so it needs no caller to exist.
// In a cluster with several API servers, it speaks only for the one that answered.
func (c *Client) PolicyInEffect(ctx context.Context, want PolicySpec) (bool, error) {
	err := want.Validate()
	if err != nil {
		return false, err
	}
	var admitted admissionv1.ValidatingWebhookConfiguration
	request := policyDryRun("create", "application/json", validating, "", mustJSON(want.probe()))
	request.Read = func(reply io.Reader) error { return json.NewDecoder(reply).Decode(&admitted) }
	err = c.rest.Do(ctx, request)
	if err != nil {
		return false, err
	}
	filled := len(admitted.Webhooks) > 0 && bytes.Equal(admitted.Webhooks[0].ClientConfig.CABundle, want.Bundle)
	return filled && admitted.Annotations[policyProbeAnnotation] == want.digest(), nil
}

// probe is a caller of the Service with no bundle. It has no rules, so it could never be called.
func (s PolicySpec) probe() admissionv1.ValidatingWebhookConfiguration {
	return admissionv1.ValidatingWebhookConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: validating.apiVersion, Kind: validating.kind},
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "webhooktls-probe-",
			Annotations:  map[string]string{policyProbeAnnotation: s.name()},
		},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "probe.webhooktls.invalid",
			ClientConfig: admissionv1.WebhookClientConfig{
				Service: &admissionv1.ServiceReference{Namespace: s.Service.Namespace, Name: s.Service.Name},
			},
			FailurePolicy:           new(admissionv1.Ignore),
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
}

// policyDryRun is a write that goes through authorization, admission and validation, and is then dropped.
func policyDryRun(verb, contentType string, res resource, name string, body []byte) rest.Request {
	return rest.Request{
		Verb: verb, Resource: res.rest(), Name: name, ContentType: contentType, Body: body,
		Query: url.Values{"dryRun": {"All"}, "fieldManager": {FieldManager}},
	}
}
