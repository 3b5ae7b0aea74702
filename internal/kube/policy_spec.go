package kube

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	policyKind       = "MutatingAdmissionPolicy"
	policyNamePrefix = "webhooktls."
	// policyProbeAnnotation names a policy on the object of a dry run. That policy replaces the name with its digest.
	policyProbeAnnotation = "webhooktls/probe"
	policyBundleVariable  = "caBundle"
	// maxPolicyBundle is what fits, in base64 and between quotes, into the 100,000 characters of a CEL expression.
	maxPolicyBundle = (100_000 - len(`""`)) / 4 * 3
)

// PolicySpec describes the MutatingAdmissionPolicy, with its binding, by which the API server
// fills in a caBundle that a request would leave missing, empty or at the placeholder "Cg==".
type PolicySpec struct {
	// Service gives the policy its name. The policy covers callers of it and of OtherServices, in any order.
	Service       Ref
	OtherServices []Ref
	// Bundle is PEM.
	Bundle []byte
	// CRDs names the only CRDs that are covered, in any order. Each policy that
	// matches a CRD slows down its writes, so no policy matches all of them.
	CRDs []string
	// Owner is the mark that both objects get, as [OwnerAnnotation].
	Owner string
}

// PolicyTooLargeError is a bundle that does not fit into a policy. Both numbers count bytes of PEM.
type PolicyTooLargeError struct{ Bytes, Limit int }

func (e *PolicyTooLargeError) Error() string {
	return fmt.Sprintf("the bundle has %d bytes, and a %s holds at most %d", e.Bytes, policyKind, e.Limit)
}

// PolicyRef names a Service's policy, whose binding has the same name. Neither a namespace nor a
// Service can have a dot in its name, so no two Services share a policy.
func PolicyRef(service Ref) Ref {
	return Ref{Kind: policyKind, Name: policyNamePrefix + service.Namespace + "." + service.Name}
}

// checkPolicyService keeps any text but a valid name out of a request's path.
func checkPolicyService(service Ref) error {
	return errors.Join(CheckLabelName(service.Namespace), CheckLabelName(service.Name))
}

// Validate sends no request, so a plan can call it. A bundle that is too large gives a [*PolicyTooLargeError].
func (s PolicySpec) Validate() error {
	if len(s.Bundle) > maxPolicyBundle {
		return &PolicyTooLargeError{Bytes: len(s.Bundle), Limit: maxPolicyBundle}
	}
	if len(s.Bundle) == 0 || s.Owner == "" {
		return fmt.Errorf("%s needs a bundle and an owner", PolicyRef(s.Service))
	}
	return checkPolicyService(s.Service)
}

func (s PolicySpec) name() string { return PolicyRef(s.Service).Name }

func (s PolicySpec) sortedCRDs() []string {
	return slices.Compact(slices.Sorted(slices.Values(s.CRDs)))
}

// digest changes with everything that decides what the policy does.
func (s PolicySpec) digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %q", s.celServices(), s.sortedCRDs(), s.Bundle))
	return hex.EncodeToString(sum[:8])
}

func (s PolicySpec) binding() admissionv1.MutatingAdmissionPolicyBindingSpec {
	return admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: s.name()}
}

// policy spells out each field that the API server would default, so that any difference from the live one is drift.
func (s PolicySpec) policy() admissionv1.MutatingAdmissionPolicySpec {
	rules := []admissionv1.NamedRuleWithOperations{
		policyRule("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"),
		policyRule("apiregistration.k8s.io", "apiservices"),
	}
	// A rule with no names would match every CRD.
	if len(s.CRDs) > 0 {
		rule := policyRule("apiextensions.k8s.io", "customresourcedefinitions")
		rule.ResourceNames = s.sortedCRDs()
		rules = append(rules, rule)
	}
	condition, patch := s.expressions()
	return admissionv1.MutatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			ResourceRules:     rules,
			MatchPolicy:       new(admissionv1.Equivalent),
			NamespaceSelector: &metav1.LabelSelector{},
			ObjectSelector:    &metav1.LabelSelector{},
		},
		MatchConditions: []admissionv1.MatchCondition{{Name: "lacks-ca-bundle", Expression: condition}},
		Variables: []admissionv1.Variable{
			{Name: policyBundleVariable, Expression: celString(base64.StdEncoding.EncodeToString(s.Bundle))},
		},
		Mutations: []admissionv1.Mutation{
			{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{Expression: patch}},
		},
		FailurePolicy:      new(admissionv1.Ignore),
		ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
	}
}

