package provider

import (
	"context"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
)

func TestAnApplyStoresNoStateThatCannotBeOpened(t *testing.T) {
	type model struct {
		Value types.String `tfsdk:"value"`
	}
	open := func(ctx context.Context, state tfsdk.State, _ privateState, diags *diag.Diagnostics) (model, engine.Trigger) {
		m := load[model](ctx, state, diags)
		if m.Value.ValueString() == "damaged" {
			diags.AddError("State is damaged", "")
		}
		return m, engine.Trigger{}
	}
	for name, c := range map[string]struct {
		result types.String
		stored string
	}{
		"a good one":            {types.StringValue("new"), "new"},
		"a damaged one":         {types.StringValue("damaged"), "prior"},
		"one with unknown text": {types.StringUnknown(), "prior"},
	} {
		ctx, record := t.Context(), &heldRecord{}
		state := tfsdk.State{Schema: schema.Schema{Attributes: map[string]schema.Attribute{"value": computed("")}}}
		diags := state.Set(ctx, model{types.StringValue("prior")})

		saveApplied(ctx, &state, record, model{c.result}, engine.Trigger{}, open, &diags)

		kept := c.stored == "prior"
		got := load[model](ctx, state, &diags).Value.ValueString()
		if got != c.stored || diags.HasError() != kept || strings.Contains(string(record.value), "version") == kept {
			t.Errorf("%s: the state has %q and the record %s, with %v", name, got, record.value, diags)
		}
	}
}
