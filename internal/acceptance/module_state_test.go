package acceptance

import (
	"fmt"
	"path/filepath"
	"testing"
)

// centuryCA overrides the module's own CA, whose validity is no input, as it was for the recording.
const centuryCA = "resource \"webhooktls_ca\" \"this\" {\n" + longLived + "}\n"

func (f *fixture) copyCenturyModule() {
	f.check(f.workspace.CopyFrom("examples/modules/webhook-tls", "webhook-tls"))
	f.writeFile("webhook-tls/override.tf", centuryCA)
}

// Its name keeps it out of the matrix: Terraform 1.5.7 plans an update for the sensitivity marks in a newer Terraform's state.
func TestStatesFromEveryModuleOpenWithNoWriteOrRestart(t *testing.T) {
	t.Parallel()
	for version, updates := range map[string][]string{
		// They gain hosts and keep_watching, which only state holds.
		"v1": {"module.tls.webhooktls_ca_bundle.before_release[0]", "module.tls.webhooktls_ca_bundle.after_release[0]"},
		"v2": nil,
		"v3": nil,
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			f, _ := restoreRecording(t, filepath.Join(storedStates, "module", version))
			f.awaitAdmissions()
			f.copyCenturyModule()
			keys := func() string {
				const ca, certificate = "module.tls.webhooktls_ca.this[0]", "module.tls." + certificateAddress
				return fmt.Sprint(f.attribute(ca, "private_key_pem"), f.attribute(certificate, "private_key_pem"), f.attribute(certificate, "revision"))
			}
			before := keys()

			f.expectNoWrites(func() {
				plan := f.plan()
				plan.expectUpdates(updates...)
				f.applyUnderProber(plan.File)
				f.expectEmptyPlan()
			})

			if keys() != before {
				t.Fatal("a key or the revision changed")
			}
			f.expectRollouts(0)
		})
	}
}
