package kube

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// policyAPIVersions is in order of preference. Both have the same fields, so the types of v1 serve for either.
var policyAPIVersions = []string{"admissionregistration.k8s.io/v1", "admissionregistration.k8s.io/v1beta1"}

// NoPolicyAPIError is a cluster that serves MutatingAdmissionPolicy in none of these versions.
type NoPolicyAPIError struct{ APIVersions []string }

func (e *NoPolicyAPIError) Error() string {
	return fmt.Sprintf("the cluster serves no %s in %s", policyKind, strings.Join(e.APIVersions, " or "))
}

// policyAPI is where a cluster serves the two kinds.
type policyAPI struct{ policies, bindings resource }

func (c *Client) findPolicyAPI(ctx context.Context) (policyAPI, error) {
	// A snapshot with no time accepts any earlier reading, so a client asks for each version only once.
	anyAge := Snapshot{client: c}
	for _, apiVersion := range policyAPIVersions {
		policies, served, err := anyAge.discover(ctx, apiVersion, policyKind)
		if err != nil {
			return policyAPI{}, err
		}
		if served {
			bindings := resource{policyKind + "Binding", apiVersion, "mutatingadmissionpolicybindings"}
			return policyAPI{policies, bindings}, nil
		}
	}
	return policyAPI{}, &NoPolicyAPIError{APIVersions: slices.Clone(policyAPIVersions)}
}

// policyPart is a policy or a binding.
type policyPart[Spec any] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
}

type (
	policyObject  = policyPart[admissionv1.MutatingAdmissionPolicySpec]
	bindingObject = policyPart[admissionv1.MutatingAdmissionPolicyBindingSpec]
)

func (p *policyPart[Spec]) owner() string { return p.Metadata.Annotations[OwnerAnnotation] }

func (p *policyPart[Spec]) hasSpec(want Spec) bool { return equality.Semantic.DeepEqual(p.Spec, want) }

// Policy is a Service's live policy and binding. In the zero value both are missing.
type Policy struct {
	policy  *policyObject
	binding *bindingObject
}

// Policy reads one Service's policy and binding. A cluster without the API gives a [*NoPolicyAPIError].
func (c *Client) Policy(ctx context.Context, service Ref) (Policy, error) {
	err := checkPolicyService(service)
	if err != nil {
		return Policy{}, err
	}
	api, err := c.findPolicyAPI(ctx)
	if err != nil {
		return Policy{}, err
	}
	name := PolicyRef(service).Name
	policy, err := get[policyObject](ctx, c, api.policies, "", name)
	if err != nil {
		return Policy{}, err
	}
	binding, err := get[bindingObject](ctx, c, api.bindings, "", name)
	if err != nil {
		return Policy{}, err
	}
	return Policy{policy, binding}, nil
}

// Exists reports whether the policy or its binding does.
func (p Policy) Exists() bool { return p.policy != nil || p.binding != nil }

// Owner is the policy's mark, or the binding's if the policy is missing. It is "" if there is none.
func (p Policy) Owner() string {
	if p.policy != nil {
		return p.policy.owner()
	}
	if p.binding != nil {
		return p.binding.owner()
	}
	return ""
}

// Bundle is the PEM that the policy holds. It is nil if the policy is missing, or an edit has made it unreadable.
func (p Policy) Bundle() []byte {
	if p.policy == nil {
		return nil
	}
	for _, variable := range p.policy.Spec.Variables {
		if variable.Name != policyBundleVariable {
			continue
		}
		encoded, err := strconv.Unquote(variable.Expression)
		if err != nil {
			return nil
		}
		bundle, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil
		}
		return bundle
	}
	return nil
}

// CRDs returns the names of the CRDs that the policy covers, sorted.
func (p Policy) CRDs() []string {
	if p.policy == nil || p.policy.Spec.MatchConstraints == nil {
		return nil
	}
	var names []string
	for _, rule := range p.policy.Spec.MatchConstraints.ResourceRules {
		if slices.Contains(rule.Resources, "customresourcedefinitions") {
			names = append(names, rule.ResourceNames...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// PolicyDrift is one way in which a live policy differs from its [PolicySpec].
type PolicyDrift string

// The ways to differ, in the order in which [Policy.Drift] returns them.
const (
	PolicyMissing       PolicyDrift = "PolicyMissing"
	PolicyBundleDiffers PolicyDrift = "BundleDiffers"
	PolicyCRDsDiffer    PolicyDrift = "CRDsDiffer"
	// PolicyRulesDiffer is a policy that was edited, or that was written for other Services.
	PolicyRulesDiffer    PolicyDrift = "RulesDiffer"
	PolicyBindingMissing PolicyDrift = "BindingMissing"
	PolicyBindingDiffers PolicyDrift = "BindingDiffers"
	// PolicyOwnerDiffers is another mark, or none, on either object.
	PolicyOwnerDiffers PolicyDrift = "OwnerDiffers"
)

// Drift is empty exactly if [Client.WritePolicy] would write nothing. Others' labels and annotations are no drift.
func (p Policy) Drift(want PolicySpec) []PolicyDrift {
	var drift []PolicyDrift
	if p.policy == nil {
		drift = append(drift, PolicyMissing)
	} else {
		held := want
		held.Bundle, held.CRDs = p.Bundle(), p.CRDs()
		if !bytes.Equal(held.Bundle, want.Bundle) {
			drift = append(drift, PolicyBundleDiffers)
		}
		if !slices.Equal(held.CRDs, want.sortedCRDs()) {
			drift = append(drift, PolicyCRDsDiffer)
		}
		if !p.policy.hasSpec(held.policy()) {
			drift = append(drift, PolicyRulesDiffer)
		}
	}
	if p.binding == nil {
		drift = append(drift, PolicyBindingMissing)
	} else if !p.binding.hasSpec(want.binding()) {
		drift = append(drift, PolicyBindingDiffers)
	}
	if p.policy != nil && p.policy.owner() != want.Owner || p.binding != nil && p.binding.owner() != want.Owner {
		drift = append(drift, PolicyOwnerDiffers)
	}
	return drift
}
