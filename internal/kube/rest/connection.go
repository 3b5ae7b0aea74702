package rest

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubeconfigs may name this auth provider
	clientrest "k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ServiceAccountDir is where a pod finds its own credentials.
const ServiceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// urlCredentials finds the user and password in a URL that client-go quotes.
var urlCredentials = regexp.MustCompile(`://[^\s"]*@`)

// Connection says how to reach a cluster. Set fields override the kubeconfig,
// and any credential here takes the place of all of the kubeconfig's.
type Connection struct {
	ConfigPaths                             []string
	Context, ContextCluster, ContextUser    string
	Host, TLSServerName, ProxyURL           string
	ClusterCA, ClientCertificate, ClientKey string
	Token, TokenFile, Username, Password    string
	Insecure                                bool
	Exec                                    *Exec
	// ServiceAccountDir is set to connect as the pod that we run in.
	ServiceAccountDir string
}

// Exec is a credential plugin.
type Exec struct {
	APIVersion, Command string
	Args                []string
	Env                 map[string]string
}

// restConfig avoids client-go's deferred loader, which falls back to the pod's
// own cluster and to localhost.
func (c Connection) restConfig() (*clientrest.Config, error) {
	c, err := c.withPodDefaults()
	if err != nil {
		return nil, err
	}
	if c.Host == "" && len(c.ConfigPaths) == 0 {
		return nil, &ConnectionError{Problem: NoCluster}
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	rules, kubeconfig, err := loadKubeconfig(c.ConfigPaths)
	if err != nil {
		return nil, err
	}
	if c.HasCredentials() {
		dropCredentials(kubeconfig)
	}
	overrides := c.overrides()
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, overrides.CurrentContext, overrides,
		rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, &ConnectionError{Problem: NoContext, Paths: c.ConfigPaths}
	}
	if err != nil {
		return nil, &ConnectionError{Problem: Inconsistent,
			Err: errors.New(urlCredentials.ReplaceAllString(err.Error(), "://"))}
	}
	return config, nil
}

// HasCredentials reports whether any field says who we are.
func (c Connection) HasCredentials() bool {
	return c.Token+c.TokenFile+c.Username+c.Password+c.ClientCertificate+c.ClientKey != "" || c.Exec != nil
}

// dropCredentials is needed because client-go merges field by field: a
// kubeconfig's certificate would then beat our token, and its token our plugin.
func dropCredentials(kubeconfig *clientcmdapi.Config) {
	for name, user := range kubeconfig.AuthInfos {
		kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{
			Impersonate: user.Impersonate, ImpersonateUID: user.ImpersonateUID,
			ImpersonateGroups: user.ImpersonateGroups, ImpersonateUserExtra: user.ImpersonateUserExtra,
		}
	}
}

// check names the setting at fault and quotes no value. client-go does neither.
func (c Connection) check() error {
	switch {
	case c.Host != "" && !isURL(c.server(), "https", "http"):
		return &ConnectionError{Problem: BadHost}
	case c.ProxyURL != "" && !isURL(c.ProxyURL, "http", "https", "socks5"):
		return &ConnectionError{Problem: BadProxy}
	case c.ClusterCA != "" && c.Insecure:
		return &ConnectionError{Problem: InsecureWithCA}
	case c.ClusterCA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(c.ClusterCA)):
		return &ConnectionError{Problem: BadClusterCA}
	case c.Token != "" && !isToken(strings.TrimSpace(c.Token)):
		return &ConnectionError{Problem: BadToken}
	case c.Token+c.TokenFile != "" && c.Username+c.Password != "":
		return &ConnectionError{Problem: TwoLogins}
	}
	if c.ClientCertificate+c.ClientKey != "" {
		if _, err := tls.X509KeyPair([]byte(c.ClientCertificate), []byte(c.ClientKey)); err != nil {
			return &ConnectionError{Problem: BadClientPair, Err: err}
		}
	}
	if c.TokenFile != "" {
		_, err := readToken(expandHome(c.TokenFile))
		return err
	}
	return nil
}

// server takes a bare host for https: client-go would take http, and drop the credentials.
func (c Connection) server() string {
	host := strings.TrimSpace(c.Host)
	if host != "" && !strings.Contains(host, "://") {
		return "https://" + host
	}
	return host
}

