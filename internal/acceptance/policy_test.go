package acceptance

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// installWithPolicy applies webhooktls_webhook with the policy and these further arguments.
func (f *fixture) installWithPolicy(body string) {
	f.t.Helper()
	f.configureHCL(webhookOf(policyOn + body))
	f.apply()
	f.awaitRollout()
	f.awaitAdmissions()
}

// replacingCA is the arguments for a new CA whenever n changes, after which the old one leaves in the same apply.
func replacingCA(n int) string {
	return fmt.Sprintf("ca_overlap = \"0s\"\nca_rotation_triggers = { n = \"%d\" }\n", n)
}

func (f *fixture) expectOneCAInPolicy() {
	f.t.Helper()
	f.expectRefill()
	if cas := f.certificates(f.caBundle()); len(cas) != 1 {
		f.t.Fatalf("the policy holds %d CAs, want the previous one retired", len(cas))
	}
}

func TestPolicyGoesFirstInARotationAndIsRepairedLikeAnyBundle(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), cleaningPolicy)
	f.installWithPolicy("bridge = false\n" + replacingCA(1))
	outdated, oldCA := live(f, f.policyOf(webhookName)).Object["spec"], f.caBundle()

	f.configureHCL(webhookOf(policyOn + "bridge = false\n" + replacingCA(2)))
	order := ""
	for _, write := range f.requestsDuring(func() { f.applyUnderProber() }).Writes() {
		if write.Resource != "secrets" && write.Code == http.StatusOK {
			order += write.Resource + " "
		}
	}
	const trust = "(mutatingadmissionpolicies validatingwebhookconfigurations )"
	if want := "^" + trust + "+deployments " + trust + "$"; !regexp.MustCompile(want).MatchString(order) {
		t.Fatalf("the writes went to %s, want %s", order, want)
	}
	f.expectOneCAInPolicy()
	f.expectEmptyPlan()

	// This is the control too: a policy that a rotation had left behind would break the webhook.
	edit(f, f.policyOf(webhookName), func(policy *unstructured.Unstructured) { policy.Object["spec"] = outdated })
	f.awaitRefill(oldCA)
	f.awaitFailedAdmissions()
	f.setCABundle(f.secretValue("ca.crt"))
	f.expectContains(f.apply().Text(), "holds another CA bundle")
	f.expectOneCAInPolicy()

	f.delete(f.policyOf(webhookName))
	f.delete(f.bindingOf(webhookName))
	f.awaitRefill("")
	f.setCABundle(f.secretValue("ca.crt"))
	f.expectContains(f.apply().Text(), "webhooktls."+f.ns+".webhook is missing", "has no binding")
	f.expectOneCAInPolicy()
	f.expectRollouts(1)
}

func TestPolicyIsSafeWhereverARotationIsKilled(t *testing.T) {
	t.Parallel()
	// A rotation writes the Secret, the policy, the caller and the Deployment. The retirement repeats the first three.
	for name, write := range map[string]int{"before the policy": 1, "after the policy": 2, "in the retirement": 6} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withReplicas(1), cleaningPolicy)
			proxy := f.connectThroughProxy()
			f.installWithPolicy(replacingCA(1))
			f.configureHCL(webhookOf(policyOn + replacingCA(2)))

			f.underProber(func() {
				f.killAfterWrite(proxy, write)
				f.setCABundle("")
				f.apply()
				f.expectOneCAInPolicy()
			})

			f.expectEmptyPlan()
		})
	}
}

func TestPolicyFollowsItsServiceAndIsDeletedOnlyByItsOwner(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), cleaningPolicy)
	f.installWithPolicy("")

	// A second state finds the policy by its name, and takes it over.
	next := f.fork()
	next.installWithPolicy("")
	f.destroy()
	f.expectPolicy(webhookName, true)
	f = next

	f.create(f.webhook.SecondService("second"))
	moved := "service_name = \"second\"\nother_services = [\"webhook\"]\n"
	f.configureHCL(webhookOf(policyOn + moved))
	f.applyUnderProber()
	f.expectPolicy(webhookName, false)
	f.expectRefill()
	edit(f, f.webhook.Validating(), func(c *admissionregistrationv1.ValidatingWebhookConfiguration) {
		c.Webhooks[0].ClientConfig.Service.Name = "second"
	})
	f.expectRefill()

	f.configureHCL(webhookOf(policyOff + moved))
	f.applyUnderProber()
	f.expectPolicy("second", false)
	f.expectEmptyPlan()
}

