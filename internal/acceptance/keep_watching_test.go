package acceptance

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// slowRelease lasts while the file "running" exists. The resource after it keeps the provider alive.
const slowRelease = `
resource "terraform_data" "release" {
  provisioner "local-exec" {
    command = "touch started; while [ -e running ]; do sleep 0.2; done"
  }
  depends_on = [webhooktls_restart_trigger.this]
}

resource "webhooktls_ca" "afterwards" {
  depends_on = [terraform_data.release]
}
`

// whileWatching runs action in the middle of an apply, after the bundle's own work has ended.
func (f *fixture) whileWatching(bundle string, action func()) {
	f.t.Helper()
	f.configure(stack{bundle: "keep_watching = true\n" + bundle, extra: slowRelease})
	f.writeFile("running", "")
	apply := f.startApply()
	f.eventually(func() error {
		_, err := os.Stat(filepath.Join(f.workspace.Dir, "started"))
		return err
	})
	action()
	f.check(os.Remove(filepath.Join(f.workspace.Dir, "running")))
	_, err := apply.Wait()
	f.check(err)
}

// overwriteAndAwaitPatch sets caBundle, and waits until something has changed it again.
func (f *fixture) overwriteAndAwaitPatch(bundle string) {
	f.t.Helper()
	f.setCABundle(bundle)
	f.eventually(func() error {
		if f.caBundle() == bundle {
			return errors.New("caBundle has not been patched")
		}
		return nil
	})
}

func isWatch(r testcluster.Request) bool { return r.Verb == "watch" }

func (f *fixture) expectOneWatchForEachKind(requests testcluster.Requests) {
	f.t.Helper()
	watches := map[string]int{}
	for _, r := range requests.Where(isWatch) {
		watches[r.Resource]++
	}
	// A watch that is silent for 90 seconds is opened again, which a slow machine leaves time for.
	const reopened = 3
	for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations", "customresourcedefinitions", "apiservices"} {
		if got := watches[resource]; got < 1 || got > 1+reopened {
			f.t.Errorf("%s were watched %d times, want one watch for all bundles", resource, got)
		}
	}
}

func TestWatchOnlyAddsCAsAndGivesUpOnAnObjectThatKeepsReverting(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	foreign := f.foreignCA(testcert.Options{}).CertPEM

	f.whileWatching(bundleByService, func() {
		ours := f.secretValue("ca.crt")
		for range 10 {
			f.overwriteAndAwaitPatch(foreign)
			if got := f.caBundle(); got != ours+foreign {
				t.Fatalf("want our CA and then the other, got\n%s", got)
			}
		}
		f.setCABundle(foreign)

		// Other objects are still served, of every kind.
		second := f.addSecondService("unrelated", "")
		later := f.webhook.Validating()
		later.Name += "-later"
		f.create(later)
		f.applyYAML(f.webhook.CRDManifest())
		f.eventually(func() error {
			if string(live(f, later).Webhooks[0].ClientConfig.CABundle) != ours {
				return errors.New("a new configuration has not been patched")
			}
			return f.cluster.ProbeConversion(f.ctx, f.webhook)
		})
		if len(live(f, second).Webhooks[0].ClientConfig.CABundle) > 0 {
			t.Error("a caller of another Service was patched")
		}
	})

	if f.caBundle() != foreign {
		t.Fatal("the watch went on fighting over the object")
	}
	f.expectContains(f.plan().pending(bundleAddress), "ValidatingWebhookConfiguration/"+f.ns, "lacks")
}

func TestWatchPollsUnderARoleThatMayNotWatch(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.connectAs(f.bindExampleRoles("named").applier)

	f.whileWatching("", func() { f.overwriteAndAwaitPatch("") })

	f.awaitAdmissions()
	f.expectEmptyPlan()
	granted := f.requests().Where(func(r testcluster.Request) bool { return isWatch(r) && r.Code != http.StatusForbidden })
	if len(granted) > 0 {
		t.Errorf("this role may watch, so nothing was polled: %v", granted)
	}
}

func TestWatchPollsWhileEveryWatchRequestHangs(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	hang := f.connectThroughProxy().Add(faultproxy.Rule{Match: faultproxy.Watches, Fault: faultproxy.Stall()})

	f.whileWatching(bundleByService, func() { f.overwriteAndAwaitPatch("") })

	f.awaitAdmissions()
	if hang.Hits() == 0 {
		t.Error("no watch met the fault")
	}
}
