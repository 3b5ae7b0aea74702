package acceptance

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// logins has two users and a kubeconfig in which every choice shows.
type logins struct {
	ann, bob *testcluster.Identity
	// kubeconfig's current context is ann's, with a certificate. The context
	// "bob" has his token, and "untrusted" a cluster with the wrong CA.
	kubeconfig string
	// bobFirst only makes bob's context the current one.
	bobFirst string
	wrongCA  string
}

func (f *fixture) newLogins() logins {
	f.t.Helper()
	l := logins{ann: f.newLogin("ann"), bob: f.newLogin("bob"), wrongCA: f.foreignCA(testcert.Options{}).CertPEM}
	f.writeInHome("configs/ca.crt", f.cluster.CAPEM)
	config, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: "ann",
		Clusters: map[string]*clientcmdapi.Cluster{
			"good":      {Server: f.cluster.Host, CertificateAuthority: "ca.crt"},
			"untrusted": {Server: f.cluster.Host, CertificateAuthorityData: []byte(l.wrongCA)},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			"ann": {ClientCertificateData: []byte(l.ann.CertPEM), ClientKeyData: []byte(l.ann.KeyPEM)},
			"bob": {Token: l.bob.Token},
		},
		Contexts: map[string]*clientcmdapi.Context{
			"ann":       {Cluster: "good", AuthInfo: "ann"},
			"bob":       {Cluster: "good", AuthInfo: "bob"},
			"untrusted": {Cluster: "untrusted", AuthInfo: "bob"},
		},
	})
	f.check(err)
	l.kubeconfig = f.writeInHome("configs/main", string(config))
	l.bobFirst = f.writeInHome("configs/bob-first", "apiVersion: v1\nkind: Config\ncurrent-context: bob\n")
	return l
}

// basicGateway plays a gateway that takes a password, since no API server does any more.
func (f *fixture) basicGateway(user, password string, id *testcluster.Identity) string {
	f.t.Helper()
	proxy := f.connectThroughProxy()
	proxy.Add(faultproxy.Rule{Fault: func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		if gotUser, gotPassword, _ := r.BasicAuth(); gotUser == user && gotPassword == password {
			r.Header.Set("Authorization", "Bearer "+id.Token)
		}
		upstream.ServeHTTP(w, r)
	}})
	return proxy.URL
}