func policyRule(group string, plurals ...string) admissionv1.NamedRuleWithOperations {
	return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
		Rule: admissionv1.Rule{
			APIGroups:   []string{group},
			APIVersions: []string{"v1"},
			Resources:   plurals,
			Scope:       new(admissionv1.ClusterScope),
		},
	}}
}

// expressions returns the CEL that says whether an object needs the bundle, and the CEL that fills it in.
// Some failures of a patch refuse the request whatever the failure policy, so the condition
// passes only objects that the patch will change.
func (s PolicySpec) expressions() (condition, patch string) {
	const conversion = "object.spec.conversion.webhook.clientConfig"
	entryLacksBundle := s.celLacksBundle("w.clientConfig")
	condition = celByKind(
		"object.spec.?conversion.?webhook.?clientConfig.hasValue() && "+s.celLacksBundle(conversion),
		"!object.spec.?insecureSkipTLSVerify.orValue(false) && "+s.celLacksBundle("object.spec"),
		"has(object.webhooks) && object.webhooks.exists(w, "+entryLacksBundle+")",
	)
	fillEntry := celFill(`"/webhooks/" + string(i) + "/clientConfig/caBundle"`)
	patch = celByKind(
		"["+celFill(`"/spec/conversion/webhook/clientConfig/caBundle"`)+"]",
		"["+celFill(`"/spec/caBundle"`)+"]",
		"object.webhooks.transformList(i, w, "+entryLacksBundle+", "+fillEntry+") +\n  "+s.celAnswerProbe(),
	)
	return condition, patch
}

func celByKind(crd, apiService, webhookConfiguration string) string {
	return fmt.Sprintf("request.kind.kind == %q ?\n  (%s) :\nrequest.kind.kind == %q ?\n  (%s) :\n  (%s)",
		"CustomResourceDefinition", crd, "APIService", apiService, webhookConfiguration)
}

func celFill(path string) string {
	return fmt.Sprintf(`JSONPatch{op: "add", path: %s, value: variables.%s}`, path, policyBundleVariable)
}

// celLacksBundle tests a value that has the fields service and caBundle. CEL reserves the word namespace.
func (s PolicySpec) celLacksBundle(config string) string {
	return fmt.Sprintf(`has(%[1]s.service) && [%[1]s.service["namespace"], %[1]s.service.name] in %[2]s && `+
		`%[1]s.?caBundle.orValue("") in ["", "Cg=="]`, config, s.celServices())
}

// celAnswerProbe lets [Client.PolicyInEffect] tell this policy from an earlier one that had the same bundle.
func (s PolicySpec) celAnswerProbe() string {
	return fmt.Sprintf(`(request.dryRun && object.metadata.?annotations[?%[1]s].orValue("") == %[2]s ? `+
		`[JSONPatch{op: "add", path: "/metadata/annotations/" + jsonpatch.escapeKey(%[1]s), value: %[3]s}] : [])`,
		celString(policyProbeAnnotation), celString(s.name()), celString(s.digest()))
}

// celServices is a sorted list of [namespace, name] pairs.
func (s PolicySpec) celServices() string {
	var pairs []string
	for _, service := range append([]Ref{s.Service}, s.OtherServices...) {
		pairs = append(pairs, "["+celString(service.Namespace)+", "+celString(service.Name)+"]")
	}
	slices.Sort(pairs)
	return "[" + strings.Join(slices.Compact(pairs), ", ") + "]"
}

// celString is the only way by which a name or value enters an expression. CEL has every escape that Go writes.
func celString(text string) string { return strconv.QuoteToASCII(text) }
