package provider

import (
	"context"
	"fmt"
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
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

const bundleTimeout = 5 * time.Minute

const policyDescription = "Keep a MutatingAdmissionPolicy, with which the API server fills in an empty " +
	"`caBundle`, also between applies. The cluster must serve that kind."

type bundleModel struct {
	finderModel
	CABundlePEM  types.String `tfsdk:"ca_bundle_pem"`
	Service      types.Object `tfsdk:"service"`
	Hosts        types.Set    `tfsdk:"hosts"`
	KeepWatching types.Bool   `tfsdk:"keep_watching"`
	Policy       types.Bool   `tfsdk:"admission_policy"`
	Targets      types.List   `tfsdk:"target"`
	Exclusive    types.Bool   `tfsdk:"exclusive"`
	Triggers     types.Map    `tfsdk:"triggers"`
	Revision     types.String `tfsdk:"revision"`
}

type targetModel struct {
	Kind      types.String `tfsdk:"kind"`
	Name      types.String `tfsdk:"name"`
	Selector  types.Map    `tfsdk:"selector"`
	Webhooks  types.Set    `tfsdk:"webhooks"`
	Pin       types.String `tfsdk:"pin"`
	Namespace types.String `tfsdk:"namespace"`
	Key       types.String `tfsdk:"key"`
	Labels    types.Map    `tfsdk:"labels"`
}

var (
	asBundle     = meaningOf(pki.ParseCerts, pki.Certs.PEM)
	asHolderKind = stringer(kube.ParseHolderKind)
	asPin        = stringer(func(text string) (kube.Pin, error) { return kube.ParsePin(text, nil) })
)

func (r *bundleResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Keeps a CA bundle in objects that something else owns: webhook configurations, CRD " +
			"conversion webhooks, APIServices, ConfigMaps and Secrets. It changes nothing else in them, and destroy leaves " +
			"every `caBundle` in place.",
		Attributes: map[string]schema.Attribute{
			"ca_bundle_pem": asBundle.of(required(
				"The CAs to trust, as PEM: usually a certificate's `ca_bundle_pem`. Order is kept and duplicates are dropped.")),
			"hosts": meaning(parseHost).setOf("Also patch every caller whose Service or URL has one " +
				"of these hosts. Usually a certificate's `hosts`."),
			"keep_watching": switchOf("After a create or update, go on patching targets that appear or lose " +
				"the bundle, until Terraform stops the provider. Default: `false`."),
			"admission_policy": switchOf(policyDescription + " It needs a `service` block. Default: `false`."),
			"allow_missing":    allowMissingAttribute("target"),
			"exclusive": flag(false, "Always write exactly this bundle, even if pods still need another "+
				"CA."),
			"triggers": schema.MapAttribute{Optional: true, ElementType: types.StringType,
				MarkdownDescription: "A change in this map checks the targets again in this apply, such as after a Helm upgrade."},
			"matched": matchedAttribute(),
			"pending": pendingAttribute(),
			"revision": computed("A value that changes with the CAs. Give it to a `webhooktls_restart_trigger` " +
				"for workloads that only trust the CA."),
		},
		Blocks: map[string]schema.Block{
			"service": objectBlock("Patch only the callers of this Service. They are found in every kind, "+
				"unless `target` blocks name some.", "Service"),
			"target": schema.ListNestedBlock{
				MarkdownDescription: "Objects to patch. Give `name` or `selector`; with `service` or `hosts`, `kind` " +
					"alone is enough.",
				NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
					"kind": asHolderKind.of(required(
						"`ValidatingWebhookConfiguration`, `MutatingWebhookConfiguration`, `CustomResourceDefinition`, `APIService`, " +
							"`ConfigMap` or `Secret`, spelt in any way that kubectl takes.")),
					"name": optional("The object's name. A named ConfigMap or Secret is created if it is missing."),
					"selector": schema.MapAttribute{Optional: true, ElementType: types.StringType,
						MarkdownDescription: "All objects of the kind that have these labels."},
					"webhooks": schema.SetAttribute{Optional: true, ElementType: types.StringType,
						MarkdownDescription: "Only the entries with these names, in a webhook configuration."},
					"pin": asPin.of(optional("A JSON object with fields of a webhook entry, which are " +
						"held at these values.")),
					"namespace": optional("The namespace, for a ConfigMap or Secret."),
					"key":       optional("The data key, for a ConfigMap or Secret. Default: `ca.crt`."),
					"labels":    stringMapOf("Labels for a named ConfigMap or Secret, if this resource creates it."),
				}},
			},
			"timeouts": timeoutsBlock(bundleTimeout),
		},
	}
}

