package pki

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strings"
	"testing"
	"unicode/utf16"
)

func encode(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func replacing(old, with string) func(string) string {
	return func(text string) string { return strings.ReplaceAll(text, old, with) }
}

// forms are the ways in which PEM reaches us.
var forms = map[string]func(string) string{
	"clean":            func(s string) string { return s },
	"CRLF":             replacing("\n", "\r\n"),
	"CR":               replacing("\n", "\r"),
	"byte-order marks": replacing("-----BEGIN", "\ufeff-----BEGIN"),
	"indented":         func(s string) string { return "    " + strings.ReplaceAll(s, "\n", "\n    ") },
	"tabs and spaces":  replacing("\n", " \n\t"),
	"blank lines":      replacing("\n", "\n\n"),
	"no final newline": strings.TrimSpace,
	"on one line":      replacing("\n", " "),
	"literal \\n":      replacing("\n", `\n`),
	"literal \\r\\n":   replacing("\n", `\r\n`),
	"in quotes":        func(s string) string { return `"` + strings.ReplaceAll(s, "\n", `\n`) + `"` },
	"openssl -text":    replacing("-----BEGIN", "Certificate:\n    Data:\n        Serial Number:\n            4a:0f\n-----BEGIN"),
	"Bag Attributes":   replacing("-----BEGIN", "Bag Attributes\n    localKeyID: 01 00\nsubject=CN = a\n-----BEGIN"),
	"base64":           b64,
	"base64 of CRLF":   func(s string) string { return b64(strings.ReplaceAll(s, "\n", "\r\n")) + "\n" },
	"wrapped base64":   func(s string) string { return b64(s)[:76] + "\n" + b64(s)[76:] },
	"base64 of UTF-16": func(s string) string {
		var raw []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
			raw = append(raw, byte(unit), byte(unit>>8))
		}
		return b64(string(raw))
	},
}

func TestEveryFormOfPEMGivesTheSameResult(t *testing.T) {
	ca := testCA(epoch)
	bundle := Certs{ca.Cert, testCA(epoch).Cert}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			if got, err := ParseCerts(form(bundle.PEM() + bundle[:1].PEM())); err != nil || !got.Equal(bundle) {
				t.Errorf("certificates: got %s, %v", got, err)
			}
			if key, err := ParseKey(form(must(KeyPEM(ca.Key)))); err != nil || !keyMatches(key, ca.Cert) {
				t.Errorf("key: %v", err)
			}
			if got := CleanPEM(form(bundle.PEM())); got != bundle.PEM() {
				t.Errorf("CleanPEM gave:\n%s", got)
			}
		})
	}
}

func TestKeysAreReadInEveryFormat(t *testing.T) {
	ca, rsaKey := testCA(epoch), must(rsa.GenerateKey(rand.Reader, 2048))
	ecKey, _ := ca.Key.(*ecdsa.PrivateKey)
	sec1 := encode("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(ecKey)))
	edKey := must(ED25519.generate())
	for name, c := range map[string]struct{ text, want string }{
		"PKCS#1":              {encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)), must(KeyPEM(rsaKey))},
		"SEC1":                {sec1, must(KeyPEM(ecKey))},
		"after EC PARAMETERS": {encode("EC PARAMETERS", []byte{6, 8, 42, 134, 72, 206, 61, 3, 1, 7}) + sec1, must(KeyPEM(ecKey))},
		"after a certificate": {ca.Chain().PEM() + sec1, must(KeyPEM(ecKey))},
		"before one":          {sec1 + ca.Chain().PEM(), must(KeyPEM(ecKey))},
		"Ed25519":             {must(KeyPEM(edKey)), must(KeyPEM(edKey))},
	} {
		if key, err := ParseKey(c.text); err != nil || must(KeyPEM(key)) != c.want {
			t.Errorf("%s: got another key, or %v", name, err)
		}
	}
}

func TestAChainIsReadInAnyOrder(t *testing.T) {
	root := customCA(nil, epoch, named("root"))
	middle := customCA(&root, epoch, named("middle"))
	signer := customCA(&middle, epoch, named("signer"))
	a, b, c := signer.Cert, middle.Cert, root.Cert
	for _, order := range []Certs{{a, b, c}, {c, b, a}, {b, c, a}, {c, a, b, a}} {
		if ca, err := ParseCA(order.PEM()); err != nil || !ca.Chain().Equal(Certs{a, b, c}) {
			t.Errorf("%s: got %s, %v", order, ca.Issuers, err)
		}
	}
}

