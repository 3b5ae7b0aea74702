package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
)

var _ fullResource = (*restartResource)(nil)

type restartResource struct{ base }

// loadTrigger is usable only if it reports no error. A null state gives zero values.
func loadTrigger(
	ctx context.Context, from tfsdk.State, private privateState, diags *diag.Diagnostics,
) (restartModel, engine.Trigger) {
	m := load[restartModel](ctx, from, diags)
	t, err := engine.RestoreTrigger(engine.Trigger{Spec: m.spec(storedInputs(ctx, diags)), Matched: m.matched()},
		recordIn(ctx, private, diags))
	failed(diags, "Cannot read the restart trigger's state", err)
	return m, t
}

func (r *restartResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	state, t := loadTrigger(ctx, req.State, req.Private, diags)
	e, snap := r.run.refreshing(diags)
	if diags.HasError() {
		return
	}
	t, out, err := e.RefreshTrigger(ctx, snap, t)
	if tell(diags, "Cannot refresh the restart trigger", out, err) {
		state.found(t.Matched, out.Pending)
		save(ctx, &resp.State, resp.Private, state, t, diags)
	}
}

func (r *restartResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.Plan.Raw.IsNull() {
		return
	}
	diags := &resp.Diagnostics
	plan := load[restartModel](ctx, req.Plan, diags)
	state, prior := loadTrigger(ctx, req.State, req.Private, diags)
	sameSearch, spec := plan.Workloads.Equal(state.Workloads), plan.spec(newInputs(ctx, diags))
	planFinder(ctx, resp, plan.finderModel, state.finderModel, sameSearch)
	if req.State.Raw.IsNull() && r.run.applying.Load() {
		// The plan that is being applied has named the workloads, which is more than the queries can.
		return
	}
	previewed := req.State.Raw.IsNull() && len(spec.Queries) > 0 &&
		preview(ctx, r.run, engine.Engine.PreviewTrigger, spec, diags)
	if !previewed {
		warn(diags, engine.PlanTrigger(prior, spec, !sameSearch))
	}
}

func (r *restartResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	diags := &resp.Diagnostics
	plan := load[restartModel](ctx, req.Plan, diags)
	if t, ok := r.apply(ctx, nil, plan, plan.timeouts(newInputs(ctx, diags), restartTimeout).create, diags); ok {
		plan.applied(t.Matched)
		saveApplied(ctx, &resp.State, resp.Private, plan, t, loadTrigger, diags)
	}
}

// Update keeps the prior state if it fails, so that the next plan still has the work.
func (r *restartResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	plan := load[restartModel](ctx, req.Plan, diags)
	_, prior := loadTrigger(ctx, req.State, req.Private, diags)
	if t, ok := r.apply(ctx, &prior, plan, plan.timeouts(newInputs(ctx, diags), restartTimeout).update, diags); ok {
		plan.applied(t.Matched)
		saveApplied(ctx, &resp.State, resp.Private, plan, t, loadTrigger, diags)
	}
}

func (r *restartResource) apply(
	ctx context.Context, prior *engine.Trigger, plan restartModel, limit time.Duration, diags *diag.Diagnostics,
) (engine.Trigger, bool) {
	spec, e := plan.spec(newInputs(ctx, diags)), r.run.writing(true, diags)
	if diags.HasError() {
		return engine.Trigger{}, false
	}
	t, out, err := e.ApplyTrigger(ctx, prior, spec, limit)
	return t, tell(diags, "Cannot find the workloads", out, err)
}

// Delete leaves the annotation: removing it would roll the pods.
func (r *restartResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func (r *restartResource) ImportState(
	_ context.Context, _ resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	r.importNotNeeded(resp)
}
