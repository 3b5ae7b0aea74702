package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
)

// fullResource is every interface that each of our resources has to implement.
type fullResource interface {
	resource.ResourceWithConfigure
	resource.ResourceWithValidateConfig
	resource.ResourceWithModifyPlan
	resource.ResourceWithImportState
}

// base is what every resource has.
type base struct {
	name string
	run  *run
}

func (b *base) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + b.name
}

func (b *base) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	if configured, ok := req.ProviderData.(*run); ok {
		b.run = configured
	}
}

// load decodes a configuration, plan or state. One that is null gives null in every field.
func load[Model any, From tfsdk.Config | tfsdk.Plan | tfsdk.State](
	ctx context.Context, from From, diags *diag.Diagnostics,
) Model {
	var model Model
	if data := tfsdk.State(from); !data.Raw.IsNull() {
		diags.Append(data.Get(ctx, &model)...)
	}
	return model
}

const recordKey = "record"

// privateState is the framework's, whose type is not exported.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// recordIn returns the engine's record, as it is stored.
func recordIn(ctx context.Context, private privateState, diags *diag.Diagnostics) []byte {
	stored, problems := private.GetKey(ctx, recordKey)
	diags.Append(problems...)
	return stored
}

// instance is one of the engine's resources.
type instance interface{ Stored() ([]byte, error) }

// save stores a model as the new state, and the instance's record beside it.
func save[Model any](
	ctx context.Context, state *tfsdk.State, private privateState, model Model, of instance, diags *diag.Diagnostics,
) {
	record, err := of.Stored()
	if !failed(diags, "Cannot store private state", err) {
		diags.Append(state.Set(ctx, model)...)
		diags.Append(private.SetKey(ctx, recordKey, record)...)
	}
}

// heldRecord is a private state in memory.
type heldRecord struct{ value []byte }

func (h *heldRecord) GetKey(context.Context, string) ([]byte, diag.Diagnostics) { return h.value, nil }

func (h *heldRecord) SetKey(_ context.Context, _ string, value []byte) diag.Diagnostics {
	h.value = value
	return nil
}

// opener reads a resource's state.
type opener[Model any, Instance instance] func(
	context.Context, tfsdk.State, privateState, *diag.Diagnostics,
) (Model, Instance)

// saveApplied is save for the result of an apply. It first opens the new state as the next plan
// will, and keeps the prior state if that fails: the next apply can repair a cluster, but not a state.
func saveApplied[Model any, Instance instance](
	ctx context.Context, state *tfsdk.State, private privateState, model Model, of Instance, open opener[Model, Instance],
	diags *diag.Diagnostics,
) {
	trial, record := *state, &heldRecord{}
	var problems diag.Diagnostics
	save(ctx, &trial, record, model, of, &problems)
	open(ctx, trial, record, &problems)
	if problems.HasError() || !trial.Raw.IsFullyKnown() {
		diags.AddError("Cannot store the result",
			"The apply gave a state that could not be read again, so the earlier state "+
				"is kept. This is a bug in the provider; please report it. Then apply again.")
		return
	}
	*state = trial
	diags.Append(private.SetKey(ctx, recordKey, record.value)...)
}
