package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// readyTimeout allows for a kubelet's longest pause between tries to mount a Secret, an image pull and a slow start.
const readyTimeout = 10 * time.Minute

var (
	_ resource.ResourceWithConfigure      = (*readyResource)(nil)
	_ resource.ResourceWithValidateConfig = (*readyResource)(nil)
	_ resource.ResourceWithImportState    = (*readyResource)(nil)
)

type readyResource struct{ base }

type readyModel struct {
	Namespace      types.String `tfsdk:"namespace"`
	ServiceName    types.String `tfsdk:"service_name"`
	DryRunManifest types.String `tfsdk:"dry_run_manifest"`
	Triggers       types.Map    `tfsdk:"triggers"`
	Timeouts       types.Object `tfsdk:"timeouts"`
}

func (r *readyResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Waits until a webhook works, so that the resources which it must admit can depend on that. " +
			"It changes nothing in the cluster.",
		Attributes: map[string]schema.Attribute{
			"namespace":    required("The namespace of the Service."),
			"service_name": required("The Service that the API server calls."),
			"dry_run_manifest": schema.StringAttribute{Optional: true, Sensitive: true,
				MarkdownDescription: "One object of any kind, as YAML or JSON, that the webhook sees and allows. The wait ends " +
					"only when the API server admits it in a dry run. Without a namespace of its own it gets `namespace`. Plans " +
					"hide it, since it may be a Secret."},
			"triggers": schema.MapAttribute{Optional: true, ElementType: types.StringType,
				MarkdownDescription: "Any change in this map makes the apply wait again. Give it a release's revision, or the " +
					"certificate's."},
		},
		Blocks: map[string]schema.Block{"timeouts": timeoutsBlock(readyTimeout)},
	}
}

func (m readyModel) spec(in *inputs) (inspect.Gate, timeouts) {
	namespace := in.text(path.Root("namespace"), m.Namespace, kube.CheckLabelName)
	s := inspect.Gate{Service: kube.ServiceRef(namespace,
		in.text(path.Root("service_name"), m.ServiceName, kube.CheckLabelName))}
	s.Manifest, _ = parsePEM(in, path.Root("dry_run_manifest"), m.DryRunManifest, kube.ParseManifest)
	in.fork().stringMap(path.Root("triggers"), m.Triggers, nil)
	return s, finderModel{Timeouts: m.Timeouts}.timeouts(in, readyTimeout)
}

func (r *readyResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	load[readyModel](ctx, req.Config, &resp.Diagnostics).spec(newInputs(ctx, &resp.Diagnostics))
}

func (r *readyResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	diags := &resp.Diagnostics
	spec, limits := load[readyModel](ctx, req.Plan, diags).spec(newInputs(ctx, diags))
	if r.await(ctx, spec, limits.create, diags) {
		resp.State.Raw = req.Plan.Raw
	}
}

// Update keeps the prior state if it fails, so that the next apply waits again.
func (r *readyResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	diags := &resp.Diagnostics
	spec, limits := load[readyModel](ctx, req.Plan, diags).spec(newInputs(ctx, diags))
	if r.await(ctx, spec, limits.update, diags) {
		resp.State.Raw = req.Plan.Raw
	}
}

func (r *readyResource) await(
	ctx context.Context, gate inspect.Gate, limit time.Duration, diags *diag.Diagnostics,
) bool {
	e := r.run.writing(true, diags)
	if diags.HasError() {
		return false
	}
	gate.Clock, gate.Observer, gate.Progress, gate.DryRun = e.Clock, e.Look, e.Progress, r.run.client.DryRun
	warnings, err := gate.Await(ctx, limit)
	for _, failure := range e.Watcher.Failures() {
		warnings = append(warnings, failure.Finding())
	}
	return tell(diags, "Cannot wait for the webhook", report.Report{Warnings: warnings}, err)
}

// Read forgets the wait once its Service is gone, so that the next apply waits again.
// The triggers cannot show that: a release that is installed anew has revision 1 again.
func (r *readyResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	gate, _ := load[readyModel](ctx, req.State, diags).spec(storedInputs(ctx, diags))
	_, snap := r.run.refreshing(diags)
	if snap == nil {
		return
	}
	service, err := snap.Service(ctx, gate.Service)
	_, refused := kube.MissingPermission(err)
	if !refused && !failed(diags, "Cannot read the Service", err) && service == nil {
		resp.State.RemoveResource(ctx)
	}
}

func (r *readyResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func (r *readyResource) ImportState(
	_ context.Context, _ resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	r.importNotNeeded(resp)
}
