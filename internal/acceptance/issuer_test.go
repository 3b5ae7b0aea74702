package acceptance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const (
	requestAddress = "webhooktls_certificate_request.this"
	signerAddress  = "tls_locally_signed_cert.this"
	requestSecret  = secretName + "-request"

	issuedPlace = "namespace = \"$NS\"\nservice_name = \"" + webhookName + "\"\nsecret_name = \"" + secretName + "\"\n"
	ecdsaKey    = "key_algorithm = \"ECDSA-P256\"\n"
)

// issuerStack is a request, hashicorp/tls as the issuer, and a webhook. The strings are further arguments.
type issuerStack struct {
	ca *testcert.Pair
	// root, if set, has signed ca, and is what callers trust.
	root                     *testcert.Pair
	request, signer, webhook string
}

func (f *fixture) configureIssuer(s issuerStack) {
	f.t.Helper()
	f.configureHCL(s.hcl())
}

func (s issuerStack) hcl() string {
	chain := signerAddress + ".cert_pem"
	if s.root != nil {
		// The root comes first, and the lines end as on Windows.
		above := strings.ReplaceAll(s.root.CertPEM+s.ca.CertPEM, "\n", "\r\n")
		chain = fmt.Sprintf(`join("", [%q, trimspace(%s)])`, above, chain)
	}
	return renderBlock(`resource "webhooktls_certificate_request" "this"`, issuedPlace+s.request) +
		renderBlock(`resource "tls_locally_signed_cert" "this"`, s.signer,
			"cert_request_pem = "+requestAddress+".csr_pem",
			fmt.Sprintf("ca_cert_pem = %q", s.ca.CertPEM), fmt.Sprintf("ca_private_key_pem = %q", s.ca.KeyPEM),
			"validity_period_hours = 24", `allowed_uses = ["digital_signature", "server_auth"]`) +
		issuedWebhook(fmt.Sprintf("cert_pem = %s\nca_pem = %q", chain, cmp.Or(s.root, s.ca).CertPEM), s.webhook)
}

func issuedWebhook(issued, more string) string {
	return renderBlock(`resource "webhooktls_webhook" "this"`, issuedPlace+renderBlock("issued", issued)+more)
}

// expectSignedLeafServed fails the test unless the Secret and every pod have the signer's latest certificate.
func (f *fixture) expectSignedLeafServed() {
	f.t.Helper()
	signed := f.attribute(signerAddress, "cert_pem")
	if !f.certificates(f.secretValue("tls.crt"))[0].Equal(f.certificates(signed)[0]) {
		f.t.Fatal("the Secret does not hold the signer's certificate")
	}
	f.awaitServed(signed)
}

func (f *fixture) expectCertificates(what, text string, want ...*testcert.Pair) {
	f.t.Helper()
	got := f.certificates(text)
	if len(got) != len(want) ||
		slices.ContainsFunc(want, func(p *testcert.Pair) bool { return !f.bundleHas(text, p.CertPEM) }) {
		f.t.Fatalf("%s has %d certificates, and not the %d that are wanted:\n%s", what, len(got), len(want), text)
	}
}

