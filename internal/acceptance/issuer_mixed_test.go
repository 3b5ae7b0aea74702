package acceptance

import (
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// These tests use an external issuer together with the provider's other features.

// expectIssuerInService fails the test unless callers trust this CA alone, and nothing is left to do or say.
func (f *fixture) expectIssuerInService(ca *testcert.Pair) {
	f.t.Helper()
	f.expectSignedLeafServed()
	f.expectCertificates("caBundle", f.caBundle(), ca)
	f.expectQuietPlan()
}

func TestAMovedModuleGetsAnIssuerInOneApplyUnderTheExampleRoles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), withCLI(cli.OpenTofu))
	newMigration(f, "").apply()
	f.awaitAdmissions()
	roles, ca := f.bindExampleRoles("discovery"), f.foreignCA(testcert.Options{})
	moved := onlyHCL(issuerStack{ca: ca, request: ecdsaKey, webhook: noOverlap}.hcl() + movedFromModule)
	f.configure(moved)
	f.run("init")

	f.underProber(func() { roles.run(moved) })
	f.expectIssuerInService(ca)
	f.expectRollouts(1)

	f.removeWebhook()
	roles.run(moved, "-destroy")
	if f.exists(f.secretNamed(secretName)) || f.exists(f.secretNamed(requestSecret)) {
		t.Error("destroy left a Secret that nothing needs")
	}
}

// These pods load a new pair at once, so one that comes before its CA fails admissions.
func TestAChangeOfIssuerWaitsForAnotherResourceToPatchTheCallers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), hotReloading)
	bundle := renderBlock(`resource "webhooktls_ca_bundle" "this"`,
		"ca_bundle_pem = "+webhookAddress+".ca_bundle_pem\n"+bundleByService)
	s := issuerStack{ca: f.foreignCA(testcert.Options{}), request: ecdsaKey}
	s.webhook = "patch_bundles = false\n" + noOverlap
	f.configureHCL(s.hcl() + bundle)
	f.apply()
	f.awaitRollout()
	f.awaitAdmissions()

	s.ca, s.request = f.foreignCA(testcert.Options{}), ecdsaKey+rotated(1)
	f.configureHCL(s.hcl() + bundle)
	f.keepsServing(func() { f.expectWarning(f.apply(), "Another apply is needed") })
	f.applyUnderProber()
	f.expectIssuerInService(s.ca)
}

func TestAnIssuedPairIsKeptThroughATaintAndItsNewIssuerEntersThePolicy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), cleaningPolicy)
	s := issuerStack{ca: f.foreignCA(testcert.Options{}), request: ecdsaKey, webhook: policyOn + noOverlap}
	f.configureIssuer(s)
	f.apply()
	f.awaitRollout()
	f.awaitAdmissions()

	f.run("taint", webhookAddress)
	f.keepsServing(func() { f.apply() })

	f.run("taint", requestAddress)
	s.ca = f.foreignCA(testcert.Options{})
	f.configureIssuer(s)
	f.applyUnderProber()
	f.expectIssuerInService(s.ca)
	f.expectRollouts(1)
	f.expectRefill()
}
