package provider

import (
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	// shortStart is how much of a refused value is quoted.
	shortStart = 40
	// longestWord has room for the longest Kind/namespace/name, which has to be shown whole.
	longestWord = 400
	longestKind = 63
	// longestName and longestPath limit what the provider block passes to client-go, whose errors quote it.
	longestName = 253
	longestPath = 4096
)

var (
	errHoldsPEM = errors.New("it holds a key, a certificate or other PEM, which is not shown here; give that to the argument that is meant for it")

	quotedText = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"`)
	word       = regexp.MustCompile(`\S+`)
)

// discreet is text as it may be shown. Every error, warning and log line goes through
// it, since libraries and servers quote what they are given, and that may be a key.
func discreet(text string) string {
	return word.ReplaceAllStringFunc(pki.ConcealPEM(text, "[PEM, not shown]"), func(word string) string {
		if len(word) > longestWord {
			return startOf(word, shortStart)
		}
		return word
	})
}

// shortenQuotes cuts each quoted value in a refusal down to its start.
func shortenQuotes(text string) string {
	return quotedText.ReplaceAllStringFunc(text, func(quote string) string {
		return `"` + startOf(quote[1:len(quote)-1], shortStart) + `"`
	})
}

// startOf is the first characters of a value, with a sign that there are more.
func startOf(text string, most int) string {
	if text = pki.ConcealPEM(text, "[PEM, not shown]"); utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*s...", most, text)
	}
	return text
}

// withLabels words a selector, which may be empty.
func withLabels(selector string) string {
	return prefixed(" with the labels ", startOf(selector, 3*shortStart))
}

// checkQuotable checks the arguments of the provider block that a failure to connect would quote.
func (m providerModel) checkQuotable(in *inputs) {
	atMost := func(limit int) func(string) error {
		return func(text string) error {
			if len(text) > limit {
				return fmt.Errorf("it has %d bytes, over the limit of %d; give a name, address or path, and not a file's content", len(text), limit)
			}
			return nil
		}
	}
	name, location := atMost(longestName), atMost(longestPath)
	in.text(path.Root("host"), m.Host, location)
	in.text(path.Root("tls_server_name"), m.TLSServerName, name)
	in.text(path.Root("config_context"), m.Context, name)
	in.text(path.Root("config_context_cluster"), m.ContextCluster, name)
	in.text(path.Root("config_context_auth_info"), m.ContextUser, name)
	for at, exec := range blocks[execModel](in, path.Root("exec"), m.Exec) {
		in.text(at.AtName("api_version"), exec.APIVersion, name)
		in.text(at.AtName("command"), exec.Command, location)
	}
}
