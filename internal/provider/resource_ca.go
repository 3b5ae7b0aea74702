package provider

import (
	"context"
	"encoding/json"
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
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

const defaultCAValidity = "3650d"

var (
	_ fullResource                   = (*caResource)(nil)
	_ resource.ResourceWithMoveState = (*caResource)(nil)
)

type caResource struct{ base }

type caModel struct {
	issuedModel
	detailModel
	CommonName      types.String `tfsdk:"common_name"`
	SecretNamespace types.String `tfsdk:"secret_namespace"`
	SecretName      types.String `tfsdk:"secret_name"`
	Labels          types.Map    `tfsdk:"labels"`
	Annotations     types.Map    `tfsdk:"annotations"`
}

func (r *caResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Makes a self-signed CA, and renews it. Without `secret_name` it needs no cluster.",
		Attributes: issuedAttributes("CA", defaultCAValidity, map[string]schema.Attribute{
			"common_name": defaulted(engine.DefaultCAName, "The subject's common name. A change makes a new CA."),
			"secret_namespace": schema.StringAttribute{Optional: true,
				MarkdownDescription: "The namespace of `secret_name`."},
			"secret_name": schema.StringAttribute{Optional: true,
				MarkdownDescription: "Also keep the CA and its key in this Secret."},
			"labels":      stringMapOf("Labels for the Secret. Others on it are left alone."),
			"annotations": stringMapOf("Annotations for the Secret. Others on it are left alone."),
			"cert_pem":    computed("The CA's certificate, as PEM."),
		}),
	}
}

// spec also reports whether all that decides a rotation is known.
func (m caModel) spec(in *inputs) (spec engine.CASpec, known bool) {
	issuance := m.issuance(in, defaultCAValidity)
	spec = engine.CASpec{Algorithm: issuance.algorithm, Lifetime: issuance.lifetime, Triggers: issuance.triggers,
		KeyInSecret: issuance.keyInSecret}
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
	if spec.KeyInSecret && m.SecretName.IsNull() {
		in.refuse(path.Root("key_storage"), `"secret" needs a Secret; set secret_namespace and secret_name`)
	}
	return spec, !in.unknown
}

// loadCA is usable only if it reports no error.
func loadCA(ctx context.Context, from tfsdk.State, private privateState, diags *diag.Diagnostics) (caModel, engine.CA) {
	m := load[caModel](ctx, from, diags)
	spec, _ := m.spec(storedInputs(ctx, diags))
	ca, err := engine.RestoreCA(spec, m.CertPEM.ValueString(), m.PrivateKeyPEM.ValueString(),
		recordIn(ctx, private, diags))
	failed(diags, "Cannot read the CA's state", err)
	return m, ca
}

// showing is the model with every output set.
func (m caModel) showing(ca engine.CA, pending []report.Finding) caModel {
	m.describe(ca.Pair, ca.RenewAt(), pending)
	m.detailModel = detailsOf(ca.Pair)
	return m
}

func (r *caResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	load[caModel](ctx, req.Config, &resp.Diagnostics).spec(newInputs(ctx, &resp.Diagnostics))
}

func (r *caResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	if secret, imported := importedSecret(ctx, req.State, "secret_namespace", diags); imported {
		r.readImport(ctx, secret, resp)
		return
	}
	state, ca := loadCA(ctx, req.State, req.Private, diags)
	e, snap := r.run.offline(), observe.Snapshot(nil)
	if ca.Spec.NeedsCluster() {
		e, snap = r.run.refreshing(diags)
	}
	if diags.HasError() {
		return
	}
	ca, out, err := e.RefreshCA(ctx, snap, ca)
	if tell(diags, "Cannot read the CA's Secret", out, err) {
		save(ctx, &resp.State, resp.Private, state.showing(ca, out.Pending), ca, diags)
	}
}

