package acceptance

import (
	"maps"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// expectPair fails the test unless the Secret holds this pair, byte for byte.
func (f *fixture) expectPair(certPEM, keyPEM string) {
	f.t.Helper()
	if data := f.secret().Data; string(data["tls.crt"]) != certPEM || string(data["tls.key"]) != keyPEM {
		f.t.Fatal("the Secret holds another pair")
	}
}

// expectOurLeaf fails the test unless the Secret's leaf is signed by the CA in state.
func (f *fixture) expectOurLeaf(key string) {
	f.t.Helper()
	f.check(f.certificates(f.secretValue(key))[0].CheckSignatureFrom(f.certificates(f.attribute(caAddress, "cert_pem"))[0]))
}

func TestAHelmPairIsAdoptedAndThenMovedToOurCA(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ca, leaf := f.installForeignTLS(testcert.Options{RSABits: helmRSABits})
	nextSecond()

	f.configure(stack{})
	f.applyUnderProber()
	f.expectPair(leaf.CertPEM, leaf.KeyPEM)
	if f.attribute(certificateAddress, "cert_pem") != leaf.CertPEM || !f.bundleHas(f.caBundle(), ca.CertPEM) {
		t.Error("state lacks the adopted leaf, or caBundle its CA")
	}
	f.expectRollouts(0)
	f.expectEmptyPlan()

	f.configure(stack{certificate: rotated(1)})
	f.applyUnderProber()
	f.expectOurLeaf("tls.crt")
	f.expectRollouts(1)
	f.expectEmptyPlan()

	f.destroy()
	if !f.exists(f.secretNamed(secretName)) {
		t.Error("destroy deleted a Secret that was there before us")
	}
}

func TestAUsablePairIsAdoptedFromAnOpaqueSecretUnderItsOwnKeys(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withKeys("cert", "key"))
	ca := f.foreignCA(testcert.Options{})
	leaf := f.foreignLeaf(ca, testcert.Options{})
	data := map[string]string{"cert": leaf.CertPEM, "key": leaf.KeyPEM, "ca": ca.CertPEM, "config.yaml": "theirs"}
	f.createSecret(corev1.SecretTypeOpaque, data)
	f.setCABundle(ca.CertPEM)
	f.awaitRollout()
	f.awaitAdmissions()
	keys := "secret_keys {\ncert = \"cert\"\nkey = \"key\"\nca = \"ca\"\n}\n"

	f.configure(stack{certificate: keys})
	if applies := f.converge(2); applies != 1 {
		t.Errorf("it took %d applies, want 1", applies)
	}

	secret := f.secret()
	delete(data, "ca")
	for key, value := range data {
		if string(secret.Data[key]) != value {
			t.Errorf("the Secret's %s changed", key)
		}
	}
	bundle := f.caBundle()
	if secret.Type != corev1.SecretTypeOpaque || bundle != string(secret.Data["ca"]) {
		t.Errorf("the type is %s, and caBundle:\n%s", secret.Type, bundle)
	}
	f.expectRollouts(0)

	f.configure(stack{certificate: keys + rotated(1)})
	f.applyUnderProber()
	f.expectOurLeaf("cert")
}

func TestASecretWithNoUsablePairIsFilled(t *testing.T) {
	t.Parallel()
	for name, content := range map[string]func(f *fixture, ca *testcert.Pair) map[string]string{
		"an empty placeholder": func(*fixture, *testcert.Pair) map[string]string {
			return map[string]string{"tls.crt": "", "tls.key": ""}
		},
		"half a pair": func(f *fixture, ca *testcert.Pair) map[string]string {
			return map[string]string{"tls.crt": f.foreignLeaf(ca, testcert.Options{}).CertPEM, "tls.key": ""}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.createSecret(corev1.SecretTypeTLS, content(f, f.foreignCA(testcert.Options{})))

			f.install(stack{})

			f.expectOurLeaf("tls.crt")
			f.expectRollouts(0)
			f.expectEmptyPlan()
		})
	}
}

