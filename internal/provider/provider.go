// Package provider is the Terraform side: schemas, plans and state. It has no rule of its own.
//
// Every method of a resource does the same three things: it decodes Terraform's
// values, calls package engine, and encodes the result. What the engine
// reports becomes a sentence in `pending`, a warning or an error.
package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
)

const typeName = "webhooktls"

var _ provider.ProviderWithValidateConfig = (*webhookTLS)(nil)

type webhookTLS struct {
	version string
	clock   clock.Clock
	watcher engine.Watcher
}

// New returns the provider's constructor.
func New(version string, clock clock.Clock) func() provider.Provider {
	return func() provider.Provider { return &webhookTLS{version: version, clock: clock} }
}

type providerModel struct {
	Host              types.String `tfsdk:"host"`
	Token             types.String `tfsdk:"token"`
	TokenFile         types.String `tfsdk:"token_file"`
	Username          types.String `tfsdk:"username"`
	Password          types.String `tfsdk:"password"`
	Insecure          types.Bool   `tfsdk:"insecure"`
	TLSServerName     types.String `tfsdk:"tls_server_name"`
	ClientCertificate types.String `tfsdk:"client_certificate"`
	ClientKey         types.String `tfsdk:"client_key"`
	ClusterCA         types.String `tfsdk:"cluster_ca_certificate"`
	ConfigPath        types.String `tfsdk:"config_path"`
	ConfigPaths       types.List   `tfsdk:"config_paths"`
	Context           types.String `tfsdk:"config_context"`
	ContextCluster    types.String `tfsdk:"config_context_cluster"`
	ContextUser       types.String `tfsdk:"config_context_auth_info"`
	ProxyURL          types.String `tfsdk:"proxy_url"`
	InCluster         types.Bool   `tfsdk:"in_cluster"`
	ProbePods         types.Bool   `tfsdk:"probe_pods"`
	RetryTimeout      types.String `tfsdk:"retry_timeout"`
	Exec              types.List   `tfsdk:"exec"`
}

type execModel struct {
	APIVersion types.String `tfsdk:"api_version"`
	Command    types.String `tfsdk:"command"`
	Args       types.List   `tfsdk:"args"`
	Env        types.Map    `tfsdk:"env"`
}

func (p *webhookTLS) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = typeName, p.version
}

func (p *webhookTLS) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return &webhookResource{base{name: "webhook"}} },
		func() resource.Resource { return &caResource{p.base("ca")} },
		func() resource.Resource { return &certificateResource{p.base("certificate")} },
		func() resource.Resource { return &requestResource{p.base("certificate_request")} },
		func() resource.Resource { return &bundleResource{p.base("ca_bundle")} },
		func() resource.Resource { return &restartResource{p.base("restart_trigger")} },
		func() resource.Resource { return &readyResource{p.base("ready")} },
	}
}

// base gives a resource a run with no cluster, until the provider is configured.
func (p *webhookTLS) base(name string) base { return base{name, &run{clock: p.clock}} }

func (p *webhookTLS) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return &healthSource{&run{clock: p.clock}} },
		func() datasource.DataSource { return &webhooksSource{&run{clock: p.clock}} },
	}
}

