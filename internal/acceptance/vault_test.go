//go:build vault

package acceptance

import (
	"crypto/rand"
	"fmt"
	"net"
	"os/exec"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/child"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

const vaultSigner = "vault_pki_secret_backend_sign.this"

// newVaultExample has a webhook with no TLS yet, and a Vault dev server of its own with the example's PKI.
func newVaultExample(t *testing.T, folder string) *example {
	t.Helper()
	e := newExample(t, "vault/pki")
	e.check(runner.RequirePeers("vault"))
	e.helm("install")

	program, err := programs.Path("vault")
	e.check(err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	e.check(err)
	address, token := free.Addr().String(), rand.Text()
	e.check(free.Close())
	cmd := exec.Command(program, "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+address)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/usr/bin:/bin", "VAULT_DEV_ROOT_TOKEN_ID=" + token}
	server, err := child.Start(cmd)
	e.check(err)
	t.Cleanup(server.Kill)
	e.workspace.Env["VAULT_ADDR"], e.workspace.Env["VAULT_TOKEN"] = "http://"+address, token
	e.eventually(func() error {
		_, err := e.tryTool("vault", "token", "lookup")
		return err
	})

	e.apply()
	e.enter(folder)
	return e
}

// vaultRoot reads an issuer's certificate from Vault itself.
func (e *example) vaultRoot(name string) string {
	e.t.Helper()
	result, err := e.tryTool("vault", "read", "-field=certificate", "pki/issuer/"+name)
	e.check(err)
	return result.Stdout
}

// expectChainTo fails the test unless every pod serves the Secret's chain, and that leads to one of Vault's issuers.
func (e *example) expectChainTo(issuer string, rollouts int) {
	e.t.Helper()
	e.awaitServed(e.secretValue("tls.crt"))
	e.check(e.verifyChain(e.secretValue("tls.crt"), e.vaultRoot(issuer)))
	e.expectRollouts(rollouts)
	e.expectEmptyPlan()
}

func TestVaultSignsThroughInstallRenewalAndAChangeOfIssuer(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	e := newVaultExample(t, "vault")
	// A provider in this process does not see the workspace's environment.
	e.writeFile("provider.tf", renderBlock(`provider "webhooktls"`, e.connection))
	clock := e.serveWithClock()
	e.apply()
	e.awaitRollout()
	e.awaitAdmissions()
	e.expectChainTo("first", 0)
	e.expectLacks(unpacked(e.stateText()), "PRIVATE KEY")

	// The role has cut 90 days to 30, so renewal is due after 20.
	clock.setBehind(-19 * day)
	e.expectEmptyPlan()
	clock.setBehind(-21 * day)
	oldKey := e.secretValue("tls.key")
	e.workspace.Env["REPLACE_TYPES"] = "vault_pki_secret_backend_sign"
	e.underProber(func() {
		_, err := e.renew()
		e.check(err)
	})
	clock.setBehind(0)
	e.expectChainTo("first", 1)
	if e.secretValue("tls.key") == oldKey {
		t.Fatal("the renewal kept the key")
	}

	e.enter("vault/pki")
	e.apply("-var=issuer=second")
	e.enter("vault")
	e.expectEmptyPlan()
	e.setVariable("generation", "2")
	e.applyUnderProber()
	e.expectChainTo("second", 2)
	bundle := e.caBundle()
	if len(e.certificates(bundle)) != 1 || !e.bundleHas(bundle, e.attribute(vaultSigner, "issuing_ca")) {
		t.Fatalf("caBundle is not the new issuer alone:\n%s", bundle)
	}

	// The control: the role is strict, and its refusal leaves the pair in service.
	e.writeFile("override.tf", renderBlock(`resource "webhooktls_certificate_request" "this"`,
		`dns_names = ["webhook"]`))
	e.underProber(func() { e.expectApplyError("not allowed by this role") })

	// Vault makes the key too.
	e.writeFile("override.tf", "")
	e.writeFile("main.tf", fmt.Sprintf(`resource "vault_pki_secret_backend_cert" "this" {
  backend     = "pki"
  name        = "webhooks"
  common_name = %q
}
`, e.webhook.ServerName())+renderBlock(`resource "webhooktls_webhook" "this"`, issuedPlace+`issued {
  cert_pem        = vault_pki_secret_backend_cert.this.certificate
  ca_pem          = vault_pki_secret_backend_cert.this.issuing_ca
  private_key_pem = vault_pki_secret_backend_cert.this.private_key
}`))
	e.applyUnderProber()
	e.expectChainTo("second", 3)
}

func TestVaultSignsAnIntermediateThatServesAsTheCA(t *testing.T) {
	t.Parallel()
	e := newVaultExample(t, "vault/intermediate")
	// Which of the two roots is the mount's default depends on which was made first.
	_, err := e.tryTool("vault", "write", "pki/config/issuers", "default=first")
	e.check(err)
	e.apply()
	e.awaitRollout()
	e.awaitAdmissions()
	e.expectChainTo("first", 0)

	e.setVariable("generation", "2")
	e.applyUnderProber()
	e.expectChainTo("first", 1)
}
