package provider

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func (d *webhooksSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	type attributes = map[string]schema.Attribute
	text := func(description string) schema.Attribute {
		return schema.StringAttribute{Computed: true, MarkdownDescription: description}
	}
	boolean := func(description string) schema.Attribute {
		return schema.BoolAttribute{Computed: true, MarkdownDescription: description}
	}
	texts := func(description string) schema.Attribute {
		return schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: description}
	}
	objects := func(description string, each attributes) schema.Attribute {
		return schema.ListNestedAttribute{Computed: true, MarkdownDescription: description,
			NestedObject: schema.NestedAttributeObject{Attributes: each}}
	}
	caller := attributes{
		"kind": text("`ValidatingWebhookConfiguration`, `MutatingWebhookConfiguration`, `CustomResourceDefinition` or " +
			"`APIService`."),
		"name":    text("The object's name."),
		"webhook": text("The entry's name in a webhook configuration. Null for the other kinds."),
	}
	urlCaller := attributes{
		"url":          text("What it calls. The provider never does."),
		"fails_closed": boolean("False if its `failurePolicy` is `Ignore`."),
		"ca_not_after": text("The end of the last CA in its `caBundle`, in RFC 3339. Null if it has none, and so trusts " +
			"the API server's own roots."),
		"problems": texts("A sentence if `ca_not_after` is past, or within `min_remaining`."),
	}
	maps.Copy(urlCaller, caller)
	webhook := attributes{
		"namespace":    text("The namespace of the Service, the Secret and the workloads."),
		"service_name": text("The Service."),
		"callers":      objects("What calls the Service.", caller),
		"fails_closed": boolean("True if a request fails when the webhook does: a caller has `failurePolicy: Fail`, or " +
			"is a CRD or an APIService."),
		"ca_not_after": text("The first time at which a caller is left with no CA for the webhook, in RFC 3339. Null if " +
			"no caller has a CA."),
		"not_after": text("The end of the certificate that the pods serve, in RFC 3339: the earliest, if they differ. " +
			"For a pod that gives no answer, the Secret's counts."),
		"not_before":  text("The start of the certificate that `not_after` is about, in RFC 3339."),
		"issuer":      text("That certificate's issuer, as a distinguished name such as `CN=Example CA,O=Example`."),
		"secret_name": text("The Secret that the pods mount and that holds their certificate. Null if there is none."),
		"secret_keys": schema.SingleNestedAttribute{Computed: true,
			MarkdownDescription: "That Secret's data keys. Null unless the certificate and the private key each " +
				"have their own.",
			Attributes: attributes{
				"cert": text("The data key of the certificate."),
				"key":  text("The data key of the private key."),
				"ca":   text("The data key of the CA that verifies it, or else `ca.crt`."),
			}},
		"workloads": objects("The workloads that run the pods or use the Secret.", attributes{
			"kind": text("`Deployment`, `StatefulSet` or `DaemonSet`."),
			"name": text("The workload's name."),
		}),
		"managed_by": text("Who writes the certificate: `webhooktls`, `cert-manager`, `openshift`, `helm`, " +
			"`self` (the server or its operator) or `unknown`."),
		"problems": texts("A sentence for each fault that fails calls, or will within `min_remaining`. Null if none was " +
			"found, but no certificate could be seen either. The wording may change."),
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lists a cluster's webhooks, each with its Secret, who manages it, when it expires and what " +
			"is wrong with it. It writes nothing, and no private key enters state.",
		Attributes: attributes{
			"namespace": schema.StringAttribute{Optional: true, MarkdownDescription: "List only the Services of this " +
				"namespace, and no callers by URL. Default: the whole cluster."},
			"min_remaining": schema.StringAttribute{Optional: true, MarkdownDescription: "A certificate, or a caller's " +
				"trust in it, that ends within this time is a problem. Default: `" + defaultMinRemaining + "`."},
			"webhooks": schema.MapNestedAttribute{Computed: true,
				NestedObject:        schema.NestedAttributeObject{Attributes: webhook},
				MarkdownDescription: "Each Service that something calls, under the key `NAMESPACE/SERVICE`."},
			"url_callers": objects("The callers that name a URL in place of a Service.", urlCaller),
		},
	}
}