func TestBadPEMIsRefusedWithItsCauseAndNeverQuoted(t *testing.T) {
	ca := testCA(epoch)
	cert, key := ca.Chain().PEM(), must(KeyPEM(ca.Key))
	lines := strings.SplitAfter(cert, "\n")
	weak := must(rsa.GenerateKey(rand.Reader, 1024))
	weakCA := &x509.Certificate{IsCA: true, BasicConstraintsValid: true}
	var many Certs
	for range maxChain + 1 {
		many = append(many, testCA(epoch).Cert)
	}
	asCA := func(text string) error { _, err := ParseCA(text); return err }
	asBundle := func(text string) error { _, err := ParseCerts(text); return err }
	asKey := func(text string) error {
		parsed, err := ParseKey(text)
		if err == nil {
			_, err = ca.WithKey(parsed)
		}
		return err
	}
	for name, c := range map[string]struct {
		read       func(string) error
		text, want string
	}{
		"empty":                 {asBundle, " \n", "empty"},
		"prose":                 {asBundle, "change me", "no PEM block"},
		"bare DER in base64":    {asKey, strings.Join(strings.Split(key, "\n")[1:4], ""), "no PEM block"},
		"a path":                {asCA, "certs/ca.pem", "path"},
		"a home path":           {asKey, "~/pki/ca", "path"},
		"a Windows path":        {asKey, `C:\new\root`, "path"},
		"no END":                {asBundle, cert + strings.Join(lines[:3], ""), "truncated"},
		"no BEGIN":              {asBundle, strings.Join(lines[2:], "") + cert, "truncated"},
		"cut inside BEGIN":      {asBundle, cert + "-----BEGIN CERT", "truncated"},
		"cut inside END":        {asBundle, cert[:len(cert)-4], "truncated"},
		"only a piece of END":   {asBundle, "--END CERTIFICATE-----", "truncated"},
		"the same, after one":   {asBundle, cert + "--END CERTIFICATE-----", "truncated"},
		"a lost line":           {asBundle, lines[0] + lines[1] + strings.Join(lines[3:], ""), "truncated"},
		"a key with a lost end": {asKey, key[:len(key)/2], "truncated"},
		"a key in a bundle":     {asBundle, cert + key, "private key"},
		"the same in base64":    {asCA, b64(key + cert), "private key"},
		"a request":             {asBundle, encode("CERTIFICATE REQUEST", []byte{1}), "certificates only"},
		"a leaf":                {asCA, must(First(request(ca), epoch)).CertPEM + cert, "not a CA"},
		"may not sign":          {asCA, customCA(nil, epoch, func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageCRLSign }).Chain().PEM(), "not a CA"},
		"two roots":             {asCA, many[:2].PEM(), "not one chain"},
		"PKCS#8 encrypted":      {asKey, encode("ENCRYPTED PRIVATE KEY", []byte{1}), "encrypted"},
		"legacy encrypted":      {asKey, strings.Replace(key, "-----\n", "-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", 1), "encrypted"},
		"another key":           {asKey, must(KeyPEM(testCA(epoch).Key)), "does not match"},
		"no key":                {asKey, cert, "no private key"},
		"two keys":              {asKey, key + key, "2 private keys"},
		"a weak key":            {asKey, must(KeyPEM(weak)), "2048"},
		"a weak CA":             {asCA, Certs{must(CA{Cert: weakCA, Key: weak}.sign(weakCA, weak.Public()))}.PEM(), "2048"},
		"too many":              {asCA, many.PEM(), "limit of 100"},
		"too long":              {asBundle, cert + strings.Repeat(" ", MaxPEMBytes), "limit of 4 MiB"},
	} {
		err := c.read(c.text)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		} else if strings.Contains(err.Error(), strings.Split(key, "\n")[2]) {
			t.Errorf("%s: the error quotes the key", name)
		}
	}
}

func TestAKeyBesideTheChainNeverReachesCertPEM(t *testing.T) {
	s := must(First(request(testCA(epoch)), epoch))
	for _, text := range []string{s.CertPEM + s.KeyPEM, s.CertPEM + "  " + strings.ReplaceAll(s.KeyPEM, "\n", "\n  ")} {
		if pair, err := LoadPair([]byte(text), []byte(s.KeyPEM)); err != nil || pair.CertPEM != s.CertPEM {
			t.Errorf("got %v and %d bytes, want the chain alone", err, len(pair.CertPEM))
		}
	}
}

func FuzzPEM(f *testing.F) {
	ca := testCA(epoch)
	for _, form := range forms {
		f.Add(form(ca.Chain().PEM()))
		f.Add(form(must(KeyPEM(ca.Key))))
	}
	f.Add("-----END A----------BEGIN A-----")
	f.Add("--END")
	f.Add("-----BEGIN A-----END A-----")
	f.Fuzz(func(t *testing.T, text string) {
		if certs, err := ParseCerts(text); err == nil {
			if again, junk := LoadCerts([]byte(certs.PEM())); junk || len(certs) == 0 || !again.Equal(certs) {
				t.Fatalf("%d certificates do not survive a round trip", len(certs))
			}
		}
		if ca, err := ParseCA(text); err == nil && !ca.Cert.IsCA {
			t.Fatal("took a certificate that is not a CA")
		}
		if key, err := ParseKey(text); err == nil {
			if again, err := ParseKey(must(KeyPEM(key))); err != nil || !samePublicKey(again.Public(), key.Public()) {
				t.Fatalf("the key does not survive a round trip: %v", err)
			}
		}
	})
}
