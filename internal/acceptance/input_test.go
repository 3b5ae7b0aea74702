package acceptance

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func TestAChangeOfFormAloneIsNoDiff(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	root := f.foreignCA(testcert.Options{})
	signer, err := root.IssueCA(testcert.Options{RSABits: helmRSABits})
	f.check(err)
	pkcs8, err := x509.MarshalPKCS8PrivateKey(signer.Key)
	f.check(err)
	written := func(chain, key, bundle, rest string) stack {
		return stack{
			ca:          strings.Split(rest, "|")[0],
			certificate: fmt.Sprintf("ca_cert_pem = %q\nca_private_key_pem = %q\n%s", chain, key, strings.Split(rest, "|")[1]),
			bundle:      "ca_bundle_pem = " + bundle,
		}
	}
	const bundle = "webhooktls_certificate.this.ca_bundle_pem"
	messy := written(
		"\ufeffBag Attributes\r\n  friendlyName: a\r\n"+strings.ReplaceAll(root.CertPEM+"\n"+signer.CertPEM, "\n", "\r\n    "),
		base64.StdEncoding.EncodeToString([]byte(signer.CertPEM+signer.KeyPEM)),
		"base64encode(join(\"\", ["+bundle+", "+bundle+"]))",
		`validity = "1y"
key_algorithm = "ecdsa-p256"|validity = "2160h"
renew_before = "1d12h"
key_algorithm = "ed25519"
cluster_domain = "Cluster.Local."
dns_names = ["Hooks.Example.COM.", "*.example.org"]
ip_addresses = ["FD00:0::1", "10.0.0.1"]`)
	clean := written(signer.CertPEM+root.CertPEM,
		strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8})), "\n", `\n`), bundle,
		`validity = "365d"|validity = "90d"
renew_before = "36h"
key_algorithm = "ED25519"
dns_names = ["*.example.org", "hooks.example.com"]
ip_addresses = ["10.0.0.1", "fd00::1"]`)

	f.install(messy)

	f.expectOnlyCA(signer.CertPEM)
	leaf := f.certificates(f.secretValue("tls.crt"))[0]
	want := []string{"*.example.org", "hooks.example.com", "webhook", "webhook." + f.ns, "webhook." + f.ns + ".svc", "webhook." + f.ns + ".svc.cluster.local"}
	if !slices.Equal(leaf.DNSNames, want) || fmt.Sprint(leaf.IPAddresses) != "[10.0.0.1 fd00::1]" || leaf.PublicKeyAlgorithm != x509.Ed25519 {
		t.Errorf("the leaf is %s, for %v and %v", leaf.PublicKeyAlgorithm, leaf.DNSNames, leaf.IPAddresses)
	}
	f.configure(clean)
	f.expectEmptyPlan()

	// A real change beside the changes of form.
	clean.certificate += "\n" + rotated(1)
	f.configure(clean)
	f.applyUnderProber()
	f.expectEmptyPlan()
}

