package acceptance

import (
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

func TestConnectionMistakesNameTheArgumentAndQuoteNoCredential(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	l := f.newLogins()
	token := l.ann.Token
	asAnn := fmt.Sprintf("token = %q\n", token)
	kubeconfig := testcluster.Kubeconfig(f.cluster.Host, f.cluster.CAPEM, token)
	blocks, want := providerBlocks{}, map[string][]string{}
	for _, c := range []struct {
		alias, body string
		says        []string
	}{
		{"no-credentials", f.hostAndCA(), []string{"cannot get Secret/$NS/no-credentials", "got no credentials"}},
		{"wrong-ca", asAnn + fmt.Sprintf("host = %q\ncluster_ca_certificate = %q", f.cluster.Host, l.wrongCA), []string{"unknown authority", "cluster_ca_certificate"}},
		{"wrong-name", f.hostAndCA() + asAnn + `tls_server_name = "other.example"`, []string{"not other.example", "tls_server_name"}},
		{"wrong-context", fmt.Sprintf("config_path = %q\nconfig_context = \"prod\"", l.kubeconfig), []string{`context "prod" does not exist`, "config_context"}},
		{"plugin-fails", f.hostAndCA() + shellPlugin("exit 3", ""), []string{"credential plugin failed", "exit code 3", "by hand"}},
		{"plugin-babbles", f.hostAndCA() + shellPlugin(`echo '{"kind":"`+token+`"}'`, ""), []string{"not an ExecCredential"}},
		{"token-as-file", f.hostAndCA() + fmt.Sprintf("token_file = %q", token), []string{"token_file cannot be read"}},
		{"content-as-path", fmt.Sprintf("config_path = %q", kubeconfig), []string{"config_path", "give its path"}},
		{"not-in-a-pod", "in_cluster = true", []string{"in_cluster", "KUBERNETES_SERVICE_HOST"}},
	} {
		blocks[c.alias], want[c.alias] = c.body, c.says
	}
	f.configureBlocks(blocks)
	result := f.expectApplyError()
	f.expectErrorsByAlias(result, want)
	f.expectLacks(result.Output, token)
}

func TestConnectionSettingsThatExcludeEachOtherFailValidation(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.configureBlocks(providerBlocks{
		"paths":   "config_path = \"a\"\nconfig_paths = [\"b\"]",
		"tokens":  "token = \"hunter2\"\ntoken_file = \"b\"",
		"pod":     "in_cluster = true\ntoken = \"hunter2\"",
		"plugins": strings.Repeat(shellPlugin("true", ""), 2),
		"timeout": `retry_timeout = "soon"`,
	})
	result := f.expectCommandError("validate")
	f.expectErrorsByAlias(result, map[string][]string{
		"paths":   {"config_paths: config_path is set too"},
		"tokens":  {"token_file: token is set too"},
		"pod":     {"in_cluster:", "keep one way to connect"},
		"plugins": {"exec: there is more than one"},
		"timeout": {"retry_timeout:", "soon"},
	})
	f.expectLacks(result.Output, "hunter2")
}

func TestConnectionRefusalIsAnErrorAndNeverMeansGone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(0))
	f.configure(stack{provider: f.hostAndCA()})
	login := func(token string) { f.setKubeVariables(map[string]string{"KUBE_TOKEN": token}) }
	login(f.identity.Token)
	f.apply()
	key := f.attribute(certificateAddress, "private_key_pem")

	login("not-a-token")
	f.expectApplyError("cannot get Secret/"+f.ns+"/"+secretName, "401 Unauthorized", "wrong or have expired")

	// Each right lets the refresh get one resource further.
	id := f.newIdentity("partial")
	login(id.Token)
	for _, step := range []struct {
		object, right, group, resource string
	}{
		{"Secret/$NS/" + secretName, "get secrets in namespace $NS", "", "secrets"},
		{"ValidatingWebhookConfiguration/$NS", "get validatingwebhookconfigurations.admissionregistration.k8s.io", "admissionregistration.k8s.io", "validatingwebhookconfigurations"},
		{"Deployment/$NS/" + webhookName, "get deployments.apps in namespace $NS", "apps", "deployments"},
	} {
		f.expectApplyError(f.expand("cannot get "+step.object), "403 Forbidden", f.expand("Grant "+id.Name+" the permission to "+step.right))
		f.check(id.Grant(f.ctx, "", rbacv1.PolicyRule{Verbs: []string{"get"}, APIGroups: []string{step.group}, Resources: []string{step.resource}}))
	}

	result, err := f.tryApply("-destroy")
	f.expectFailure(result, err, "cannot delete Secret/"+f.ns+"/"+secretName, "403 Forbidden")
	if f.attribute(certificateAddress, "private_key_pem") != key || f.secretValue("tls.key") != key {
		t.Fatal("a refused request cost the key")
	}
}
