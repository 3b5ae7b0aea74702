package acceptance

import "testing"

func TestABundleThatWaitsFindsALateCRD(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.configureHCL(bundleOf("this", f.anyCAPEM(), bundleByService))
	apply := f.startApplyUntilLogged("Waiting: nothing matches")

	f.applyYAML(f.webhook.CRDManifest())

	_, err := apply.Wait()
	f.check(err)
	if matched := attributeAs[[]string](f, bundleAddress, "matched"); len(matched) != 1 {
		t.Fatalf("matched %v, want the CRD", matched)
	}
	f.expectEmptyPlan()
}
