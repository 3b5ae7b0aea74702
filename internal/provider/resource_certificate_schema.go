package provider

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	defaultLeafValidity = "730d"
	defaultDomain       = "cluster.local"
)

type certificateModel struct {
	servingModel
	detailModel
	Hosts types.Set `tfsdk:"hosts"`
}

// servingModel is what a certificate and a webhook have in common.
type servingModel struct {
	issuedModel
	CACertPEM       types.String `tfsdk:"ca_cert_pem"`
	CAKeyPEM        types.String `tfsdk:"ca_private_key_pem"`
	CAKeyWriteOnly  types.String `tfsdk:"ca_private_key_pem_wo"`
	CASecret        types.Object `tfsdk:"ca_secret"`
	Namespace       types.String `tfsdk:"namespace"`
	ServiceName     types.String `tfsdk:"service_name"`
	SecretName      types.String `tfsdk:"secret_name"`
	ClusterDomain   types.String `tfsdk:"cluster_domain"`
	DNSNames        types.Set    `tfsdk:"dns_names"`
	IPAddresses     types.Set    `tfsdk:"ip_addresses"`
	OtherServices   types.Set    `tfsdk:"other_services"`
	ClientAuth      types.Bool   `tfsdk:"client_auth"`
	KeyFormat       types.String `tfsdk:"private_key_format"`
	Bridge          types.Bool   `tfsdk:"bridge"`
	CreateNamespace types.Bool   `tfsdk:"create_namespace"`
	CAOverlap       types.String `tfsdk:"ca_overlap"`
	SecretKeys      types.Object `tfsdk:"secret_keys"`
	Labels          types.Map    `tfsdk:"labels"`
	Annotations     types.Map    `tfsdk:"annotations"`
	ExistingSecret  types.String `tfsdk:"existing_secret"`
	KeepSecret      types.Bool   `tfsdk:"keep_secret_on_destroy"`

	CABundlePEM types.String `tfsdk:"ca_bundle_pem"`
	Revision    types.String `tfsdk:"revision"`
}

var (
	asCA  = meaningOf(pki.ParseCA, func(ca pki.CA) string { return ca.Chain().PEM() })
	asKey = meaning(func(text string) (string, error) {
		key, err := pki.ParseKey(text)
		if err != nil {
			return "", err
		}
		return pki.KeyPEM(key)
	})
	asKeyFormat = meaningOf(pki.ParseKeyFormat, func(format pki.KeyFormat) string { return string(format) })
	asExisting  = meaningOf(parseExisting, func(choice engine.Existing) string { return string(choice) })
)

func (r *certificateResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = certificateSchema()
}

