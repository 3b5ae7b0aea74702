package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

var (
	_ fullResource                   = (*webhookResource)(nil)
	_ resource.ResourceWithMoveState = (*webhookResource)(nil)
)

type webhookResource struct{ base }

// awaitsAdoption reports a state from an import, or one that has lost its record and so the CA.
// All that it knows is a Secret, whose pair the next apply adopts.
func awaitsAdoption(
	ctx context.Context, state tfsdk.State, private privateState, diags *diag.Diagnostics,
) (kube.Ref, bool) {
	if state.Raw.IsNull() || len(recordIn(ctx, private, diags)) > 0 {
		return kube.Ref{}, false
	}
	m := load[webhookModel](ctx, state, diags)
	return kube.SecretRef(m.Namespace.ValueString(), m.SecretName.ValueString()), true
}

// loadState is usable only if it reports no error.
func (r *webhookResource) loadState(
	ctx context.Context, from tfsdk.State, private privateState, diags *diag.Diagnostics,
) (webhookModel, engine.Webhook) {
	m, in := load[webhookModel](ctx, from, diags), storedInputs(ctx, diags)
	spec, _ := m.spec(in)
	spec.Certificate.CA = m.signer(in, spec.Certificate.CA)
	w, err := r.run.offline().RestoreWebhook(spec, m.stored(recordIn(ctx, private, diags)))
	failed(diags, "Cannot read the webhook's state", err)
	return m, w
}

// plannedWebhook reads the plan, with a given CA's key from wherever it is.
func plannedWebhook(
	ctx context.Context, from tfsdk.Plan, config tfsdk.Config, diags *diag.Diagnostics,
) (webhookModel, engine.WebhookSpec, timeouts) {
	plan, in := load[webhookModel](ctx, from, diags), newInputs(ctx, diags)
	spec, _ := plan.spec(in)
	spec.Certificate.CA = plan.configuredSigner(in, config, spec.Certificate.CA)
	return plan, spec, plan.timeouts(in)
}

// showing is the model with every output set.
func (m webhookModel) showing(w engine.Webhook, pending []report.Finding) webhookModel {
	m.describe(w.Certificate.Serving.Pair, w.Certificate.RenewAt(), pending)
	m.CABundlePEM = types.StringValue(w.Bundle().PEM())
	m.Revision = types.StringValue(string(w.Certificate.Revision))
	return m.withoutRequestKey()
}

func (r *webhookResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	if secret, imported := importedSecret(ctx, req.State, "namespace", diags); imported {
		r.readImport(ctx, secret, resp)
		return
	}
	if secret, awaits := awaitsAdoption(ctx, req.State, req.Private, diags); awaits {
		diags.Append(resp.State.SetAttribute(ctx, path.Root("pending"), []string{report.RecordLost(secret).Text})...)
		return
	}
	state, w := r.loadState(ctx, req.State, req.Private, diags)
	e, snap := r.run.refreshing(diags)
	if diags.HasError() {
		return
	}
	w, out, err := e.RefreshWebhook(ctx, snap, w)
	if tell(diags, "Cannot refresh the webhook", out, err) {
		save(ctx, &resp.State, resp.Private, state.showing(w, out.Pending), w, diags)
	}
}

func (r *webhookResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	diags := &resp.Diagnostics
	if req.Plan.Raw.IsNull() {
		var unreadable diag.Diagnostics
		if _, w := r.loadState(ctx, req.State, req.Private, &unreadable); !unreadable.HasError() {
			preview(ctx, r.run, engine.Engine.PreviewWebhookDestroy, w, diags)
		}
		return
	}
	plan := load[webhookModel](ctx, req.Plan, diags)
	spec, known := plan.spec(newInputs(ctx, diags))
	if _, adopts := awaitsAdoption(ctx, req.State, req.Private, diags); adopts || req.State.Raw.IsNull() {
		warn(diags, r.run.offline().PlanNewCertificate(spec.Certificate).Warnings)
		if adopts {
			spec.Certificate.Existing = engine.ExistingAdopt
		}
		if known.Place && known.Names {
			preview(ctx, r.run, engine.Engine.PreviewWebhook, spec, diags)
		}
		plan.CABundlePEM, plan.Revision = types.StringUnknown(), types.StringUnknown()
		plan.planNew()
		diags.Append(resp.Plan.Set(ctx, plan.withoutRequestKey())...)
		return
	}
	r.planUpdate(ctx, plan, spec, known, req, resp)
}

