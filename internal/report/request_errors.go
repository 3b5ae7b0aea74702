package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube/rest"
)

// Explain is err's text, with each failed request or connection in its chain
// worded for a Terraform user: the cause, and the next step. All other text stays.
func Explain(err error) string {
	wordings := map[string]string{}
	collectWordings(err, wordings)
	// The longest goes first, since one error's text can be the start of another's.
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	var pairs []string
	for _, text := range slices.SortedFunc(maps.Keys(wordings), longestFirst) {
		pairs = append(pairs, text, wordings[text])
	}
	return Redact(strings.NewReplacer(pairs...).Replace(err.Error()))
}

// collectWordings maps the text of each typed error under err to its wording.
func collectWordings(err error, wordings map[string]string) {
	switch e := err.(type) { //nolint:errorlint // errors.As would stop at the first of several.
	case *rest.Error:
		wordings[e.Error()] = e.Summary() + ": " + explainRequest(e)
	case *rest.ConnectionError:
		wordings[e.Error()] = explainConnection(e)
	case interface{ Unwrap() error }:
		collectWordings(e.Unwrap(), wordings)
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			collectWordings(inner, wordings)
		}
	}
}

func explainRequest(e *rest.Error) string {
	if e.Code == 0 {
		return explainNoReply(e)
	}
	status, detail := e.Status(), serverDetail(e)
	switch {
	case e.Reason == rest.WebhookUnreachable:
		return fmt.Sprintf("the API server could not call the webhook %s%s. If that is the webhook being repaired, it "+
			"blocks its own repair: set its failurePolicy to Ignore, or exempt this object with its namespaceSelector, "+
			"apply, and then put the setting back", e.Admitter, detail)
	case e.Reason == rest.Denied:
		return fmt.Sprintf("%s denied the request%s. Satisfy that policy or exempt this object, then apply again", e.Admitter,
			detail)
	case e.Reason == rest.TooLarge:
		return status + detail + ". The object would be too large: a ConfigMap or Secret holds 1 MiB, and any other " +
			"about 1.5 MiB, with a copy of the bundle for each webhook. Give it fewer CAs, or spread its content over " +
			"several objects"
	case e.Reason == rest.Unauthorized:
		return status + ". The credentials are wrong or have expired; check the provider block and its KUBE_* variables"
	case e.Reason == rest.Forbidden && e.User == "system:anonymous":
		return status + ". The API server got no credentials; set token, client_certificate or exec in the provider " +
			"block, or check the kubeconfig's user"
	case e.Reason == rest.Forbidden && e.User != "":
		return fmt.Sprintf("%s. Grant %s the permission to %s", status, e.User, e.Permission())
	case e.Reason == rest.Forbidden:
		return fmt.Sprintf("%s%s. Check the permission to %s, and the namespace's state and quota", status, detail,
			e.Permission())
	case e.Reason == rest.NotAPIServer:
		return fmt.Sprintf("%s from %s, which did not answer as an API server does. Check host, and any gateway "+
			"in front of it", status, e.Route.Host)
	case e.Reason == rest.Expired:
		return status + ". The list kept expiring before its last page; run Terraform again when the cluster is less busy"
	case e.Reason == rest.NotFound && e.Verb == "create":
		return fmt.Sprintf("the namespace %s does not exist. Create it first, and make this resource depend on it",
			e.Namespace)
	case e.Reason == rest.Conflict:
		return status + ". Something else keeps changing it; stop that writer, then apply again"
	case e.Reason == rest.Unavailable:
		return status + detail + ". Check the API server's health, then run Terraform again"
	}
	return status + detail + ". Correct the object or the configuration, then run Terraform again"
}

func serverDetail(e *rest.Error) string {
	switch {
	case e.Withheld:
		return " (the reason is withheld, as it can quote the Secret's data)"
	case e.Message != "":
		return " (" + e.Message + ")"
	}
	return ""
}

const ifGoneForGood = ". If the cluster is gone for good, forget its resources with `terraform state rm`"

