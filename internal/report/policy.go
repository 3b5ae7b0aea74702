package report

import (
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

const noPolicy = "The admission policy cannot be written"

func NoPolicyAPI(err *kube.NoPolicyAPIError) Finding {
	return say("no-policy-api", "admission_policy: the cluster serves no MutatingAdmissionPolicy in %s. It needs "+
		"Kubernetes 1.36 or, from 1.34, an API server with --feature-gates=MutatingAdmissionPolicy=true and "+
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true. Turn those on, or set admission_policy = false",
		strings.Join(err.APIVersions, " or ")).titled(noPolicy)
}

func PolicyTooLarge(err *kube.PolicyTooLargeError) Finding {
	return say("policy-too-large", "admission_policy: the CA bundle has %d bytes, and a policy holds at most %d. "+
		"Give it fewer CAs, or set admission_policy = false", err.Bytes, err.Limit).titled(noPolicy)
}

func PolicyForbidden(missing kube.Permission) Finding {
	return say("policy-forbidden", "admission_policy: the permission to %s is missing. Grant the role in "+
		"examples/rbac/admission-policy.yaml, or set admission_policy = false", missing).titled(noPolicy)
}

func PolicyNotInEffect(service kube.Ref) Finding {
	return say("policy-not-in-effect", "%s was written, but a dry run does not show it at work. Check that the API "+
		"server runs the admission plugin MutatingAdmissionPolicy, then apply again", kube.PolicyRef(service))
}

func PolicyUnwanted(service kube.Ref) Finding {
	return say("policy-unwanted", "%s is no longer wanted", kube.PolicyRef(service))
}

var policyDrifts = map[kube.PolicyDrift]string{
	kube.PolicyMissing:        "is missing",
	kube.PolicyBundleDiffers:  "holds another CA bundle",
	kube.PolicyCRDsDiffer:     "does not cover exactly the CRDs that call the Service",
	kube.PolicyRulesDiffer:    "has been edited, or is for other Services",
	kube.PolicyBindingMissing: "has no binding",
	kube.PolicyBindingDiffers: "has a binding that was edited",
}

func PolicyDrifted(service kube.Ref, drift kube.PolicyDrift) Finding {
	return say("policy-drifted", "%s %s", kube.PolicyRef(service), policyDrifts[drift])
}