func certificateSchema() schema.Schema {
	keys := map[string]schema.Attribute{"combined": optional("A further data key, for the private key and the " +
		"chain together.")}
	for name, description := range secretKeyDescriptions {
		keys[name] = schema.StringAttribute{Optional: true, MarkdownDescription: description}
	}
	return schema.Schema{
		MarkdownDescription: "Issues a webhook's certificate, and keeps it in a Secret.",
		Attributes: issuedAttributes("certificate", defaultLeafValidity, map[string]schema.Attribute{
			"ca_cert_pem": asCA.of(required("The signing CA as PEM, with its chain if it is an intermediate.")),
			"ca_private_key_pem": asKey.of(schema.StringAttribute{Optional: true, Sensitive: true,
				MarkdownDescription: "The key of `ca_cert_pem`, which is kept in state. The alternatives are " +
					"`ca_private_key_pem_wo` and `ca_secret`."}),
			"ca_private_key_pem_wo": schema.StringAttribute{Optional: true, Sensitive: true, WriteOnly: true,
				MarkdownDescription: "The key of `ca_cert_pem`, never stored in state or a plan. A change of CA " +
					"then has no bridge."},
			"namespace": required("The namespace of the Service and the Secret."),
			"service_name": required("The Service. The certificate is for `SERVICE.NAMESPACE.svc` and, if " +
				"the CA allows, for its short and fully qualified names."),
			"secret_name": required("The Secret to write. After a change the old Secret stays, since pods may " +
				"still mount it."),
			"cluster_domain": meaning(parseDomain).of(defaulted(defaultDomain, "The cluster's DNS domain.")),
			"dns_names":      meaning(pki.ParseDNSName).setOf("Further DNS names, which may be wildcards."),
			"ip_addresses":   meaning(pki.ParseIP).setOf("IPv4 and IPv6 addresses to add to the names."),
			"other_services": meaning(parseService).setOf("Further Services in the namespace that serve " +
				"this certificate. Default: those of an adopted certificate."),
			"client_auth": switchOf("Make it a client certificate too. Default: `false`, unless an " +
				"adopted certificate was one."),
			"private_key_format": asKeyFormat.of(optional("`PKCS8` or `PKCS1`, which means SEC1 for ECDSA. " +
				"Default: `PKCS8`, or an adopted key's format.")),
			"bridge": switchOf("Set it to false for a server that takes only one certificate in " +
				"`tls.crt`. Default: `true`."),
			"create_namespace": switchOf("Create the namespace, with `labels`, if it is missing. It is never deleted. " +
				"Default: `false`."),
			"hosts": schema.SetAttribute{Computed: true, ElementType: types.StringType,
				MarkdownDescription: "The names and addresses of the certificate, and of one that waits to be " +
					"written, without wildcards. Give it to `webhooktls_ca_bundle`."},
			"ca_overlap": asDuration.of(optional(
				"How long a previous CA stays trusted after its certificate was replaced. Default: until that " +
					"certificate expires.")),
			"labels": schema.MapAttribute{Optional: true, ElementType: types.StringType,
				MarkdownDescription: "Labels for the Secret. Others on it are left alone."},
			"annotations": schema.MapAttribute{Optional: true, ElementType: types.StringType,
				MarkdownDescription: "Annotations for the Secret. Others on it are left alone."},
			"existing_secret": asExisting.of(defaulted(string(engine.ExistingAdopt),
				"What to do if the Secret exists: `adopt` keeps a usable certificate, `replace` overwrites it "+
					"at once, and `fail` refuses.")),
			"keep_secret_on_destroy": flag(false,
				"Leave the Secret on destroy. One that existed before this resource is always left."),
			"cert_pem": computed("What `tls.crt` holds: the certificate, then any bridges and " +
				"intermediates."),
			"ca_bundle_pem": computed("What `ca.crt` holds: the CA that verifies the certificate, then " +
				"the other trusted CAs. Give it to `webhooktls_ca_bundle`."),
			"revision": computed("A value that changes when pods must load the certificate again. " +
				"Give it to `webhooktls_restart_trigger`."),
		}),
		Blocks: map[string]schema.Block{"secret_keys": schema.SingleNestedBlock{
			MarkdownDescription: "Other names for the Secret's data keys. With another `cert` or `key`, a new " +
				"Secret is `Opaque`.",
			Attributes: keys,
		}, "ca_secret": objectBlock("A Secret that holds the key of `ca_cert_pem`, under any data key. It is "+
			"read at apply.", "Secret")},
	}
}

// spec leaves the CA's key out, since only signing needs it.
func (m servingModel) spec(in *inputs) (engine.CertificateSpec, engine.Known) {
	trust, leaf, place, names := in.fork(), in.fork(), in.fork(), in.fork()
	issuance := m.issuance(leaf, defaultLeafValidity)
	s := engine.CertificateSpec{
		Request: pki.Request{Names: m.names(names), Algorithm: issuance.algorithm, Lifetime: issuance.lifetime,
			Triggers: issuance.triggers},
		Overlap:     trust.duration(path.Root("ca_overlap"), m.CAOverlap),
		Keys:        place.writtenKeys(m.SecretKeys),
		Labels:      in.stringMap(path.Root("labels"), m.Labels, kube.CheckLabels),
		Annotations: in.stringMap(path.Root("annotations"), m.Annotations, kube.CheckAnnotations),
		KeepSecret:  m.KeepSecret.ValueBool(), CreateNamespace: m.CreateNamespace.ValueBool(),
	}
	s.CASecret, s.KeyInSecret = in.object(path.Root("ca_secret"), m.CASecret, kube.SecretRef, kube.CheckName),
		issuance.keyInSecret
	s.ClientAuth = leaf.boolean(m.ClientAuth)
	if bridge := leaf.boolean(m.Bridge); bridge != nil {
		s.NoBridge = !*bridge
	}
	if s.Format, _ = parse(leaf, path.Root("private_key_format"), m.KeyFormat,
		pki.ParseKeyFormat); s.Format == pki.PKCS1 && s.Algorithm == pki.ED25519 {
		in.refuse(path.Root("private_key_format"), "PKCS1 cannot hold an ED25519 key; use PKCS8, or another key_algorithm")
	}
	s.CA, _ = parsePEM(trust, path.Root("ca_cert_pem"), m.CACertPEM, pki.ParseCA)
	s.Secret = kube.SecretRef(s.Names.Namespace, place.text(path.Root("secret_name"), m.SecretName, kube.CheckName))
	s.Existing, _ = parse(in, path.Root("existing_secret"), m.ExistingSecret, parseExisting)
	return s, engine.Known{
		Names: !names.unknown, Leaf: !leaf.unknown && !names.unknown &&
			!m.CACertPEM.IsUnknown(), Bundle: !trust.unknown, Place: !place.unknown && !m.Namespace.IsUnknown(),
	}
}

