package acceptance

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// byHand runs a program with its output in pipes, and with nothing of this machine's environment.
func (f *fixture) byHand(env []string, wantCode int, program string, args ...string) cli.Result {
	f.t.Helper()
	var stdout, stderr strings.Builder
	command := exec.CommandContext(f.ctx, program, args...)
	command.Env = append([]string{"HOME=" + f.workspace.Dir}, env...)
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		f.check(err)
	}
	if code := command.ProcessState.ExitCode(); code != wantCode {
		f.t.Fatalf("%q exited with %d, want %d:\n%s%s", args, code, wantCode, &stdout, &stderr)
	}
	return cli.Result{Stdout: stdout.String(), Stderr: stderr.String()}
}

// checkAs runs the check command, which must exit with this code, and returns its output.
func (f *fixture) checkAs(id *testcluster.Identity, wantCode int, args ...string) string {
	f.t.Helper()
	args = append([]string{"check", "--kubeconfig", id.Kubeconfig}, args...)
	return f.byHand(nil, wantCode, runner.Provider, args...).Stdout
}

// expectRow wants the table's row for the fixture's Service to start with these cells.
func (f *fixture) expectRow(table string, cells ...string) {
	f.t.Helper()
	want := append([]string{f.key()}, cells...)
	for line := range strings.Lines(table) {
		if got := strings.Fields(line); len(got) >= len(want) && slices.Equal(got[:len(want)], want) {
			return
		}
	}
	f.t.Fatalf("no row starts with %q:\n%s", want, table)
}

// checkResult is the part of -o json that the tests read.
type checkResult struct {
	Webhooks []listed
	Faults   []struct {
		Code    string
		Objects []listed
	}
}

func (f *fixture) checkJSON(wantCode int) (result checkResult) {
	f.t.Helper()
	f.check(json.Unmarshal([]byte(f.checkAs(f.identity, wantCode, "-n", f.ns, "-o", "json")), &result))
	return result
}

func TestCheckShowsAHealthyWebhookAsFarAsARoleMaySeeIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, leaf := f.installForeignTLS(testcert.Options{})
	issuer, end := ca.Cert.Subject.CommonName, leaf.Cert.NotAfter.UTC().Format(time.DateOnly)

	f.step("it only reads, and prints no key", func(f *fixture) {
		var output string
		requests := f.requestsDuring(func() {
			for _, format := range []string{"table", "json", "terraform"} {
				output += f.checkAs(f.identity, 0, "-n", f.ns, "-o", format)
			}
		})
		if len(requests) == 0 || len(requests.Writes()) > 0 {
			f.t.Errorf("want reads alone, got %v", requests)
		}
		f.expectRow(output, "ok", end, issuer, "unknown", secretName)
		var keys secretFinder
		keys.addKey(f, "the leaf's key", leaf.KeyPEM)
		keys.expectAbsent(f, "the output", output)
		f.expectListed(f.checkJSON(0).Webhooks[0], map[string]string{
			"status": "'ok'", "issuer": "'CN=" + issuer + "'", "not_after": endOf(leaf), "not_before": startOf(leaf),
		})
	})
	f.step("an end within the margin", func(f *fixture) {
		table := f.checkAs(f.identity, 1, "-n", f.ns, "--min-remaining", "2y")
		f.expectRow(table, "problem")
		f.expectContains(table, "within --min-remaining", "Secret/"+f.ns+"/"+secretName+": by ", "Issue a new")
	})
	f.step("no webhook", func(f *fixture) {
		f.expectContains(f.checkAs(f.identity, 0, "-n", "kube-public", "-o", "json"), `"webhooks": []`)
	})
	f.step("as a kubectl plugin", func(f *fixture) {
		found, err := programs.Find("kubectl")
		f.check(err)
		bin := f.t.TempDir()
		f.check(os.Symlink(runner.Provider, filepath.Join(bin, "kubectl-webhooktls")))
		f.writeFile(".kube/config", testcluster.Kubeconfig(f.cluster.Host, f.cluster.CAPEM, f.identity.Token))
		env := []string{"PATH=" + bin}
		f.expectRow(f.byHand(env, 0, found["kubectl"], "webhooktls", "check", "-n", f.ns).Stdout, "ok")
		f.expectContains(f.byHand(env, 2, found["kubectl"], "webhooktls").Stderr, "Usage: kubectl webhooktls check")
	})
	f.step("a role that sees some of it", func(f *fixture) {
		list := func(resources ...string) rbacv1.PolicyRule {
			return rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: resources, Verbs: []string{"list"}}
		}
		reader := f.newIdentity("reader")
		f.expectContains(f.checkAs(reader, 2, "-n", f.ns), "No webhooks could be seen", "list apiservices")
		f.check(reader.Grant(f.ctx, "", list("validatingwebhookconfigurations")))
		table := f.checkAs(reader, 2, "-n", f.ns)
		f.expectRow(table, "unknown")
		f.expectContains(table, "list customresourcedefinitions", "get services in namespace "+f.ns)

		f.setCABundle("")
		f.expectRow(f.checkAs(reader, 1, "-n", f.ns), "broken")
	})
}