func TestPodsThatServeAnExpiredPairAreRestartedWhenItIsFilled(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ca := f.foreignCA(testcert.Options{})
	f.createSecret(corev1.SecretTypeTLS, tlsData(ca, f.foreignLeaf(ca, testcert.Options{NotAfter: time.Now().Add(-time.Minute)})))
	f.awaitRollout()

	f.install(stack{})

	f.expectRollouts(1)
	f.expectEmptyPlan()
}

func TestAWebhookThatIsBrokenOnArrivalIsHealedByOneApply(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.installForeignTLS(testcert.Options{})
	nextSecond()
	ca := f.foreignCA(testcert.Options{})
	leaf := f.foreignLeaf(ca, testcert.Options{})
	f.overwriteSecret(tlsData(ca, leaf))
	f.setCABundle(ca.CertPEM)
	f.expectContains(f.awaitFailedAdmissions(), "unknown authority")

	f.install(stack{})

	f.expectPair(leaf.CertPEM, leaf.KeyPEM)
	f.expectRollouts(1)
	f.expectEmptyPlan()
}

func TestASecretThatIsNotOursToTakeIsRefusedAndUnchanged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	ca := f.foreignCA(testcert.Options{})
	configure := func(certificate string) {
		f.configure(stack{certificate: certificate, bundle: omitted, restart: omitted})
	}
	refused := func(certificate string, parts ...string) {
		t.Helper()
		before := f.secret()
		configure(certificate)
		f.expectNoWrites(func() { f.expectApplyError(append(parts, "Secret/"+f.ns+"/"+secretName, "Nothing was written")...) })
		if !reflect.DeepEqual(before, f.secret()) {
			t.Fatal("the Secret changed")
		}
	}

	f.createSecret(corev1.SecretTypeTLS, tlsData(ca, f.foreignLeaf(ca, testcert.Options{DNSNames: []string{"shop.example.com"}})))
	refused("", "shop.example.com", `existing_secret = "replace"`)
	configure(`existing_secret = "replace"`)
	f.apply()
	f.expectOurLeaf("tls.crt")
	f.destroy()
	f.delete(f.secretNamed(secretName))

	leaf := f.foreignLeaf(ca, testcert.Options{})
	f.createSecret(corev1.SecretTypeTLS, tlsData(ca, leaf))
	refused(`existing_secret = "fail"`, "existing_secret")
	edit(f, f.secretNamed(secretName), func(s *corev1.Secret) {
		s.Immutable, s.Annotations = new(true), map[string]string{"cert-manager.io/certificate-name": "theirs"}
	})
	refused("", "immutable", "ca.crt")

	// With its own CA configured, the immutable Secret's data needs no write.
	data := f.secret().Data
	configure(signedBy(ca))
	f.expectWarning(f.apply(), "cert-manager", "theirs")
	if !maps.EqualFunc(data, f.secret().Data, func(a, b []byte) bool { return string(a) == string(b) }) {
		t.Error("the data changed")
	}
	f.expectEmptyPlan()
}

func TestAnAdoptedLeafThatLacksANameIsReissuedByTheNextApply(t *testing.T) {
	t.Parallel()
	f := newFixture(t, hotReloading)
	_, leaf := f.installForeignTLS(testcert.Options{})
	f.configure(stack{certificate: `dns_names = ["hooks.example.com"]`, restart: omitted})

	f.applyUnderProber()
	f.expectPair(leaf.CertPEM, leaf.KeyPEM)
	plan := f.plan()
	f.expectContains(plan.pending(certificateAddress), "hooks.example.com")
	f.applyUnderProber(plan.File)

	f.check(f.certificates(f.secretValue("tls.crt"))[0].VerifyHostname("hooks.example.com"))
	f.expectEmptyPlan()
}