func TestAnIssuerReplacesAChartsPairAndThenAnotherIssuerWithNoKeyInState(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	chart, _ := f.installForeignTLS(testcert.Options{})
	first, root := f.foreignCA(testcert.Options{CommonName: "first"}), f.foreignCA(testcert.Options{CommonName: "root"})
	intermediate, err := root.IssueCA(testcert.Options{CommonName: "intermediate"})
	f.check(err)
	var secrets secretFinder
	var seen string
	run := func(s issuerStack, rollouts int) {
		t.Helper()
		f.configureIssuer(s)
		f.initOnce()
		f.workspace.Env["TF_LOG"] = "TRACE"
		plan := f.plan()
		seen += plan.Output + f.applyUnderProber(plan.File).Output
		delete(f.workspace.Env, "TF_LOG")
		seen += unpacked(f.stateText() + f.planFileText(plan.File))
		secrets.addKey(f, "the leaf's key", f.secretValue("tls.key"))
		f.expectSignedLeafServed()
		f.expectRollouts(rollouts)
		f.expectQuietPlan()
	}

	run(issuerStack{ca: first, request: ecdsaKey}, 1)
	f.expectContains(seen, "which the issued certificate replaces", "tf_rpc=ApplyResourceChange")
	f.expectCertificates("caBundle", f.caBundle(), chart, first)

	run(issuerStack{ca: intermediate, root: root, request: ecdsaKey + rotated(1), webhook: `ca_overlap = "0s"`}, 2)
	f.expectCertificates("caBundle", f.caBundle(), root)
	if want := f.attribute(signerAddress, "cert_pem") + intermediate.CertPEM; f.secretValue("tls.crt") != want {
		t.Errorf("tls.crt is not the leaf and its intermediate:\n%s", f.secretValue("tls.crt"))
	}
	secrets.expectAbsent(f, "a state, a saved plan or the trace log", seen)

	// The control: the same search finds the issuer's key, which hashicorp/tls does keep in state.
	secrets.addKey(f, "the issuer's key", intermediate.KeyPEM)
	if found := secrets.find(seen); !slices.Equal(found, []string{"the issuer's key"}) {
		t.Errorf("the search finds %v", found)
	}
}

func TestAnIssuedCertificateIsRenewedByItsRealDatesAndRepairedWithNoSignature(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	clock := f.serveWithClock()
	s := issuerStack{ca: f.foreignCA(testcert.Options{}), request: `renew_before = "30d"` + "\n"}
	f.configureIssuer(s)
	f.apply()
	f.awaitRollout()
	f.awaitAdmissions()
	f.expectRollouts(0)

	// The issuer gave one day, so renew_before counts as twelve hours.
	clock.setBehind(-11 * time.Hour)
	early := f.plan()
	f.expectWarning(early.Result, "a lifetime of 24h", "counts as half")
	end := f.certificates(f.secretValue("tls.crt"))[0].NotAfter
	got := f.attribute(webhookAddress, "renew_at")
	if !early.Empty || got != end.Add(-12*time.Hour).Format(time.RFC3339) {
		t.Fatalf("renew_at is %s for the end %s, and the plan is:\n%s", got, end, early.Output)
	}

	clock.setBehind(-13 * time.Hour)
	oldKey := f.secretValue("tls.key")
	result, err := f.renew()
	f.expectFailure(result, err, signerAddress+": delete, create")
	f.workspace.Env["REPLACE_TYPES"] = "vault_pki_secret_backend_sign tls_locally_signed_cert"
	f.underProber(func() {
		result, err = f.renew()
		f.check(err)
	})
	f.expectLacks(result.Text(), "No new one has come")
	clock.setBehind(0)
	f.expectSignedLeafServed()
	f.expectRollouts(1)
	f.expectEmptyPlan()
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")
	if key == oldKey || len(live(f, f.secretNamed(requestSecret)).Data) != 1 {
		t.Fatal("the old key is still in service, or still in the request's Secret")
	}

	chart := f.foreignCA(testcert.Options{})
	f.overwriteSecret(tlsData(chart, f.foreignLeaf(chart, testcert.Options{})))
	f.applyUnderProber()
	f.expectPair(cert, key)

	// While the signer fails, the request has a new key, and still the one that a repair needs.
	broken := s
	broken.request += rotated(1)
	broken.signer = fmt.Sprintf("ca_private_key_pem = %q", "no key")
	f.configureIssuer(broken)
	f.underProber(func() { f.expectApplyError("private key") })
	f.expectPair(cert, key)
	if string(live(f, f.secretNamed(requestSecret)).Data["previous.key"]) != key {
		t.Fatal("the request has not kept the key that is in service")
	}
	s.request = broken.request
	f.configureIssuer(s)
	f.expectWarning(f.applyUnderProber(), "has not held a certificate for this request's key")
	f.expectSignedLeafServed()

	cert, key = f.secretValue("tls.crt"), f.secretValue("tls.key")
	f.delete(f.secretNamed(secretName))
	f.applyUnderProber()
	f.expectPair(cert, key)
	f.expectRollouts(2)

	f.delete(f.secretNamed(requestSecret))
	f.applyUnderProber()
	f.expectSignedLeafServed()
	f.expectRollouts(3)

	f.destroy()
	if f.exists(f.secretNamed(requestSecret)) || f.secretValue("tls.key") == key {
		t.Fatal("the request's Secret is left, or the lost key was kept in service")
	}
}

