package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

var (
	_ datasource.DataSourceWithConfigure      = (*webhooksSource)(nil)
	_ datasource.DataSourceWithValidateConfig = (*webhooksSource)(nil)
)

type webhooksSource struct{ run *run }

type webhooksModel struct {
	Namespace    types.String `tfsdk:"namespace"`
	MinRemaining types.String `tfsdk:"min_remaining"`
	Webhooks     types.Map    `tfsdk:"webhooks"`
	URLCallers   types.List   `tfsdk:"url_callers"`
}

// The values below are only ever encoded. A nil slice or pointer becomes null.

type webhookValue struct {
	Namespace   string           `tfsdk:"namespace"`
	ServiceName string           `tfsdk:"service_name"`
	Callers     []callerValue    `tfsdk:"callers"`
	FailsClosed bool             `tfsdk:"fails_closed"`
	CANotAfter  *string          `tfsdk:"ca_not_after"`
	NotAfter    *string          `tfsdk:"not_after"`
	NotBefore   *string          `tfsdk:"not_before"`
	Issuer      *string          `tfsdk:"issuer"`
	SecretName  *string          `tfsdk:"secret_name"`
	SecretKeys  *secretKeysValue `tfsdk:"secret_keys"`
	Workloads   []workloadValue  `tfsdk:"workloads"`
	ManagedBy   *string          `tfsdk:"managed_by"`
	Problems    []string         `tfsdk:"problems"`
}

type callerValue struct {
	Kind    string  `tfsdk:"kind"`
	Name    string  `tfsdk:"name"`
	Webhook *string `tfsdk:"webhook"`
}

type secretKeysValue struct {
	Cert string `tfsdk:"cert"`
	Key  string `tfsdk:"key"`
	CA   string `tfsdk:"ca"`
}

type workloadValue struct {
	Kind string `tfsdk:"kind"`
	Name string `tfsdk:"name"`
}

type urlCallerValue struct {
	callerValue
	URL         string   `tfsdk:"url"`
	FailsClosed bool     `tfsdk:"fails_closed"`
	CANotAfter  *string  `tfsdk:"ca_not_after"`
	Problems    []string `tfsdk:"problems"`
}

func (d *webhooksSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_webhooks"
}

func (d *webhooksSource) Configure(
	_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse,
) {
	if configured, ok := req.ProviderData.(*run); ok {
		d.run = configured
	}
}

func (m webhooksModel) spec(in *inputs) inspect.InventorySpec {
	s := inspect.InventorySpec{Namespace: in.text(path.Root("namespace"), m.Namespace, kube.CheckLabelName)}
	s.MinRemaining, _ = parse(in, path.Root("min_remaining"), orDefault(m.MinRemaining, defaultMinRemaining),
		pki.ParseDuration)
	return s
}

func (d *webhooksSource) ValidateConfig(
	ctx context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse,
) {
	load[webhooksModel](ctx, req.Config, &resp.Diagnostics).spec(newInputs(ctx, &resp.Diagnostics))
}

func (d *webhooksSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	diags := &resp.Diagnostics
	m := load[webhooksModel](ctx, req.Config, diags)
	spec := m.spec(newInputs(ctx, diags))
	e, snap := d.run.querying(diags)
	if diags.HasError() {
		return
	}
	inventory := inspect.Inventory{Warnings: []report.Finding{report.InventoryDeferred()}}
	var err error
	if snap != nil {
		inventory, err = inspect.TakeInventory(ctx, e.Observer(snap), spec)
	}
	if !tell(diags, "Cannot list the webhooks", report.Report{Warnings: inventory.Warnings}, err) {
		return
	}
	diags.Append(resp.State.Set(ctx, m)...)
	if snap != nil && len(inventory.Unlisted) == 0 {
		storeInventory(ctx, &resp.State, inventory, diags)
	}
}

func storeInventory(ctx context.Context, state *tfsdk.State, inventory inspect.Inventory, diags *diag.Diagnostics) {
	webhooks := map[string]webhookValue{}
	for _, w := range inventory.Webhooks {
		webhooks[w.Service.Namespace+"/"+w.Service.Name] = encodeWebhook(w)
	}
	byURL := make([]urlCallerValue, len(inventory.URLCallers))
	for i, c := range inventory.URLCallers {
		byURL[i] = urlCallerValue{encodeCaller(c.Caller), c.URL, c.FailsClosed, timeOrNull(c.Bundle.LastEnd()),
			report.Texts(c.Problems)}
	}
	diags.Append(state.SetAttribute(ctx, path.Root("webhooks"), webhooks)...)
	diags.Append(state.SetAttribute(ctx, path.Root("url_callers"), byURL)...)
}

func encodeWebhook(w inspect.Webhook) webhookValue {
	value := webhookValue{
		Namespace: w.Service.Namespace, ServiceName: w.Service.Name,
		Callers: encodeEach(w.SeenCallers(), encodeCaller), FailsClosed: w.FailsClosed, CANotAfter: timeOrNull(w.CAEnd),
		SecretName: textOrNull(w.Secret.Ref.Name), ManagedBy: textOrNull(string(w.Manager)),
		Workloads: encodeEach(w.Workloads, func(ref kube.Ref) workloadValue { return workloadValue{ref.Kind, ref.Name} }),
		Problems:  encodeEach(w.Problems, report.Finding.String),
	}
	if w.Leaf != nil {
		value.NotBefore, value.NotAfter = timeOrNull(w.Leaf.NotBefore), timeOrNull(w.Leaf.NotAfter)
		value.Issuer = textOrNull(report.Redact(w.Leaf.Issuer.String()))
	}
	if w.Keys.Cert != "" {
		value.SecretKeys = &secretKeysValue{w.Keys.Cert, w.Keys.Key, w.Keys.CA}
	}
	return value
}

func encodeCaller(c webhook.Caller) callerValue {
	return callerValue{c.Object.Kind, c.Object.Name, textOrNull(c.Entry)}
}

// encodeEach keeps nil and empty apart.
func encodeEach[From, To any](items []From, encode func(From) To) []To {
	if items == nil {
		return nil
	}
	values := make([]To, len(items))
	for i, item := range items {
		values[i] = encode(item)
	}
	return values
}

func textOrNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func timeOrNull(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(pki.Timestamp(t))
}
