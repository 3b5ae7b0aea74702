package acceptance

import (
	"crypto/sha256"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func caOnly(arguments string) stack {
	return stack{ca: arguments, certificate: omitted, bundle: omitted, restart: omitted}
}

func caKeptIn(name string) string {
	return "secret_namespace = \"$NS\"\nsecret_name = \"" + name + "\"\n"
}

func TestACAAloneNeedsNoClusterAndTakesEveryAlgorithm(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.writeFile("main.tf", requiredProviders+`
resource "webhooktls_ca" "each" {
  for_each      = toset(["ecdsa-p256", "ECDSA-P384", "rsa-2048", "RSA-3072", "RSA-4096", "Ed25519"])
  key_algorithm = each.key
}
output "certificates" { value = { for name, ca in webhooktls_ca.each : name => ca.cert_pem } }`)

	f.apply()

	certificates, subjects := outputAs[map[string]string](f, "certificates"), map[string]bool{}
	for name, want := range map[string]string{
		"ecdsa-p256": "ECDSA 91", "ECDSA-P384": "ECDSA 120", "rsa-2048": "RSA 294", "RSA-3072": "RSA 422", "RSA-4096": "RSA 550", "Ed25519": "Ed25519 44",
	} {
		ca := f.certificates(certificates[name])[0]
		if got := fmt.Sprint(ca.PublicKeyAlgorithm, len(ca.RawSubjectPublicKeyInfo)); got != want || !ca.IsCA {
			t.Errorf("%s: the key's type and size in bytes are %s, want %s", name, got, want)
		}
		subjects[ca.Subject.String()] = true
	}
	if len(subjects) != len(certificates) {
		t.Errorf("the subjects repeat: %v", subjects)
	}
	f.expectEmptyPlan()
}

func TestTheCAsOwnSecretFollowsStateAndOutlivesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	expectKept := func(name string) {
		t.Helper()
		secret := live(f, f.secretNamed(name))
		if secret.Type != corev1.SecretTypeTLS || string(secret.Data["tls.crt"]) != f.attribute(caAddress, "cert_pem") ||
			string(secret.Data["tls.key"]) != f.attribute(caAddress, "private_key_pem") {
			t.Fatalf("%s does not hold the CA", name)
		}
	}
	f.configure(caOnly(caKeptIn("ca")))
	f.apply()
	expectKept("ca")
	first := f.attribute(caAddress, "fingerprint")

	f.delete(f.secretNamed("ca"))
	f.expectContains(f.apply().Text(), "Secret/"+f.ns+"/ca is missing")
	expectKept("ca")

	lost := f.fork()
	lost.configure(caOnly(caKeptIn("ca")))
	lost.expectWarning(lost.plan().Result, "is used in place of a new one", first)
	lost.expectWarning(lost.apply(), "Adopted", first)
	if lost.attribute(caAddress, "fingerprint") != first || f.attribute(caAddress, "fingerprint") != first {
		t.Error("a repair or an adoption made a new CA")
	}
	lost.destroy()
	expectKept("ca")

	f.configure(caOnly(caKeptIn("moved") + rotated(1)))
	f.expectWarning(f.apply(), "Secret/"+f.ns+"/ca ")
	expectKept("moved")
	f.destroy()
	if f.exists(f.secretNamed("moved")) || !f.exists(f.secretNamed("ca")) {
		t.Error("destroy should delete the present Secret, and only that")
	}
}

func TestTheCAsSecretIsAdoptedOnlyOnCreateAndOnlyIfItHoldsACA(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	ca := f.foreignCA(testcert.Options{})
	f.createSecret(corev1.SecretTypeTLS, tlsData(ca, f.foreignLeaf(ca, testcert.Options{})))
	f.configure(caOnly(caKeptIn(secretName)))
	f.expectNoWrites(func() { f.expectApplyError("not a CA", "Nothing was written") })

	f.overwriteSecret(tlsData(ca, ca))
	f.configure(caOnly(""))
	f.apply()
	f.configure(caOnly(caKeptIn(secretName)))
	f.expectNoWrites(func() { f.expectApplyError("something other than this CA") })

	f.expectWarning(f.apply("-replace="+caAddress), fmt.Sprintf("%x", sha256.Sum256(ca.Cert.Raw)))
	f.expectPair(ca.CertPEM, ca.KeyPEM)
	f.expectEmptyPlan()
}
