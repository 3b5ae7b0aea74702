package acceptance

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// killAfterWrite is for an apply that must get as far as its nth write.
func (f *fixture) killAfterWrite(proxy *faultproxy.Proxy, n int) {
	f.t.Helper()
	if !f.killApplyAfterWrite(proxy, n) {
		f.t.Fatalf("the apply ended before write %d", n)
	}
}

// The graph's resources in order. All but the CA make one write in a rotation.
var writers = []string{caAddress, certificateAddress, bundleAddress, restartAddress}

// The state is lost each time. Package engine also plays the kills after which some of it was saved.
func TestARotationKilledAfterEachWriteIsFinishedByTheNextApplies(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	proxy := f.connectThroughProxy()
	f.install(stack{})
	rollouts := 0
	for write := 1; write < len(writers); write++ {
		f.configure(stack{ca: rotated(write), certificate: `ca_overlap = "1y"`})
		f.underProber(func() {
			before := f.stateText()
			f.killAfterWrite(proxy, write)
			f.restoreState(before)
			f.awaitRollout()
		})
		f.converge(2)

		// Pods that were restarted onto a leaf whose key is lost need a second restart.
		if rollouts++; writers[write] == restartAddress {
			rollouts++
		}
		f.expectRollouts(rollouts)
		f.expectOurLeaf("tls.crt")
		if f.caBundle() != f.secretValue("ca.crt") {
			t.Fatalf("after write %d, caBundle is not ca.crt", write)
		}
	}
}

func TestAFirstApplyKilledAfterEachWriteIsFinishedByTheNextApplies(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		write            int
		adopting, keptCA bool
	}{{2, false, false}, {1, true, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			// Pods that follow the Secret are the first to suffer from a leaf that comes too early.
			f := newFixture(t, hotReloading)
			proxy := f.connectThroughProxy()
			f.configure(stack{restart: omitted})
			before := ""
			if c.keptCA {
				f.apply("-target=" + caAddress)
				before = f.stateText()
			}
			crashAndRetry := func() {
				f.killAfterWrite(proxy, c.write)
				f.restoreState(before)
				f.apply()
			}
			if c.adopting {
				f.installForeignTLS(testcert.Options{})
				f.underProber(crashAndRetry)
			} else {
				crashAndRetry()
				f.awaitRollout()
				f.awaitAdmissions()
			}
			f.converge(1)
			f.check(f.verifyChain(f.attribute(certificateAddress, "cert_pem"), f.caBundle()))
		})
	}
}

func TestALostStateIsRebuiltAroundThePairInService(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	f.configure(stack{ca: rotated(1)})
	f.apply()
	cert, key, revision := f.secretValue("tls.crt"), f.secretValue("tls.key"), f.attribute(certificateAddress, "revision")

	// Tools that rewrite state may drop only its private part.
	f.restoreState(regexp.MustCompile(`"private": *"[^"]*"`).ReplaceAllString(f.stateText(), `"private": null`))
	f.converge(1)
	f.expectPair(cert, key)

	f.restoreState("")
	f.converge(1)
	f.expectPair(cert, key)
	if got := f.attribute(certificateAddress, "revision"); got != revision {
		t.Errorf("the revision went from %s to %s", revision, got)
	}
	f.expectRollouts(1)

	f.configure(stack{ca: rotated(1), certificate: rotated(1)})
	f.converge(1)
	f.expectOurLeaf("tls.crt")
	f.expectRollouts(2)
}
