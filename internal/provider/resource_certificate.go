package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

var _ fullResource = (*certificateResource)(nil)

type certificateResource struct{ base }

// loadState is usable only if it reports no error.
func (r *certificateResource) loadState(
	ctx context.Context, from tfsdk.State, private privateState, diags *diag.Diagnostics,
) (certificateModel, engine.Certificate) {
	m, in := load[certificateModel](ctx, from, diags), storedInputs(ctx, diags)
	spec, _ := m.spec(in)
	spec.CA = m.signer(in, spec.CA)
	c, err := r.run.offline().RestoreCertificate(spec, m.stored(recordIn(ctx, private, diags)))
	failed(diags, "Cannot read the certificate's state", err)
	return m, c
}

// plannedCertificate reads the plan, with the CA's key from wherever it is.
func plannedCertificate(
	ctx context.Context, from tfsdk.Plan, config tfsdk.Config, diags *diag.Diagnostics,
) (certificateModel, engine.CertificateSpec) {
	plan, in := load[certificateModel](ctx, from, diags), newInputs(ctx, diags)
	spec, _ := plan.spec(in)
	spec.CA = plan.configuredSigner(in, config, spec.CA)
	return plan, spec
}

// showing is the model with every output set.
func (m certificateModel) showing(c engine.Certificate, pending []report.Finding) certificateModel {
	m.describe(c.Serving.Pair, c.RenewAt(), pending)
	m.detailModel = detailsOf(c.Serving.Pair)
	m.CABundlePEM = types.StringValue(c.Serving.Bundle().PEM())
	m.Hosts = stringSet(c.Hosts())
	m.Revision = types.StringValue(string(c.Revision))
	return m
}

func (r *certificateResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	if secret, imported := importedSecret(ctx, req.State, "namespace", diags); imported {
		r.readImport(ctx, secret, resp)
		return
	}
	state, c := r.loadState(ctx, req.State, req.Private, diags)
	e, snap := r.run.refreshing(diags)
	if diags.HasError() {
		return
	}
	c, out, err := e.RefreshCertificate(ctx, snap, c)
	if tell(diags, "Cannot refresh the certificate", out, err) {
		save(ctx, &resp.State, resp.Private, state.showing(c, out.Pending), c, diags)
	}
}

func (r *certificateResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	diags, e := &resp.Diagnostics, r.run.offline()
	if req.Plan.Raw.IsNull() {
		r.planDestroy(ctx, req, diags)
		return
	}
	plan := load[certificateModel](ctx, req.Plan, diags)
	spec, known := plan.spec(newInputs(ctx, diags))
	if _, imported := importedSecret(ctx, req.State, "namespace", diags); imported || req.State.Raw.IsNull() {
		if warn(diags, e.PlanNewCertificate(spec).Warnings); imported {
			spec.Existing = engine.ExistingAdopt
		}
		if known.Place && known.Names {
			preview(ctx, r.run, engine.Engine.PreviewCertificate, spec, diags)
		}
		plan.CABundlePEM, plan.Revision, plan.Hosts = types.StringUnknown(), types.StringUnknown(),
			types.SetUnknown(types.StringType)
		plan.planNew()
		plan.detailModel = unknownDetails
		diags.Append(resp.Plan.Set(ctx, plan)...)
		return
	}
	_, c := r.loadState(ctx, req.State, req.Private, diags)
	if diags.HasError() {
		return
	}
	update, out, err := e.PlanCertificate(c, spec, known)
	if !tell(diags, "Cannot plan the certificate", out, err) {
		return
	}
	plan = plan.showing(update.Kept, nil)
	plan.planKey()
	if update.NewLeaf {
		plan.planNew()
		plan.detailModel = unknownDetails
	}
	if update.NewHosts {
		plan.Hosts = types.SetUnknown(types.StringType)
	}
	if update.NewRevision {
		plan.Revision = types.StringUnknown()
	}
	diags.Append(resp.Plan.Set(ctx, plan)...)
	if update.NewBundle || update.Reorders && !resp.Plan.Raw.Equal(req.State.Raw) {
		diags.Append(resp.Plan.SetAttribute(ctx, path.Root("ca_bundle_pem"), types.StringUnknown())...)
	}
}

func (r *certificateResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	plan, spec := plannedCertificate(ctx, req.Plan, req.Config, &resp.Diagnostics)
	r.create(ctx, plan, spec, &resp.State, resp.Private, &resp.Diagnostics)
}

func (r *certificateResource) create(
	ctx context.Context, plan certificateModel, spec engine.CertificateSpec, state *tfsdk.State, private privateState,
	diags *diag.Diagnostics,
) {
	e := r.run.writing(true, diags)
	if diags.HasError() {
		return
	}
	c, out, err := e.CreateCertificate(ctx, spec)
	if tell(diags, "Cannot create the certificate", out, err) {
		saveApplied(ctx, state, private, plan.showing(c, nil), c, r.loadState, diags)
	}
}

func (r *certificateResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	plan, spec := plannedCertificate(ctx, req.Plan, req.Config, diags)
	if secret, imported := importedSecret(ctx, req.State, "namespace", diags); imported {
		if spec.Existing = engine.ExistingAdopt; !failed(diags, "Cannot import the certificate",
			checkImport(secret, spec.Secret)) {
			r.create(ctx, plan, spec, &resp.State, resp.Private, diags)
		}
		return
	}
	_, prior := r.loadState(ctx, req.State, req.Private, diags)
	e := r.run.writing(true, diags)
	if diags.HasError() {
		return
	}
	c, out, err := e.UpdateCertificate(ctx, prior, spec)
	if tell(diags, "Cannot update the certificate", out, err) {
		saveApplied(ctx, &resp.State, resp.Private, plan.showing(c, nil), c, r.loadState, diags)
	}
}

// planDestroy only warns, so a state that cannot be read is left for the destroy itself to report.
func (r *certificateResource) planDestroy(
	ctx context.Context, req resource.ModifyPlanRequest, diags *diag.Diagnostics,
) {
	var unreadable diag.Diagnostics
	if _, c := r.loadState(ctx, req.State, req.Private, &unreadable); !unreadable.HasError() && c.DestroyNeedsCluster() {
		preview(ctx, r.run, engine.Engine.PreviewDestroy, c, diags)
	}
}

func (r *certificateResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	diags := &resp.Diagnostics
	if _, imported := importedSecret(ctx, req.State, "namespace", diags); imported {
		return
	}
	_, c := r.loadState(ctx, req.State, req.Private, diags)
	if e := r.run.onlineIf(c.DestroyNeedsCluster(), diags); !diags.HasError() {
		out, err := e.DestroyCertificate(ctx, c)
		tell(diags, "Cannot delete the Secret", out, err)
	}
}

func (r *certificateResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	importSecret(ctx, req.ID, "namespace", resp)
}
