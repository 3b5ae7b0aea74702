package provider

import (
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
)

// Address is the provider's source address.
const Address = "registry.terraform.io/webhooktls/webhooktls"

// Serve answers Terraform until it hangs up.
// With attach it runs by itself, as under a debugger, and waits for Terraform.
func Serve(ctx context.Context, version string, attach bool) error {
	if !attach && os.Getenv("TF_LOG")+os.Getenv("TF_LOG_PROVIDER") == "" {
		// Nobody reads the log, yet by default the SDK writes every trace line as JSON for Terraform to parse and drop.
		for _, name := range []string{"TF_LOG_SDK", "TF_LOG_SDK_PROTO", "TF_LOG_SDK_FRAMEWORK"} {
			if err := os.Setenv(name, "off"); err != nil {
				return err
			}
		}
	}
	return providerserver.Serve(ctx, New(version, clock.System{}),
		providerserver.ServeOpts{Address: Address, Debug: attach})
}
