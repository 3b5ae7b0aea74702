package acceptance

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// The addresses of a stack's resources.
const (
	caAddress          = "webhooktls_ca.this"
	certificateAddress = "webhooktls_certificate.this"
	bundleAddress      = "webhooktls_ca_bundle.this"
	restartAddress     = "webhooktls_restart_trigger.this"
)

// stack is the four-resource configuration for a fixture's webhook. Its fields
// are HCL, in which $NS stands for the fixture's namespace.
type stack struct {
	// These are added to each resource's body, or are omitted to leave the resource out.
	// An argument or block takes the place of the default by that name, and a
	// service block that of the default target.
	ca, certificate, bundle, restart string
	// provider is the provider block's whole body. The default is fixture.connection.
	provider string
	// extra follows the resources.
	extra string
}

// omitted, as a field of a stack, leaves that block out.
const omitted = "(omitted)"

// requiredProviders is needed by every configuration. Peers need no entry.
const requiredProviders = `terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
  }
}
`

// rotated is an argument for a CA or a certificate that rotates it whenever n changes.
func rotated(n int) string { return fmt.Sprintf("rotation_triggers = { n = \"%d\" }\n", n) }

// signedBy is the arguments for a certificate from a CA made elsewhere.
func signedBy(ca *testcert.Pair) string {
	return fmt.Sprintf("ca_cert_pem = %q\nca_private_key_pem = %q\n", ca.CertPEM, ca.KeyPEM)
}

// configure writes the stack as main.tf.
func (f *fixture) configure(s stack) {
	f.t.Helper()
	f.writeFile("main.tf", f.render(s))
}

// configureHCL writes main.tf with the default provider block and none of the stack's resources.
func (f *fixture) configureHCL(hcl string) {
	f.t.Helper()
	f.configure(onlyHCL(hcl))
}

// onlyHCL is a stack that has this HCL in place of its four resources.
func onlyHCL(hcl string) stack {
	return stack{ca: omitted, certificate: omitted, bundle: omitted, restart: omitted, extra: hcl}
}

// writeFile writes a file in the workspace, with $NS replaced.
func (f *fixture) writeFile(name, content string) {
	f.t.Helper()
	f.check(f.workspace.WriteFile(name, f.expand(content)))
}

func (f *fixture) expand(text string) string { return strings.ReplaceAll(text, "$NS", f.ns) }

func (f *fixture) render(s stack) string {
	restartDefaults := []string{
		"revision = webhooktls_certificate.this.revision",
		"workload {\n  kind = \"Deployment\"\n  namespace = \"$NS\"\n  name = \"" + webhookName + "\"\n}",
	}
	if s.bundle != omitted {
		restartDefaults = append(restartDefaults, "depends_on = [webhooktls_ca_bundle.this]")
	}
	return f.expand(strings.Join([]string{
		requiredProviders,
		renderBlock(`provider "webhooktls"`, cmp.Or(s.provider, f.connection)),
		renderBlock(`resource "webhooktls_ca" "this"`, s.ca),
		renderBlock(`resource "webhooktls_certificate" "this"`, s.certificate,
			"ca_cert_pem = webhooktls_ca.this.cert_pem",
			"ca_private_key_pem = webhooktls_ca.this.private_key_pem",
			`namespace = "$NS"`,
			`service_name = "`+webhookName+`"`,
			`secret_name = "`+secretName+`"`,
		),
		renderBlock(`resource "webhooktls_ca_bundle" "this"`, s.bundle,
			"ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem",
			"target {\n  kind = \"ValidatingWebhookConfiguration\"\n  name = \"$NS\"\n}",
		),
		renderBlock(`resource "webhooktls_restart_trigger" "this"`, s.restart, restartDefaults...),
		s.extra,
	}, "\n"))
}

func renderBlock(header, body string, defaults ...string) string {
	if body == omitted {
		return ""
	}
	given := topLevelNames(body)
	for name, displaced := range map[string]string{"service": "target", "ca_private_key_pem_wo": "ca_private_key_pem", "ca_secret": "ca_private_key_pem"} {
		if slices.Contains(given, name) {
			given = append(given, displaced)
		}
	}
	defaults = slices.DeleteFunc(defaults, func(d string) bool { return slices.Contains(given, topLevelNames(d)[0]) })
	return header + " {\n" + strings.Join(append(defaults, body), "\n") + "\n}\n"
}

var leadingName = regexp.MustCompile(`^\s*(?:dynamic\s+")?(\w+)"?\s*[={]`)

// topLevelNames lists the arguments and blocks of an HCL body, but not those nested in them.
func topLevelNames(body string) []string {
	var names []string
	depth := 0
	for line := range strings.Lines(body) {
		if match := leadingName.FindStringSubmatch(line); match != nil && depth == 0 {
			names = append(names, match[1])
		}
		depth += strings.Count(line, "{") - strings.Count(line, "}")
	}
	return names
}
