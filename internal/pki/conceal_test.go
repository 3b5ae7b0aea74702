package pki

import (
	"strconv"
	"strings"
	"testing"
)

func TestAKeyIsConcealedInEveryForm(t *testing.T) {
	for _, algorithm := range []Algorithm{ED25519, ECDSAP256, ECDSAP384, RSA2048} {
		key := must(algorithm.generate())
		for _, format := range []KeyFormat{PKCS8, PKCS1} {
			text := must(format.encode(key))
			lines := strings.Split(strings.TrimSpace(text), "\n")
			body := strings.Join(lines[1:len(lines)-1], "\n")
			texts := map[string]string{
				"the body": body, "the body, quoted": strconv.Quote(body), "the body in base64": b64(body), "the body as a path": "/keys/" + body,
				"no END": lines[0] + "\n" + body, "no BEGIN": body + "\n" + lines[len(lines)-1],
			}
			for name, form := range forms {
				texts[name] = form(text)
			}
			for name, form := range texts {
				got := ConcealPEM("before: "+form+", after", "?")
				if !HoldsPEM(form) || !strings.HasPrefix(got, "before: ") || !strings.HasSuffix(got, ", after") {
					t.Errorf("%s %s, %s: got %s", algorithm, format, name, got)
				}
				for _, piece := range base64Text.FindAllString(got, -1) {
					t.Errorf("%s %s, %s: %s is left", algorithm, format, name, piece)
				}
			}
		}
	}
}

func TestOrdinaryTextIsNotTakenForPEM(t *testing.T) {
	for _, text := range []string{
		"", "ValidatingWebhookConfiguration/policy", "--ENDPOINT", "a--BEGIN", Fingerprint(testCA(epoch).Cert),
		"arn:aws:eks:eu-west-1:123456789012:cluster/Production", "/home/someone/projects/infrastructure/kubeconfig", b64("some other text, in base64"),
	} {
		if HoldsPEM(text) {
			t.Errorf("%q is taken for PEM", text)
		}
	}
}