func TestPolicyIsSharedByTheModulesTwoBundles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), cleaningPolicy)
	f.configureHCL(f.moduleNamed("tls", policyOn))
	f.apply()
	f.awaitAdmissions()
	f.expectRefill()

	f.configureHCL(f.moduleNamed("tls", policyOn+replacingCA(2)))
	if applies := f.converge(2); applies != 2 {
		t.Fatalf("the rotation and the retirement took %d applies", applies)
	}
	f.expectOneCAInPolicy()

	f.configureHCL(f.moduleNamed("tls", policyOn+replacingCA(2)+"patch_bundles = false"))
	f.expectCommandError("plan", "admission_policy writes caBundle")
	f.configureHCL(f.moduleNamed("tls", policyOff+replacingCA(2)))
	f.apply()
	f.expectPolicy(webhookName, false)
}

func TestPolicyNeedsItsRoleAndNothingMore(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), cleaningPolicy)
	roles := f.bindExampleRoles("discovery")
	f.connectAs(roles.applier)
	f.configureHCL(webhookOf(policyOn))
	f.expectNoWrites(func() {
		f.expectApplyError("admission_policy", "mutatingadmissionpolicies", "examples/rbac/admission-policy.yaml")
	})

	users := strings.NewReplacer("terraform-plan", roles.planner.Name, "terraform-apply", roles.applier.Name)
	f.bindRoles(roles.applier, users, "admission-policy")
	with := func(body string) stack { return onlyHCL(webhookOf(body)) }
	roles.run(with(policyOn))
	f.awaitAdmissions()
	roles.run(with(policyOn + replacingCA(2)))
	f.expectOneCAInPolicy()
	roles.run(with(policyOn+replacingCA(2)), "-destroy")
	f.expectPolicy(webhookName, false)
}

func TestAnImpossiblePolicyIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	proxy := f.connectThroughProxy()
	var tooMany strings.Builder
	for tooMany.Len() < 80_000 {
		tooMany.WriteString(f.foreignCA(testcert.Options{}).CertPEM)
	}

	f.expectNoWrites(func() {
		f.configure(stack{bundle: policyOn + bundleByService + fmt.Sprintf("\nca_bundle_pem = %q", tooMany.String())})
		f.expectApplyError("admission_policy", "a policy holds at most", "Give it fewer CAs")

		// A cluster without the API has no such version. Package kube tests a real one.
		proxy.Add(faultproxy.Rule{
			Match: faultproxy.Reads("/admissionregistration.k8s.io/v1beta1"),
			Fault: faultproxy.Status(http.StatusNotFound),
		})
		for _, hcl := range []string{webhookOf(policyOn), f.moduleNamed("tls", policyOn)} {
			f.configureHCL(hcl)
			f.expectApplyError("admission_policy", "serves no MutatingAdmissionPolicy", "Kubernetes 1.36")
		}
	})

	f.configureHCL(webhookOf(policyOff))
	f.apply()
	f.awaitAdmissions()
}

func TestPolicyCanBeTurnedOffAfterAFailure(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), cleaningPolicy)
	proxy := f.connectThroughProxy()
	f.configureHCL(webhookOf(policyOff))
	f.apply()

	proxy.Add(faultproxy.Rule{
		Match: faultproxy.Writes("mutatingadmissionpolicybindings"), Fault: faultproxy.Status(http.StatusBadRequest),
	})
	f.configureHCL(webhookOf(policyOn))
	f.expectApplyError("injected fault")
	if !f.exists(f.policyOf(webhookName)) {
		t.Fatal("the apply failed before it wrote the policy")
	}

	proxy.Clear()
	f.configureHCL(webhookOf(policyOff))
	f.apply()
	f.expectPolicy(webhookName, false)
}
