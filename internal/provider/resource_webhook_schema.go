package provider

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
)

type webhookModel struct {
	servingModel
	CATriggers    types.Map    `tfsdk:"ca_rotation_triggers"`
	PatchBundles  types.Bool   `tfsdk:"patch_bundles"`
	Restart       types.Bool   `tfsdk:"restart"`
	Policy        types.Bool   `tfsdk:"admission_policy"`
	HelmRelease   types.String `tfsdk:"helm_release_name"`
	ReleaseInputs types.Map    `tfsdk:"release_inputs"`
	Workloads     types.List   `tfsdk:"workload"`
	Timeouts      types.Object `tfsdk:"timeouts"`
	Issued        types.Object `tfsdk:"issued"`
}

type namedWorkloadModel struct {
	APIVersion types.String `tfsdk:"api_version"`
	Kind       types.String `tfsdk:"kind"`
	Name       types.String `tfsdk:"name"`
}

func (r *webhookResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	s := certificateSchema()
	s.MarkdownDescription = "Runs TLS for one webhook. It issues the certificate, keeps it in a Secret, puts " +
		"the CA into every `caBundle` that calls the Service, and restarts the workloads when the certificate " +
		"changes."
	for _, name := range []string{"hosts", "fingerprint", "not_before"} {
		delete(s.Attributes, name)
	}
	maps.Copy(s.Attributes, map[string]schema.Attribute{
		"ca_cert_pem": asCA.of(optional(
			"A CA of your own to sign with, as PEM, with its chain if it is an intermediate. Default: the resource makes " +
				"and renews a CA.")),
		"ca_rotation_triggers": stringMapOf("Any change in this map replaces the resource's own CA, and so the certificate."),
		"ca_overlap": asDuration.of(optional("How long a previous CA stays trusted after its certificate was replaced. " +
			"With `0s` it leaves in the same apply, as soon as no pod needs it: use that for a leaked key. " +
			"Default: until that certificate expires.")),
		"key_storage": meaning(parseKeyStorage).of(optional("Where private keys live: `state`, or `secret` to keep them " +
			"out of state. The resource's own CA then lives in the Secret `SECRET_NAME-ca`. A change keeps the keys. " +
			"Default: `state`.")),
		"keep_secret_on_destroy": flag(false, "Leave the Secrets on destroy, even if nothing uses them."),
		"patch_bundles":          flag(true, "Write `caBundle`. Turn it off if the webhook's operator does that itself."),
		"restart": flag(true, "Restart workloads for a new certificate. Turn it off if the server "+
			"reloads it."),
		"admission_policy":  flag(false, policyDescription),
		"helm_release_name": optional("Mark the Secret as part of this Helm release, for a chart that renders it."),
		"release_inputs": stringMapOf("What goes into the Helm release, such as its version and values. " +
			"A change makes this apply watch `caBundle` during that upgrade."),
		"ca_bundle_pem": computed("The CAs that callers must trust, for a chart that takes `caBundle` as a value. " +
			"It includes a CA from a live `caBundle` for as long as a running pod needs it."),
		"revision": computed("A value that changes when pods must load the certificate again. With `restart = " +
			"false`, give it to the chart as a pod annotation."),
	})
	s.Blocks["issued"] = issuedBlock()
	s.Blocks["timeouts"] = timeoutsBlock(restartTimeout)
	s.Blocks["workload"] = schema.ListNestedBlock{
		MarkdownDescription: "A further workload to restart, such as one that reads the Secret through the API. " +
			"Those that mount the Secret are found without this.",
		NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
			"kind": asWorkloadKind.of(required("`Deployment`, `StatefulSet`, `DaemonSet`, or an operator's kind with " +
				"`api_version`.")),
			"name":        required("The workload's name, in `namespace`."),
			"api_version": optional("`GROUP/VERSION` of a kind that an operator runs, such as an Argo `Rollout`."),
		}},
	}
	resp.Schema = s
}

// spec leaves the key of a given CA out, since only signing needs it.
func (m webhookModel) spec(in *inputs) (engine.WebhookSpec, engine.Known) {
	certificate, known := m.certificateSpec(in)
	triggers := in.fork()
	s := engine.WebhookSpec{
		Certificate: certificate, OwnCA: m.CACertPEM.IsNull() && m.Issued.IsNull(),
		CATriggers:  triggers.stringMap(path.Root("ca_rotation_triggers"), m.CATriggers, nil),
		HelmRelease: in.text(path.Root("helm_release_name"), m.HelmRelease, kube.CheckName),
		// What is not known yet counts as set, so that the plan allows for it.
		PatchBundles: !m.PatchBundles.Equal(types.BoolValue(false)), Restart: !m.Restart.Equal(types.BoolValue(false)),
		Policy: m.Policy.ValueBool(), Patience: m.timeouts(in).update,
	}
	known.CA = !triggers.unknown
	in.stringMap(path.Root("release_inputs"), m.ReleaseInputs, nil)
	for at, named := range blocks[namedWorkloadModel](in, path.Root("workload"), m.Workloads) {
		own := in.fork()
		workload := workloadModel{APIVersion: named.APIVersion, Kind: named.Kind, Name: named.Name}
		query := workload.query(own, at, kube.RevisionAnnotation)
		query.Namespace = certificate.Secret.Namespace
		if !own.unknown {
			s.Workloads = append(s.Workloads, query)
		}
	}
	return s, known
}

func (m webhookModel) timeouts(in *inputs) timeouts {
	return finderModel{Timeouts: m.Timeouts}.timeouts(in, restartTimeout)
}

func (r *webhookResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	m, in := load[webhookModel](ctx, req.Config, &resp.Diagnostics), newInputs(ctx, &resp.Diagnostics)
	spec, _ := m.spec(in)
	m.checkIssued(in)
	if isSet(m.CACertPEM) && !isSet(m.Issued) {
		m.checkSigner(in, spec.Certificate.CA)
	}
	if isSet(m.CACertPEM) && isSet(m.CATriggers) {
		in.refuse(path.Root("ca_rotation_triggers"),
			"it rotates the resource's own CA, and ca_cert_pem gives another; remove one of them")
	}
	if spec.OwnCA && (isSet(m.CAKeyPEM) || isSet(m.CAKeyWriteOnly) || isSet(m.CASecret)) {
		in.refuse(path.Root("ca_cert_pem"), "a CA's key is given, but not its certificate; set ca_cert_pem, or remove "+
			"the key to get a new CA")
	}
	if spec.Policy && !spec.PatchBundles {
		in.refuse(path.Root("admission_policy"), "it writes caBundle, and patch_bundles is false; change one of them")
	}
	name := spec.Certificate.Secret.Name
	if spec.OwnCA && m.keyStaysOut() && name != "" && kube.CheckName(name+"-ca") != nil {
		in.refuse(path.Root("secret_name"), "the CA's Secret has this name with -ca added, which is too long; shorten it")
	}
}