func isURL(text string, schemes ...string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && slices.Contains(schemes, parsed.Scheme)
}

func isToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' })
}

// readToken does not quote path, which may be a token that was put there by mistake.
func readToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	token := strings.TrimSpace(string(content))
	if pathErr := (*os.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	} else if err == nil && !isToken(token) {
		err = errors.New("it is empty, or has more than a token")
	}
	if err != nil {
		return "", &ConnectionError{Problem: BadTokenFile, Err: err}
	}
	return token, nil
}

func (c Connection) withPodDefaults() (Connection, error) {
	if c.ServiceAccountDir == "" {
		return c, nil
	}
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return c, &ConnectionError{Problem: NotInPod}
	}
	ca, err := os.ReadFile(filepath.Join(c.ServiceAccountDir, "ca.crt"))
	if err != nil {
		return c, &ConnectionError{Problem: NoServiceAccount, Err: err}
	}
	return Connection{
		Host:          net.JoinHostPort(host, port),
		ClusterCA:     string(ca),
		TokenFile:     filepath.Join(c.ServiceAccountDir, "token"),
		TLSServerName: c.TLSServerName,
		ProxyURL:      c.ProxyURL,
	}, nil
}

// maxFileName is the usual limit of file systems. Anything longer is content, in base64.
const maxFileName = 255

func loadKubeconfig(paths []string) (*clientcmd.ClientConfigLoadingRules, *clientcmdapi.Config, error) {
	rules := &clientcmd.ClientConfigLoadingRules{}
	for _, path := range paths {
		if strings.Contains(path, "\n") || strings.Contains(path, `"clusters"`) || len(filepath.Base(path)) > maxFileName {
			return nil, nil, &ConnectionError{Problem: KubeconfigContent}
		}
		path = expandHome(path)
		var pathErr *os.PathError
		switch _, err := clientcmd.LoadFromFile(path); {
		case err == nil:
			rules.Precedence = append(rules.Precedence, path)
		case errors.Is(err, os.ErrNotExist):
			// As with KUBECONFIG, a list may name files that are not there.
		case errors.As(err, &pathErr):
			return nil, nil, &ConnectionError{Problem: KubeconfigUnreadable, Err: err}
		default:
			// The parser's message can quote the file, credentials and all.
			return nil, nil, &ConnectionError{Problem: KubeconfigInvalid, Paths: []string{path}}
		}
	}
	if len(paths) > 0 && len(rules.Precedence) == 0 {
		return nil, nil, &ConnectionError{Problem: KubeconfigMissing, Paths: paths}
	}
	kubeconfig, err := rules.Load()
	return rules, kubeconfig, err
}

func (c Connection) overrides() *clientcmd.ConfigOverrides {
	o := &clientcmd.ConfigOverrides{
		ClusterInfo: clientcmdapi.Cluster{
			Server:                   c.server(),
			TLSServerName:            c.TLSServerName,
			InsecureSkipTLSVerify:    c.Insecure,
			CertificateAuthorityData: []byte(c.ClusterCA),
			ProxyURL:                 c.ProxyURL,
		},
		AuthInfo: clientcmdapi.AuthInfo{
			Token:                 strings.TrimSpace(c.Token),
			TokenFile:             expandHome(c.TokenFile),
			Username:              c.Username,
			Password:              c.Password,
			ClientCertificateData: []byte(c.ClientCertificate),
			ClientKeyData:         []byte(c.ClientKey),
		},
	}
	if len(c.ConfigPaths) > 0 {
		o.CurrentContext = c.Context
		o.Context = clientcmdapi.Context{Cluster: c.ContextCluster, AuthInfo: c.ContextUser}
	}
	if c.Exec != nil {
		o.AuthInfo.Exec = &clientcmdapi.ExecConfig{
			APIVersion:      c.Exec.APIVersion,
			Command:         expandHome(c.Exec.Command),
			Args:            c.Exec.Args,
			InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}
		for _, name := range slices.Sorted(maps.Keys(c.Exec.Env)) {
			o.AuthInfo.Exec.Env = append(o.AuthInfo.Exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: c.Exec.Env[name]})
		}
	}
	return o
}

func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		if home, err := os.UserHomeDir(); err == nil {
			return home + rest
		}
	}
	return path
}
