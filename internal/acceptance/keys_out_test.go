package acceptance

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const (
	inSecret   = "key_storage = \"secret\"\n"
	byCASecret = "ca_secret {\nnamespace = \"$NS\"\nname = \"ca\"\n}\n"
)

// keysOut is a stack with no key in state.
func keysOut(ca, certificate string) stack {
	return stack{ca: caKeptIn("ca") + inSecret + ca, certificate: byCASecret + inSecret + certificate}
}

func (f *fixture) caSecretValue(key string) string {
	f.t.Helper()
	return string(live(f, f.secretNamed("ca")).Data[key])
}

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{40,}={0,2}`)

// unpacked is text followed by what its base64 decodes to, twice over, as for private state.
func unpacked(text string) string {
	layer := text
	for range 2 {
		next := ""
		for _, run := range base64Run.FindAllString(layer, -1) {
			decoded, _ := base64.StdEncoding.DecodeString(run)
			next += string(decoded) + "\n"
		}
		text, layer = text+next, next
	}
	return text
}

func TestKeysOutLeavesNoKeyInStatePlansOrLogsAndRotatesInOneApply(t *testing.T) {
	t.Parallel()
	for _, program := range []string{cli.Default(), cli.OpenTofu} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withCLI(program), withReplicas(1))
			f.installForeignTLS(testcert.Options{})
			var secrets secretFinder
			var stored, logged string
			run := func(s stack, rollouts int) {
				t.Helper()
				f.configure(s)
				f.initOnce()
				f.workspace.Env["TF_LOG"] = "TRACE"
				plan := f.plan()
				logged += plan.Output + f.applyUnderProber(plan.File).Output
				delete(f.workspace.Env, "TF_LOG")
				stored += unpacked(f.stateText() + f.planFileText(plan.File))
				secrets.addKey(f, "a CA's key", f.caSecretValue("tls.key"))
				secrets.addKey(f, "a leaf's key", f.secretValue("tls.key"))
				f.expectRollouts(rollouts)
				f.expectEmptyPlan()
			}
			run(keysOut("", ""), 0)
			run(keysOut("", rotated(1)), 1)
			before := f.caBundle()
			run(keysOut(rotated(1), rotated(1)), 2)
			f.check(f.verifyChain(f.secretValue("tls.crt"), before))
			f.expectOurLeaf("tls.crt")

			secrets.expectAbsent(f, "the state or a saved plan", stored)
			secrets.expectAbsent(f, "the output at TF_LOG=TRACE", logged)
			// The control: with the keys back in state, the same search finds both.
			f.configure(stack{ca: caKeptIn("ca") + rotated(1), certificate: rotated(1)})
			f.apply()
			if found := secrets.find(unpacked(f.stateText())); len(found) != 2 {
				t.Errorf("the search finds only %v", found)
			}
		})
	}
}

func TestKeysOutRecoversFromALostSecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(keysOut("", ""))
	ca := f.attribute(caAddress, "cert_pem")

	f.delete(f.secretNamed(secretName))
	plan := f.plan()
	f.expectContains(plan.pending(certificateAddress), "must be replaced: its private key lived only in Secret/"+f.ns+"/"+secretName)
	f.applyUnderProber(plan.File)
	f.expectOnlyCA(ca)
	f.expectRollouts(1)
	f.expectEmptyPlan()

	f.delete(f.secretNamed("ca"))
	plan = f.plan()
	f.expectWarning(plan.Result, "The CA is rotated", "lived only in Secret/"+f.ns+"/ca", "staged")
	cert, key := f.secretValue("tls.crt"), f.secretValue("tls.key")
	f.applyUnderProber(plan.File)
	f.expectPair(cert, key)
	f.converge(1)
	f.expectOurLeaf("tls.crt")
	f.expectRollouts(2)
}

// The state is lost each time. Package engine also plays the kills after which some of it was saved.
func TestKeysOutSurvivesAKillAfterEachWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	proxy := f.connectThroughProxy()
	f.configure(keysOut("", ""))
	// The first apply, too: the CA's Secret, and then the leaf's.
	for range 2 {
		f.killAfterWrite(proxy, map[bool]int{true: 2, false: 1}[f.exists(f.secretNamed("ca"))])
		f.restoreState("")
	}
	first := f.caSecretValue("tls.key")
	f.install(keysOut("", ""))
	if f.caSecretValue("tls.key") != first {
		t.Fatal("the CA that the killed apply made was replaced")
	}
	rollouts, err := f.cluster.Rollouts(f.ctx, f.workload("Deployment", webhookName))
	f.check(err)
	for write := 1; write <= len(writers); write++ {
		f.configure(keysOut(rotated(write), ""))
		f.underProber(func() {
			before := f.stateText()
			f.killAfterWrite(proxy, write)
			f.restoreState(before)
			f.awaitRollout()
		})
		written := f.caSecretValue("tls.key")
		f.converge(2)

		// What was written is taken up again, so not even a lost state costs a second restart.
		if f.expectRollouts(rollouts + write); f.caSecretValue("tls.key") != written {
			t.Errorf("after write %d, the new CA was replaced", write)
		}
		f.expectOurLeaf("tls.crt")
	}
}

func TestKeysOutLetsOtherWorkspacesUseTheCA(t *testing.T) {
	t.Parallel()
	owner := newFixture(t, bareNamespace)
	clock := owner.serveWithClock()
	owner.configure(caOnly(caKeptIn("ca") + inSecret))
	owner.apply()
	use := func() stack {
		return stack{ca: omitted, certificate: inSecret + fmt.Sprintf("ca_cert_pem = %q\nca_secret {\nnamespace = %q\nname = \"ca\"\n}",
			owner.attribute(caAddress, "cert_pem"), owner.ns)}
	}
	prompt, late := newFixture(t, withReplicas(1)), newFixture(t, withReplicas(1))
	prompt.install(use())
	late.install(use())
	owner.configure(caOnly(caKeptIn("ca") + inSecret + rotated(1)))
	owner.apply()

	prompt.configure(use())
	prompt.converge(1)

	clock.setBehind(-31 * 24 * time.Hour)
	owner.expectContains(owner.apply().Text(), "for 30 days")
	if data := live(owner, owner.secretNamed("ca")).Data; len(data) != 2 {
		t.Fatalf("the CA's Secret still has %d keys", len(data))
	}
	late.configure(use())
	if applies := late.converge(2); applies != 2 {
		t.Errorf("a staged rotation took %d applies", applies)
	}
	for _, f := range []*fixture{prompt, late} {
		f.expectRollouts(1)
		f.check(f.verifyChain(f.secretValue("tls.crt"), owner.attribute(caAddress, "cert_pem")))
	}
}

func TestKeysOutIsSwitchedOnAndOffWithTheSameKeys(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{})
	keys := func() [2]string {
		return [2]string{f.attribute(caAddress, "private_key_pem"), f.attribute(certificateAddress, "private_key_pem")}
	}
	before := keys()

	f.configure(keysOut("", ""))
	f.expectWarning(f.applyUnderProber(), "Earlier versions of the state", "rotation_triggers")
	f.expectLacks(f.stateText(), "PRIVATE KEY")
	if got := [2]string{f.caSecretValue("tls.key"), f.secretValue("tls.key")}; got != before {
		t.Fatal("the Secrets hold other keys")
	}
	f.expectEmptyPlan()

	f.configure(stack{})
	f.converge(1)
	if keys() != before {
		t.Error("other keys came back")
	}
	f.expectRollouts(0)
}

func TestKeysOutRefusesAMissingOrWrongCASecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	ca, other := f.foreignCA(testcert.Options{}), f.foreignCA(testcert.Options{})
	expectRefusal := func(parts ...string) {
		t.Helper()
		f.configure(stack{ca: omitted, bundle: omitted, restart: omitted, certificate: byCASecret + inSecret + fmt.Sprintf("ca_cert_pem = %q", ca.CertPEM)})
		f.expectNoWrites(func() { f.expectApplyError(append(parts, "ca_secret", "Secret/"+f.ns+"/ca", "othing was written")...) })
	}
	expectRefusal("does not exist")

	// Another tool's Secret may have the key under any name.
	secret := f.secretNamed("ca")
	secret.StringData = map[string]string{"ca.crt": other.CertPEM, "ca.key": other.KeyPEM}
	f.create(secret)
	expectRefusal("no private key in", "matches the CA")

	edit(f, secret, func(s *corev1.Secret) { s.StringData = map[string]string{"ca.key": ca.KeyPEM} })
	id := f.newIdentity("narrow", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: []string{secretName}})
	f.connectAs(id)
	expectRefusal("the permission to get secrets")

	f.check(id.Grant(f.ctx, f.ns, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "create"}}))
	f.apply()
	f.check(f.verifyChain(f.secretValue("tls.crt"), ca.CertPEM))
}

func TestKeysOutInTheModule(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.moduleCall(1, inSecret)
	f.expectApplyError("set ca_secret")
	const kept = `ca_secret = { namespace = "$NS", name = "ca" }`
	f.moduleCall(1, kept)
	f.apply()
	f.awaitAdmissions()

	f.moduleCall(2, kept)
	f.converge(1)

	f.expectRollouts(1)
	f.expectLacks(f.stateText(), "PRIVATE KEY")
}

func TestOpenTofuEncryptsTheKeysInStateAsTheGuideShows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace, withCLI(cli.OpenTofu))
	f.check(f.workspace.CopyFrom("examples/state-encryption", "."))
	f.workspace.Env["TF_VAR_passphrase"] = "a passphrase for this test"
	// Each command derives several keys, so use the fewest rounds that OpenTofu allows.
	f.workspace.Env["TF_ENCRYPTION"] = `key_provider "pbkdf2" "this" { iterations = 200000 }`
	f.configure(certificateOnly(""))

	f.apply(f.plan().File)

	f.expectEmptyPlan()
	f.expectContains(f.run("show", "-json").Stdout, "PRIVATE KEY")
	f.expectLacks(unpacked(f.stateText()), "PRIVATE KEY")
}