func TestBadInputIsRefusedAtValidationWithAttributeCauseAndRemedy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	ca, other, weak := f.foreignCA(testcert.Options{}), f.foreignCA(testcert.Options{}), f.foreignCA(testcert.Options{RSABits: 1024})
	leaf := f.foreignLeaf(ca, testcert.Options{})
	set := func(name, value string) string { return fmt.Sprintf("%s = %q", name, value) }
	const key, cert = "ca_private_key_pem", "ca_cert_pem"
	cases := []struct{ kind, body, says string }{
		{"certificate", set(key, strings.ReplaceAll(ca.KeyPEM, "EC PRIVATE", "ENCRYPTED PRIVATE")), key + ": the key is encrypted; decrypt it"},
		{"certificate", set(key, other.KeyPEM), key + ": the key does not match"},
		{"certificate", set(key+"_wo", other.KeyPEM), key + "_wo: the key does not match"},
		{"certificate", set(key, ca.KeyPEM) + "\n" + set(key+"_wo", ca.KeyPEM), "exactly one of"},
		{"certificate", key + " = null", "exactly one of"},
		{"certificate", set(key, "./ca.key"), key + ": it looks like a file's path"},
		{"certificate", signedBy(leaf), "is not a CA; give one"},
		{"certificate", signedBy(weak), "is RSA with 1024 bits, too weak"},
		{"certificate", set(cert, ca.CertPEM[:200]), cert + ": a PEM block is truncated"},
		{"certificate", set(cert, ca.CertPEM+ca.KeyPEM), cert + ": it holds a private key"},
		{"certificate", `namespace = "Policy"`, `namespace: "Policy" is not a valid name`},
		{"certificate", `secret_name = "a_b"`, `secret_name: "a_b" is not a valid name`},
		{"certificate", `dns_names = ["https://a.example.com"]`, `dns_names: "https://a.example.com" is not a DNS name`},
		{"certificate", `dns_names = [for i in range(1001) : "n${i}.example.com"]`, "over the limit of 1000"},
		{"certificate", `ip_addresses = ["10.0.0.0/8"]`, `ip_addresses: "10.0.0.0/8" is not an IP address`},
		{"certificate", `renew_before = "2y"`, `renew_before: "2y" must be less than validity, "730d"`},
		{"certificate", `ca_overlap = "-1h"`, `ca_overlap: "-1h" is not a duration`},
		{"certificate", `existing_secret = "keep"`, "use adopt, replace or fail"},
		{"certificate", `labels = { "a b" = "c" }`, `labels: "a b" is not a valid label key`},
		{"certificate", `annotations = { "webhooktls/owner" = "me" }`, "sets webhooktls/owner itself"},
		{"certificate", "secret_keys {\nca = \"tls.crt\"\n}", "secret_keys: two of cert, key and ca"},
		{"ca", `validity = "90 days"`, `validity: "90 days" is not a duration`},
		{"ca", `validity = "0s"`, "validity: \"0s\" is too short"},
		{"ca", `key_algorithm = "RSA"`, "use ECDSA-P256"},
		{"ca", `common_name = ""`, "common_name: it has 0 characters"},
		{"ca", `secret_name = "ca"`, "set both or neither"},
		{"ca_bundle", set("ca_bundle_pem", ca.KeyPEM+ca.CertPEM), "ca_bundle_pem: it holds a private key"},
		{"ca_bundle", `ca_bundle_pem = format("%5000000s", "a")`, "over the limit of 4 MiB"},
		{"certificate", `dns_names = [for i in range(400) : "n${i}.${format("%060d", 0)}.example.com"]`, "over the limit of 24576"},
		{"certificate", fmt.Sprintf("secret_keys {\nkey = %q\n}", ca.KeyPEM), "secret_keys.key: it holds a key"},
		{"certificate", "validity = <<-EOT\n" + ca.KeyPEM + "EOT", "validity: it holds a key"},
		{"certificate", set("cluster_domain", inBase64(ca.KeyPEM)), "cluster_domain: it holds a key"},
		{"certificate", fmt.Sprintf("secret_name = sensitive(%q)", ca.KeyPEM), "secret_name: it holds a key"},
		{"certificate", fmt.Sprintf(`annotations = { "a b" = "c", d = %q }`, ca.KeyPEM), `annotations: "a b" is not a valid`},
	}
	// A webhook refuses all that a certificate does.
	for _, c := range cases {
		if c.kind == "certificate" {
			c.kind = "webhook"
			cases = append(cases, c)
		}
	}
	cases = append(cases, []struct{ kind, body, says string }{
		{"webhook", cert + " = null", cert + ": a CA's key is given, but not its certificate"},
		{"webhook", "ca_" + rotated(1), "ca_rotation_triggers: it rotates the resource's own CA"},
		{"webhook", "admission_policy = true\npatch_bundles = false", "admission_policy: it writes caBundle"},
		{"webhook", `helm_release_name = "A b"`, `helm_release_name: "A b" is not a valid name`},
		{"webhook", "workload {\nkind = \"Pod\"\nname = \"a\"\n}", "workload[0].kind"},
		{"webhook", givingUpAfter("soon"), `timeouts.create: "soon" is not a duration`},
		{"webhook", cert + " = null\n" + key + " = null\n" + inSecret + set("secret_name", strings.Repeat("a", 251)), "with -ca added, which is too long"},
	}...)
	defaults := map[string][]string{
		"certificate": {set(cert, ca.CertPEM), set(key, ca.KeyPEM), `namespace = "$NS"`, `service_name = "a"`, `secret_name = "a"`},
		"ca_bundle":   {"service {\nnamespace = \"a\"\nname = \"a\"\n}"},
	}
	defaults["webhook"] = defaults["certificate"]
	var hcl string
	for i, c := range cases {
		hcl += renderBlock(fmt.Sprintf(`resource "webhooktls_%s" "case%d"`, c.kind, i), c.body, slices.Clone(defaults[c.kind])...)
	}
	f.configureHCL(hcl)

	result := f.expectCommandError("validate")

	errors := strings.Split(cli.Unwrap(result.Stderr), "Error: ")
	for i, c := range cases {
		if !slices.ContainsFunc(errors, func(e string) bool {
			return strings.Contains(e, fmt.Sprintf(".case%d,", i)) && strings.Contains(e, c.says)
		}) {
			t.Errorf("no error about case%d says %q", i, c.says)
		}
	}
	// Terraform quotes the source of an attribute that an error points at.
	for _, pair := range []*testcert.Pair{ca, other, weak, leaf} {
		f.expectLacks(result.Output, strings.Split(pair.KeyPEM, "\n")[1])
	}
	f.expectLacks(result.Output, inBase64(ca.KeyPEM)[60:120])
	if t.Failed() {
		t.Log(result.Output)
	}
}

