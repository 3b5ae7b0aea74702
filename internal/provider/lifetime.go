package provider

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// issuedModel is what a CA and a certificate have in common.
type issuedModel struct {
	KeyAlgorithm     types.String `tfsdk:"key_algorithm"`
	Validity         types.String `tfsdk:"validity"`
	RenewBefore      types.String `tfsdk:"renew_before"`
	RotationTriggers types.Map    `tfsdk:"rotation_triggers"`
	KeyStorage       types.String `tfsdk:"key_storage"`

	CertPEM       types.String `tfsdk:"cert_pem"`
	PrivateKeyPEM types.String `tfsdk:"private_key_pem"`
	NotAfter      types.String `tfsdk:"not_after"`
	RenewAt       types.String `tfsdk:"renew_at"`
	Pending       types.List   `tfsdk:"pending"`
}

// detailModel holds the outputs that a CA and a certificate have, and a webhook does not.
type detailModel struct {
	Fingerprint types.String `tfsdk:"fingerprint"`
	NotBefore   types.String `tfsdk:"not_before"`
}

var unknownDetails = detailModel{types.StringUnknown(), types.StringUnknown()}

func detailsOf(pair pki.Pair) detailModel {
	return detailModel{types.StringValue(pair.Fingerprint()), types.StringValue(pki.Timestamp(pair.Chain[0].NotBefore))}
}

var asAlgorithm = meaningOf(pki.ParseAlgorithm, func(a pki.Algorithm) string { return string(a) })

// issuedAttributes adds the shared attributes to own. what is "CA" or "certificate".
func issuedAttributes(what, validity string, own map[string]schema.Attribute) map[string]schema.Attribute {
	maps.Copy(own, map[string]schema.Attribute{
		"key_algorithm": asAlgorithm.of(defaulted(string(pki.ECDSAP256),
			"`ECDSA-P256`, `ECDSA-P384`, `RSA-2048`, `RSA-3072`, `RSA-4096` or `ED25519`. A change makes a new "+what+".")),
		"validity": asDuration.of(defaulted(validity,
			"How long the "+what+" lasts, such as `90d` or `1y`. A change makes a new "+what+".")),
		"renew_before": asDuration.of(optional(
			"How long before its end an apply renews the " + what + ". Default: a third of its lifetime.")),
		"rotation_triggers": schema.MapAttribute{Optional: true, ElementType: types.StringType,
			MarkdownDescription: "Any change in this map makes a new " + what + "."},
		"key_storage": meaning(parseKeyStorage).of(optional(
			"Where the " + what + "'s private key lives: `state`, or `secret` to keep it out of state. Default: `state`.")),
		"private_key_pem": schema.StringAttribute{Computed: true, Sensitive: true,
			MarkdownDescription: "The " + what + "'s private key, as PEM. Null if `key_storage` is `secret`."},
		"fingerprint": computed("The SHA-256 of the " + what + "'s DER, in hex."),
		"not_before": computed("The start of validity, in RFC 3339. It is set back an hour from issuance, for " +
			"slow clocks."),
		"not_after": computed("The end of validity, in RFC 3339."),
		"renew_at":  computed("The time from which a plan renews the " + what + ", in RFC 3339."),
		"pending":   pendingAttribute(),
	})
	return own
}

// issuance is how keys are made, and when.
type issuance struct {
	algorithm   pki.Algorithm
	lifetime    pki.Lifetime
	triggers    map[string]string
	keyInSecret bool
}

// issuance takes the default validity because validation sees a configuration without its defaults.
func (m issuedModel) issuance(in *inputs, defaultValidity string) issuance {
	validity := orDefault(m.Validity, defaultValidity)
	i := issuance{triggers: in.stringMap(path.Root("rotation_triggers"), m.RotationTriggers, nil)}
	i.algorithm, _ = parse(in, path.Root("key_algorithm"), m.KeyAlgorithm, pki.ParseAlgorithm)
	i.lifetime.Validity, _ = parse(in, path.Root("validity"), validity, parseTimeout)
	storage, _ := parse(in, path.Root("key_storage"), m.KeyStorage, parseKeyStorage)
	i.keyInSecret = storage == storageSecret
	i.lifetime.RenewBefore = in.duration(path.Root("renew_before"), m.RenewBefore)
	if lead := i.lifetime.RenewBefore; lead != nil && i.lifetime.Validity > 0 && *lead >= i.lifetime.Validity {
		in.refuse(path.Root("renew_before"), fmt.Sprintf(
			"%s must be less than validity, %s, or every apply would renew; shorten renew_before or lengthen validity",
			m.RenewBefore, validity))
	}
	return i
}

const storageState, storageSecret = "state", "secret"

func parseKeyStorage(text string) (string, error) {
	if storage := strings.ToLower(text); storage == storageState || storage == storageSecret {
		return storage, nil
	}
	return "", errors.New("it is not a choice; use state or secret")
}

func (m issuedModel) keyStaysOut() bool {
	return strings.EqualFold(m.KeyStorage.ValueString(), storageSecret)
}

func orDefault(value types.String, fallback string) types.String {
	if value.IsNull() {
		return types.StringValue(fallback)
	}
	return value
}

// describe sets the outputs to this pair.
func (m *issuedModel) describe(pair pki.Pair, renewAt time.Time, pending []report.Finding) {
	m.CertPEM, m.PrivateKeyPEM = types.StringValue(pair.CertPEM), types.StringValue(pair.KeyPEM)
	if m.keyStaysOut() || pair.KeyPEM == "" {
		m.PrivateKeyPEM = types.StringNull()
	}
	m.NotAfter = types.StringValue(pki.Timestamp(pair.Chain[0].NotAfter))
	m.RenewAt = types.StringValue(pki.Timestamp(renewAt))
	m.Pending = stringList(report.Texts(pending))
}

// planKey marks the key unknown if the apply is to bring it back from the Secret.
func (m *issuedModel) planKey() {
	if !m.keyStaysOut() && m.PrivateKeyPEM.IsNull() {
		m.PrivateKeyPEM = types.StringUnknown()
	}
}

// planNew marks the outputs unknown. The framework does not when only pending differs.
func (m *issuedModel) planNew() {
	for _, output := range []*types.String{&m.CertPEM, &m.PrivateKeyPEM, &m.NotAfter, &m.RenewAt} {
		*output = types.StringUnknown()
	}
	if m.keyStaysOut() {
		m.PrivateKeyPEM = types.StringNull()
	}
	m.Pending = stringList(nil)
}
