package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

// objectModel is a block that names one object in a namespace.
type objectModel struct {
	Namespace types.String `tfsdk:"namespace"`
	Name      types.String `tfsdk:"name"`
}

func objectBlock(description, kind string) schema.SingleNestedBlock {
	// The framework would demand required attributes even without the block.
	return schema.SingleNestedBlock{MarkdownDescription: description, Attributes: map[string]schema.Attribute{
		"namespace": optional("The " + kind + "'s namespace. Required in this block."),
		"name":      optional("The " + kind + "'s name. Required in this block."),
	}}
}

// object reads such a block. Without it the result has no name.
func (in *inputs) object(
	at path.Path, value types.Object, ref func(namespace, name string) kube.Ref, checkName func(string) error,
) kube.Ref {
	m, ok := block[objectModel](in, value)
	if !ok {
		return kube.Ref{}
	}
	if m.Namespace.IsNull() || m.Name.IsNull() {
		in.refuse(at, "it needs both namespace and name; set the missing one")
	}
	return ref(in.text(at.AtName("namespace"), m.Namespace, kube.CheckLabelName),
		in.text(at.AtName("name"), m.Name, checkName))
}
