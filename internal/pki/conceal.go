package pki

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

var (
	// pemText runs from a marker to the end of its block or, if that is cut off, over the base64 that follows.
	pemText = regexp.MustCompile(`(?s)-{2,}BEGIN [A-Z].*?-{2,}END [A-Z0-9 #]*-*|-{2,}BEGIN [A-Z](?:[-\w+/=#\s]|\\[nrt])*|(?:[\w+/=]|\\[nrt]|[\r\n])*-{2,}END [A-Z][A-Z0-9 #]*-*`)
	// base64Text is base64 in one line or several, however these are parted.
	base64Text = regexp.MustCompile(`[A-Za-z0-9+/]{24,}(?:(?:\s|\\[nrt])+[A-Za-z0-9+/]{16,})*(?:(?:\s|\\[nrt])*[A-Za-z0-9+/]*=+)?`)

	// openings are bytes near the start of PEM and of what it wraps.
	openings = [][]byte{
		[]byte("--BEGIN "), []byte("openssh-key-v1"),
		// PKCS#8 for Ed25519, RSA and ECDSA.
		{2, 1, 0, 0x30, 5, 6}, {2, 1, 1, 0x30, 5, 6}, {2, 1, 0, 0x30, 0x0d, 6}, {2, 1, 0, 0x30, 0x10, 6},
		{2, 1, 0, 0x30, 0x13, 6},
		// PKCS#1, and SEC1 for each size of curve.
		{2, 1, 0, 2, 0x81}, {2, 1, 0, 2, 0x82}, {2, 1, 1, 4, 28}, {2, 1, 1, 4, 32}, {2, 1, 1, 4, 48}, {2, 1, 1, 4, 66},
		// A certificate.
		{0xa0, 3, 2, 1, 2, 2},
	}
)

// HoldsPEM reports whether text has PEM in it, a key or certificate without its BEGIN and END
// lines, or the base64 of either.
func HoldsPEM(text string) bool { return ConcealPEM(text, "") != text }

// ConcealPEM puts mask in the place of all that [HoldsPEM] finds.
func ConcealPEM(text, mask string) string {
	if hasMarker(text) {
		text = pemText.ReplaceAllLiteralString(text, mask)
	}
	return base64Text.ReplaceAllStringFunc(text, func(run string) string {
		if encodesPEM(run, 2) {
			return mask
		}
		return run
	})
}

// encodesPEM looks under this many layers of base64. A run may start with other text, so each offset is tried.
func encodesPEM(run string, layers int) bool {
	run = strings.TrimRight(strings.Join(strings.Fields(unescape.Replace(run)), ""), "=")
	for offset := range min(4, len(run)) {
		// What precedes a fault is enough.
		decoded, _ := base64.RawStdEncoding.DecodeString(run[offset:])
		narrow := bytes.ReplaceAll(decoded, []byte{0}, nil)
		holds := func(opening []byte) bool {
			return bytes.Contains(decoded, opening) || bytes.Contains(narrow, opening)
		}
		if slices.ContainsFunc(openings, holds) || layers > 1 && encodesPEM(string(narrow), layers-1) {
			return true
		}
	}
	return false
}
