package provider

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// finderModel is what the two resources that look for other people's objects have in common.
type finderModel struct {
	AllowMissing types.Bool   `tfsdk:"allow_missing"`
	Timeouts     types.Object `tfsdk:"timeouts"`
	Matched      types.List   `tfsdk:"matched"`
	Pending      types.List   `tfsdk:"pending"`
}

type timeoutsModel struct {
	Create types.String `tfsdk:"create"`
	Update types.String `tfsdk:"update"`
}

type timeouts struct{ create, update time.Duration }

func allowMissingAttribute(what string) schema.BoolAttribute {
	return flag(false, "Succeed if a "+what+" is missing. Otherwise the apply waits for it, and fails at the timeout.")
}

func matchedAttribute() schema.ListAttribute {
	return schema.ListAttribute{Computed: true, ElementType: types.StringType,
		MarkdownDescription: "The objects that were found, as `Kind/name` or `Kind/namespace/name`."}
}

func timeoutsBlock(fallback time.Duration) schema.SingleNestedBlock {
	limit := func(what string) schema.StringAttribute {
		return asDuration.of(optional(fmt.Sprintf("For %s. Default: `%.0fm`.", what, fallback.Minutes())))
	}
	return schema.SingleNestedBlock{
		MarkdownDescription: "How long an apply may wait and retry.",
		Attributes: map[string]schema.Attribute{"create": limit("the first apply"),
			"update": limit("later applies")},
	}
}

func (m finderModel) timeouts(in *inputs, fallback time.Duration) timeouts {
	given, _ := block[timeoutsModel](in, m.Timeouts)
	read := func(name string, value types.String) time.Duration {
		d, _ := parse(in, path.Root("timeouts").AtName(name), orDefault(value, fallback.String()), parseTimeout)
		return d
	}
	return timeouts{read("create", given.Create), read("update", given.Update)}
}

// selector refuses an empty one, which would match everything.
func (in *inputs) selector(at path.Path, value types.Map) string {
	own := in.fork()
	labels := own.stringMap(at, value, kube.CheckLabels)
	if in.unknown = in.unknown || own.unknown; isSet(value) && !own.unknown && len(labels) == 0 {
		in.refuse(at, "it is empty, and would match everything; give at least one label")
	}
	return kube.Selector(labels)
}

// planFinder plans pending as empty. matched stays as the refresh found it, unless the apply may look for
// something else or wait for what is missing: an unknown list reads as if every element were removed.
func planFinder(ctx context.Context, resp *resource.ModifyPlanResponse, plan, prior finderModel, sameSearch bool) {
	matched := types.ListUnknown(types.StringType)
	if sameSearch && isSet(prior.Matched) && len(prior.Pending.Elements()) == 0 &&
		plan.AllowMissing.Equal(prior.AllowMissing) {
		matched = prior.Matched
	}
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("pending"), stringList(nil))...)
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("matched"), matched)...)
}

// applied sets the outputs after an apply. Terraform holds us to a matched that the plan showed.
func (m *finderModel) applied(matched []kube.Ref) {
	if m.Pending = stringList(nil); m.Matched.IsUnknown() {
		m.found(matched, nil)
	}
}

func (m finderModel) matched() (refs []kube.Ref) {
	for _, name := range stringsOf(m.Matched) {
		refs = append(refs, kube.ParseRef(name.ValueString()))
	}
	return refs
}

// found sets the outputs.
func (m *finderModel) found(matched []kube.Ref, pending []report.Finding) {
	names := make([]string, len(matched))
	for i, ref := range matched {
		names[i] = ref.String()
	}
	slices.Sort(names)
	m.Matched, m.Pending = stringList(names), stringList(report.Texts(pending))
}
