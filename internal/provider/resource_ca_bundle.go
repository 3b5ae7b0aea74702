package provider

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

var _ fullResource = (*bundleResource)(nil)

type bundleResource struct{ base }

// loadBundle is usable only if it reports no error. A null state gives zero values.
func loadBundle(
	ctx context.Context, from tfsdk.State, private privateState, diags *diag.Diagnostics,
) (bundleModel, engine.Bundle) {
	if from.Raw.IsNull() {
		return bundleModel{}, engine.Bundle{}
	}
	m := load[bundleModel](ctx, from, diags)
	b, err := engine.RestoreBundle(engine.Bundle{
		Spec: m.spec(storedInputs(ctx, diags)), Revision: pki.Revision(m.Revision.ValueString()), Matched: m.matched(),
	}, recordIn(ctx, private, diags))
	failed(diags, "Cannot read the CA bundle's state", err)
	return m, b
}

// showing is the model with every output set.
func (m bundleModel) showing(b engine.Bundle, pending []report.Finding) bundleModel {
	m.found(b.Matched, pending)
	m.Revision = types.StringValue(string(b.Revision))
	return m
}

// after is the planned model with what its apply has found.
func (m bundleModel) after(b engine.Bundle) bundleModel {
	m.applied(b.Matched)
	m.Revision = types.StringValue(string(b.Revision))
	return m
}

func (r *bundleResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	state, b := loadBundle(ctx, req.State, req.Private, diags)
	e, snap := r.run.refreshing(diags)
	if diags.HasError() {
		return
	}
	b, out, err := e.RefreshBundle(ctx, snap, b)
	if tell(diags, "Cannot refresh the CA bundle", out, err) {
		save(ctx, &resp.State, resp.Private, state.showing(b, out.Pending), b, diags)
	}
}

func (r *bundleResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.Plan.Raw.IsNull() {
		return
	}
	diags := &resp.Diagnostics
	state, prior := loadBundle(ctx, req.State, req.Private, diags)
	revision := types.StringUnknown()
	plan := load[bundleModel](ctx, req.Plan, diags)
	spec := plan.spec(newInputs(ctx, diags))
	if prior.KeepsRevision(spec) {
		revision = state.Revision
	}
	if spec.Policy && !prior.Spec.Policy {
		refuseImpossiblePolicy(ctx, r.run, spec, diags)
	}
	if req.State.Raw.IsNull() && plan.canBePreviewed(ctx) {
		preview(ctx, r.run, engine.Engine.PreviewBundle, spec, diags)
	}
	diags.Append(resp.Plan.SetAttribute(ctx, path.Root("revision"), revision)...)
	// hosts is left out: it is unknown in every rotation, and the next refresh shows what it changes.
	sameSearch := plan.Service.Equal(state.Service) && plan.Targets.Equal(state.Targets) &&
		plan.Triggers.Equal(state.Triggers)
	planFinder(ctx, resp, plan.finderModel, state.finderModel, sameSearch)
}

// canBePreviewed reports whether enough is known to look for the targets. A Service can stand in for unknown hosts.
func (m bundleModel) canBePreviewed(ctx context.Context) bool {
	return fullyKnown(ctx, m.Service, m.Targets, m.AllowMissing) && (isSet(m.Service) || fullyKnown(ctx, m.Hosts))
}

func fullyKnown(ctx context.Context, values ...attr.Value) bool {
	return !slices.ContainsFunc(values, func(value attr.Value) bool {
		raw, err := value.ToTerraformValue(ctx)
		return err != nil || !raw.IsFullyKnown()
	})
}

func (r *bundleResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	diags := &resp.Diagnostics
	plan := load[bundleModel](ctx, req.Plan, diags)
	if b, ok := r.apply(ctx, engine.Bundle{}, plan, plan.timeouts(newInputs(ctx, diags), bundleTimeout).create,
		diags); ok {
		saveApplied(ctx, &resp.State, resp.Private, plan.after(b), b, loadBundle, diags)
	}
}

func (r *bundleResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	plan := load[bundleModel](ctx, req.Plan, diags)
	_, prior := loadBundle(ctx, req.State, req.Private, diags)
	if b, ok := r.apply(ctx, prior, plan, plan.timeouts(newInputs(ctx, diags), bundleTimeout).update, diags); ok {
		saveApplied(ctx, &resp.State, resp.Private, plan.after(b), b, loadBundle, diags)
	}
}

func (r *bundleResource) apply(
	ctx context.Context, prior engine.Bundle, plan bundleModel, limit time.Duration, diags *diag.Diagnostics,
) (engine.Bundle, bool) {
	spec, e := plan.spec(newInputs(ctx, diags)), r.run.writing(true, diags)
	if diags.HasError() {
		return prior, false
	}
	b, out, err := e.ApplyBundle(ctx, prior, spec, limit)
	return b, tell(diags, "Cannot write the CA bundle", out, err)
}

func (r *bundleResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	diags := &resp.Diagnostics
	_, b := loadBundle(ctx, req.State, req.Private, diags)
	if e := r.run.onlineIf(b.DestroyNeedsCluster(), diags); !diags.HasError() {
		out, err := e.DestroyBundle(ctx, b)
		tell(diags, "Cannot delete the bundle's ConfigMap, Secret or policy", out, err)
	}
}

func (r *bundleResource) ImportState(
	_ context.Context, _ resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	r.importNotNeeded(resp)
}