func (m servingModel) names(in *inputs) pki.Names {
	names := pki.Names{
		Namespace: in.text(path.Root("namespace"), m.Namespace, kube.CheckLabelName),
		Service:   in.text(path.Root("service_name"), m.ServiceName, kube.CheckLabelName),
	}
	names.ClusterDomain, _ = parse(in, path.Root("cluster_domain"), m.ClusterDomain, parseDomain)
	if count := len(m.DNSNames.Elements()) + len(m.IPAddresses.Elements()) +
		4*len(m.OtherServices.Elements()); count > pki.MaxNames && !in.stored {
		in.refuse(path.Root("dns_names"), fmt.Sprintf("with ip_addresses and other_services it has %d names, over the "+
			"limit of %d; use a wildcard, or several certificates", count, pki.MaxNames))
		return names
	}
	names.Others = parseSet(in, path.Root("other_services"), m.OtherServices, parseService)
	names.DNS = parseEach(in, path.Root("dns_names"), m.DNSNames, pki.ParseDNSName)
	names.IPs = parseEach(in, path.Root("ip_addresses"), m.IPAddresses, pki.ParseIP)
	if in.stored {
		return names
	}
	if size := names.Bytes(); size > pki.MaxNameBytes {
		in.refuse(path.Root("dns_names"), fmt.Sprintf("with ip_addresses and the Services' names it takes %d bytes, over "+
			"the limit of %d, beyond which a chain with bridges outgrows a TLS handshake; use a wildcard, or several "+
			"certificates", size,
			pki.MaxNameBytes))
	}
	return names
}

// signer gives ca the key from whichever argument holds it. A write-only one is in the configuration alone.
func (m servingModel) signer(in *inputs, ca pki.CA) pki.CA {
	at, value := path.Root("ca_private_key_pem"), m.CAKeyPEM
	if !isSet(value) {
		at, value = path.Root("ca_private_key_pem_wo"), m.CAKeyWriteOnly
	}
	keyed, ok := parsePEM(in, at, value, func(text string) (pki.CA, error) {
		key, err := pki.ParseKey(text)
		if key == nil || ca.Cert == nil {
			return ca, err
		}
		keyed, mismatch := ca.WithKey(key)
		return keyed, cmp.Or(err, mismatch)
	})
	if !ok {
		return ca
	}
	return keyed
}

// configuredSigner is signer for a plan, which lacks the write-only key.
func (m servingModel) configuredSigner(in *inputs, config tfsdk.Config, ca pki.CA) pki.CA {
	in.diags.Append(config.GetAttribute(in.ctx, path.Root("ca_private_key_pem_wo"), &m.CAKeyWriteOnly)...)
	return m.signer(in, ca)
}

// stored is what a state holds of the certificate, beside its configuration.
func (m servingModel) stored(record []byte) engine.StoredCertificate {
	return engine.StoredCertificate{
		CertPEM: m.CertPEM.ValueString(), KeyPEM: m.PrivateKeyPEM.ValueString(), BundlePEM: m.CABundlePEM.ValueString(),
		Revision: pki.Revision(m.Revision.ValueString()), Record: record,
	}
}

func (r *certificateResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	config := load[certificateModel](ctx, req.Config, &resp.Diagnostics)
	in := newInputs(ctx, &resp.Diagnostics)
	spec, _ := config.spec(in)
	config.checkSigner(in, spec.CA)
}

// checkSigner wants the CA's key in exactly one way.
func (m servingModel) checkSigner(in *inputs, ca pki.CA) {
	m.signer(in, ca)
	ways := []attr.Value{m.CAKeyPEM, m.CAKeyWriteOnly, m.CASecret}
	given := slices.DeleteFunc(slices.Clone(ways), func(way attr.Value) bool { return !isSet(way) })
	if len(given) > 1 || len(slices.DeleteFunc(ways, attr.Value.IsNull)) == 0 {
		in.refuse(path.Root("ca_private_key_pem"),
			"set exactly one of ca_private_key_pem and ca_private_key_pem_wo, or else a ca_secret block")
	}
}

func parseService(text string) (string, error) { return text, kube.CheckLabelName(text) }

func parseDomain(text string) (string, error) {
	// The longest Service and namespace have to fit in front of it.
	const longest = 253 - len("..svc.") - 2*63
	domain, err := pki.ParseDNSName(text)
	if err == nil && (strings.HasPrefix(domain, "*") || len(domain) > longest) {
		err = fmt.Errorf("%q is not a cluster domain; write one such as %s", text, defaultDomain)
	}
	return domain, err
}

func parseExisting(text string) (engine.Existing, error) {
	choice := engine.Existing(strings.ToLower(text))
	if !slices.Contains([]engine.Existing{engine.ExistingAdopt, engine.ExistingReplace, engine.ExistingFail}, choice) {
		return "", fmt.Errorf("%q is not a choice; use adopt, replace or fail", text)
	}
	return choice, nil
}
