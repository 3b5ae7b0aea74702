package provider

import (
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// givenModel is the issued block.
type givenModel struct {
	CertPEM types.String `tfsdk:"cert_pem"`
	CAPEM   types.String `tfsdk:"ca_pem"`
	KeyPEM  types.String `tfsdk:"private_key_pem"`
}

func issuedBlock() schema.SingleNestedBlock {
	asCerts := meaningOf(pki.ParseIssuers, pki.Certs.PEM)
	// The framework would demand required attributes even without the block.
	return schema.SingleNestedBlock{
		MarkdownDescription: "A certificate that your own issuer has signed, in place of one that " +
			"this resource signs. It is checked before any write, and goes into service in the same apply.",
		Attributes: map[string]schema.Attribute{
			"cert_pem": asCerts.of(optional("The certificate and any chain, as PEM in any order. " +
				"Its intermediates are served, and a root is not. Required in this block.")),
			"ca_pem": asCerts.of(optional("The CA that callers are to trust, as PEM. Of several, the highest issuer " +
				"of the certificate goes into `caBundle`, and those below it are served. Required in this block.")),
			"private_key_pem": asKey.of(schema.StringAttribute{Optional: true, Sensitive: true,
				MarkdownDescription: "The key of a pair that was made elsewhere. It is kept in state. Default: " +
					"the key of the `webhooktls_certificate_request` for this Secret, which stays out of state."}),
		},
	}
}

// certificateSpec is the configuration of the webhook's certificate, whoever signs it.
func (m webhookModel) certificateSpec(in *inputs) (engine.CertificateSpec, engine.Known) {
	if m.Issued.IsNull() {
		return m.servingModel.spec(in)
	}
	// The issuer decides the lifetime, so renew_before is not held against validity.
	serving := m.servingModel
	serving.RenewBefore = types.StringNull()
	s, known := serving.spec(in)
	own, at := in.fork(), path.Root("issued")
	s.Lifetime.RenewBefore = own.duration(path.Root("renew_before"), m.RenewBefore)
	given, isKnown := block[givenModel](own, m.Issued)
	if isKnown && (given.CertPEM.IsNull() || given.CAPEM.IsNull()) {
		in.refuse(at, "it needs both cert_pem and ca_pem; set the missing one")
	}
	chain, _ := parsePEM(own, at.AtName("cert_pem"), given.CertPEM, pki.ParseIssuedChain)
	cas, _ := parsePEM(own, at.AtName("ca_pem"), given.CAPEM, pki.ParseIssuers)
	s.Given, s.KeyInSecret = &pki.Issued{}, m.usesRequest()
	if len(chain) > 0 && len(cas) > 0 {
		*s.Given = pki.NewIssued(chain, cas)
	}
	s.Given.KeyPEM, _ = parsePEM(own, at.AtName("private_key_pem"), given.KeyPEM, pki.ParseServingKey)
	s.CA = pki.CA{Cert: s.Given.CA}
	isKnown = !own.unknown && s.Given.Known()
	known.Leaf, known.Bundle = known.Leaf && isKnown, known.Bundle && isKnown
	return s, known
}

// usesRequest reports whether the key is certainly a request's.
func (m webhookModel) usesRequest() bool {
	return isSet(m.Issued) && m.Issued.Attributes()["private_key_pem"].IsNull()
}

// withoutRequestKey keeps a request's key out of plan and state.
func (m webhookModel) withoutRequestKey() webhookModel {
	if m.usesRequest() {
		m.PrivateKeyPEM = types.StringNull()
	}
	return m
}

// checkIssued refuses, beside issued, the arguments that only count when we sign. m is a configuration.
func (m webhookModel) checkIssued(in *inputs) {
	if !isSet(m.Issued) {
		return
	}
	const signs, requests = "remove it", "set it on the webhooktls_certificate_request"
	type argument struct {
		value  attr.Value
		remedy string
	}
	arguments := map[string]argument{
		"ca_cert_pem":           {m.CACertPEM, "give the CA as ca_pem in that block"},
		"ca_private_key_pem":    {m.CAKeyPEM, signs},
		"ca_private_key_pem_wo": {m.CAKeyWriteOnly, signs},
		"ca_secret":             {m.CASecret, signs},
		"ca_rotation_triggers":  {m.CATriggers, signs},
		"bridge":                {m.Bridge, signs},
		"private_key_format":    {m.KeyFormat, signs},
		"cluster_domain":        {m.ClusterDomain, "ask for that name in the request's dns_names"},
		"validity":              {m.Validity, "ask the issuer for that lifetime"},
		"client_auth":           {m.ClientAuth, "ask the issuer for that usage"},
		"key_algorithm":         {m.KeyAlgorithm, requests},
		"rotation_triggers":     {m.RotationTriggers, requests},
	}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		given := arguments[name]
		if isSet(given.value) {
			in.refuse(path.Root(name), "it counts only when this resource signs, and issued is set; "+given.remedy)
		}
	}
	switch key := m.Issued.Attributes()["private_key_pem"]; {
	case key.IsNull() && isSet(m.KeyStorage) && !m.keyStaysOut():
		in.refuse(path.Root("key_storage"), "a request's key never enters state; remove it")
	case isSet(key) && m.keyStaysOut():
		in.refuse(path.Root("key_storage"), "private_key_pem in issued is kept in state; remove one of them, and use "+
			"a webhooktls_certificate_request to keep the key out")
	}
}