func TestAChangeOfIssuerKilledAfterEachWriteIsFinishedByTheNextApply(t *testing.T) {
	t.Parallel()
	// The eight writes are the new key, ca.crt, caBundle, the pair, the old key's removal, the restart, ca.crt
	// and caBundle.
	for _, writes := range [][]int{{1, 4, 7}, {2, 5, 8}, {3, 6}} {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withReplicas(1))
			proxy := f.connectThroughProxy()
			f.configureIssuer(issuerStack{ca: f.foreignCA(testcert.Options{}), request: ecdsaKey})
			f.apply()
			f.awaitRollout()
			f.awaitAdmissions()
			for _, write := range writes {
				next, before := f.foreignCA(testcert.Options{}), f.stateText()
				f.configureIssuer(issuerStack{ca: next, request: ecdsaKey + rotated(write),
					webhook: `ca_overlap = "0s"`})
				f.underProber(func() {
					f.killAfterWrite(proxy, write)
					f.restoreState(before)
					f.apply()
				})
				f.expectSignedLeafServed()
				f.expectCertificates("caBundle", f.caBundle(), next)
			}
			f.expectEmptyPlan()
		})
	}
}

func TestAPairFromATicketIsCheckedFirstAndWarnsWhenDue(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	signing := renderBlock(`resource "webhooktls_webhook" "this"`, issuedPlace)
	f.configureHCL(signing)
	f.apply()
	f.awaitRollout()
	f.awaitAdmissions()

	const day = 24 * time.Hour
	root := f.foreignCA(testcert.Options{CommonName: "root"})
	ca, err := root.IssueCA(testcert.Options{CommonName: "intermediate"})
	f.check(err)
	trusted := ca
	pair := f.foreignLeaf(ca, testcert.Options{NotBefore: time.Now().Add(-80 * day),
		NotAfter: time.Now().Add(10 * day)})
	ticket := func(certPEM, keyPEM, more string) {
		issued := fmt.Sprintf("cert_pem = %q\nca_pem = %q\n", certPEM, trusted.CertPEM)
		if keyPEM != "" {
			issued += fmt.Sprintf("private_key_pem = %q", keyPEM)
		}
		f.configureHCL(issuedWebhook(issued, more))
	}
	f.expectNoWrites(func() {
		ticket("", pair.KeyPEM, `validity = "1y"`)
		f.expectApplyError("issued.cert_pem: it is empty", "validity: it counts only when this resource signs")
		ticket(pair.CertPEM, ca.KeyPEM, "")
		f.expectWarning(f.expectApplyError("issued: the certificate is for another key"), "for another key")
		ticket(pair.CertPEM, "", "")
		f.expectApplyError(requestSecret+" does not exist", "set private_key_pem")
	})

	ticket(pair.CertPEM, pair.KeyPEM, "")
	f.applyUnderProber()
	f.expectPair(pair.CertPEM, pair.KeyPEM)
	f.awaitServed(pair.CertPEM)
	ticket(strings.TrimSpace(pair.CertPEM), strings.TrimSpace(pair.KeyPEM), "")
	due := f.plan()
	f.expectWarning(due.Result, "has been due for renewal since "+f.attribute(webhookAddress,
		"renew_at"), "ends at "+endOf(pair))
	if !due.Empty {
		t.Fatalf("the plan is not empty:\n%s", due.Output)
	}

	// A new state finds the pair in service, and leaves it there.
	f.restoreState("")
	f.applyUnderProber()
	f.expectRollouts(1)

	// The same leaf under the root: pods have to load its intermediate before callers stop trusting that.
	trusted = root
	ticket(pair.CertPEM+ca.CertPEM, pair.KeyPEM, `ca_overlap = "0s"`)
	f.applyUnderProber()
	f.expectCertificates("caBundle", f.caBundle(), root)
	f.expectRollouts(2)

	f.configureHCL(signing)
	f.applyUnderProber()
	f.awaitServed(f.attribute(webhookAddress, "cert_pem"))
	f.expectRollouts(3)
}