func (r *caResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.Plan.Raw.IsNull() {
		return
	}
	diags := &resp.Diagnostics
	plan := load[caModel](ctx, req.Plan, diags)
	plan.planNew()
	plan.detailModel = unknownDetails
	spec, known := plan.spec(newInputs(ctx, diags))
	_, imported := importedSecret(ctx, req.State, "secret_namespace", diags)
	creates := imported || req.State.Raw.IsNull()
	placeKnown := !plan.SecretNamespace.IsUnknown() && !plan.SecretName.IsUnknown()
	if creates && placeKnown && spec.NeedsCluster() {
		preview(ctx, r.run, engine.Engine.PreviewCA, spec, diags)
	}
	if known && !creates {
		_, ca := loadCA(ctx, req.State, req.Private, diags)
		if diags.HasError() {
			return
		}
		kept, rotates, out := r.run.offline().PlanCA(ca, spec, placeKnown)
		if warn(diags, out.Warnings); !rotates {
			plan = plan.showing(kept, nil)
			plan.planKey()
		}
	}
	diags.Append(resp.Plan.Set(ctx, plan)...)
}

func (r *caResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.create(ctx, load[caModel](ctx, req.Plan, &resp.Diagnostics), &resp.State, resp.Private, &resp.Diagnostics)
}

func (r *caResource) create(
	ctx context.Context, plan caModel, state *tfsdk.State, private privateState, diags *diag.Diagnostics,
) {
	spec, _ := plan.spec(newInputs(ctx, diags))
	e := r.run.writing(spec.NeedsCluster(), diags)
	if diags.HasError() {
		return
	}
	ca, out, err := e.CreateCA(ctx, spec)
	if tell(diags, "Cannot create the CA", out, err) {
		saveApplied(ctx, state, private, plan.showing(ca, nil), ca, loadCA, diags)
	}
}

func (r *caResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	plan := load[caModel](ctx, req.Plan, diags)
	spec, _ := plan.spec(newInputs(ctx, diags))
	if secret, imported := importedSecret(ctx, req.State, "secret_namespace", diags); imported {
		if !failed(diags, "Cannot import the CA", checkImport(secret, spec.Secret)) {
			r.create(ctx, plan, &resp.State, resp.Private, diags)
		}
		return
	}
	_, prior := loadCA(ctx, req.State, req.Private, diags)
	e := r.run.writing(spec.NeedsCluster() || prior.Spec.KeyInSecret, diags)
	if diags.HasError() {
		return
	}
	ca, out, err := e.UpdateCA(ctx, prior, spec)
	if tell(diags, "Cannot update the CA", out, err) {
		saveApplied(ctx, &resp.State, resp.Private, plan.showing(ca, nil), ca, loadCA, diags)
	}
}

func (r *caResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	diags := &resp.Diagnostics
	if _, imported := importedSecret(ctx, req.State, "secret_namespace", diags); imported {
		return
	}
	_, ca := loadCA(ctx, req.State, req.Private, diags)
	if e := r.run.onlineIf(ca.DestroyNeedsCluster(), diags); !diags.HasError() {
		out, err := e.DestroyCA(ctx, ca)
		tell(diags, "Cannot delete the Secret", out, err)
	}
}

func (r *caResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	importSecret(ctx, req.ID, "secret_namespace", resp)
}

func (r *caResource) MoveState(context.Context) []resource.StateMover {
	return []resource.StateMover{{StateMover: r.moveSelfSigned}}
}

// moveSelfSigned goes by the type's name alone, since OpenTofu and Terraform name its provider differently.
func (r *caResource) moveSelfSigned(
	ctx context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse,
) {
	if req.SourceTypeName != "tls_self_signed_cert" || req.SourceRawState == nil {
		return
	}
	var source struct {
		CertPEM string `json:"cert_pem"`
		KeyPEM  string `json:"private_key_pem"`
	}
	// What cannot be decoded is empty, and is refused as such.
	_ = json.Unmarshal(req.SourceRawState.JSON, &source)
	ca, err := r.run.offline().MovedCA(source.CertPEM, source.KeyPEM)
	if err != nil {
		resp.Diagnostics.AddError("Cannot move the certificate",
			"The tls_self_signed_cert is no usable CA with its key in state: "+report.Explain(err)+
				". Remove the moved block, and give its cert_pem and key to webhooktls_certificate as a CA from elsewhere.")
		return
	}
	// The arguments stay null, so that the plan has the update in which they are taken on.
	none := types.MapNull(types.StringType)
	moved := caModel{issuedModel: issuedModel{RotationTriggers: none}, Labels: none, Annotations: none}
	save(ctx, &resp.TargetState, resp.TargetPrivate, moved.showing(ca, nil), ca, &resp.Diagnostics)
}
