package report

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

var terraformWords = regexp.MustCompile(`(?i)terraform|provider block|apply again|KUBE_|config_path|_url|_file|_certificate|in_cluster`)

func expectExplained(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error with %q, got none", says)
	}
	if got := Explain(err); !strings.Contains(got, says) {
		t.Errorf("want an error with %q, got: %s", says, got)
	}
	if terraformWords.MatchString(err.Error()) {
		t.Errorf("the transport speaks of Terraform: %v", err)
	}
}

func TestBadConnectionsNameTheArgumentAndQuoteNoCredential(t *testing.T) {
	const host, secret = "api.invalid", "hunter2"
	file := func(content string) []string {
		path := filepath.Join(t.TempDir(), "config")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return []string{path}
	}
	oneLine := `{"current-context":"a","contexts":[{"name":"a","context":{"cluster":"a"}}],` +
		`"clusters":[{"name":"a","cluster":{"server":"https://api.invalid","proxy-url":"ftp://me:hunter2@proxy.invalid"}}]}`
	encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat(oneLine, 2)))
	for says, connection := range map[string]rest.Connection{
		"host is not a URL":                   {Host: "https://me:" + secret + "@api.invalid:port"},
		"proxy_url is not a URL":              {Host: host, ProxyURL: "me:" + secret + "@proxy.invalid"},
		"insecure and cluster_ca_certificate": {Host: host, Insecure: true, ClusterCA: "x"},
		"cluster_ca_certificate holds no":     {Host: host, ClusterCA: "/etc/ca.crt"},
		"token is blank, or has spaces":       {Host: host, Token: "Bearer " + secret},
		"keep one way to log in":              {Host: host, Token: secret, Username: "me"},
		"client_certificate and client_key":   {Host: host, ClientKey: secret},
		"token_file cannot be read (no such":  {Host: host, TokenFile: secret},
		"token_file cannot be read (it is":    {Host: host, TokenFile: file("\n")[0]},
		"holds a kubeconfig's content":        {ConfigPaths: []string{oneLine}},
		"give its path":                       {ConfigPaths: []string{encoded}},
		"does not exist":                      {ConfigPaths: []string{filepath.Join(t.TempDir(), "absent")}},
		"cannot read the kubeconfig":          {ConfigPaths: []string{t.TempDir()}},
		"is not a valid kubeconfig":           {ConfigPaths: file("kind: " + secret)},
		"proxy-url":                           {ConfigPaths: file(oneLine)},
		"check exec":                          {Host: host, Exec: &rest.Exec{APIVersion: "v1", Command: "true"}},
	} {
		_, err := rest.NewClient(connection, "test", 0)
		expectExplained(t, err, says)
		if both := err.Error() + Explain(err); strings.Contains(both, secret) || strings.Contains(both, encoded[:40]) {
			t.Errorf("the error quotes a credential: %s", both)
		}
	}
}

// createSecretAgainst returns the error of a write that is answered with this Status.
func createSecretAgainst(t *testing.T, code int, message string) error {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"kind":"Status","message":%q}`, message)
	}))
	defer server.Close()
	client, err := rest.NewClient(rest.Connection{Host: server.URL}, "test", time.Nanosecond)
	if err != nil {
		t.Fatal(err)
	}
	secrets := rest.Resource{Kind: "Secret", APIVersion: "v1", Plural: "secrets"}
	return rest.Write(t.Context(), client, rest.Create, secrets, "policy", "tls", struct{}{})
}

func TestARefusedRequestNamesItsCauseAndTheNextStep(t *testing.T) {
	const denial = `admission webhook "a.example" denied the request: no`
	for _, c := range []struct {
		code          int
		message, says string
	}{
		{401, "", "check the provider block and its KUBE_* variables"},
		{403, `User "me" cannot create`, "Grant me the permission to create secrets in namespace policy"},
		{403, `User "system:anonymous" cannot create`, "The API server got no credentials"},
		{403, "exceeded quota: small", "(exceeded quota). Check the permission to create secrets in namespace policy, and the namespace's state and quota"},
		{404, "", "the namespace policy does not exist"},
		{404, denial, "a.example denied the request"},
		{409, "", "Something else keeps changing it"},
		{409, denial, "Satisfy that policy"},
		{422, "data: c2VjcmV0", "(the reason is withheld, as it can quote the Secret's data). Correct the object"},
		{500, `failed calling webhook "a.example"`, "it blocks its own repair"},
		{503, "", "503 Service Unavailable. Check the API server's health"},
	} {
		expectExplained(t, createSecretAgainst(t, c.code, c.message), c.says)
	}
}

func TestAPodWithNoServiceAccountIsToldToMountOne(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "api.invalid")
	t.Setenv("KUBERNETES_SERVICE_PORT", "443")
	_, err := rest.NewClient(rest.Connection{ServiceAccountDir: t.TempDir()}, "test", 0)
	expectExplained(t, err, "set automountServiceAccountToken: true")
}

func TestASilentServerPointsAtAllThatLiesBetween(t *testing.T) {
	err := &rest.Error{Reason: rest.TimedOut, Route: rest.Route{Host: "api.invalid", Proxy: true, Plugin: true}, Err: context.DeadlineExceeded}
	expectExplained(t, err, "api.invalid did not answer in time. Check the network, proxy_url, whether the exec plugin is waiting for a login, and")
}

func TestWrappedErrorsAreWordedInPlaceAndOthersPassThrough(t *testing.T) {
	// The first one's text is the start of the second one's.
	short, long := createSecretAgainst(t, 403, ""), createSecretAgainst(t, 403, "exceeded quota")
	unconfigured, other := &rest.ConnectionError{Problem: rest.NoCluster}, errors.New("something else")
	got := Explain(errors.Join(fmt.Errorf("first %w, then %w", short, long), other, unconfigured))
	if want := fmt.Sprintf("first %s, then %s\nsomething else\n%s", Explain(short), Explain(long), Explain(unconfigured)); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
