package acceptance

import (
	"fmt"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func importOf(address, id string) string {
	return fmt.Sprintf("import {\nto = %s\nid = %q\n}\n", address, id)
}

func TestImportHasTheOutcomeOfAdoption(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, leaf := f.installForeignTLS(testcert.Options{})
	kept := f.secretNamed("ca")
	kept.StringData = map[string]string{"tls.crt": ca.CertPEM, "tls.key": ca.KeyPEM}
	f.create(kept)
	for id, cause := range map[string]string{"webhook-tls": "NAMESPACE/SECRET", "$NS/absent": "does not exist"} {
		f.configure(stack{extra: importOf(certificateAddress, id)})
		f.expectCommandError("plan", cause)
	}
	f.configure(stack{extra: importOf(bundleAddress, "any") + importOf(restartAddress, "any"), ca: caKeptIn("ca")})
	f.expectCommandError("plan", "No import is needed")

	// One by the command, and one by a block.
	f.configure(stack{ca: caKeptIn("ca")})
	f.expectNoWrites(func() { f.run("import", caAddress, f.ns+"/ca") })
	f.configure(stack{ca: caKeptIn("ca"), certificate: `existing_secret = "fail"`, extra: importOf(certificateAddress, "$NS/"+secretName)})
	f.converge(1)

	f.expectPair(leaf.CertPEM, leaf.KeyPEM)
	f.expectOnlyCA(ca.CertPEM)
	f.expectRollouts(0)
	f.destroy()
	if !f.exists(kept) || !f.exists(f.secretNamed(secretName)) {
		t.Error("destroy deleted a Secret that was there before us")
	}
}

func TestAMovedBlockTurnsASelfSignedCAIntoOurs(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"terraform", "tofu"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, bareNamespace, withCLI(program))
			selfSigned := func(isCA bool) string {
				return fmt.Sprintf(`resource "tls_private_key" "ca" { algorithm = "RSA" }
resource "tls_self_signed_cert" "ca" {
  private_key_pem       = tls_private_key.ca.private_key_pem
  is_ca_certificate     = %t
  validity_period_hours = 8760
  allowed_uses          = ["cert_signing"]
  subject { common_name = "theirs" }
}`, isCA)
			}
			moved := func(arguments string) {
				s := caOnly(arguments)
				s.extra = "moved {\nfrom = tls_self_signed_cert.ca\nto = webhooktls_ca.this\n}"
				f.configure(s)
			}
			f.configureHCL(selfSigned(false))
			f.apply()
			moved("")
			f.expectCommandError("plan", "is not a CA")

			f.configureHCL(selfSigned(true))
			f.apply()
			theirs := f.attribute("tls_self_signed_cert.ca", "cert_pem")
			moved("")
			f.apply()
			if f.expectEmptyPlan(); f.attribute(caAddress, "cert_pem") != theirs {
				t.Fatal("the move made a new CA")
			}
			moved(rotated(1))
			if f.apply(); f.attribute(caAddress, "cert_pem") == theirs {
				t.Error("a trigger does not rotate the moved CA")
			}
		})
	}
}
