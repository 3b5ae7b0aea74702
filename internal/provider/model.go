package provider

import (
	"context"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// A model is a struct of tagged framework values. Get and Set handle it as one object, since for a struct
// they compile a regular expression for each field on each call: a sixth of the provider's time in a plan.
// TestEveryModelFitsItsSchema holds each model, nested ones too, against the framework's own mapping.

// load decodes a configuration, plan or state. One that is null gives null in every field.
func load[Model any, From tfsdk.Config | tfsdk.Plan | tfsdk.State](ctx context.Context, from From, diags *diag.Diagnostics) Model {
	var object types.Object
	if data := tfsdk.State(from); !data.Raw.IsNull() {
		diags.Append(data.Get(ctx, &object)...)
	}
	return modelFrom[Model](object)
}

// store makes a model the content of a plan or state.
func store[Model any, Into tfsdk.Plan | tfsdk.State](ctx context.Context, into *Into, model Model, diags *diag.Diagnostics) {
	data := tfsdk.State(*into)
	kind, _ := data.Schema.Type().(types.ObjectType)
	object, problems := types.ObjectValue(kind.AttrTypes, attributesOf(model))
	if diags.Append(problems...); !problems.HasError() {
		diags.Append(data.Set(ctx, object)...)
		*into = Into(data)
	}
}

func modelFrom[Model any](object types.Object) (model Model) {
	value, attributes := reflect.ValueOf(&model).Elem(), object.Attributes()
	for _, field := range reflect.VisibleFields(value.Type()) {
		if attribute, ok := attributes[field.Tag.Get("tfsdk")]; ok {
			value.FieldByIndex(field.Index).Set(reflect.ValueOf(attribute))
		}
	}
	return model
}

func attributesOf[Model any](model Model) map[string]attr.Value {
	value, attributes := reflect.ValueOf(model), map[string]attr.Value{}
	for _, field := range reflect.VisibleFields(value.Type()) {
		if name := field.Tag.Get("tfsdk"); name != "" {
			attributes[name], _ = reflect.TypeAssert[attr.Value](value.FieldByIndex(field.Index))
		}
	}
	return attributes
}