func TestAKeyThatIsAValidValueStaysOutOfErrorsAndTheLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	key := f.foreignCA(testcert.Options{}).KeyPEM
	var secrets secretFinder
	secrets.addKey(f, "the key", key)
	value := fmt.Sprintf("sensitive(%q)", key)
	f.workspace.Env["TF_LOG"] = "TRACE"
	f.configure(stack{
		ca:      "rotation_triggers = { a = " + value + " }",
		restart: "revision = " + value,
		// The API server quotes the expression that it refuses.
		extra: bundleOf("pinned", f.anyCAPEM(), "triggers = { a = "+value+" }", "depends_on = ["+restartAddress+"]",
			validatingTarget(`pin = jsonencode({ matchConditions = [{ name = "a", expression = `+value+` }] })`)),
	})

	output := f.expectApplyError("matchConditions", "[PEM, not shown]").Output

	f.expectContains(output, "for revision [PEM, not shown]")
	secrets.expectAbsent(f, "the output at TF_LOG=TRACE", output)
}

// manyCAs is a bundle of at least this many bytes, whose members have the size of public roots.
func (f *fixture) manyCAs(size int) string {
	f.t.Helper()
	key := f.foreignCA(testcert.Options{}).Key
	var bundle strings.Builder
	for n := 0; bundle.Len() < size; n++ {
		root := &x509.Certificate{
			Subject:  pkix.Name{CommonName: fmt.Sprint("Root ", n), Organization: []string{strings.Repeat("o", 350)}},
			NotAfter: time.Now().AddDate(1, 0, 0), IsCA: true, BasicConstraintsValid: true,
		}
		der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
		f.check(err)
		f.check(pem.Encode(&bundle, &pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return bundle.String()
}

func TestABundleIsTakenAsLongAsItFitsItsTarget(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.validatingWith("", "a", "b"))
	// Debian's bundle has 144 certificates in 220 kB.
	system, large := f.manyCAs(240_000), f.manyCAs(1_000_000)
	if count := len(f.certificates(system)); count < 144 {
		t.Fatalf("the system's bundle has only %d certificates", count)
	}
	f.writeFile("system.pem", system)
	f.writeFile("large.pem", large)
	bundle := func(name, value, target string) string {
		// Sensitive, since Terraform takes minutes to show the difference between two such texts.
		return renderBlock(`resource "webhooktls_ca_bundle" "`+name+`"`, "ca_bundle_pem = sensitive("+value+")\n"+target+givingUpAfter("1m"))
	}
	const small, fits, tooLarge = `file("system.pem")`, `file("large.pem")`, `"${file("large.pem")}${file("system.pem")}"`
	f.configureHCL(bundle("entries", small, validatingTarget()) + bundle("map", fits, configMapTarget("trust")))

	f.apply()

	f.expectEntryBundles("", system, system)
	if live(f, f.trustMap("trust")).Data["ca.crt"] != large {
		t.Error("the ConfigMap does not hold the bundle")
	}

	f.configureHCL(bundle("entries", fits, validatingTarget()) + bundle("map", tooLarge, configMapTarget("trust")) +
		bundle("secret", tooLarge, targetOf("Secret", `namespace = "$NS"`, `name = "trust"`)))
	result := f.expectApplyError("ValidatingWebhookConfiguration/"+f.ns, "ConfigMap/"+f.ns+"/trust", "Secret/"+f.ns+"/trust")
	if count := strings.Count(cli.Unwrap(result.Stderr), "The object would be too large"); count != 3 {
		t.Errorf("%d of 3 errors give the cause:\n%s", count, result.Stderr)
	}
	f.expectEntryBundles("", system, system)
}

func TestALiveCAThatGoDoesNotReadLeavesLikeAnyOtherExtraCA(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	openssl, err := programs.Path("openssl")
	f.check(err)
	made, err := f.workspace.RunProgram(f.ctx, openssl, "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", "old.key", "-subj", "/CN=Old Root", "-set_serial", "-5")
	f.check(err)
	old, ours := made.Stdout, f.anyCAPEM()
	config := f.validatingWith("", "a")
	config.Webhooks[0].ClientConfig.CABundle = []byte(old)
	f.create(config)
	f.configureHCL(bundleOf("this", ours, validatingTarget()))

	f.apply()

	f.expectEntryBundles("", ours+old)
	f.expectContains(f.plan().pending(bundleAddress), "'Old Root'")
	f.apply()
	f.expectEntryBundles("", ours)
}

// The API server's Go, which may be older than ours, limits the work on a bridge's name constraints.
func TestACallerThatTrustsOnlyTheOldCAOutlastsARotationWithManyNames(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := stack{certificate: `dns_names = [for i in range(349) : "n${i}.example.com"]`}
	f.install(s)
	s.ca = rotated(1)
	f.configure(s)

	f.apply("-target=" + certificateAddress)

	if len(f.certificates(f.secretValue("tls.crt"))) == 1 {
		t.Error("the most names that a bridge can take got none")
	}
	f.restartPods()
	f.awaitAdmissions()
}
