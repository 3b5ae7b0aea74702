package report

import (
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const (
	// shortStart is how much of a refused value is quoted.
	shortStart = 40
	// longestWord has room for the longest Kind/namespace/name, which has to be shown whole.
	longestWord = 400
	longestKind = 63
	concealed   = "[PEM, not shown]"
)

var (
	quotedText = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"`)
	word       = regexp.MustCompile(`\S+`)
)

// Redact returns text as it may be shown. Every error, warning and log line goes through
// it, since libraries and servers quote what they are given, and that may be a private key.
func Redact(text string) string {
	return word.ReplaceAllStringFunc(pki.ConcealPEM(text, concealed), func(word string) string {
		if len(word) > longestWord {
			return startOf(word, shortStart)
		}
		return word
	})
}

// RedactInput is [Redact] for the refusal of an argument. It also cuts each quoted value down to its start.
func RedactInput(text string) string {
	return Redact(quotedText.ReplaceAllStringFunc(text, func(quote string) string {
		return `"` + startOf(quote[1:len(quote)-1], shortStart) + `"`
	}))
}

// startOf returns the first characters of a value, with a sign that there are more.
func startOf(text string, most int) string {
	text = pki.ConcealPEM(text, concealed)
	if utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*s...", most, text)
	}
	return text
}

// withLabels words a selector, which may be empty.
func withLabels(selector string) string {
	return prefixed(" with the labels ", startOf(selector, 3*shortStart))
}
