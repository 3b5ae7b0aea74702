package acceptance

import (
	"errors"
	"fmt"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// The removal of a leaked CA has every step: trust, the pair, the restart and the retirement.
func TestWebhookJobFinishesARotationThatWasKilledAfterAnyWrite(t *testing.T) {
	withBothKeyStorages(t, func(j *job) {
		proxy := j.connectThroughProxy()
		// Each kill costs three commands, so one key storage has a bridge and the other has none.
		j.always = noOverlap + fmt.Sprintf("bridge = %t", j.storage == "state")
		j.install()
		rollouts := 0
		for write, killed := 1, true; killed; write++ {
			j.t.Logf("killing the apply after write %d", write)
			leaked := j.caBundle()
			j.set(caGeneration(write))
			j.underProber(func() {
				if killed = j.killApplyAfterWrite(proxy, write); killed {
					j.apply()
				}
			})
			j.expectDone()
			j.expectCAs(1)
			if j.caBundle() == leaked {
				j.t.Fatal("the leaked CA is still trusted")
			}
			rollouts = j.expectRolloutsAtMost(rollouts + 2)
			if !killed && write <= 5 {
				j.t.Fatalf("the rotation made only %d writes", write-1)
			}
		}
	}, withReplicas(1))
}

func TestWebhookJobFinishesAFirstApplyThatWasKilledAfterAnyWrite(t *testing.T) {
	withBothKeyStorages(t, func(j *job) {
		proxy := j.connectThroughProxy()
		j.set()
		// The writes are the CA's Secret if there is one, the pair's Secret, and caBundle.
		writes := map[string]int{"state": 2, "secret": 3}[j.storage]
		for write := 1; write <= writes; write++ {
			j.t.Logf("killing the apply after write %d", write)
			j.killAfterWrite(proxy, write)
			j.install()
			j.expectDone()
			j.expectRollouts(0)
			j.emptyCluster()
			j.restoreState("")
			j.deploy()
		}
	}, withReplicas(1))
}

func TestWebhookJobFinishesARolloutThatTimedOut(t *testing.T) {
	withBothKeyStorages(t, func(j *job) {
		j.installForeignTLS(testcert.Options{})
		nextSecond()
		j.always = `existing_secret = "replace"`

		release := j.holdPods()
		j.set(givingUpAfter("3s"))
		j.underProber(func() {
			j.expectApplyError("Deployment/" + j.ns + "/" + webhookName)
			release()
			j.set()
			j.apply()
		})
		j.expectDone()
		rollouts := j.expectRolloutsAtMost(2)

		release = j.holdPods()
		j.set(caGeneration(1), noOverlap, givingUpAfter("3s"))
		j.underProber(func() {
			j.expectApplyError("Deployment/" + j.ns + "/" + webhookName)
			j.expectCAs(2)
			release()
			j.set(caGeneration(1), noOverlap)
			j.apply()
		})
		j.expectDone()
		j.expectCAs(1)
		j.expectRollouts(rollouts + 1)
	}, withReplicas(1))
}

// The release that follows may be the cure, so the apply must end.
func TestWebhookJobDoesNotWaitForAWorkloadThatWasUnhealthy(t *testing.T) {
	t.Parallel()
	j := &job{fixture: newFixture(t), storage: "state"}
	j.install()

	// One pod is replaced by one that never gets ready.
	release := j.holdPods()
	started := j.podsStarted()
	j.delete(&j.pods()[0])
	j.eventually(func() error {
		if j.podsStarted() == started {
			return errors.New("the pod has not been replaced")
		}
		return nil
	})
	j.set(caGeneration(1), givingUpAfter("30s"))
	j.expectWarning(j.applyUnderProber(), "was not healthy before this apply")
	release()
	j.awaitRollout()
	j.expectDone()
	j.expectRollouts(1)
}
