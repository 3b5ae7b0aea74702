package acceptance

import (
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const shortLife = "validity = \"1h\"\nrenew_before = \"1s\"\n"

// installInThePast applies a stack so long ago that a shortLife is over, and leaves the provider's clock there.
func (f *fixture) installInThePast(s stack) *providerClock {
	f.t.Helper()
	clock := f.serveWithClock()
	clock.setBehind(2 * time.Hour)
	f.configure(s)
	f.apply()
	f.awaitRollout()
	return clock
}

func TestAnExpiredLeafIsHealedByOneApplyAndNeverByASavedPlan(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	clock := f.installInThePast(stack{certificate: shortLife})
	cert, key, bundle := f.secretValue("tls.crt"), f.secretValue("tls.key"), f.caBundle()
	f.configure(stack{certificate: shortLife + `labels = { team = "a" }`})
	saved := f.plan()
	clock.setBehind(0)

	f.apply(saved.File)
	f.expectPair(cert, key)
	if f.secret().Labels["team"] != "a" {
		t.Error("the saved plan did not do what it showed")
	}
	f.expectContains(f.awaitFailedAdmissions(), "expired")
	blind := f.plan("-refresh=false")
	if f.expectWarning(blind.Result, "expired at", "-refresh=false"); !blind.Empty {
		t.Errorf("without a refresh, the plan acts:\n%s", blind.Output)
	}

	f.expectContains(f.apply().Text(), "must be replaced: it expired at")
	f.awaitAdmissions()
	f.expectRollouts(1)
	if f.caBundle() != bundle {
		t.Error("caBundle changed")
	}
	f.expectEmptyPlan()
}

func TestAnExpiredCAOfOursIsHealedByOneApply(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.installInThePast(stack{ca: shortLife}).setBehind(0)
	f.expectContains(f.awaitFailedAdmissions(), "expired")

	f.expectContains(f.apply().Text(), "the CA has been due for renewal")

	f.awaitAdmissions()
	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
	f.expectRollouts(1)
	f.expectEmptyPlan()
}

func TestASuppliedCANearItsEndWarnsAndIssuesOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	ca := f.foreignCA(testcert.Options{NotAfter: time.Now().Add(24 * time.Hour)})
	f.configure(stack{ca: omitted, certificate: signedBy(ca) + `renew_before = "30d"`, bundle: omitted, restart: omitted})

	f.expectWarning(f.apply(), "The CA is the limit")

	if leaf := f.certificates(f.secretValue("tls.crt"))[0]; !leaf.NotAfter.Equal(ca.Cert.NotAfter) {
		t.Errorf("the leaf ends at %s", leaf.NotAfter)
	}
	plan := f.plan()
	if f.expectWarning(plan.Result, "The CA is the limit"); !plan.Empty {
		t.Errorf("the plan is not empty:\n%s", plan.Output)
	}
}

func TestAnExpiredSuppliedCAIssuesNothingAndLetsDestroyWork(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	signed := func(ca *testcert.Pair) {
		f.configure(stack{ca: omitted, certificate: signedBy(ca), bundle: omitted, restart: omitted})
	}
	expired := f.foreignCA(testcert.Options{NotAfter: time.Now().Add(-time.Hour)})
	signed(expired)
	f.expectNoWrites(func() { f.expectApplyError("ca_cert_pem", "expired at", "still valid") })

	signed(f.foreignCA(testcert.Options{}))
	f.apply()
	signed(expired)
	f.expectNoWrites(func() { f.expectApplyError("ca_cert_pem", "expired at") })

	f.destroy()
	if f.exists(f.secretNamed(secretName)) {
		t.Error("the Secret is still there")
	}
}
