//go:build realnode

package realnode_test

import (
	_ "embed"
	"fmt"
	"testing"
)

//go:embed testdata/ready/ready.tf
var readyConfig string

func TestTheAdmissionRightAfterAGatedInstallIsNeverRefused(t *testing.T) {
	t.Parallel()
	for i := range 5 {
		t.Run(fmt.Sprint("install ", i+1), func(t *testing.T) {
			t.Parallel()
			f := &fixture{t: t, ctx: t.Context(), namespace: fmt.Sprint("policy-", namespaces.Add(1))}
			f.stack = f.workspace(stackConfig)
			f.check(f.stack.WriteFile("ready.tf", readyConfig))
			// Without a restart trigger, nothing but the gate waits for a pod.
			f.set("restart", fmt.Sprint(i%2 == 0))
			f.deploy()
			f.eventually(func() error {
				if tally := node.Probe(f.ctx, f.namespace, 1); tally.Failed() == 0 {
					return fmt.Errorf("the webhook configuration is not in force: %s", tally)
				}
				return nil
			})

			f.apply()

			tally := node.Probe(f.ctx, f.namespace, 10)
			if t.Logf("admissions: %s", tally); !tally.Clean() {
				t.Error("not every admission went through the webhook")
			}
		})
	}
}
