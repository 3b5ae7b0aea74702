package provider

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
)

const unlessInstalled = "That is as it should be if this apply installs the webhook; if not, check "

var previewWordings = map[engine.Code]wording{
	engine.SecretPreview: {say: paragraph},
	engine.BundlePreview: {say: paragraph},
	engine.WillRefuse:    {say: saying("The apply will fail: {causes}")},
	engine.MarkMayGo: {say: saying("A webhooktls_certificate has written it before. If this apply destroys that one first, the Secret may be made anew; " +
		"if that one is still in use elsewhere, its applies fail from now on")},
	engine.PodsHaveThePair: {say: saying("Its pods have that pair already, so none is restarted")},
	engine.PodsNeedRestart: {say: saying("{object} may serve an earlier pair, so a restart trigger will restart its workload")},
	engine.NothingMounts: {say: func(f finding) string {
		return "No pod mounts it" + prefixed("; pods there mount ", fill("{names}", f)) + ". " + unlessInstalled + "secret_name"
	}},
	engine.NothingCalls: {say: func(f finding) string {
		return "Nothing calls " + f.Object.String() + prefixed("; what is called is ", fill("{names}", f)) + ". " + unlessInstalled + "service_name"
	}},
	engine.WillPatch: {say: saying("The bundle goes into {names}")},
	engine.WillWait: {say: func(f finding) string {
		return saying("The apply will wait, and fail at its timeout, as long as {causes}")(f) + prefixed(". What is there: ", fill("{names}", f))
	}},
}

// paragraph puts each cause on a line of its own.
func paragraph(f finding) string { return strings.Join(sentences(f.Causes), ".\n") }

// preview gives the warning for the engine's preview, if there is one, and passes its error on.
// The summary names its object, since Terraform shows only one of the warnings that share one.
func preview(diags *diag.Diagnostics) func(finding, error) error {
	return func(f finding, err error) error {
		switch {
		case err != nil || !f.Found():
		case f.Code == engine.SecretPreview:
			diags.AddWarning("What happens to "+f.Object.String(), sentence(f)+".")
		case f.Object.Name != "":
			diags.AddWarning("Who gets the CA bundle for "+f.Object.String(), sentence(f)+".")
		default:
			diags.AddWarning("The CA bundle has no target yet", sentence(f)+".")
		}
		return err
	}
}

func fullyKnown(ctx context.Context, values ...attr.Value) bool {
	return !slices.ContainsFunc(values, func(value attr.Value) bool {
		raw, err := value.ToTerraformValue(ctx)
		return err != nil || !raw.IsFullyKnown()
	})
}
