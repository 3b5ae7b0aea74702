package acceptance

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func TestReplacingACAAdoptsTheOneThatSomeoneElsePutInItsSecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.configure(caOnly(caKeptIn("ca")))
	f.apply()
	theirs := f.foreignCA(testcert.Options{})
	edit(f, f.secretNamed("ca"), func(s *corev1.Secret) {
		s.StringData = map[string]string{"tls.crt": theirs.CertPEM, "tls.key": theirs.KeyPEM}
	})
	f.expectApplyError("-replace")

	f.apply("-replace=" + caAddress)

	if f.caSecretValue("tls.key") != theirs.KeyPEM {
		t.Fatal("their key is gone")
	}
	if f.attribute(caAddress, "cert_pem") != theirs.CertPEM {
		t.Error("their CA was not adopted")
	}
	f.destroy()
	if !f.exists(f.secretNamed("ca")) {
		t.Error("destroy deleted their key")
	}
}

func TestDestroyLeavesOurSecretWhileItHoldsAnotherToolsPair(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{})
	f.serveChartPair("")
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")

	result := f.applyUnderProber("-destroy")

	if !f.exists(f.secretNamed(secretName)) {
		t.Fatal("destroy deleted their pair")
	}
	f.expectPair(cert, key)
	f.expectWarning(result, "A Secret stays")
}

func TestMovingALostKeyIntoStateLeavesAStateThatOpens(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(keysOut("", ""))
	f.serveChartPair("")
	before := f.stateText()
	intoState := keysOut("", "")
	intoState.certificate = byCASecret
	f.configure(intoState)

	f.step("the apply waits or refuses", func(f *fixture) {
		f.underProber(func() {
			result, err := f.tryApply()
			if err != nil {
				f.expectFailure(result, err)
				f.expectLacks(result.Text(), "invalid result object")
			}
		})
		f.plan()
	})

	// An earlier release stored this: the key is meant to be in state, and is not.
	f.restoreState(before)
	f.storeAttributes(certificateAddress, `{"key_storage": null}`)
	f.plan()
	f.plan("-destroy")
	f.configure(keysOut("", ""))
	f.converge(3)
	f.expectOurLeaf("tls.crt")
	f.awaitServed(f.secretValue("tls.crt"))
}

func TestATaintedCAGetsANewKeyAndStillOwnsItsSecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.configure(caOnly(caKeptIn("ca")))
	f.apply()
	first := f.caSecretValue("tls.key")

	f.run("taint", caAddress)
	f.apply()

	if key := f.caSecretValue("tls.key"); key == first || key != f.attribute(caAddress, "private_key_pem") {
		t.Error("the Secret and the state should have one new key")
	}
	f.destroy()
	if f.exists(f.secretNamed("ca")) {
		t.Error("destroy left the Secret")
	}
}

func TestALostStateAdoptsAChartsPairBesideOurCombinedKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{certificate: "secret_keys {\ncombined = \"both.pem\"\n}\n"})
	f.serveChartPair("")
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")
	f.restoreState("")

	f.applyUnderProber()

	f.expectPair(cert, key)
	if f.attribute(certificateAddress, "cert_pem") != cert {
		t.Error("the chart's pair was not adopted")
	}
}

func TestOneApplyWorksOnceAFastClockIsCorrected(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	clock := f.serveWithClock()
	clock.setBehind(-8 * time.Hour)
	f.configure(stack{})
	f.expectApplyError("clock")

	clock.setBehind(0)
	f.apply()

	f.awaitAdmissions()
	f.expectEmptyPlan()
}

// The test plays Helm. Like a release's revision, terraform_data's output is unknown until it has been created.
func TestTheModuleWaitsAgainForAReleaseThatIsReinstalledAsItsFirstRevision(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.configureHCL(f.moduleNamed("tls", `restart = false
wait_until_ready = true
release = { revision = terraform_data.release.output }`) + `
resource "terraform_data" "release" {
  input            = 1
  triggers_replace = module.tls.secret_name
}`)
	f.apply()
	f.removeServers()
	f.delete(f.webhook.Validating())
	f.delete(f.secretNamed(secretName))
	f.run("state", "rm", "terraform_data.release")

	release := f.holdPods()
	f.workspace.Env["TF_LOG_PROVIDER"] = "INFO"
	apply := f.startApply()
	f.awaitOutput(apply, "terraform_data.release: Creation complete")
	f.deploy()
	f.eventually(func() error {
		f.expectLacks(apply.Output(), "Apply complete!")
		if !strings.Contains(apply.Output(), "Waiting: no pod behind") {
			return errors.New("the apply does not wait for a pod:\n" + apply.Output())
		}
		return nil
	})
	release()

	_, err := apply.Wait()
	f.check(err)
	f.expectAdmissions()
}

func TestPodsThatWaitForALostSecretAreNotRestarted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(keysOut("", ""))
	f.delete(f.secretNamed(secretName))
	lost := f.pods()[0]
	f.delete(&lost)
	f.eventually(func() error {
		if pods := f.pods(); len(pods) != 1 || pods[0].UID == lost.UID {
			return errors.New("the pod has not been replaced")
		}
		return nil
	})
	nextSecond()

	f.apply()

	f.awaitAdmissions()
	f.expectRollouts(0)
	f.expectEmptyPlan()
}

func TestAPlanWarnsBeforeItDeletesASecretThatPodsMount(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.configureHCL(f.moduleNamed("tls", ""))
	f.apply()
	f.awaitAdmissions()

	f.step("a destroy", func(f *fixture) { f.expectWarning(f.plan("-destroy").Result, "still mount") })
	f.step("a rename without moved", func(f *fixture) {
		f.configureHCL(f.moduleNamed("renamed", ""))
		f.expectWarning(f.plan().Result, "still mount")
	})

	f.configureHCL(f.moduleNamed("tls", "keep_secret_on_destroy = true"))
	f.apply()
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")
	f.expectLacks(f.destroy().Text(), "still mount")
	f.expectPair(cert, key)
}
