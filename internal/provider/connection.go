package provider

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// arguments is what the provider block itself says.
func (m providerModel) arguments(in *inputs) kube.Connection {
	c := kube.Connection{
		Host:              m.Host.ValueString(),
		Token:             m.Token.ValueString(),
		TokenFile:         m.TokenFile.ValueString(),
		Username:          m.Username.ValueString(),
		Password:          m.Password.ValueString(),
		Insecure:          m.Insecure.ValueBool(),
		TLSServerName:     m.TLSServerName.ValueString(),
		ClientCertificate: m.ClientCertificate.ValueString(),
		ClientKey:         m.ClientKey.ValueString(),
		ClusterCA:         m.ClusterCA.ValueString(),
		ConfigPaths:       parseEachPEM(in, path.Root("config_paths"), m.ConfigPaths, verbatim),
		Context:           m.Context.ValueString(),
		ContextCluster:    m.ContextCluster.ValueString(),
		ContextUser:       m.ContextUser.ValueString(),
		ProxyURL:          m.ProxyURL.ValueString(),
	}
	if single := m.ConfigPath.ValueString(); single != "" {
		c.ConfigPaths = []string{single}
	}
	if m.InCluster.ValueBool() {
		c.ServiceAccountDir = kube.ServiceAccountDir
	}
	for at, exec := range blocks[execModel](in, path.Root("exec"), m.Exec) {
		c.Exec = &kube.Exec{
			APIVersion: exec.APIVersion.ValueString(),
			Command:    exec.Command.ValueString(),
			Args:       parseEachPEM(in, at.AtName("args"), exec.Args, verbatim),
			Env:        in.stringMap(at.AtName("env"), exec.Env, nil),
		}
	}
	return c
}

// connection fills null arguments from their variables, but never so that a
// variable undoes another argument: one environment serves every provider
// block of a run, and may describe another block's cluster.
func (m providerModel) connection(in *inputs) kube.Connection {
	given := m.arguments(in)
	c := given
	fill := func(field *string, argument types.String, variable string) {
		if argument.IsNull() {
			*field = os.Getenv(variable)
		}
	}
	fill(&c.ProxyURL, m.ProxyURL, "KUBE_PROXY_URL")
	if m.InCluster.ValueBool() {
		return c
	}
	fill(&c.Context, m.Context, "KUBE_CTX")
	if given.Context == "" {
		fill(&c.ContextCluster, m.ContextCluster, "KUBE_CTX_CLUSTER")
		fill(&c.ContextUser, m.ContextUser, "KUBE_CTX_AUTH_INFO")
	}

	namesContext := given.Context+given.ContextCluster+given.ContextUser != ""
	if complete := given.Host != "" && given.HasCredentials() && !namesContext; !complete && len(given.ConfigPaths) == 0 {
		c.ConfigPaths = filepath.SplitList(os.Getenv("KUBE_CONFIG_PATHS"))
		if single := os.Getenv("KUBE_CONFIG_PATH"); single != "" && m.ConfigPath.IsNull() {
			c.ConfigPaths = []string{single}
		}
	}

	// The block's kubeconfig beats KUBE_HOST, and so the variables that go with that host.
	if outranked := len(given.ConfigPaths) > 0 && given.Host == "" && os.Getenv("KUBE_HOST") != ""; !outranked {
		fill(&c.Host, m.Host, "KUBE_HOST")
		fill(&c.TLSServerName, m.TLSServerName, "KUBE_TLS_SERVER_NAME")
		if !given.Insecure {
			fill(&c.ClusterCA, m.ClusterCA, "KUBE_CLUSTER_CA_CERT_DATA")
		}
		if given.ClusterCA == "" && m.Insecure.IsNull() {
			c.Insecure = insecureVariable(in)
		}
		// Beside the block's credentials, a variable can only supply the other half of a pair.
		anonymous := !given.HasCredentials()
		if anonymous {
			fill(&c.Token, m.Token, "KUBE_TOKEN")
		}
		if anonymous || given.Username+given.Password != "" {
			fill(&c.Username, m.Username, "KUBE_USER")
			fill(&c.Password, m.Password, "KUBE_PASSWORD")
		}
		if anonymous || given.ClientCertificate+given.ClientKey != "" {
			fill(&c.ClientCertificate, m.ClientCertificate, "KUBE_CLIENT_CERT_DATA")
			fill(&c.ClientKey, m.ClientKey, "KUBE_CLIENT_KEY_DATA")
		}
	}
	c.ClusterCA, c.ClientCertificate, c.ClientKey = pki.CleanPEM(c.ClusterCA), pki.CleanPEM(c.ClientCertificate),
		pki.CleanPEM(c.ClientKey)
	return c
}

func insecureVariable(in *inputs) bool {
	text := os.Getenv("KUBE_INSECURE")
	insecure, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		in.refuse(path.Root("insecure"), fmt.Sprintf("KUBE_INSECURE is %q; set it to true or false", text))
	}
	return insecure
}