func (r *webhookResource) planUpdate(
	ctx context.Context, plan webhookModel, spec engine.WebhookSpec, known engine.Known, req resource.ModifyPlanRequest,
	resp *resource.ModifyPlanResponse,
) {
	diags := &resp.Diagnostics
	_, w := r.loadState(ctx, req.State, req.Private, diags)
	if diags.HasError() {
		return
	}
	update, out, err := r.run.offline().PlanWebhook(w, spec, known)
	if r.run.applying.Load() {
		// Terraform plans each change again as it applies it, and has shown these already.
		out.Warnings = nil
	}
	if !tell(diags, "Cannot plan the webhook", out, err) {
		return
	}
	plan = plan.showing(update.Kept, nil)
	plan.planKey()
	if update.NewLeaf {
		plan.planNew()
	}
	if update.NewRevision {
		plan.Revision = types.StringUnknown()
	}
	diags.Append(resp.Plan.Set(ctx, plan.withoutRequestKey())...)
	if update.NewBundle || update.BundleMayMove && !resp.Plan.Raw.Equal(req.State.Raw) {
		diags.Append(resp.Plan.SetAttribute(ctx, path.Root("ca_bundle_pem"), types.StringUnknown())...)
	}
}

func (r *webhookResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	plan, spec, limits := plannedWebhook(ctx, req.Plan, req.Config, &resp.Diagnostics)
	r.create(ctx, plan, spec, limits.create, &resp.State, resp.Private, &resp.Diagnostics)
}

func (r *webhookResource) create(
	ctx context.Context, plan webhookModel, spec engine.WebhookSpec, limit time.Duration, state *tfsdk.State,
	private privateState, diags *diag.Diagnostics,
) {
	e := r.run.writing(true, diags)
	if diags.HasError() {
		return
	}
	w, out, err := e.CreateWebhook(ctx, spec, limit)
	if tell(diags, "Cannot set up TLS for the webhook", out, err) {
		saveApplied(ctx, state, private, plan.showing(w, nil), w, r.loadState, diags)
	}
}

func (r *webhookResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	plan, spec, limits := plannedWebhook(ctx, req.Plan, req.Config, diags)
	if secret, adopts := awaitsAdoption(ctx, req.State, req.Private, diags); adopts {
		spec.Certificate.Existing = engine.ExistingAdopt
		if !failed(diags, "Cannot import the webhook", checkImport(secret, spec.Certificate.Secret)) {
			r.create(ctx, plan, spec, limits.create, &resp.State, resp.Private, diags)
		}
		return
	}
	_, prior := r.loadState(ctx, req.State, req.Private, diags)
	e := r.run.writing(true, diags)
	if diags.HasError() {
		return
	}
	w, out, err := e.UpdateWebhook(ctx, prior, spec, limits.update)
	if tell(diags, "Cannot update the webhook", out, err) {
		saveApplied(ctx, &resp.State, resp.Private, plan.showing(w, nil), w, r.loadState, diags)
	}
}

func (r *webhookResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	diags := &resp.Diagnostics
	if _, unknown := awaitsAdoption(ctx, req.State, req.Private, diags); unknown {
		// With no record, nothing is known to be ours.
		return
	}
	_, w := r.loadState(ctx, req.State, req.Private, diags)
	if e := r.run.online(diags); !diags.HasError() {
		out, err := e.DestroyWebhook(ctx, w)
		tell(diags, "Cannot delete the webhook's Secrets or policy", out, err)
	}
}

func (r *webhookResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	importSecret(ctx, req.ID, "namespace", resp)
}

func (r *webhookResource) MoveState(context.Context) []resource.StateMover {
	return []resource.StateMover{{SourceSchema: new(certificateSchema()), StateMover: r.moveCertificate}}
}

func (r *webhookResource) moveCertificate(
	ctx context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse,
) {
	if req.SourceTypeName != typeName+"_certificate" || req.SourceState == nil {
		return
	}
	diags := &resp.Diagnostics
	// Terraform may move a resource before it configures the provider.
	certificates := certificateResource{base{run: &run{clock: clock.System{}}}}
	from, c := certificates.loadState(ctx, *req.SourceState, req.SourcePrivate, diags)
	if diags.HasError() {
		return
	}
	s, none := resp.TargetState.Schema, types.MapNull(types.StringType)
	workloads, _ := s.GetBlocks()["workload"].Type().(types.ListType)
	limits, _ := s.GetBlocks()["timeouts"].Type().(types.ObjectType)
	issued, _ := s.GetBlocks()["issued"].Type().(types.ObjectType)
	moved := webhookModel{
		servingModel: from.servingModel, CATriggers: none, ReleaseInputs: none,
		PatchBundles: types.BoolValue(false), Restart: types.BoolValue(false), Policy: types.BoolValue(false),
		Workloads: types.ListValueMust(workloads.ElemType, nil), Timeouts: types.ObjectNull(limits.AttrTypes),
		Issued: types.ObjectNull(issued.AttrTypes),
	}
	save(ctx, &resp.TargetState, resp.TargetPrivate, moved, engine.MovedWebhook(c), diags)
}
