package provider

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

var (
	_ resource.ResourceWithConfigure      = (*requestResource)(nil)
	_ resource.ResourceWithValidateConfig = (*requestResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*requestResource)(nil)
)

type requestResource struct{ base }

type requestModel struct {
	Namespace        types.String `tfsdk:"namespace"`
	ServiceName      types.String `tfsdk:"service_name"`
	SecretName       types.String `tfsdk:"secret_name"`
	OtherServices    types.Set    `tfsdk:"other_services"`
	DNSNames         types.Set    `tfsdk:"dns_names"`
	IPAddresses      types.Set    `tfsdk:"ip_addresses"`
	CommonName       types.String `tfsdk:"common_name"`
	KeyAlgorithm     types.String `tfsdk:"key_algorithm"`
	RenewBefore      types.String `tfsdk:"renew_before"`
	RotationTriggers types.Map    `tfsdk:"rotation_triggers"`
	CreateNamespace  types.Bool   `tfsdk:"create_namespace"`
	Labels           types.Map    `tfsdk:"labels"`

	CSRPEM  types.String `tfsdk:"csr_pem"`
	Pending types.List   `tfsdk:"pending"`
}

func (r *requestResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "A certificate signing request for your own issuer, whose result goes to the " +
			"`issued` block of `webhooktls_webhook`. Its key lives only in the Secret `SECRET_NAME-request`, " +
			"and never in state. It makes a new key and request when the certificate is due, by its real dates.",
		Attributes: map[string]schema.Attribute{
			"namespace":    required("The namespace of the Service and the Secrets."),
			"service_name": required("The Service. The request is for `SERVICE.NAMESPACE.svc`, and no shorter name."),
			"secret_name":  required("The `webhooktls_webhook`'s Secret. The request reads its certificate there."),
			"other_services": meaning(parseService).setOf(
				"Further Services in the namespace, each as `SERVICE.NAMESPACE.svc`."),
			"dns_names":    meaning(pki.ParseDNSName).setOf("Further DNS names, which may be wildcards."),
			"ip_addresses": meaning(pki.ParseIP).setOf("IPv4 and IPv6 addresses to add to the names."),
			"common_name": schema.StringAttribute{Optional: true, Computed: true,
				MarkdownDescription: "The subject's common name, of up to 64 characters. " +
					"Default: `SERVICE.NAMESPACE.svc` or, if that is too long, the first other name that fits, " +
					"or else the Service's name."},
			"key_algorithm": asAlgorithm.of(defaulted(string(pki.RSA2048),
				"`RSA-2048`, `RSA-3072`, `RSA-4096`, `ECDSA-P256`, `ECDSA-P384` or `ED25519`. "+
					"A typical Vault role wants RSA.")),
			"renew_before": asDuration.of(optional(
				"How long before the certificate's end an apply makes a new request. If that is not less than " +
					"the lifetime which the issuer gave, it counts as half of it. Default: a third of it.")),
			"rotation_triggers": stringMapOf("Any change in this map makes a new key and request."),
			"create_namespace": switchOf(
				"Create the namespace, with `labels`, if it is missing. It is never deleted. Default: `false`."),
			"labels":  stringMapOf("Labels for the request's Secret. Others on it are left alone."),
			"csr_pem": computed("The request, as PEM. Give it to your issuer's signing resource."),
			"pending": pendingAttribute(),
		},
	}
}

// spec also reports whether all that decides the request is known.
// m's common name must be the configured or the stored one.
func (m requestModel) spec(in *inputs) (s engine.RequestSpec, known bool) {
	own := in.fork()
	s = engine.RequestSpec{
		Names: servingModel{
			Namespace: m.Namespace, ServiceName: m.ServiceName,
			OtherServices: m.OtherServices, DNSNames: m.DNSNames, IPAddresses: m.IPAddresses,
		}.names(own),
		CommonName:      own.text(path.Root("common_name"), m.CommonName, checkRequestedName),
		RenewBefore:     own.duration(path.Root("renew_before"), m.RenewBefore),
		Triggers:        own.stringMap(path.Root("rotation_triggers"), m.RotationTriggers, nil),
		Labels:          in.stringMap(path.Root("labels"), m.Labels, kube.CheckLabels),
		CreateNamespace: m.CreateNamespace.ValueBool(),
	}
	s.Algorithm, _ = parse(own, path.Root("key_algorithm"), m.KeyAlgorithm, pki.ParseAlgorithm)
	s.Serving = kube.SecretRef(s.Names.Namespace, own.text(path.Root("secret_name"), m.SecretName, checkServingName))
	if m.CommonName.IsNull() {
		s.CommonName = s.Names.CommonName()
	}
	return s, !own.unknown
}