func startOf(pair *testcert.Pair) string { return pair.Cert.NotBefore.UTC().Format(time.RFC3339) }

var writeTime = regexp.MustCompile(`^"\d{4}-\d\d-\d\dT[\d:]{8}Z"$`)

// expectFault wants a broken webhook with one fault, whose first object is of this kind. It returns that object.
func (f *fixture) expectFault(code, kind string) listed {
	f.t.Helper()
	result := f.checkJSON(1)
	f.expectListed(result.Webhooks[0], map[string]string{"status": "'broken'"})
	if len(result.Faults) != 1 || result.Faults[0].Code != code {
		f.t.Fatalf("want the one fault %s, got %s", code, result.Faults)
	}
	object := result.Faults[0].Objects[0]
	f.expectListed(object, map[string]string{"kind": kind})
	if recorded := writeTime.Match(object["written_at"]); recorded == (code == "service-missing") {
		f.t.Errorf("for %s, the last write is at %s", code, object["written_at"])
	}
	return object
}

func TestCheckNamesEachKindOfFaultOnceWithItsLastWriter(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withListeners("8080="+testcluster.PlainHTTP))
	ca, _ := f.installForeignTLS(testcert.Options{})
	const configuration = "ValidatingWebhookConfiguration"
	setPort := func(port, target int32) {
		edit(f, f.webhook.Service(), func(s *corev1.Service) {
			s.Spec.Ports[0].Port, s.Spec.Ports[0].TargetPort = port, intstr.FromInt32(target)
		})
	}

	f.setCABundle("")
	f.expectFault("caller-has-no-ca", configuration)

	nextSecond()
	f.check(f.cluster.ApplyYAML(f.ctx, "night-shift", f.ns, fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: %s
metadata: {name: %s}
webhooks: [{name: validate.example.com, clientConfig: {caBundle: %s}}]`, configuration, f.ns, inBase64(f.anyCAPEM()))))
	f.expectListed(f.expectFault("caller-distrusts", configuration), map[string]string{"written_by": "'night-shift'"})
	f.setCABundle(ca.CertPEM)

	setPort(9443, testcluster.ServicePort)
	f.expectFault("port-missing", "Service")
	setPort(testcluster.ServicePort, 8080)
	f.expectFault("pod-not-tls", "Pod")
	setPort(testcluster.ServicePort, testcluster.ServicePort)

	f.startUnrelatedPod()
	f.expectListed(f.expectFault("pod-is-silent", "Pod"), map[string]string{"name": "'unrelated'"})
	f.delete(testcluster.Ref("v1", "Pod", f.ns, "unrelated"))

	f.addUnavailableAPIService()
	f.expectFault("api-service-unavailable", "APIService")
	f.scaleTo(0)
	f.expectFault("no-pod-ready", "Service")
	f.delete(f.webhook.Service())
	f.expectFault("service-missing", "Service")
}

func TestWhatCheckPrintsTakesOverACertificateThatIsAboutToExpire(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.installForeignTLS(testcert.Options{
		RSABits: helmRSABits, DNSNames: []string{f.webhook.ServerName(), "hooks.example.com"},
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().Add(time.Hour),
	})
	edit(f, f.secretNamed(secretName), func(s *corev1.Secret) {
		s.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	})

	f.configureHCL(f.checkAs(f.identity, 1, "-n", f.ns, "-o", "terraform"))
	f.converge(2)

	f.expectRow(f.checkAs(f.identity, 0, "-n", f.ns), "ok")
	leaf := f.certificates(f.secretValue("tls.crt"))[0]
	if leaf.PublicKeyAlgorithm != x509.RSA || leaf.VerifyHostname("hooks.example.com") != nil {
		t.Errorf("the renewal has a key of %s, and the names %q", leaf.PublicKeyAlgorithm, leaf.DNSNames)
	}
}

// takeOverAndRotate applies what -o terraform prints beside the inventory's data source, and then rotates every CA.
func (u unlikeWebhooks) takeOverAndRotate(f *fixture, inventory string) {
	const block = `resource "webhooktls_webhook"`
	printed := f.checkAs(f.identity, 1, "-o", "terraform")
	if got := strings.Count(printed, block); got != 2 {
		f.t.Fatalf("got %d blocks, want 2:\n%s", got, printed)
	}
	f.expectContains(printed, u.certManager.key()+" is left out: cert-manager", "/admit is left out: it is a URL",
		u.selfManaged.key()+" is left out: Secret/", u.broken.key()+" is left out: it is broken")
	f.configureHCL(inventory)
	f.writeFile("webhooks.tf", printed)
	f.run("fmt", "-check", "-diff", "webhooks.tf")

	servers := []testcluster.Workload{
		u.helm.workload("Deployment", webhookName), u.otherKeys.workload("StatefulSet", webhookName),
	}
	untouched := func() string {
		return u.certManager.secret().ResourceVersion + " " + u.selfManaged.secret().ResourceVersion
	}
	before, verdicts := untouched(), []func(){u.helm.startProber(), u.otherKeys.startProber()}
	f.apply()
	f.expectRollouts(0, servers...)
	again := f.checkAs(f.identity, 1, "-o", "terraform")
	f.expectLacks(again, block)
	f.expectContains(again, u.helm.key()+" is left out: a Terraform workspace manages")

	rotate := "ca_rotation_triggers = { n = 1 }\n  secret_name"
	f.writeFile("webhooks.tf", strings.ReplaceAll(printed, "secret_name", rotate))
	f.apply()
	for _, verdict := range verdicts {
		verdict()
	}
	f.expectRollouts(1, servers...)
	f.eventually(func() error { return f.cluster.ProbeConversion(f.ctx, u.helm.webhook) })
	f.eventually(func() error { return f.cluster.ProbeAggregation(f.ctx, u.helm.webhook) })

	f.apply()
	for taken, c := range map[*fixture]struct{ service, key string }{
		u.helm: {"second", "tls.crt"}, u.otherKeys: {webhookName, "server.pem"},
	} {
		taken.awaitServed(taken.secretValue(c.key))
		taken.expectListed(f.inventory()[taken.key()], map[string]string{
			"managed_by": "'webhooktls'", "problems": "[]",
			"not_after": f.attribute("webhooktls_webhook."+taken.ns+"_"+c.service, "not_after"),
		})
	}
	f.expectEmptyPlan()
	if untouched() != before {
		f.t.Error("a Secret that a controller manages was written")
	}
}
