package rest

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestAKubeconfigsImpersonationOutlastsOtherCredentials(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	content := `{"current-context":"a","contexts":[{"name":"a","context":{"cluster":"a","user":"a"}}],
		"clusters":[{"name":"a","cluster":{"server":"https://api.invalid"}}],
		"users":[{"name":"a","user":{"tokenFile":"old","as":"deployer"}}]}`
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := Connection{ConfigPaths: []string{path}, Token: "new\n"}.restConfig()
	if err != nil {
		t.Fatal(err)
	}
	if config.BearerToken != "new" || config.BearerTokenFile != "" || config.Impersonate.UserName != "deployer" {
		t.Errorf("token %q, token file %q, as %q", config.BearerToken, config.BearerTokenFile, config.Impersonate.UserName)
	}
}

func TestARedirectToALoginPageIsNoSuccessfulWrite(t *testing.T) {
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" {
			t.Error("the redirect was followed")
			return
		}
		http.Redirect(w, r, "/login", http.StatusFound)
	}))
	defer gateway.Close()
	client, err := NewClient(Connection{Host: gateway.URL, Insecure: true, Token: "token"}, "test", 0)
	if err != nil {
		t.Fatal(err)
	}
	err = writeSecret(t.Context(), client, Create)
	expectErrorSays(t, err, "cannot create Secret/policy/tls", "302 Found", "did not answer as an API server does")
}
