package kube

import (
	"context"
	"errors"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WritePolicy makes the policy and its binding match want, with one request for each that differs. It replaces
// any mark with want's. live is from [Client.Policy]; call both from RetryOnConflict.
func (c *Client) WritePolicy(ctx context.Context, live Policy, want PolicySpec) error {
	err := want.Validate()
	if err != nil {
		return err
	}
	api, err := c.findPolicyAPI(ctx)
	if err != nil {
		return err
	}
	// The policy goes first, so that a new binding never puts an outdated bundle into effect.
	err = writePolicyPart(ctx, c, api.policies, live.policy, newPolicyPart(api.policies, want, want.policy()))
	if err != nil {
		return err
	}
	return writePolicyPart(ctx, c, api.bindings, live.binding, newPolicyPart(api.bindings, want, want.binding()))
}

func newPolicyPart[Spec any](res resource, want PolicySpec, spec Spec) *policyPart[Spec] {
	return &policyPart[Spec]{
		TypeMeta: metav1.TypeMeta{APIVersion: res.apiVersion, Kind: res.kind},
		Metadata: metav1.ObjectMeta{Name: want.name(), Annotations: map[string]string{OwnerAnnotation: want.Owner}},
		Spec:     spec,
	}
}

func writePolicyPart[Spec any](ctx context.Context, c *Client, res resource, live, want *policyPart[Spec]) error {
	if live == nil {
		return write(ctx, c, creation, res, "", want.Metadata.Name, want)
	}
	if live.hasSpec(want.Spec) && live.owner() == want.owner() {
		return nil
	}
	annotations := map[string]string{}
	maps.Copy(annotations, live.Metadata.Annotations)
	maps.Copy(annotations, want.Metadata.Annotations)
	// A merge patch would keep the fields that an edit has added to the spec.
	return write(ctx, c, jsonPatch, res, "", want.Metadata.Name, []patchOp{
		{"replace", "/metadata/resourceVersion", mustJSON(live.Metadata.ResourceVersion)},
		{"add", "/metadata/annotations", mustJSON(annotations)},
		{"add", "/spec", mustJSON(want.Spec)},
	})
}

// DeletePolicy deletes a Service's policy and binding if owner is their mark. left reports that
// one of them stays, because it has another mark or none. A cluster without the API has nothing to delete.
func (c *Client) DeletePolicy(ctx context.Context, service Ref, owner string) (left bool, err error) {
	api, err := c.findPolicyAPI(ctx)
	if _, unserved := errors.AsType[*NoPolicyAPIError](err); unserved {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	err = c.RetryOnConflict(ctx, func() error {
		live, err := c.Policy(ctx, service)
		if err != nil {
			return err
		}
		// A policy that someone else has taken over needs its binding, even one that still has our mark.
		if owner == "" || live.Owner() != owner {
			left = live.Exists()
			return nil
		}
		if live.policy != nil {
			err = c.deleteExactly(ctx, api.policies, live.policy.Metadata)
		}
		left = live.binding != nil && live.binding.owner() != owner
		if err != nil || live.binding == nil || left {
			return err
		}
		return c.deleteExactly(ctx, api.bindings, live.binding.Metadata)
	})
	return left, err
}
