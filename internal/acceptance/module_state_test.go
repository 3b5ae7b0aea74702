package acceptance

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// centuryCA overrides the module's own CA, whose validity is no input, as it was for the recording.
const centuryCA = "resource \"webhooktls_ca\" \"this\" {\n" + longLived + "}\n"

func TestModuleOpensTheFirstReleasesStateWithNoWriteOrRestart(t *testing.T) {
	t.Parallel()
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(storedStates, "module", "v1", name))
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	var stored storedCluster
	if err := json.Unmarshal(read("cluster.json"), &stored); err != nil {
		t.Fatal(err)
	}
	f := storedFixture(t, stored.Namespace)
	f.create(&stored.Secrets[0])
	f.webhook.PodAnnotations = stored.PodAnnotations
	f.create(f.webhook.Service(), f.webhook.Deployment(), f.webhook.Validating())
	f.setCABundle(stored.CABundle)
	f.awaitRollout()
	f.awaitAdmissions()
	f.check(f.workspace.CopyFrom("examples/modules/webhook-tls", "webhook-tls"))
	f.writeFile("webhook-tls/override.tf", centuryCA)
	f.writeFile("main.tf", string(read("main.tf")))
	f.restoreState(string(read("state.json")))
	keys := func() string {
		const ca, certificate = "module.tls.webhooktls_ca.this[0]", "module.tls." + certificateAddress
		return fmt.Sprint(f.attribute(ca, "private_key_pem"), f.attribute(certificate, "private_key_pem"), f.attribute(certificate, "revision"))
	}
	before := keys()

	f.expectNoWrites(func() {
		plan := f.plan()
		// They gain hosts and keep_watching, which only state holds.
		plan.expectUpdates("module.tls.webhooktls_ca_bundle.before_release[0]", "module.tls.webhooktls_ca_bundle.after_release[0]")
		f.applyUnderProber(plan.File)
		f.expectEmptyPlan()
	})

	if keys() != before {
		t.Fatal("a key or the revision changed")
	}
	f.expectRollouts(0)
}