func (f *fixture) startTunnel() *faultproxy.Tunnel {
	tunnel := faultproxy.StartTunnel(f.cluster)
	f.t.Cleanup(tunnel.Close)
	return tunnel
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestConnectionEveryArgumentLogsInAsItSays(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	l, tunnel := f.newLogins(), f.startTunnel()
	ann, bob := l.ann, l.bob
	annsFile := f.writeInHome("token", ann.Token+"\n")
	asAnn := fmt.Sprintf("token = %q\n", ann.Token)
	kubeconfig := fmt.Sprintf("config_path = %q\n", l.kubeconfig)
	blocks, want := providerBlocks{}, map[string]*testcluster.Identity{}
	for _, c := range []struct {
		alias string
		want  *testcluster.Identity
		body  string
	}{
		{"token", ann, f.hostAndCA() + asAnn},
		{"token-file", ann, f.hostAndCA() + `token_file = "~/token"`},
		{"certificate", bob, f.hostAndCA() + fmt.Sprintf("client_certificate = %q\nclient_key = %q", bob.CertPEM, bob.KeyPEM)},
		{"exec", ann, f.hostAndCA() + execBlock(annsFile)},
		{"password", bob, fmt.Sprintf("host = %q\ncluster_ca_certificate = %q\nusername = \"bob\"\npassword = \"sesame\"", f.basicGateway("bob", "sesame", bob), f.cluster.CAPEM)},
		{"bare-host-and-base64", ann, asAnn + fmt.Sprintf("host = %q\ncluster_ca_certificate = %q", strings.TrimPrefix(f.cluster.Host, "https://"), inBase64(f.cluster.CAPEM))},
		{"insecure", ann, asAnn + fmt.Sprintf("host = %q\ninsecure = true", f.cluster.Host)},
		{"server-name", ann, f.hostAndCA() + asAnn + fmt.Sprintf("tls_server_name = %q", testcluster.ServerName)},
		{"proxy", ann, f.hostAndCA() + asAnn + fmt.Sprintf("proxy_url = %q", tunnel.URL)},
		{"home", ann, `config_path = "~/configs/main"`},
		{"paths", bob, `config_paths = ["~/configs/absent", "~/configs/bob-first", "~/configs/main"]`},
		{"context", bob, kubeconfig + `config_context = "bob"`},
		{"context-user", bob, kubeconfig + `config_context_auth_info = "bob"`},
		{"context-cluster", bob, kubeconfig + "config_context = \"untrusted\"\nconfig_context_cluster = \"good\""},
		{"token-over-kubeconfig", bob, kubeconfig + fmt.Sprintf("token = %q", bob.Token)},
		{"exec-over-kubeconfig", ann, kubeconfig + "config_context = \"bob\"\n" + execBlock(annsFile)},
	} {
		blocks[c.alias], want[c.alias] = c.body, c.want
	}
	f.configureBlocks(blocks)
	f.expectLogins(func() { f.apply() }, want)
	if tunnel.Connections() == 0 {
		t.Error("nothing went through proxy_url")
	}
}

func TestConnectionEveryVariableStandsInForItsArgument(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	l, tunnel := f.newLogins(), f.startTunnel()
	f.configureBlocks(providerBlocks{"empty": ""})
	for _, c := range []struct {
		want      *testcluster.Identity
		variables map[string]string
	}{
		{l.bob, map[string]string{
			"KUBE_HOST": f.cluster.Host, "KUBE_INSECURE": "true", "KUBE_PROXY_URL": tunnel.URL,
			"KUBE_CLIENT_CERT_DATA": l.bob.CertPEM, "KUBE_CLIENT_KEY_DATA": l.bob.KeyPEM,
		}},
		{l.ann, map[string]string{
			"KUBE_HOST": f.basicGateway("ann", "sesame", l.ann), "KUBE_CLUSTER_CA_CERT_DATA": f.cluster.CAPEM,
			"KUBE_USER": "ann", "KUBE_PASSWORD": "sesame",
		}},
		{l.bob, map[string]string{"KUBE_CONFIG_PATHS": l.bobFirst + string(os.PathListSeparator) + l.kubeconfig}},
		{l.bob, map[string]string{"KUBE_CONFIG_PATH": l.kubeconfig, "KUBE_CTX": "untrusted", "KUBE_CTX_CLUSTER": "good"}},
		{l.bob, map[string]string{"KUBE_CONFIG_PATH": l.kubeconfig, "KUBE_CTX_AUTH_INFO": "bob"}},
		{l.bob, map[string]string{"KUBE_CONFIG_PATH": l.kubeconfig, "KUBE_TOKEN": l.bob.Token}},
	} {
		f.setKubeVariables(c.variables)
		f.expectLogins(func() { f.apply() }, map[string]*testcluster.Identity{"empty": c.want})
	}
	if tunnel.Connections() == 0 {
		t.Error("nothing went through KUBE_PROXY_URL")
	}
	f.setKubeVariables(map[string]string{"KUBE_CONFIG_PATH": l.kubeconfig, "KUBE_TLS_SERVER_NAME": "other.example"})
	f.expectCommandError("plan", "not other.example", "tls_server_name")
	f.setKubeVariables(map[string]string{"KUBE_CONFIG_PATH": l.kubeconfig, "KUBE_INSECURE": "perhaps"})
	f.expectCommandError("plan", `KUBE_INSECURE is "perhaps"`)
}

func TestConnectionNoVariableUndoesAnArgument(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	l, elsewhere := f.newLogins(), f.connectThroughProxy()
	f.setKubeVariables(map[string]string{
		"KUBE_HOST": elsewhere.URL, "KUBE_TOKEN": l.bob.Token, "KUBE_CLUSTER_CA_CERT_DATA": l.wrongCA, "KUBE_INSECURE": "true",
		"KUBE_CLIENT_CERT_DATA": l.bob.CertPEM, "KUBE_CLIENT_KEY_DATA": l.bob.KeyPEM, "KUBE_USER": "bob",
		"KUBE_CONFIG_PATH": filepath.Join(f.workspace.Home, "absent"),
		"KUBE_CTX":         "bob", "KUBE_CTX_AUTH_INFO": "bob", "KUBE_CTX_CLUSTER": "untrusted",
	})
	annsFile := f.writeInHome("token", l.ann.Token)
	blocks := providerBlocks{
		"token":      f.hostAndCA() + fmt.Sprintf("token = %q", l.ann.Token),
		"token-file": f.hostAndCA() + fmt.Sprintf("token_file = %q", annsFile),
		"exec":       f.hostAndCA() + execBlock(annsFile),
		"insecure":   fmt.Sprintf("host = %q\ninsecure = true\ntoken = %q", f.cluster.Host, l.ann.Token),
		"path":       fmt.Sprintf("config_path = %q\nconfig_context = \"ann\"", l.kubeconfig),
		"paths":      fmt.Sprintf("config_paths = [%q]\nconfig_context = \"ann\"", l.kubeconfig),
		// The variable supplies the other half of this pair.
		"half-a-pair": f.hostAndCA() + fmt.Sprintf("client_certificate = %q", l.bob.CertPEM),
	}
	want := map[string]*testcluster.Identity{}
	for alias := range blocks {
		want[alias] = l.ann
	}
	want["half-a-pair"] = l.bob
	f.configureBlocks(blocks)
	f.expectLogins(func() { f.apply() }, want)
	if seen := elsewhere.Seen(); len(seen) > 0 {
		t.Errorf("requests went to KUBE_HOST: %v", seen)
	}
}

func TestConnectionIsNeverGuessed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	proxy := f.connectThroughProxy()
	address, err := url.Parse(proxy.URL)
	f.check(err)
	kubeconfig := testcluster.Kubeconfig(proxy.URL, f.cluster.CAPEM, f.identity.Token)
	f.writeInHome(".kube/config", kubeconfig)
	env := f.workspace.Env
	env["KUBECONFIG"], env["KUBERNETES_MASTER"] = f.writeInHome("other", kubeconfig), proxy.URL
	env["KUBERNETES_SERVICE_HOST"], env["KUBERNETES_SERVICE_PORT"] = address.Hostname(), address.Port()

	f.configureBlocks(providerBlocks{
		"empty":      "",
		"token-only": fmt.Sprintf("token = %q\nconfig_context = \"test\"", f.identity.Token),
		"empty-file": fmt.Sprintf("config_path = %q", f.writeInHome("empty", "")),
	})
	f.writeFile("alone.tf", `resource "webhooktls_ca" "alone" { provider = webhooktls.empty }`)
	f.expectErrorsByAlias(f.expectApplyError(), map[string][]string{
		"empty":      {"never guesses", "config_path", "KUBE_HOST", "in_cluster"},
		"token-only": {"never guesses"},
		"empty-file": {"selects no cluster"},
	})
	if seen := proxy.Seen(); len(seen) > 0 {
		t.Fatalf("the provider found a cluster by itself: %v", seen)
	}
	// A CA with no Secret needs no cluster.
	f.certificates(f.attribute("webhooktls_ca.alone", "cert_pem"))

	// The control: once named, the same file leads to the cluster.
	f.configureBlocks(providerBlocks{"empty": `config_path = "~/.kube/config"`})
	f.apply()
	if len(proxy.Seen()) == 0 {
		t.Fatal("the proxy saw nothing")
	}
}

