package provider

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// takesAnyText lists the places where a key passes validation. Every other one has to refuse it.
var takesAnyText = []string{
	"webhook.annotations", "webhook.ca_private_key_pem", "webhook.ca_private_key_pem_wo", "webhook.rotation_triggers",
	"webhook.ca_rotation_triggers", "webhook.release_inputs", "webhook.issued.private_key_pem",
	"certificate_request.rotation_triggers",
	"provider.token", "provider.token_file", "provider.username", "provider.password", "provider.proxy_url",
	"provider.client_certificate", "provider.client_key", "provider.cluster_ca_certificate",
	"provider.config_path", "provider.config_paths", "provider.exec.args", "provider.exec.env",
	"ca.rotation_triggers", "ca.annotations",
	"certificate.rotation_triggers", "certificate.annotations", "certificate.ca_private_key_pem", "certificate.ca_private_key_pem_wo",
	"ca_bundle.triggers", "restart_trigger.revision", "ready.triggers",
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// mistakes are values of which no message may hold more than a short start, and none at all of a key.
func mistakes() map[string]string {
	texts := map[string]string{"a long value": strings.Repeat("long-value ", 400), "a long word": strings.Repeat("long-word", 500)}
	for _, algorithm := range []pki.Algorithm{pki.ED25519, pki.ECDSAP256} {
		key := orPanic(pki.KeyPEM(orPanic(pki.NewCA("test", algorithm, time.Hour, time.Now())).Key))
		lines := strings.Split(strings.TrimSpace(key), "\n")
		texts[string(algorithm)+" key"] = key
		texts[string(algorithm)+" key in base64"] = base64.StdEncoding.EncodeToString([]byte(key))
		texts[string(algorithm)+" key's body"] = strings.Join(lines[1:len(lines)-1], "")
	}
	return texts
}

func quotes(message, name, value string) bool {
	window := 16
	if !strings.Contains(name, "key") {
		window = shortStart + len(" \"")
	}
	for at := range min(len(value)-window, 400) {
		if strings.Contains(message, value[at:at+window]) {
			return true
		}
	}
	return false
}

// objectOf is a block with these fields. A required one that is not among them is unknown.
func objectOf(block *tfprotov6.SchemaBlock, given map[string]tftypes.Value) tftypes.Value {
	fields := map[string]tftypes.Value{}
	for _, a := range block.Attributes {
		if fields[a.Name] = tftypes.NewValue(a.ValueType(), nil); a.Required {
			fields[a.Name] = tftypes.NewValue(a.ValueType(), tftypes.UnknownValue)
		}
	}
	for _, b := range block.BlockTypes {
		fields[b.TypeName] = tftypes.NewValue(b.ValueType(), nil)
	}
	maps.Copy(fields, given)
	return tftypes.NewValue(block.ValueType(), fields)
}

// placement is one argument or block, with a text somewhere in it.
type placement struct {
	path, field string
	value       tftypes.Value
}

// placements puts text in each string, element, map key and map value of a block in turn.
func placements(t *testing.T, block *tfprotov6.SchemaBlock, text string) (all []placement) {
	value := tftypes.NewValue(tftypes.String, text)
	for _, a := range block.Attributes {
		switch kind := a.ValueType(); {
		case !a.Required && !a.Optional, kind.Is(tftypes.Bool), kind.Is(tftypes.Number):
		case kind.Is(tftypes.String):
			all = append(all, placement{a.Name, a.Name, value})
		case kind.Equal(tftypes.List{ElementType: tftypes.String}), kind.Equal(tftypes.Set{ElementType: tftypes.String}):
			all = append(all, placement{a.Name, a.Name, tftypes.NewValue(kind, []tftypes.Value{value})})
		case kind.Equal(tftypes.Map{ElementType: tftypes.String}):
			all = append(all, placement{a.Name, a.Name, tftypes.NewValue(kind, map[string]tftypes.Value{"a": value})},
				placement{a.Name + " (key)", a.Name, tftypes.NewValue(kind, map[string]tftypes.Value{text: tftypes.NewValue(tftypes.String, "a")})})
		default:
			t.Fatalf("%s is a %s; teach this test that type", a.Name, kind)
		}
	}
	for _, b := range block.BlockTypes {
		for _, inner := range placements(t, b.Block, text) {
			given := map[string]tftypes.Value{inner.field: inner.value}
			if b.TypeName == "workload" && inner.field == "kind" {
				given["api_version"] = tftypes.NewValue(tftypes.String, "example.com/v1")
			}
			object := objectOf(b.Block, given)
			if b.Nesting != tfprotov6.SchemaNestedBlockNestingModeSingle {
				object = tftypes.NewValue(b.ValueType(), []tftypes.Value{object})
			}
			all = append(all, placement{b.TypeName + "." + inner.path, b.TypeName, object})
		}
	}
	return all
}

func configOf(schema *tfprotov6.Schema, given map[string]tftypes.Value) *tfprotov6.DynamicValue {
	return new(orPanic(tfprotov6.NewDynamicValue(schema.ValueType(), objectOf(schema.Block, given))))
}

func expectDiscretion(t *testing.T, where, name, text string, diags []*tfprotov6.Diagnostic) {
	t.Helper()
	for _, d := range diags {
		if quotes(d.Summary+d.Detail, name, text) {
			t.Errorf("%s: %s is quoted: %.300s", where, name, d.Detail)
		}
		if d.Attribute != nil {
			t.Errorf("%s: %q has a path, so Terraform would quote the source", where, d.Summary)
		}
	}
}

func TestNoArgumentHasAKeyOrALongValueQuoted(t *testing.T) {
	ctx, server := t.Context(), providerserver.NewProtocol6(New("test", clock.System{})())()
	described := orPanic(server.GetProviderSchema(ctx, &tfprotov6.GetProviderSchemaRequest{}))
	walk := func(kind string, schema *tfprotov6.Schema, validate func(*tfprotov6.DynamicValue) []*tfprotov6.Diagnostic) {
		for name, text := range mistakes() {
			for _, p := range placements(t, schema.Block, text) {
				where := strings.TrimPrefix(kind, typeName+"_") + "." + p.path
				diags := validate(configOf(schema, map[string]tftypes.Value{p.field: p.value}))
				expectDiscretion(t, where, name, text, diags)
				argument := strings.TrimSuffix(p.path[strings.LastIndex(p.path, ".")+1:], " (key)")
				refused := slices.ContainsFunc(diags, func(d *tfprotov6.Diagnostic) bool { return strings.HasSuffix(d.Summary, argument) })
				if strings.Contains(name, "key") && !refused && !slices.Contains(takesAnyText, where) {
					t.Errorf("%s takes a %s; read it through inputs, or add it to takesAnyText", where, name)
				}
			}
		}
	}
	walk("provider", described.Provider, func(config *tfprotov6.DynamicValue) []*tfprotov6.Diagnostic {
		return orPanic(server.ValidateProviderConfig(ctx, &tfprotov6.ValidateProviderConfigRequest{Config: config})).Diagnostics
	})
	for kind, schema := range described.ResourceSchemas {
		walk(kind, schema, func(config *tfprotov6.DynamicValue) []*tfprotov6.Diagnostic {
			return orPanic(server.ValidateResourceConfig(ctx, &tfprotov6.ValidateResourceConfigRequest{
				TypeName: kind, Config: config, ClientCapabilities: &tfprotov6.ValidateResourceConfigClientCapabilities{WriteOnlyAttributesAllowed: true},
			})).Diagnostics
		})
	}
	for kind, schema := range described.DataSourceSchemas {
		walk(kind, schema, func(config *tfprotov6.DynamicValue) []*tfprotov6.Diagnostic {
			return orPanic(server.ValidateDataResourceConfig(ctx, &tfprotov6.ValidateDataResourceConfigRequest{TypeName: kind, Config: config})).Diagnostics
		})
	}
}

func TestAFailureToConnectQuotesNoArgument(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "KUBE_") {
			t.Setenv(name, "")
		}
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) }))
	defer api.Close()
	ctx, server := t.Context(), providerserver.NewProtocol6(New("test", clock.System{})())()
	described := orPanic(server.GetProviderSchema(ctx, &tfprotov6.GetProviderSchemaRequest{}))
	const source = typeName + "_health"
	a := tftypes.NewValue(tftypes.String, "a")
	query := configOf(described.DataSourceSchemas[source], map[string]tftypes.Value{"namespace": a, "service_name": a, "secret_name": a})
	for name, text := range mistakes() {
		for _, p := range placements(t, described.Provider.Block, text) {
			given := map[string]tftypes.Value{"host": tftypes.NewValue(tftypes.String, api.URL)}
			given[p.field] = p.value
			config := configOf(described.Provider, given)
			if p.field == "exec" || len(orPanic(server.ValidateProviderConfig(ctx, &tfprotov6.ValidateProviderConfigRequest{Config: config})).Diagnostics) > 0 {
				continue
			}
			orPanic(server.ConfigureProvider(ctx, &tfprotov6.ConfigureProviderRequest{Config: config}))
			diags := orPanic(server.ReadDataSource(ctx, &tfprotov6.ReadDataSourceRequest{TypeName: source, Config: query})).Diagnostics
			if len(diags) == 0 {
				t.Errorf("%s: %s gives no error", p.path, name)
			}
			expectDiscretion(t, p.path, name, text, diags)
		}
	}
}

// shortStart is how much of a value a message may quote.
const shortStart = 40

func TestASentenceHasOnlyTheStartOfARevisionOrSelector(t *testing.T) {
	labels := map[string]string{}
	for n := range 50 {
		labels[fmt.Sprint("label", n)] = "value"
	}
	selector, revision := kube.Selector(labels), "2030-03-01T12:00:00Z/0123456789ab"
	said := report.NoWorkload(kube.WorkloadQuery{Namespace: "a", Selector: selector}).Text
	if !strings.HasSuffix(said, " "+selector[:3*shortStart]+"...") {
		t.Errorf("got %s", said)
	}
	if said := report.Restarting(kube.Ref{}, pki.Revision(revision)).Text; !strings.HasSuffix(said, revision) {
		t.Errorf("a revision of our own is cut: %s", said)
	}
	for name, text := range mistakes() {
		if said := report.Restarting(kube.Ref{}, pki.Revision(text)).Text; quotes(said, name, text) {
			t.Errorf("%s is quoted: %s", name, said)
		}
	}
}