func checkRequestedName(name string) error {
	if length := utf8.RuneCountInString(name); strings.TrimSpace(name) == "" || length > pki.MaxCommonName {
		return fmt.Errorf("it has %d characters; give a name of 1 to %d", length, pki.MaxCommonName)
	}
	return nil
}

// checkServingName leaves room for the name of the request's Secret.
func checkServingName(name string) error {
	if err := kube.CheckName(name); err != nil || kube.CheckName(name+engine.RequestSuffix) == nil {
		return err
	}
	return fmt.Errorf("the request's Secret has this name with %s added, which is too long; shorten it",
		engine.RequestSuffix)
}

func (r *requestResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	load[requestModel](ctx, req.Config, &resp.Diagnostics).spec(newInputs(ctx, &resp.Diagnostics))
}

// loadState is usable only if it reports no error.
func (r *requestResource) loadState(
	ctx context.Context, from tfsdk.State, private privateState, diags *diag.Diagnostics,
) (requestModel, engine.Request) {
	m := load[requestModel](ctx, from, diags)
	spec, _ := m.spec(storedInputs(ctx, diags))
	q, err := engine.RestoreRequest(spec, m.CSRPEM.ValueString(), recordIn(ctx, private, diags))
	failed(diags, "Cannot read the request's state", err)
	return m, q
}

// showing is the model with every output set.
func (m requestModel) showing(q engine.Request, pending []report.Finding) requestModel {
	m.CSRPEM, m.CommonName = types.StringValue(q.CSR.PEM), types.StringValue(q.Spec.CommonName)
	m.Pending = stringList(report.Texts(pending))
	return m
}

func (r *requestResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	state, q := r.loadState(ctx, req.State, req.Private, diags)
	e, snap := r.run.refreshing(diags)
	if diags.HasError() {
		return
	}
	q, out, err := e.RefreshRequest(ctx, snap, q)
	if tell(diags, "Cannot refresh the request", out, err) {
		save(ctx, &resp.State, resp.Private, state.showing(q, out.Pending), q, diags)
	}
}

func (r *requestResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	diags := &resp.Diagnostics
	if req.Plan.Raw.IsNull() {
		return
	}
	plan := load[requestModel](ctx, req.Plan, diags)
	plan.CommonName = load[requestModel](ctx, req.Config, diags).CommonName
	spec, known := plan.spec(newInputs(ctx, diags))
	plan.CSRPEM, plan.Pending = types.StringUnknown(), stringList(nil)
	if known {
		plan.CommonName = types.StringValue(spec.CommonName)
	} else if plan.CommonName.IsNull() {
		plan.CommonName = types.StringUnknown()
	}
	if known && !req.State.Raw.IsNull() {
		_, q := r.loadState(ctx, req.State, req.Private, diags)
		renews, out := r.run.offline().PlanRequest(q, spec)
		if !r.run.applying.Load() {
			warn(diags, out.Warnings)
		}
		if !renews {
			plan.CSRPEM = types.StringValue(q.CSR.PEM)
		}
	}
	diags.Append(resp.Plan.Set(ctx, plan)...)
}

func (r *requestResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	diags := &resp.Diagnostics
	plan := load[requestModel](ctx, req.Plan, diags)
	spec, _ := plan.spec(newInputs(ctx, diags))
	e := r.run.writing(true, diags)
	if diags.HasError() {
		return
	}
	q, out, err := e.CreateRequest(ctx, spec)
	if tell(diags, "Cannot create the request", out, err) {
		saveApplied(ctx, &resp.State, resp.Private, plan.showing(q, nil), q, r.loadState, diags)
	}
}

func (r *requestResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	plan := load[requestModel](ctx, req.Plan, diags)
	spec, _ := plan.spec(newInputs(ctx, diags))
	_, prior := r.loadState(ctx, req.State, req.Private, diags)
	e := r.run.writing(true, diags)
	if diags.HasError() {
		return
	}
	q, out, err := e.UpdateRequest(ctx, prior, spec)
	if tell(diags, "Cannot update the request", out, err) {
		saveApplied(ctx, &resp.State, resp.Private, plan.showing(q, nil), q, r.loadState, diags)
	}
}

func (r *requestResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	diags := &resp.Diagnostics
	_, q := r.loadState(ctx, req.State, req.Private, diags)
	if e := r.run.online(diags); !diags.HasError() {
		out, err := e.DestroyRequest(ctx, q)
		tell(diags, "Cannot delete the request's Secret", out, err)
	}
}
