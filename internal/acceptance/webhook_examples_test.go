package acceptance

import "testing"

func TestTheWebhookSnippetsApplyOneAfterAnother(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	use := func(file string) { f.configureHCL(f.snippets("resources/webhooktls_webhook/" + file)) }
	use("resource.tf")
	f.apply()
	f.awaitAdmissions()
	leaked := f.caBundle()

	use("keys-in-secrets.tf")
	f.applyUnderProber()
	f.expectLacks(unpacked(f.stateText()), "PRIVATE KEY")
	f.expectOnlyCA(leaked)
	f.expectRollouts(0)

	use("leaked-key.tf")
	f.applyUnderProber()
	if f.bundleHas(f.caBundle(), leaked) {
		t.Error("the leaked CA is still trusted")
	}
	f.expectRollouts(1)
}

func TestTheFourResourcesExampleInstallsAndRotates(t *testing.T) {
	t.Parallel()
	e := newExample(t, "four-resources")
	e.helm("install")
	e.apply()
	e.awaitRollout()
	e.awaitAdmissions()

	e.rotateTo(2)
	e.expectRollouts(1)
}
