package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const restartTimeout = 10 * time.Minute

type restartModel struct {
	finderModel
	Revision       types.String `tfsdk:"revision"`
	Workloads      types.List   `tfsdk:"workload"`
	Annotation     types.String `tfsdk:"annotation"`
	WaitForRollout types.Bool   `tfsdk:"wait_for_rollout"`
	MaxConcurrent  types.Int32  `tfsdk:"max_concurrent"`
}

type workloadModel struct {
	Kind            types.String `tfsdk:"kind"`
	Namespace       types.String `tfsdk:"namespace"`
	Name            types.String `tfsdk:"name"`
	Selector        types.Map    `tfsdk:"selector"`
	Uses            types.String `tfsdk:"uses"`
	APIVersion      types.String `tfsdk:"api_version"`
	AnnotationsPath types.List   `tfsdk:"annotations_path"`
	Annotation      types.String `tfsdk:"annotation"`
}

// asWorkloadKind takes an operator's kind in any letter case.
var asWorkloadKind = meaning(func(text string) (string, error) {
	if _, kind, err := kube.ParseWorkloadKind("", text); err == nil {
		return kind, nil
	}
	return strings.ToLower(text), nil
})

func (r *restartResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Restarts workloads once when a revision changes, and waits for their rollouts. " +
			"Destroy restarts nothing.",
		Attributes: map[string]schema.Attribute{
			"revision": schema.StringAttribute{Required: true,
				MarkdownDescription: "A certificate's `revision` for servers, or a bundle's for workloads that only trust the CA."},
			"annotation": defaulted(kube.RevisionAnnotation, "The pod template annotation that is set to `revision`."),
			"wait_for_rollout": flag(true, "Wait until the new pods are available and the old ones are gone. "+
				"Otherwise a stuck rollout shows in a later plan."),
			"max_concurrent": schema.Int32Attribute{Optional: true,
				MarkdownDescription: fmt.Sprintf("How many workloads may roll at once. `timeouts` covers all of them, and "+
					"without `wait_for_rollout` none holds another back. Default: `%d`.", engine.DefaultConcurrent)},
			"allow_missing": allowMissingAttribute("workload"),
			"matched":       matchedAttribute(),
			"pending":       pendingAttribute(),
		},
		Blocks: map[string]schema.Block{
			"workload": schema.ListNestedBlock{
				MarkdownDescription: "Workloads to restart. Give `kind` and `name`, or `selector`, `uses` or both. At least " +
					"one block is required.",
				NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
					"namespace": schema.StringAttribute{Required: true, MarkdownDescription: "The namespace to look in."},
					"kind": asWorkloadKind.of(optional("`Deployment`, `StatefulSet` or `DaemonSet`, spelt in any way that " +
						"kubectl takes, or an operator's kind with `api_version`. Default: all of the first three.")),
					"name": optional("The workload's name."),
					"selector": schema.MapAttribute{Optional: true, ElementType: types.StringType,
						MarkdownDescription: "All workloads that have these labels themselves."},
					"uses": stringer(kube.ParseUse).of(optional("`Secret/NAME` or `ConfigMap/NAME`: all " +
						"workloads whose pods use it, in a volume, `env` or `envFrom`.")),
					"api_version": optional("`GROUP/VERSION` of a kind that an operator runs. An Argo `Rollout` is restarted " +
						"through `spec.restartAt`."),
					"annotations_path": schema.ListAttribute{Optional: true, ElementType: types.StringType,
						MarkdownDescription: "Where an operator's kind keeps the annotations for its pods. Default: `[\"spec\", " +
							"\"template\", \"metadata\", \"annotations\"]`."},
					"annotation": optional("The annotation for these workloads, in place of the resource's."),
				}},
			},
			"timeouts": timeoutsBlock(restartTimeout),
		},
	}
}

