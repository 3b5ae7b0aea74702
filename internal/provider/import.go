package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// importNotNeeded answers an import of a resource that has no object of its own.
func (b *base) importNotNeeded(resp *resource.ImportStateResponse) {
	resp.Diagnostics.AddError("No import is needed",
		typeName+"_"+b.name+" owns no object of its own, and its create changes only what is wrong. "+
			"Remove the import, and apply.")
}

// importSecret puts the Secret of an import id in these two attributes.
// With no cert_pem, that state stands for an adoption to come.
func importSecret(ctx context.Context, id, namespaceAttribute string, resp *resource.ImportStateResponse) {
	namespace, name, _ := strings.Cut(id, "/")
	if kube.CheckLabelName(namespace) != nil || kube.CheckName(name) != nil {
		resp.Diagnostics.AddError("Invalid import id", "The id has to be NAMESPACE/SECRET, such as policy/webhook-tls.")
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(namespaceAttribute), namespace)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("secret_name"), name)...)
}

// importedSecret returns the Secret of a state that importSecret made. ok is false for any other state.
func importedSecret(
	ctx context.Context, state tfsdk.State, namespaceAttribute string, diags *diag.Diagnostics,
) (secret kube.Ref, ok bool) {
	if state.Raw.IsNull() {
		return secret, false
	}
	var cert, namespace, name types.String
	if diags.Append(state.GetAttribute(ctx, path.Root("cert_pem"), &cert)...); !cert.IsNull() {
		return secret, false
	}
	diags.Append(state.GetAttribute(ctx, path.Root(namespaceAttribute), &namespace)...)
	diags.Append(state.GetAttribute(ctx, path.Root("secret_name"), &name)...)
	return kube.SecretRef(namespace.ValueString(), name.ValueString()), !name.IsNull()
}

// readImport is Read for such a state.
func (b *base) readImport(ctx context.Context, secret kube.Ref, resp *resource.ReadResponse) {
	diags := &resp.Diagnostics
	if e, _ := b.run.refreshing(diags); !diags.HasError() {
		failed(diags, "Cannot import the Secret", e.CheckImport(ctx, secret))
		diags.Append(resp.State.SetAttribute(ctx, path.Root("pending"), []string{report.ImportPending(secret).Text})...)
	}
}

// checkImport refuses a configuration that is for another Secret than the one that was imported.
func checkImport(imported, configured kube.Ref) error {
	if imported != configured {
		return report.ImportOfAnother(imported).Err()
	}
	return nil
}
