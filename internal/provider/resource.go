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
func save[Model any](ctx context.Context, state *tfsdk.State, private privateState, model Model, of instance, diags *diag.Diagnostics) {
	record, err := of.Stored()
	if !failed(diags, "Cannot store private state", err) {
		store(ctx, state, model, diags)
		diags.Append(private.SetKey(ctx, recordKey, record)...)
	}
}