func (m bundleModel) spec(in *inputs) engine.BundleSpec {
	s := engine.BundleSpec{AllowMissing: m.AllowMissing.ValueBool(), Exclusive: m.Exclusive.ValueBool(),
		KeepWatching: m.KeepWatching.ValueBool()}
	s.Hosts = parseSet(in, path.Root("hosts"), m.Hosts, parseHost)
	limited := !m.Service.IsNull() || !m.Hosts.IsNull()
	s.Certs, _ = parsePEM(in, path.Root("ca_bundle_pem"), m.CABundlePEM, pki.ParseCerts)
	s.Service = in.object(path.Root("service"), m.Service, kube.ServiceRef, kube.CheckLabelName)
	for at, target := range blocks[targetModel](in, path.Root("target"), m.Targets) {
		s.Targets = append(s.Targets, target.target(in, at, limited))
	}
	s.Policy = m.Policy.ValueBool()
	if s.Policy && m.Service.IsNull() {
		in.refuse(path.Root("admission_policy"), "a policy is for the callers of one Service; add a service block")
	}
	if !limited && !m.Targets.IsUnknown() && len(m.Targets.Elements()) == 0 {
		in.refuse(path.Root("target"), "nothing is chosen to patch; add a service block, hosts, or at least one target block")
	}
	return s
}

func (m targetModel) target(in *inputs, at path.Path, limited bool) engine.Target {
	t := engine.Target{
		Name:      in.text(at.AtName("name"), m.Name, kube.CheckHolderName),
		Selector:  in.selector(at.AtName("selector"), m.Selector),
		Namespace: in.text(at.AtName("namespace"), m.Namespace, kube.CheckLabelName),
		Key:       in.text(at.AtName("key"), orDefault(m.Key, webhook.DefaultKeys.CA), kube.CheckDataKey),
		Labels:    in.stringMap(at.AtName("labels"), m.Labels, kube.CheckLabels),
		Webhooks: parseEach(in, at.AtName("webhooks"), m.Webhooks, func(name string) (string, error) {
			return name, kube.CheckName(name)
		}),
	}
	t.Kind, _ = parse(in, at.AtName("kind"), m.Kind, kube.ParseHolderKind)
	t.Pin, _ = parsePEM(in, at.AtName("pin"), m.Pin, func(text string) (kube.Pin, error) {
		return kube.ParsePin(text, t.Kind)
	})
	if isSet(m.Name) && isSet(m.Selector) {
		in.refuse(at.AtName("selector"), "name is set too; keep one of them")
	}
	if isSet(m.Webhooks) && len(m.Webhooks.Elements()) == 0 {
		in.refuse(at.AtName("webhooks"), "it is empty; name at least one entry, or leave it out to patch them all")
	}
	if t.Kind == nil {
		return t
	}
	only := func(allowed bool, kinds, name string, value attr.Value) {
		if !allowed && isSet(value) {
			in.refuse(at.AtName(name), "it is only for "+kinds+", not for a "+t.Kind.String()+"; remove it")
		}
	}
	only(t.Kind.IsWebhook(), "webhook configurations", "webhooks", m.Webhooks)
	only(t.Kind.IsWebhook(), "webhook configurations", "pin", m.Pin)
	only(t.Kind.IsStore(), "ConfigMaps and Secrets", "namespace", m.Namespace)
	only(t.Kind.IsStore(), "ConfigMaps and Secrets", "key", m.Key)
	only(t.Kind.IsStore(), "ConfigMaps and Secrets", "labels", m.Labels)
	if isSet(m.Labels) && isSet(m.Selector) {
		in.refuse(at.AtName("labels"), "they are for an object that this resource creates, and selector creates none; "+
			"set name, or remove them")
	}
	if t.Kind.IsStore() && t.Name != "" {
		in.text(at.AtName("name"), m.Name, kube.CheckName)
	}
	if t.Kind.IsStore() && m.Namespace.IsNull() {
		in.refuse(at.AtName("namespace"), "a "+t.Kind.String()+" needs one; set it")
	}
	if m.Name.IsNull() && m.Selector.IsNull() && (!limited || t.Kind.IsStore()) {
		in.refuse(at, "it would match every "+t.Kind.String()+"; set name or selector or, except for a ConfigMap or "+
			"Secret, add a service block or hosts")
	}
	return t
}

// parseHost reads an exact name or an address.
func parseHost(text string) (string, error) {
	if address, err := pki.ParseIP(text); err == nil {
		return address, nil
	}
	name, err := pki.ParseDNSName(text)
	if err == nil && strings.HasPrefix(name, "*") {
		err = fmt.Errorf("%q is a wildcard; give each caller's exact host", text)
	}
	return name, err
}

func (r *bundleResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	config, in := load[bundleModel](ctx, req.Config, &resp.Diagnostics), newInputs(ctx, &resp.Diagnostics)
	config.spec(in)
	config.timeouts(in, bundleTimeout)
	in.stringMap(path.Root("triggers"), config.Triggers, nil)
}