func (p *webhookTLS) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	plain := func(description, variable string) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description + " Variable: `" + variable + "`."}
	}
	credential := func(description, variable string) schema.StringAttribute {
		attribute := plain(description, variable)
		attribute.Sensitive = true
		return attribute
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Runs TLS for Kubernetes webhooks: the CA, the serving certificate and its Secret, " +
			"`caBundle`, and restarts.",
		Attributes: map[string]schema.Attribute{
			"host":     plain("The API server's URL. Without a scheme it is `https`.", "KUBE_HOST"),
			"token":    credential("A bearer token.", "KUBE_TOKEN"),
			"username": plain("The user for basic authentication.", "KUBE_USER"),
			"password": credential("The password for basic authentication.", "KUBE_PASSWORD"),
			"tls_server_name": plain("The name to expect in the API server's certificate, if not the host's.",
				"KUBE_TLS_SERVER_NAME"),
			"client_certificate":       credential("A client certificate, as PEM.", "KUBE_CLIENT_CERT_DATA"),
			"client_key":               credential("The client certificate's key, as PEM.", "KUBE_CLIENT_KEY_DATA"),
			"cluster_ca_certificate":   plain("The CA of the API server's certificate, as PEM.", "KUBE_CLUSTER_CA_CERT_DATA"),
			"config_path":              plain("The path of a kubeconfig. It may start with `~`.", "KUBE_CONFIG_PATH"),
			"config_context":           plain("The kubeconfig context to use instead of the current one.", "KUBE_CTX"),
			"config_context_cluster":   plain("The kubeconfig cluster to use instead of the context's.", "KUBE_CTX_CLUSTER"),
			"config_context_auth_info": plain("The kubeconfig user to use instead of the context's.", "KUBE_CTX_AUTH_INFO"),
			"proxy_url":                credential("An `http`, `https` or `socks5` proxy for all requests.", "KUBE_PROXY_URL"),
			"token_file": schema.StringAttribute{Optional: true,
				MarkdownDescription: "The path of a file with a bearer token. It is read again for every request, and may " +
					"start with `~`."},
			"config_paths": schema.ListAttribute{Optional: true, ElementType: types.StringType,
				MarkdownDescription: "Paths of kubeconfigs to merge; the first to set a value wins. Variable: " +
					"`KUBE_CONFIG_PATHS`, separated like `PATH`."},
			"insecure": schema.BoolAttribute{Optional: true,
				MarkdownDescription: "Do not verify the API server's certificate. Variable: `KUBE_INSECURE`."},
			"in_cluster": schema.BoolAttribute{Optional: true,
				MarkdownDescription: "Connect as the service account of the pod that Terraform runs in. It is never assumed."},
			"probe_pods": schema.BoolAttribute{Optional: true,
				MarkdownDescription: "Ask pods which certificate they serve, by a TLS handshake through the API server's " +
					"port-forward. If this is off, or not permitted, pods are judged by their age. Default: `true`."},
			"retry_timeout": schema.StringAttribute{Optional: true,
				MarkdownDescription: "How long a request is retried after a transient fault, where no `timeouts` block " +
					"applies. Default: `1m`, but about 15 seconds for a server that has never answered and for an admission " +
					"webhook that cannot be called."},
		},
		Blocks: map[string]schema.Block{"exec": schema.ListNestedBlock{
			MarkdownDescription: "A credential plugin, such as `aws eks get-token`. It is run again when its token lapses. " +
				"At most one.",
			NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
				"api_version": schema.StringAttribute{Required: true,
					MarkdownDescription: "The version of its reply, such as `client.authentication.k8s.io/v1`."},
				"command": schema.StringAttribute{Required: true, MarkdownDescription: "The program to run."},
				"args": schema.ListAttribute{Optional: true, ElementType: types.StringType,
					MarkdownDescription: "Its arguments."},
				"env": schema.MapAttribute{Optional: true, Sensitive: true, ElementType: types.StringType,
					MarkdownDescription: "Further environment variables for it."},
			}},
		}},
	}
}

func (p *webhookTLS) ValidateConfig(
	ctx context.Context, req provider.ValidateConfigRequest, resp *provider.ValidateConfigResponse,
) {
	m := load[providerModel](ctx, req.Config, &resp.Diagnostics)
	in := newInputs(ctx, &resp.Diagnostics)
	parse(in, path.Root("retry_timeout"), m.RetryTimeout, parseTimeout)
	m.checkQuotable(in)
	hasPaths := len(m.ConfigPaths.Elements()) > 0
	if m.ConfigPath.ValueString() != "" && hasPaths {
		in.refuse(path.Root("config_paths"), "config_path is set too; keep one of them")
	}
	if m.Token.ValueString() != "" && m.TokenFile.ValueString() != "" {
		in.refuse(path.Root("token_file"), "token is set too; keep one of them")
	}
	own := m.arguments(in)
	if m.InCluster.ValueBool() && (own.Host+own.ClusterCA+own.Context+own.ContextCluster+own.ContextUser != "" ||
		len(own.ConfigPaths) > 0 || own.HasCredentials() || own.Insecure) {
		in.refuse(path.Root("in_cluster"), "a host, a kubeconfig, a CA or credentials are set too, and the pod has its "+
			"own; keep one way to connect")
	}
	if len(m.Exec.Elements()) > 1 {
		in.refuse(path.Root("exec"), "there is more than one; keep one")
	}
}

func (p *webhookTLS) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	// Under a debugger this process outlives a run, and an earlier run's bundles are out of date.
	p.watcher.Stop()
	shared := &run{clock: p.clock, watcher: &p.watcher}
	resp.ResourceData, resp.DataSourceData = shared, shared
	if !req.Config.Raw.IsFullyKnown() {
		if req.ClientCapabilities.DeferralAllowed {
			resp.Deferred = &provider.Deferred{Reason: provider.DeferredReasonProviderConfigUnknown}
		}
		return
	}
	m := load[providerModel](ctx, req.Config, &resp.Diagnostics)
	in := newInputs(ctx, &resp.Diagnostics)
	retryTimeout, _ := parse(in, path.Root("retry_timeout"), m.RetryTimeout, parseTimeout)
	shared.probe = m.ProbePods.IsNull() || m.ProbePods.ValueBool()
	shared.connectLazily(m.connection(in), "terraform-provider-webhooktls/"+p.version, retryTimeout)
}
