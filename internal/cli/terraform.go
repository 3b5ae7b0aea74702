package cli

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

const (
	// commentWidth is where a comment's line ends, unless one word is longer.
	commentWidth = 100

	preamble = "Each block adopts the certificate that is in service, and renews it when that is due. " +
		"Put them in a workspace whose webhooktls provider points at this cluster, and read the plan. " +
		`State will hold private keys, unless you add key_storage = "secret".`
	chartNote = "A chart renders this Secret. Apply this block first, and then turn the chart's own certificate off. " +
		"The annotation keeps Helm from deleting the Secret at that point."
)

// asTerraform writes HCL as terraform fmt would.
func asTerraform(o inspect.Overview) string {
	var parts []string
	if len(o.Rows) == 0 {
		parts = append(parts, comment(noWebhooks(o)))
	}
	for _, gap := range o.Gaps {
		parts = append(parts, comment("Not checked: "+gap.Text+"."))
	}
	if len(o.Takeovers) > 0 {
		parts = append(parts, comment(preamble))
	}
	for _, takeover := range o.Takeovers {
		parts = append(parts, resource(takeover))
	}
	for _, left := range o.LeftOut {
		parts = append(parts, comment(fmt.Sprintf("%s is left out: %s.", report.Redact(left.Name), left.Why)))
	}
	return strings.Join(parts, "\n")
}

// resource gives only the arguments that differ from their defaults.
func resource(t inspect.Takeover) string {
	var main, keys arguments
	main.text("namespace", t.Names.Namespace, "")
	main.text("service_name", t.Names.Service, "")
	main.text("secret_name", t.Secret.Name, "")
	main.list("other_services", t.Names.Others)
	main.list("dns_names", t.Names.DNS)
	main.list("ip_addresses", t.Names.IPs)
	main.text("key_algorithm", string(t.Algorithm), string(pki.ECDSAP256))
	keys.text("cert", t.Keys.Cert, webhook.DefaultKeys.Cert)
	keys.text("key", t.Keys.Key, webhook.DefaultKeys.Key)
	keys.text("ca", t.Keys.CA, webhook.DefaultKeys.CA)
	keys.text("combined", t.Keys.Combined, "")

	var out strings.Builder
	if t.Rendered {
		out.WriteString(comment(chartNote))
		main = append(main, argument{"annotations", `{ "helm.sh/resource-policy" = "keep" }`})
	}
	fmt.Fprintf(&out, "resource \"webhooktls_webhook\" %s {\n%s", quote(label(t.Names)), main.aligned("  "))
	if len(keys) > 0 {
		fmt.Fprintf(&out, "\n  secret_keys {\n%s  }\n", keys.aligned("    "))
	}
	return out.String() + "}\n"
}

// label is unique, since no namespace or Service has an underscore. Terraform lets no name start with a digit.
func label(names pki.Names) string {
	name := names.Namespace + "_" + names.Service
	if unicode.IsDigit(rune(name[0])) {
		return "_" + name
	}
	return name
}

// argument is one line of a block. Its value is HCL.
type argument struct{ name, value string }

type arguments []argument

func (a *arguments) text(name, value, byDefault string) {
	if value != "" && value != byDefault {
		*a = append(*a, argument{name, quote(value)})
	}
}

func (a *arguments) list(name string, values []string) {
	if len(values) > 0 {
		*a = append(*a, argument{name, "[" + strings.Join(each(values, quote), ", ") + "]"})
	}
}

func (a *arguments) aligned(indent string) string {
	width := 0
	for _, arg := range *a {
		width = max(width, len(arg.name))
	}
	var out strings.Builder
	for _, arg := range *a {
		fmt.Fprintf(&out, "%s%-*s = %s\n", indent, width, arg.name, arg.value)
	}
	return out.String()
}

// quote writes a string that starts no template. The values are valid Kubernetes and DNS names, so this is a backstop.
func quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "${", "$${", "%{", "%%{").Replace(report.Printable(text)) + `"`
}

// comment wraps a text. A line break in the text is spelled out, so it cannot end the comment.
func comment(text string) string {
	var out strings.Builder
	line := "#"
	for word := range strings.FieldsSeq(report.Printable(text)) {
		if line != "#" && len(line)+1+len(word) > commentWidth {
			out.WriteString(line + "\n")
			line = "#"
		}
		line += " " + word
	}
	return out.String() + line + "\n"
}
