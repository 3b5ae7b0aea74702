package acceptance

import (
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

const (
	policyOn  = "admission_policy = true\n"
	policyOff = "admission_policy = false\n"
)

// cleaningPolicy deletes the webhook's policy when the test ends, since every policy slows the shared cluster.
func cleaningPolicy(f *fixture) {
	f.deleteAtEnd(f.policyOf(webhookName))
	f.deleteAtEnd(f.bindingOf(webhookName))
}

func (f *fixture) policyOf(service string) *unstructured.Unstructured {
	name := "webhooktls." + f.ns + "." + service
	return testcluster.Ref("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy", "", name)
}

func (f *fixture) bindingOf(service string) *unstructured.Unstructured {
	binding := f.policyOf(service)
	binding.SetKind("MutatingAdmissionPolicyBinding")
	return binding
}

// expectPolicy checks whether a Service has a policy and a binding.
func (f *fixture) expectPolicy(service string, want bool) {
	f.t.Helper()
	policy, binding := f.exists(f.policyOf(service)), f.exists(f.bindingOf(service))
	if policy != want || binding != want {
		f.t.Fatalf("for %s, the policy exists: %t, and its binding: %t; want %t", service, policy, binding, want)
	}
}

// expectRefill empties caBundle, and fails the test unless that very request is given the Secret's CAs.
func (f *fixture) expectRefill() {
	f.t.Helper()
	f.setCABundle("")
	if got, want := f.caBundle(), f.secretValue("ca.crt"); got != want {
		f.t.Fatalf("the emptied caBundle is\n%s\nand ca.crt is\n%s", got, want)
	}
}

// awaitRefill waits until the API server fills an emptied caBundle with this text, which may be empty.
func (f *fixture) awaitRefill(want string) {
	f.t.Helper()
	f.eventually(func() error {
		f.setCABundle("")
		if got := f.caBundle(); got != want {
			return fmt.Errorf("the emptied caBundle is\n%s", got)
		}
		return nil
	})
}

// otherCallers names the webhook's CRD and APIService.
func (f *fixture) otherCallers() []*unstructured.Unstructured {
	f.t.Helper()
	callers, err := testcluster.ParseYAML("", f.webhook.CRDManifest()+"---\n"+f.webhook.APIServiceManifest())
	f.check(err)
	return callers
}

// expectOtherCallersFilled checks whether the CRD and the APIService have the Secret's CAs.
func (f *fixture) expectOtherCallersFilled(want bool) {
	f.t.Helper()
	bundle := base64.StdEncoding.EncodeToString(f.secret().Data["ca.crt"])
	for _, caller := range f.otherCallers() {
		spec := fmt.Sprint(live(f, caller).Object["spec"])
		if strings.Contains(spec, "caBundle:"+bundle) != want {
			f.t.Fatalf("the %s should have our CAs: %t, and is %s", caller.GetKind(), want, spec)
		}
	}
}

// awaitOtherCalls waits until the API server converts and aggregates through the webhook.
func (f *fixture) awaitOtherCalls() {
	f.t.Helper()
	f.eventually(func() error { return f.cluster.ProbeConversion(f.ctx, f.webhook) })
	f.eventually(func() error { return f.cluster.ProbeAggregation(f.ctx, f.webhook) })
}
