package acceptance

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const noOverlap = "ca_overlap = \"0s\"\n"

func (f *fixture) expectOnlyCA(certPEM string) {
	f.t.Helper()
	if f.caBundle() != certPEM || f.secretValue("ca.crt") != certPEM {
		f.t.Fatalf("want one CA in ca.crt and caBundle, which is:\n%s", f.caBundle())
	}
}

func TestALeakedCAIsGoneAfterTwoApplies(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	leaked := f.attribute(caAddress, "cert_pem")

	f.configure(stack{ca: rotated(1), certificate: noOverlap})
	f.applyUnderProber()
	if !f.bundleHas(f.caBundle(), leaked) {
		t.Fatal("the CA left in the apply that replaced it")
	}
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")
	plan := f.plan()
	plan.expectUpdates(certificateAddress, bundleAddress)
	f.applyUnderProber(plan.File)

	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
	f.expectPair(cert, key)
	f.expectRollouts(1)
	f.expectEmptyPlan()
}

func TestARolloutThatTimesOutIsNotRepeatedAndKeepsTheOldCA(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	old := f.attribute(caAddress, "cert_pem")
	release := f.holdPods()
	f.configure(stack{ca: rotated(1), certificate: noOverlap, restart: "timeouts {\nupdate = \"2s\"\n}"})

	f.underProber(func() {
		f.expectApplyError("Deployment/"+f.ns+"/webhook", "did not finish", "is not ready", "-parallelism")
		retry := f.expectApplyError("did not finish")
		f.expectWarning(retry, "cannot leave the bundle", "Pod/"+f.ns+"/webhook-")
	})
	if !f.bundleHas(f.caBundle(), old) {
		t.Fatal("the CA was retired under its pods")
	}

	f.configure(stack{ca: rotated(1), certificate: noOverlap})
	release()
	f.converge(2)
	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
	f.expectRollouts(1)
}

func TestACAThatCannotBeBridgedTakesTheStagedWay(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	old, next := f.foreignCA(testcert.Options{PathLenZero: true}), f.foreignCA(testcert.Options{})
	id := f.newIdentity("narrow",
		rbacv1.PolicyRule{APIGroups: []string{"", "admissionregistration.k8s.io"}, Resources: []string{"secrets", "validatingwebhookconfigurations"}, Verbs: []string{"get", "create", "patch"}})
	f.connectAs(id)
	grant := func(group string, resources ...string) {
		f.check(id.Grant(f.ctx, "", rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list"}}))
	}
	f.install(stack{ca: omitted, certificate: signedBy(old), restart: omitted})
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")

	f.configure(stack{ca: omitted, certificate: signedBy(next) + noOverlap, restart: omitted})
	plan := f.plan()
	if plan.unknown(certificateAddress, "cert_pem") || !plan.unknown(certificateAddress, "ca_bundle_pem") {
		t.Errorf("the plan should change the bundle alone:\n%s", plan.Output)
	}
	f.expectWarning(f.applyUnderProber("-target="+certificateAddress), "another apply is needed")
	f.expectContains(f.plan().pending(certificateAddress), "permission to list mutatingwebhookconfigurations")

	grant("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "validatingwebhookconfigurations")
	f.expectWarning(f.applyUnderProber(), "ValidatingWebhookConfiguration/"+f.ns, "would refuse the new one")
	f.expectPair(cert, key)

	f.applyUnderProber()
	f.check(f.certificates(f.secretValue("tls.crt"))[0].CheckSignatureFrom(next.Cert))
	f.expectContains(f.plan().pending(certificateAddress), "permission to list pods in namespace "+f.ns)

	// These roles cannot ask a pod whether it has reloaded, so it blocks retirement until its one restart.
	grant("", "pods")
	f.expectContains(f.plan().pending(certificateAddress), "Pod/"+f.ns+"/webhook-", "restart it")
	f.underProber(f.restartPods)
	f.converge(1)
	f.expectOnlyCA(next.CertPEM)
}

func TestStagingAndRetirementTakeThreeApplies(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	old := f.foreignCA(testcert.Options{PathLenZero: true})
	f.install(stack{certificate: signedBy(old)})

	f.configure(stack{certificate: noOverlap})
	if applies := f.converge(3); applies != 3 {
		t.Errorf("it took %d applies", applies)
	}

	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
	f.expectRollouts(1)
}
