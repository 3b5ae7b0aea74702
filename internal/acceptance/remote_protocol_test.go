package acceptance

import (
	"maps"
	"slices"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/provider"
)

func protocolServer(t *testing.T) (tfprotov6.ProviderServer, *tfprotov6.GetProviderSchemaResponse) {
	t.Helper()
	server := providerserver.NewProtocol6(provider.New("test", clock.System{})())()
	schemas, err := server.GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return server, schemas
}

// protocolObject has the given attributes, and null for the others.
func protocolObject(t *testing.T, schema *tfprotov6.Schema, given map[string]tftypes.Value) *tfprotov6.DynamicValue {
	t.Helper()
	object, _ := schema.ValueType().(tftypes.Object)
	values := map[string]tftypes.Value{}
	for name, kind := range object.AttributeTypes {
		values[name] = tftypes.NewValue(kind, nil)
	}
	maps.Copy(values, given)
	value, err := tfprotov6.NewDynamicValue(object, tftypes.NewValue(object, values))
	if err != nil {
		t.Fatal(err)
	}
	return &value
}

// Released CLIs refuse -allow-deferral, so this speaks the protocol as one that allows it would.
func TestRemoteUnknownClusterIsDeferredWhereTheCLIAllows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		host              tftypes.Value
		allowed, deferred bool
	}{
		"unknown and allowed":     {tftypes.NewValue(tftypes.String, tftypes.UnknownValue), true, true},
		"unknown and not allowed": {tftypes.NewValue(tftypes.String, tftypes.UnknownValue), false, false},
		"known":                   {tftypes.NewValue(tftypes.String, sharedCluster.Host), true, false},
	} {
		server, schemas := protocolServer(t)
		configured, err := server.ConfigureProvider(t.Context(), &tfprotov6.ConfigureProviderRequest{
			Config:             protocolObject(t, schemas.Provider, map[string]tftypes.Value{"host": c.host}),
			ClientCapabilities: &tfprotov6.ConfigureProviderClientCapabilities{DeferralAllowed: c.allowed},
		})
		if err != nil || len(configured.Diagnostics) > 0 {
			t.Fatalf("%s: configuring: %v, %+v", name, err, configured)
		}
		schema := schemas.ResourceSchemas["webhooktls_ca"]
		none, err := tfprotov6.NewDynamicValue(schema.ValueType(), tftypes.NewValue(schema.ValueType(), nil))
		if err != nil {
			t.Fatal(err)
		}
		config := protocolObject(t, schema, nil)
		plan, err := server.PlanResourceChange(t.Context(), &tfprotov6.PlanResourceChangeRequest{
			TypeName: "webhooktls_ca", PriorState: &none, Config: config, ProposedNewState: config,
			ClientCapabilities: &tfprotov6.PlanResourceChangeClientCapabilities{DeferralAllowed: c.allowed},
		})
		if err != nil || len(plan.Diagnostics) > 0 {
			t.Fatalf("%s: planning: %v, %+v", name, err, plan)
		}
		if got := plan.Deferred != nil; got != c.deferred || got && plan.Deferred.Reason != tfprotov6.DeferredReasonProviderConfigUnknown {
			t.Errorf("%s: deferred is %+v, want %t", name, plan.Deferred, c.deferred)
		}
	}
}

func TestSecrecyCredentialsAreMarkedSensitive(t *testing.T) {
	t.Parallel()
	_, schemas := protocolServer(t)
	block := schemas.Provider.Block
	attributes := slices.Concat(block.Attributes, block.BlockTypes[0].Block.Attributes)
	for _, name := range []string{"token", "password", "client_certificate", "client_key", "proxy_url", "env"} {
		if !slices.ContainsFunc(attributes, func(a *tfprotov6.SchemaAttribute) bool { return a.Name == name && a.Sensitive }) {
			t.Errorf("%s is not sensitive", name)
		}
	}
}
