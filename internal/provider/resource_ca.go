package provider

import (
	"context"
	"fmt"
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
)

const defaultCAValidity = "3650d"

var _ fullResource = (*caResource)(nil)

type caResource struct{ base }

type caModel struct {
	issuedModel
	CommonName      types.String `tfsdk:"common_name"`
	SecretNamespace types.String `tfsdk:"secret_namespace"`
	SecretName      types.String `tfsdk:"secret_name"`
	Labels          types.Map    `tfsdk:"labels"`
	Annotations     types.Map    `tfsdk:"annotations"`
}

func (r *caResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "A self-signed CA, kept in state and renewed in place. Without `secret_name` it needs no cluster, and its key never reaches one.",
		Attributes: issuedAttributes("CA", defaultCAValidity, map[string]schema.Attribute{
			"common_name": defaulted("webhooktls-ca", "The subject's common name. A random serial number beside it makes each generation's subject unique. A change makes a new CA."),
			"secret_namespace": schema.StringAttribute{Optional: true,
				MarkdownDescription: "The namespace of `secret_name`."},
			"secret_name": schema.StringAttribute{Optional: true,
				MarkdownDescription: "Also keep the CA and its key in this `kubernetes.io/tls` Secret. On create, a CA found there is adopted; anything else found there is refused."},
			"labels":      stringMapOf("Labels for the Secret. Others on it are left alone."),
			"annotations": stringMapOf("Annotations for the Secret. Others on it are left alone."),
			"cert_pem":    computed("The CA's certificate, as PEM."),
		}),
	}
}

// spec also reports whether all that decides a rotation is known.
func (m caModel) spec(in *inputs) (spec engine.CASpec, known bool) {
	issuance := m.issuance(in, defaultCAValidity)
	spec = engine.CASpec{Algorithm: issuance.algorithm, Lifetime: issuance.lifetime, Triggers: issuance.triggers}
	spec.CommonName = in.text(path.Root("common_name"), m.CommonName, func(name string) error {
		if length := utf8.RuneCountInString(name); length == 0 || length > pki.MaxCommonName {
			return fmt.Errorf("it has %d characters; use 1 to %d", length, pki.MaxCommonName)
		}
		return nil
	})
	place := in.fork()
	spec.Secret = kube.SecretRef(
		place.text(path.Root("secret_namespace"), m.SecretNamespace, kube.CheckLabelName),
		place.text(path.Root("secret_name"), m.SecretName, kube.CheckName))
	spec.Labels = in.fork().stringMap(path.Root("labels"), m.Labels, kube.CheckLabels)
	spec.Annotations = in.fork().stringMap(path.Root("annotations"), m.Annotations, kube.CheckAnnotations)
	if !place.unknown && m.SecretName.IsNull() != m.SecretNamespace.IsNull() {
		in.refuse(path.Root("secret_name"), "secret_name and secret_namespace go together; set both or neither")
	}
	return spec, !in.unknown
}

// loadCA is usable only if it reports no error.
func loadCA(ctx context.Context, from tfsdk.State, private privateState, diags *diag.Diagnostics) (caModel, engine.CA) {
	m := load[caModel](ctx, from, diags)
	spec, _ := m.spec(storedInputs(ctx, diags))
	ca, err := engine.RestoreCA(spec, m.CertPEM.ValueString(), m.PrivateKeyPEM.ValueString(), recordIn(ctx, private, diags))
	failed(diags, "Cannot read the CA's state", err)
	return m, ca
}

// showing is the model with every output set.
func (m caModel) showing(ca engine.CA, pending []engine.Finding) caModel {
	m.describe(ca.Pair, ca.RenewAt(), pending)
	return m
}

func (r *caResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	load[caModel](ctx, req.Config, &resp.Diagnostics).spec(newInputs(ctx, &resp.Diagnostics))
}

func (r *caResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	state, ca := loadCA(ctx, req.State, req.Private, diags)
	e := r.run.offline()
	if ca.Spec.NeedsCluster() {
		e, _ = r.run.refreshing(diags)
	}
	if diags.HasError() {
		return
	}
	ca, report, err := e.RefreshCA(ctx, ca)
	if tell(diags, "Cannot read the CA's Secret", report, err) {
		save(ctx, &resp.State, resp.Private, state.showing(ca, report.Pending), ca, diags)
	}
}

func (r *caResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	diags := &resp.Diagnostics
	plan := load[caModel](ctx, req.Plan, diags)
	plan.planNew()
	if spec, known := plan.spec(newInputs(ctx, diags)); known && !req.State.Raw.IsNull() {
		_, ca := loadCA(ctx, req.State, req.Private, diags)
		if diags.HasError() {
			return
		}
		kept, rotates, report := r.run.offline().PlanCA(ca, spec)
		if warn(diags, report.Warnings); !rotates {
			plan = plan.showing(kept, nil)
		}
	}
	diags.Append(resp.Plan.Set(ctx, plan)...)
}

func (r *caResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	diags := &resp.Diagnostics
	plan := load[caModel](ctx, req.Plan, diags)
	spec, _ := plan.spec(newInputs(ctx, diags))
	e := r.run.onlineIf(spec.NeedsCluster(), diags)
	if diags.HasError() {
		return
	}
	ca, report, err := e.CreateCA(ctx, spec)
	if tell(diags, "Cannot create the CA", report, err) {
		save(ctx, &resp.State, resp.Private, plan.showing(ca, nil), ca, diags)
	}
}

func (r *caResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	plan := load[caModel](ctx, req.Plan, diags)
	spec, _ := plan.spec(newInputs(ctx, diags))
	_, prior := loadCA(ctx, req.State, req.Private, diags)
	e := r.run.onlineIf(spec.NeedsCluster(), diags)
	if diags.HasError() {
		return
	}
	ca, report, err := e.UpdateCA(ctx, prior, spec)
	if tell(diags, "Cannot update the CA", report, err) {
		save(ctx, &resp.State, resp.Private, plan.showing(ca, nil), ca, diags)
	}
}

func (r *caResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	diags := &resp.Diagnostics
	_, ca := loadCA(ctx, req.State, req.Private, diags)
	if e := r.run.onlineIf(ca.DestroyNeedsCluster(), diags); !diags.HasError() {
		report, err := e.DestroyCA(ctx, ca)
		tell(diags, "Cannot delete the Secret", report, err)
	}
}