func explainNoReply(e *rest.Error) string {
	suspects := "the network"
	if e.Route.Proxy {
		suspects += ", proxy_url"
	}
	switch e.Reason {
	case rest.Interrupted:
		return "interrupted. Apply again to finish"
	case rest.TokenUnreadable:
		return Explain(e.Err)
	case rest.PluginFailed:
		cause := e.Err.Error()
		if errors.Is(e.Err, rest.ErrPluginOutput) {
			cause = "the credential plugin failed (its output is not an ExecCredential of its api_version)"
		}
		return cause + ". Run its command by hand to see why, and check exec in the provider block or the kubeconfig"
	case rest.TimedOut:
		if e.Route.Plugin {
			suspects += ", whether the exec plugin is waiting for a login,"
		}
		return fmt.Sprintf("%s did not answer in time. Check %s and the API server's health, then run Terraform again%s",
			e.Route.Host, suspects, ifGoneForGood)
	case rest.Unreachable:
		return fmt.Sprintf("%v. Check %s and that the API server at %s is up, then run Terraform again%s", e.Err, suspects,
			e.Route.Host, ifGoneForGood)
	}
	return fmt.Sprintf("%v. Check the provider block's host, cluster_ca_certificate and tls_server_name, or the "+
		"kubeconfig's cluster", e.Err)
}

// connectionWordings has a sentence for each problem. {cause} and {paths} stand for the error's own.
var connectionWordings = map[rest.Problem]string{
	rest.NoCluster: "no cluster is configured, and the provider never guesses one. In the provider block, set " +
		"config_path (or KUBE_CONFIG_PATH), or host with credentials (or KUBE_HOST, KUBE_TOKEN and " +
		"KUBE_CLUSTER_CA_CERT_DATA), or in_cluster = true. KUBECONFIG and ~/.kube/config are not read unless named",
	rest.NoContext: "the kubeconfig {paths} selects no cluster; set config_context, or give the file a current-context",
	rest.Inconsistent: "the connection settings do not fit together ({cause}); check config_context and the rest of " +
		"the provider block, its KUBE_* variables and the kubeconfig",
	rest.BadHost:        "host is not a URL; write one such as https://example.com:6443",
	rest.BadServer:      "the kubeconfig's server is not a URL; write one such as https://example.com:6443",
	rest.BadProxy:       "proxy_url is not a URL; write one that starts with http://, https:// or socks5://",
	rest.InsecureWithCA: "insecure and cluster_ca_certificate are both set; keep one of them",
	rest.BadClusterCA:   "cluster_ca_certificate holds no certificate; give its PEM text, for example with file(...)",
	rest.BadToken:       "token is blank, or has spaces or several lines; give the token alone",
	rest.BadTokenFile:   "token_file cannot be read ({cause}); give the path of a file that holds the token",
	rest.TwoLogins:      "a token is set, and so is username or password; keep one way to log in",
	rest.BadClientPair: "client_certificate and client_key are not a pair ({cause}); give both as PEM text, for " +
		"example with file(...)",
	rest.BadTransport: "the TLS or credential settings cannot be used ({cause}); check exec and the kubeconfig",
	rest.NotInPod: "in_cluster is set, but KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not; " +
		"run Terraform in a pod, or set config_path or host instead",
	rest.NoServiceAccount: "in_cluster is set, but the pod has no service account ({cause}); set " +
		"automountServiceAccountToken: true",
	rest.KubeconfigContent:    "config_path or config_paths holds a kubeconfig's content; give its path",
	rest.KubeconfigUnreadable: "cannot read the kubeconfig ({cause}); check config_path",
	rest.KubeconfigInvalid:    "{paths} is not a valid kubeconfig; check it with `kubectl config view --kubeconfig`",
	rest.KubeconfigMissing:    "the kubeconfig {paths} does not exist; set config_path or config_paths to the path of one",
}

func explainConnection(e *rest.ConnectionError) string {
	wording, ok := connectionWordings[e.Problem]
	if !ok {
		return e.Error()
	}
	return strings.NewReplacer("{cause}", fmt.Sprint(e.Err), "{paths}", strings.Join(e.Paths, ", ")).Replace(wording)
}