// A pod's credentials have a fixed path that no test may write to, so this enters below Terraform.
func TestConnectionInClusterUsesThePodsServiceAccount(t *testing.T) {
	f := newFixture(t, bareNamespace)
	address, err := url.Parse(f.cluster.Host)
	f.check(err)
	t.Setenv("KUBERNETES_SERVICE_HOST", address.Hostname())
	t.Setenv("KUBERNETES_SERVICE_PORT", address.Port())
	connect := func() (*kube.Client, error) {
		return kube.NewClient(kube.Connection{ServiceAccountDir: f.workspace.Home}, "terraform-provider-webhooktls/test", 0)
	}
	if _, err := connect(); err == nil || !strings.Contains(err.Error(), "the pod has no service account") {
		t.Fatalf("with nothing mounted: %v", err)
	}

	first, renewed := f.newLogin("first"), f.newLogin("renewed")
	f.writeInHome("ca.crt", f.cluster.CAPEM)
	f.writeInHome("token", first.Token)
	client, err := connect()
	f.check(err)
	for _, id := range []*testcluster.Identity{first, renewed} {
		f.writeInHome("token", id.Token)
		f.expectLogins(func() {
			_, err := client.Secret(f.ctx, kube.SecretRef(f.ns, secretName))
			f.check(err)
		}, map[string]*testcluster.Identity{secretName: id})
	}
}

func TestConnectionRenewsATokenThatLapsesDuringARollout(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	byPlugin, byFile := f.newLogin("plugin"), f.newLogin("file")
	pluginsFile, tokenFile := f.writeInHome("plugin-token", byPlugin.Token), f.writeInHome("token", byFile.Token)
	s := stack{provider: f.hostAndCA() + execBlock(pluginsFile), extra: fmt.Sprintf(`
provider "webhooktls" {
  alias      = "file"
  token_file = %q
  %s
}
resource "webhooktls_restart_trigger" "file" {
  provider = webhooktls.file
  revision = webhooktls_certificate.this.revision
  workload {
    kind      = "Deployment"
    namespace = "$NS"
    name      = "webhook"
  }
}`, tokenFile, f.hostAndCA())}
	f.install(s)
	s.certificate = rotated(1)
	f.configure(s)
	plan := f.plan()

	release, before := f.holdPods(), len(f.requests())
	apply := f.startApply(plan.File)
	f.eventually(func() error {
		for _, id := range []*testcluster.Identity{byPlugin, byFile} {
			polls := f.requests()[before:].Where(func(r testcluster.Request) bool { return r.User == id.Name && r.Resource == "deployments" })
			if len(polls) < 3 {
				return fmt.Errorf("%s is not waiting for the rollout:\n%s", id.Name, apply.Output())
			}
		}
		return nil
	})
	f.writeInHome("plugin-token", byPlugin.NewToken(time.Hour))
	f.writeInHome("token", byFile.NewToken(time.Hour))
	f.check(f.cluster.RevokeToken(f.ctx, byFile.Token))
	f.check(f.cluster.RevokeToken(f.ctx, byPlugin.Token))
	release()
	_, err := apply.Wait()
	f.check(err)
	f.expectRollouts(1)
}

func TestConnectionExampleOfTheProviderPageDoesTheMainJob(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeInHome(".kube/config", testcluster.Kubeconfig(f.cluster.Host, f.cluster.CAPEM, f.identity.Token))
	example, err := os.ReadFile("../../examples/provider/provider.tf")
	f.check(err)
	f.writeFile("main.tf", strings.ReplaceAll(string(example), `"policy"`, `"$NS"`))
	f.apply()
	f.awaitAdmissions()
}
