package cli

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// run starts the command with a kubeconfig that does not exist, unless args name another.
func run(t *testing.T, program string, args ...string) (code int, stdout, stderr string) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	var out, errOut strings.Builder
	code = Command{Program: program, Version: "test", Stdout: &out, Stderr: &errOut}.Run(t.Context(), args)
	return code, out.String(), errOut.String()
}

// serve returns a kubeconfig for a server that answers every request in one way.
func serve(t *testing.T, answer http.HandlerFunc) string {
	server := httptest.NewTLSServer(answer)
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	encoded, _ := json.Marshal(ca)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`{current-context: a, contexts: [{name: a, context: {cluster: a}}],
		clusters: [{name: a, cluster: {server: %q, certificate-authority-data: %s}}]}`, server.URL, encoded)
	if err := os.WriteFile(path, []byte("---\n"+strings.ReplaceAll(text, "\n\t\t", " ")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWhatKeepsTheCommandFromCheckingIsNamed(t *testing.T) {
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	loggedOut := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	for line, want := range map[string]string{
		"":                          "Usage: kubectl webhooktls check",
		"status":                    "the only command is check. Run kubectl webhooktls --help",
		"check policy":              `"policy" is not one`,
		"check --all":               "unknown flag: --all",
		"check -o yaml":             "use table, json or terraform",
		"check -n a/b":              `--namespace: "a/b" is not a valid name`,
		"check --min-remaining 30":  `--min-remaining: "30" is not a duration`,
		"check --connect-timeout 0": "--connect-timeout: zero",
		"check":                     "the kubeconfig does not exist",
		"check --context b --kubeconfig " + silent:            `"b" does not exist`,
		"check --connect-timeout 50ms --kubeconfig " + silent: "did not answer in time",
		"--kubeconfig " + loggedOut + " check -ojson":         "log in again",
	} {
		code, stdout, stderr := run(t, "/bin/kubectl-webhooktls", strings.Fields(line)...)
		if code != exitUnchecked || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%q: got %d, %q and %q, want %q", line, code, stdout, stderr, want)
		}
		if line != "" && (strings.Contains(stderr, "Terraform") || strings.Contains(stderr, "provider")) {
			t.Errorf("%q speaks of Terraform: %s", line, stderr)
		}
	}
}

func TestAskingForHelpIsNoError(t *testing.T) {
	for _, line := range []string{"help", "-h", "check --help"} {
		code, stdout, _ := run(t, "bin/provider", strings.Fields(line)...)
		if code != exitOK || !strings.HasPrefix(stdout, "Usage: provider check") {
			t.Errorf("%q: got %d and %q", line, code, stdout)
		}
	}
}

func TestTheClusterIsChosenAsKubectlDoes(t *testing.T) {
	present, absent := t.TempDir(), filepath.Join(t.TempDir(), "absent")
	both := absent + string(filepath.ListSeparator) + present
	for name, c := range map[string]struct {
		opts          options
		variable, pod string
		want          kube.Connection
	}{
		"the flag": {options{kubeconfig: "a", context: "b"}, present, "set",
			kube.Connection{ConfigPaths: []string{"a"}, Context: "b"}},
		"the variable":  {options{}, both, "set", kube.Connection{ConfigPaths: []string{absent, present}}},
		"the pod's own": {options{}, absent, "set", kube.Connection{ServiceAccountDir: kube.ServiceAccountDir}},
		"a context is never the pod's": {options{context: "b"}, absent, "set",
			kube.Connection{ConfigPaths: []string{absent}, Context: "b"}},
	} {
		t.Setenv("KUBECONFIG", c.variable)
		t.Setenv("KUBERNETES_SERVICE_HOST", c.pod)
		if got := connection(c.opts); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

var noon = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

// overviewWith has text in every place that a cluster can fill.
func overviewWith(text string) inspect.Overview {
	cause := report.CallerHasNoCA(webhook.Caller{Object: kube.Ref{Kind: "APIService", Name: text}})
	gap := report.KindUnlisted(kube.Permission{Verb: "list", Resource: text})
	return inspect.Overview{
		Rows: []inspect.Row{
			{
				Destination: kube.Destination{Service: kube.ServiceRef("policy", text)}, Status: inspect.Broken,
				Leaf:  &x509.Certificate{Issuer: pkix.Name{CommonName: text}, NotAfter: noon},
				CAEnd: noon.AddDate(1, 0, 0), Manager: inspect.ManagedByHelm, Secret: kube.SecretRef("policy", "tls"),
				Callers: []webhook.Caller{{Object: cause.Object, Entry: text}},
			},
			{Destination: kube.Destination{URL: "https://" + text}, Status: inspect.Unknown, CAEnd: noon},
		},
		Faults: []inspect.Fault{{
			Code: cause.Code, Webhooks: []string{"policy/" + text}, Causes: []report.Finding{cause, cause, cause},
			Objects:  []inspect.Object{{Ref: cause.Object, Write: kube.Write{Manager: text, At: noon}}},
			NextStep: report.Reason{Text: "Mend it"},
		}},
		Gaps: []report.Finding{gap}, LeftOut: []inspect.LeftOut{{Name: "policy/" + text, Why: report.RepairFirst(cause)}},
	}
}

func TestTheTableHasARowForEachWebhookAndThenEachFault(t *testing.T) {
	want := `WEBHOOK     STATUS    EXPIRES           ISSUER   MANAGED BY   SECRET
policy/x    broken    2030-03-01        x        helm         tls
https://x   unknown   2030-03-01 (CA)   -        -            -

Fault 1: policy/x
  Cause:      APIService/x has no CA in its caBundle, so it does not trust the certificate. The same goes for 2 more.
  Last write: APIService/x: by x at 2030-03-01T12:00:00Z
  Next step:  Mend it.

Not checked:
  - Callers and whole webhooks may be hidden. Grant the permission to list x.
`
	if got := asTable(overviewWith("x")); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestTextFromTheClusterStaysText(t *testing.T) {
	const text = "a\x1b[2J\r\nresource \"b\" {}\t\u009b\u202e\x7f\U000e0041${c}"
	overview := overviewWith(text)
	for name, format := range formats {
		got := format(overview)
		if strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) ||
			strings.Contains(got, "\nresource") {
			t.Errorf("%s lets the text act: %q", name, got)
		}
	}
	var decoded overviewJSON
	if err := json.Unmarshal([]byte(asJSON(overview)), &decoded); err != nil {
		t.Fatal(err)
	}
	if got := *decoded.Faults[0].Objects[0].WrittenBy; got != text {
		t.Errorf("JSON gives back %q", got)
	}
	if got, want := quote(`${a}%{b}"\`), `"$${a}%%{b}\"\\"`; got != want {
		t.Errorf("HCL has %s, want %s", got, want)
	}
}

func TestNoFormatPrintsAPrivateKey(t *testing.T) {
	ca, err := testcert.NewCA(testcert.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for name, format := range formats {
		if got := format(overviewWith(ca.KeyPEM)); strings.Contains(got, strings.Split(ca.KeyPEM, "\n")[1][:20]) {
			t.Errorf("%s has the key:\n%s", name, got)
		}
	}
}

func TestABlockHasOnlyWhatDiffersFromTheDefaults(t *testing.T) {
	takeover := inspect.Takeover{
		Secret: kube.SecretRef("3scale", "tls"), Names: pki.Names{Namespace: "3scale", Service: "a"},
		Keys: webhook.DefaultKeys, Algorithm: pki.ECDSAP256,
	}
	want := `resource "webhooktls_webhook" "_3scale_a" {
  namespace    = "3scale"
  service_name = "a"
  secret_name  = "tls"
}
`
	if got := resource(takeover); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}

	takeover.Names.Others, takeover.Names.DNS, takeover.Names.IPs = []string{"b", "c"}, []string{"*.d"}, []string{"::1"}
	takeover.Keys.Cert, takeover.Keys.Combined, takeover.Algorithm, takeover.Rendered = "cert", "all", "RSA-2048", true
	want = comment(chartNote) + `resource "webhooktls_webhook" "_3scale_a" {
  namespace      = "3scale"
  service_name   = "a"
  secret_name    = "tls"
  other_services = ["b", "c"]
  dns_names      = ["*.d"]
  ip_addresses   = ["::1"]
  key_algorithm  = "RSA-2048"
  annotations    = { "helm.sh/resource-policy" = "keep" }

  secret_keys {
    cert     = "cert"
    combined = "all"
  }
}
`
	if got := resource(takeover); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