func (m restartModel) spec(in *inputs) engine.RestartSpec {
	revision, _ := parsePEM(in, path.Root("revision"), m.Revision, func(text string) (string, error) {
		return text, notEmpty(text)
	})
	s := engine.RestartSpec{
		Revision: pki.Revision(revision),
		Wait:     m.WaitForRollout.ValueBool(), AllowMissing: m.AllowMissing.ValueBool(),
		Patience: m.timeouts(in, restartTimeout).update,
	}
	if s.MaxConcurrent = int(m.MaxConcurrent.ValueInt32()); isSet(m.MaxConcurrent) && s.MaxConcurrent < 1 {
		in.refuse(path.Root("max_concurrent"), "no workload could roll; set it to 1 or more, or leave it out")
	}
	annotation := in.text(path.Root("annotation"), m.Annotation, kube.CheckAnnotationKey)
	for at, workload := range blocks[workloadModel](in, path.Root("workload"), m.Workloads) {
		own := in.fork()
		if query := workload.query(own, at, annotation); !own.unknown {
			s.Queries = append(s.Queries, query)
		}
	}
	s.Partial = m.Workloads.IsUnknown() || len(s.Queries) < len(m.Workloads.Elements())
	if !s.Partial && len(s.Queries) == 0 {
		in.refuse(path.Root("workload"), "nothing is chosen to restart; add at least one workload block")
	}
	return s
}

func (m workloadModel) query(in *inputs, at path.Path, annotation string) kube.WorkloadQuery {
	q := kube.WorkloadQuery{
		Namespace:       in.text(at.AtName("namespace"), m.Namespace, kube.CheckLabelName),
		Name:            in.text(at.AtName("name"), m.Name, kube.CheckName),
		Selector:        in.selector(at.AtName("selector"), m.Selector),
		Annotation:      annotation,
		AnnotationsPath: kube.TemplateAnnotations(),
	}
	if !m.Annotation.IsNull() {
		q.Annotation = in.text(at.AtName("annotation"), m.Annotation, kube.CheckAnnotationKey)
	}
	q.Uses, _ = parse(in, at.AtName("uses"), m.Uses, kube.ParseUse)
	version := in.text(at.AtName("api_version"), m.APIVersion, kube.CheckAPIVersion)
	if version != "" || m.APIVersion.IsNull() {
		q.Kind, _ = parse(in, at.AtName("kind"), m.Kind, func(text string) (kind string, err error) {
			q.APIVersion, kind, err = kube.ParseWorkloadKind(version, text)
			return kind, err
		})
	}
	if !m.AnnotationsPath.IsNull() {
		q.AnnotationsPath = parseEach(in, at.AtName("annotations_path"), m.AnnotationsPath,
			func(step string) (string, error) { return step, notEmpty(step) })
	}
	switch {
	case isSet(m.AnnotationsPath) && len(m.AnnotationsPath.Elements()) == 0:
		in.refuse(at.AtName("annotations_path"), "it is empty; list the fields that lead to the annotations, or leave it out")
	case !in.unknown && q.APIVersion == "" && !slices.Equal(q.AnnotationsPath, kube.TemplateAnnotations()):
		in.refuse(at.AtName("annotations_path"), "it is only for an operator's kind; set api_version and kind, or remove it")
	case isSet(m.Name) && slices.ContainsFunc([]attr.Value{m.Selector, m.Uses}, isSet):
		in.refuse(at.AtName("name"), "selector or uses is set too; keep the name, or those")
	case m.Name.IsNull() && m.Selector.IsNull() && m.Uses.IsNull():
		in.refuse(at, "it would match every workload in the namespace; set name, selector or uses")
	case m.Kind.IsNull() && (isSet(m.Name) || isSet(m.APIVersion)):
		in.refuse(at.AtName("kind"), "name and api_version each need it; set it")
	}
	return q
}

func (r *restartResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	load[restartModel](ctx, req.Config, &resp.Diagnostics).spec(newInputs(ctx, &resp.Diagnostics))
}
