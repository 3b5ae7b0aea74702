package pki

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// MaxPEMBytes is well above what any Kubernetes object holds.
const MaxPEMBytes = 4 << 20

// Errors about PEM never quote the text, which may be a key.
var (
	errEmpty     = errors.New("it is empty; give the PEM text")
	errPath      = errors.New("it looks like a file's path, not PEM text; give the content, for example with file(...)")
	errNoPEM     = errors.New("it holds no PEM block; give text with BEGIN and END lines, or the base64 of such text")
	errTruncated = errors.New("a PEM block is truncated: its BEGIN and END lines do not pair up; copy the " +
		"whole block again")
	errDamaged   = errors.New("a PEM block is truncated or damaged: its body does not decode; copy the whole block again")
	errEncrypted = errors.New("the key is encrypted; decrypt it first, for example with `openssl pkey -in key.pem`")
)

var (
	pemMarker = regexp.MustCompile(`-----(BEGIN|END) ([A-Z0-9 #]{1,40})-----`)
	pathLike  = regexp.MustCompile(`(?i)^(~|\.{0,2}/|\.{1,2}\\|[a-z]:[\\/])|\.(pem|crt|cer|cert|key|txt)$`)
	// Neither a backslash nor a byte-order mark can be part of a block.
	unescape = strings.NewReplacer("\ufeff", "", `\r`, "\n", `\n`, "\n", `\t`, " ")
)

// decodeInput finds the blocks in PEM as people paste it. encoding/pem would
// skip an indented or truncated block in silence, and so drop a CA.
func decodeInput(text string) ([]pem.Block, error) {
	if len(text) > MaxPEMBytes {
		return nil, fmt.Errorf("it is %d bytes, over the limit of 4 MiB; give only the certificates or key that are needed",
			len(text))
	}
	text, err := unwrap(text)
	if err != nil {
		return nil, err
	}
	markers := pemMarker.FindAllStringSubmatchIndex(text, -1)
	// A marker that is itself cut short is not among the matches.
	if len(markers)%2 != 0 || strings.Count(text, "--BEGIN")+strings.Count(text, "--END") != len(markers) {
		return nil, errTruncated
	}
	var blocks []pem.Block
	for ; len(markers) > 0; markers = markers[2:] {
		begin, end := markers[0], markers[1]
		label := text[begin[4]:begin[5]]
		if text[begin[2]:begin[3]] != "BEGIN" || text[end[2]:end[3]] != "END" || text[end[4]:end[5]] != label {
			return nil, errTruncated
		}
		body := text[begin[1]:end[0]]
		if strings.Contains(body, "Proc-Type:") {
			blocks = append(blocks, pem.Block{Type: "ENCRYPTED " + label})
			continue
		}
		der, err := decodeBase64(body)
		if err != nil {
			return nil, errDamaged
		}
		blocks = append(blocks, pem.Block{Type: label, Bytes: der})
	}
	return blocks, nil
}

// unwrap undoes escapes and one layer of base64.
func unwrap(raw string) (string, error) {
	text := strings.TrimSpace(unescape.Replace(raw))
	if text == "" {
		return "", errEmpty
	}
	if hasMarker(text) {
		return text, nil
	}
	if decoded, err := decodeBase64(strings.Trim(text, `"'`)); err == nil {
		// Without its zero bytes, a UTF-16 file from PowerShell is plain PEM.
		if inner := unescape.Replace(strings.ReplaceAll(string(decoded), "\x00", "")); hasMarker(inner) {
			return inner, nil
		}
	}
	if raw = strings.TrimSpace(raw); !strings.Contains(raw, "\n") && pathLike.MatchString(raw) {
		return "", errPath
	}
	return "", errNoPEM
}

func hasMarker(text string) bool {
	return strings.Contains(text, "--BEGIN") || strings.Contains(text, "--END")
}

func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
}

func isKey(block pem.Block) bool { return strings.Contains(block.Type, "PRIVATE KEY") }

// CleanPEM rewrites pasted PEM so that any parser reads it. Text that is not
// PEM comes back as it was, for its consumer to refuse.
func CleanPEM(text string) string {
	blocks, err := decodeInput(text)
	if err != nil {
		return text
	}
	var out strings.Builder
	for _, block := range blocks {
		out.Write(pem.EncodeToMemory(&block))
	}
	return out.String()
}
