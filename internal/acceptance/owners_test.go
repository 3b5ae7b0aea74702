package acceptance

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func certificateOnly(arguments string) stack {
	return stack{certificate: arguments, bundle: omitted, restart: omitted}
}

func TestTwoWorkspacesOnOneSecretNeverTakeTurns(t *testing.T) {
	t.Parallel()
	first := newFixture(t, withReplicas(1))
	first.install(stack{})
	second := first.fork()
	second.configure(stack{})
	second.converge(2)
	second.configure(stack{certificate: rotated(1)})
	second.converge(1)

	first.expectContains(first.plan().pending(certificateAddress), "taken over by another")
	first.underProber(func() {
		first.expectNoWrites(func() { first.expectApplyError("taken over by another", "remove this resource", "-replace") })
	})
	second.expectEmptyPlan()

	// One way out leaves the Secret to the other, and the other way takes it back.
	back := first.fork()
	back.configure(stack{})
	back.restoreState(first.stateText())
	first.expectNoWrites(func() { first.destroy() })
	back.applyUnderProber("-replace=" + certificateAddress)
	back.converge(2)
	second.expectApplyError("taken over by another")
	// Each new leaf has cost one rollout, and the displaced workspaces none.
	first.expectRollouts(2)
}

func TestACertificateDoesNotTakeTheSecretOfAnotherUnderTheSameCA(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	ca := signedBy(f.foreignCA(testcert.Options{}))
	f.configure(certificateOnly(ca))
	f.apply()

	for arguments, cause := range map[string]string{
		`service_name = "other"`:   "and not for other." + f.ns + ".svc",
		`existing_secret = "fail"`: `existing_secret is "fail"`,
		"service_name = \"other\"\nsecret_keys {\ncert = \"b.crt\"\nkey = \"b.key\"\n}": "two cannot share a Secret",
	} {
		other := f.fork()
		other.configure(certificateOnly(ca + arguments))
		other.expectNoWrites(func() { other.expectApplyError(cause, "Nothing was written") })
	}

	moving := f.fork()
	moving.configure(certificateOnly(ca + `secret_name = "own"`))
	moving.apply()
	moving.configure(certificateOnly(ca))
	moving.expectNoWrites(func() { moving.expectApplyError("belongs to another") })
	f.expectEmptyPlan()
}

func TestALeakedCAIsNotWrittenBackByAnotherWorkspace(t *testing.T) {
	t.Parallel()
	first := newFixture(t, bareNamespace)
	second := first.fork()
	for _, f := range []*fixture{first, second} {
		f.configure(caOnly(caKeptIn("ca")))
		f.apply()
	}
	first.configure(caOnly(caKeptIn("ca") + rotated(1)))
	first.apply()

	second.expectNoWrites(func() { second.expectApplyError("holds another CA", "never overwrites", "-replace") })
	second.apply("-replace=" + caAddress)

	if second.attribute(caAddress, "fingerprint") != first.attribute(caAddress, "fingerprint") {
		t.Error("the replacement did not adopt the new CA")
	}
	first.expectEmptyPlan()
	second.expectEmptyPlan()
}

func TestReplaceAndDestroyLeaveSomeoneElsesKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{ca: caKeptIn("ca")})
	for _, name := range []string{secretName, "ca"} {
		edit(f, f.secretNamed(name), func(s *corev1.Secret) { s.Data["theirs"] = []byte("kept") })
	}

	f.expectWarning(f.applyUnderProber("-replace="+certificateAddress), "A Secret stays", "theirs")
	f.expectEmptyPlan()
	f.destroy()

	for _, name := range []string{secretName, "ca"} {
		if got := string(live(f, f.secretNamed(name)).Data["theirs"]); got != "kept" {
			t.Errorf("in %s, their key holds %q", name, got)
		}
	}
}

func TestAdoptionWarnsOfOthersWithAHandInTheSecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ca, data := f.chartPair()
	data["ca.key"], data["both.pem"] = ca.KeyPEM, data["tls.key"]+data["tls.crt"]
	f.createSecret(corev1.SecretTypeOpaque, data)
	owner := live(f, f.webhook.Deployment())
	edit(f, f.secretNamed(secretName), func(s *corev1.Secret) {
		s.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: owner.Name, UID: owner.UID}}
	})
	f.configure(certificateOnly(""))

	f.expectWarning(f.apply(), "is owned by Deployment/webhook", "has a ca.key", "another copy of the certificate in both.pem")

	f.expectPair(data["tls.crt"], data["tls.key"])
}
