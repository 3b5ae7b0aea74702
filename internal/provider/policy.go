package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// refuseImpossiblePolicy fails the plan of a bundle whose new policy cannot be written.
// The bundle's own apply would find that out only after the certificate has written its Secret.
func refuseImpossiblePolicy(ctx context.Context, r *run, spec engine.BundleSpec, diags *diag.Diagnostics) {
	var obstacles []report.Finding
	look := func(e engine.Engine, ctx context.Context, _ observe.Snapshot, spec engine.BundleSpec) (
		_ []report.Finding, err error,
	) {
		obstacles, err = e.PreviewPolicy(ctx, spec)
		return nil, err
	}
	preview(ctx, r, look, spec, diags)
	for _, obstacle := range obstacles {
		failed(diags, "Cannot plan the CA bundle", obstacle.Err())
	}
}
