package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

const defaultMinRemaining = inspect.DefaultMinRemaining

var (
	_ datasource.DataSourceWithConfigure      = (*healthSource)(nil)
	_ datasource.DataSourceWithValidateConfig = (*healthSource)(nil)
)

type healthSource struct{ run *run }

type healthModel struct {
	Namespace    types.String `tfsdk:"namespace"`
	ServiceName  types.String `tfsdk:"service_name"`
	SecretName   types.String `tfsdk:"secret_name"`
	SecretKeys   types.Object `tfsdk:"secret_keys"`
	MinRemaining types.String `tfsdk:"min_remaining"`
	HotReload    types.Bool   `tfsdk:"hot_reload"`

	Healthy     types.Bool   `tfsdk:"healthy"`
	Problems    types.List   `tfsdk:"problems"`
	NotAfter    types.String `tfsdk:"not_after"`
	Fingerprint types.String `tfsdk:"fingerprint"`
}

func (d *healthSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_health"
}

func (d *healthSource) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	if configured, ok := req.ProviderData.(*run); ok {
		d.run = configured
	}
}

func (d *healthSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	keys := map[string]schema.Attribute{}
	for name, description := range secretKeyDescriptions {
		keys[name] = schema.StringAttribute{Optional: true, MarkdownDescription: description}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Checks whether a webhook's Secret, callers and pods agree, whoever manages it. A " +
			"problem is a result, and not an error.",
		Attributes: map[string]schema.Attribute{
			"namespace": schema.StringAttribute{Required: true,
				MarkdownDescription: "The namespace of the Service and the Secret."},
			"service_name": schema.StringAttribute{Required: true,
				MarkdownDescription: "The Service that the API server calls."},
			"secret_name": schema.StringAttribute{Required: true, MarkdownDescription: "The Secret that its " +
				"pods load their certificate from."},
			"min_remaining": schema.StringAttribute{Optional: true, MarkdownDescription: "A certificate, or a caller's " +
				"trust in it, that ends within this time is a problem. Default: `" + defaultMinRemaining + "`."},
			"hot_reload": schema.BoolAttribute{Optional: true, MarkdownDescription: "Set this if the pods " +
				"reload their certificate, so that their age is no problem. Default: `false`."},
			"healthy": schema.BoolAttribute{Computed: true, MarkdownDescription: "True if `problems` is empty."},
			"problems": schema.ListAttribute{Computed: true, ElementType: types.StringType,
				MarkdownDescription: "A sentence for each fault that fails admissions, or soon will. The wording may change."},
			"not_after": schema.StringAttribute{Computed: true,
				MarkdownDescription: "The end of the certificate in the Secret, in RFC 3339. Null if there is none."},
			"fingerprint": schema.StringAttribute{Computed: true,
				MarkdownDescription: "The SHA-256 of that certificate's DER, in hex. Null if there is none."},
		},
		Blocks: map[string]schema.Block{"secret_keys": schema.SingleNestedBlock{
			MarkdownDescription: "Other names for the Secret's data keys.",
			Attributes:          keys,
		}},
	}
}

func (m healthModel) spec(in *inputs) inspect.HealthSpec {
	namespace := in.text(path.Root("namespace"), m.Namespace, kube.CheckLabelName)
	s := inspect.HealthSpec{
		Service:   kube.ServiceRef(namespace, in.text(path.Root("service_name"), m.ServiceName, kube.CheckLabelName)),
		Secret:    kube.SecretRef(namespace, in.text(path.Root("secret_name"), m.SecretName, kube.CheckName)),
		Keys:      in.secretKeys(m.SecretKeys),
		HotReload: m.HotReload.ValueBool(),
	}
	s.MinRemaining, _ = parse(in, path.Root("min_remaining"), orDefault(m.MinRemaining, defaultMinRemaining),
		pki.ParseDuration)
	return s
}

func (d *healthSource) ValidateConfig(
	ctx context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse,
) {
	load[healthModel](ctx, req.Config, &resp.Diagnostics).spec(newInputs(ctx, &resp.Diagnostics))
}

func (d *healthSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	diags := &resp.Diagnostics
	m := load[healthModel](ctx, req.Config, diags)
	spec := m.spec(newInputs(ctx, diags))
	e, snap := d.run.querying(diags)
	if diags.HasError() {
		return
	}
	health := inspect.Health{Problems: []report.Finding{report.ClusterUnknown()}}
	if snap != nil {
		var err error
		health, err = inspect.CheckHealth(ctx, e.Observer(snap), spec)
		if !tell(diags, "Cannot check the webhook", report.Report{Warnings: health.Warnings}, err) {
			return
		}
	}
	if len(health.Chain) > 0 {
		m.NotAfter = types.StringValue(pki.Timestamp(health.Chain[0].NotAfter))
		m.Fingerprint = types.StringValue(pki.Fingerprint(health.Chain[0]))
	}
	m.Healthy, m.Problems = types.BoolValue(len(health.Problems) == 0), stringList(report.Texts(health.Problems))
	diags.Append(resp.State.Set(ctx, m)...)
}
