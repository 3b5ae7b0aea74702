package provider

import (
	"context"
	"go/ast"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
)

// model is a struct that objects are decoded into.
type model struct {
	reflect.Type
	// roundTrip decodes an object and encodes it again, in the framework's way and in ours.
	roundTrip func(context.Context, types.Object) diag.Diagnostics
}

func modelOf[Model any]() model {
	return model{reflect.TypeFor[Model](), func(ctx context.Context, object types.Object) diag.Diagnostics {
		var decoded Model
		if diags := object.As(ctx, &decoded, basetypes.ObjectAsOptions{}); diags.HasError() {
			return diags
		}
		ours := modelFrom[Model](object)
		encoded, diags := types.ObjectValue(object.AttributeTypes(ctx), attributesOf(ours))
		if !reflect.DeepEqual(ours, decoded) || !encoded.Equal(object) {
			diags.AddError("The mappings differ", encoded.String())
		}
		return diags
	}}
}

// models has the model of each schema, and of each block in one.
var models = map[string]model{
	"provider":                 modelOf[providerModel](),
	"provider.exec":            modelOf[execModel](),
	"ca":                       modelOf[caModel](),
	"certificate":              modelOf[certificateModel](),
	"certificate.secret_keys":  modelOf[writtenKeysModel](),
	"ca_bundle":                modelOf[bundleModel](),
	"ca_bundle.service":        modelOf[objectModel](),
	"certificate.ca_secret":    modelOf[objectModel](),
	"ca_bundle.target":         modelOf[targetModel](),
	"ca_bundle.timeouts":       modelOf[timeoutsModel](),
	"restart_trigger":          modelOf[restartModel](),
	"restart_trigger.workload": modelOf[workloadModel](),
	"restart_trigger.timeouts": modelOf[timeoutsModel](),
	"ready":                    modelOf[readyModel](),
	"ready.timeouts":           modelOf[timeoutsModel](),
	"webhooks":                 modelOf[webhooksModel](),
	"health":                   modelOf[healthModel](),
	"health.secret_keys":       modelOf[secretKeysModel](),
}

// objectTypes finds every object in the provider's schemas, by path.
func objectTypes(ctx context.Context) map[string]types.ObjectType {
	found := map[string]types.ObjectType{}
	var walk func(at string, kind attr.Type)
	walk = func(at string, kind attr.Type) {
		switch kind := kind.(type) {
		case types.ObjectType:
			found[strings.TrimPrefix(at, "_")] = kind
			for name, inner := range kind.AttrTypes {
				walk(at+"."+name, inner)
			}
		case attr.TypeWithElementType:
			walk(at, kind.ElementType())
		}
	}
	p := New("test", engine.SystemClock{})()
	var own provider.SchemaResponse
	p.Schema(ctx, provider.SchemaRequest{}, &own)
	walk("provider", own.Schema.Type())
	for _, create := range p.Resources(ctx) {
		var name resource.MetadataResponse
		var described resource.SchemaResponse
		create().Metadata(ctx, resource.MetadataRequest{}, &name)
		create().Schema(ctx, resource.SchemaRequest{}, &described)
		walk(name.TypeName, described.Schema.Type())
	}
	for _, create := range p.DataSources(ctx) {
		var name datasource.MetadataResponse
		var described datasource.SchemaResponse
		create().Metadata(ctx, datasource.MetadataRequest{}, &name)
		create().Schema(ctx, datasource.SchemaRequest{}, &described)
		walk(name.TypeName, described.Schema.Type())
	}
	return found
}

// unknownFields is an object of which nothing else is known. Only the framework's own types can hold its fields.
func unknownFields(t *testing.T, kind types.ObjectType) types.Object {
	t.Helper()
	fields := map[string]attr.Value{}
	for name, inner := range kind.AttrTypes {
		value, err := inner.ValueFromTerraform(t.Context(), tftypes.NewValue(inner.TerraformType(t.Context()), tftypes.UnknownValue))
		if err != nil {
			t.Fatal(err)
		}
		fields[name] = value
	}
	return types.ObjectValueMust(kind.AttrTypes, fields)
}

func TestEveryModelFitsItsSchema(t *testing.T) {
	checked := map[string]bool{}
	for at, kind := range objectTypes(t.Context()) {
		if strings.HasPrefix(at, "webhooks.") {
			// These are results alone, and never unknown.
			continue
		}
		m, ok := models[at]
		if !ok {
			t.Errorf("%s has no model; add it to models", at)
			continue
		}
		if diags := m.roundTrip(t.Context(), unknownFields(t, kind)); diags.HasError() {
			t.Errorf("%s does not fit %s: %v", m.Name(), at, diags)
		}
		checked[m.Name()] = true
		for _, field := range reflect.VisibleFields(m.Type) {
			checked[field.Name] = checked[field.Name] || field.Anonymous
		}
	}
	for _, spec := range declarations(t, ".") {
		if declared, ok := spec.(*ast.TypeSpec); ok && strings.HasSuffix(declared.Name.Name, "Model") && !checked[declared.Name.Name] {
			t.Errorf("%s is the model of no schema; add it to models", declared.Name)
		}
	}
}
