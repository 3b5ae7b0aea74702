package pki

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

// runOpenSSL runs a command line beside in.pem and key.pem, and returns out.pem.
func runOpenSSL(t *testing.T, line, in, key string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"in.pem": in, "key.pem": key} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := exec.CommandContext(t.Context(), "sh", "-c", line)
	command.Dir, command.Env = dir, []string{"PATH=" + filepath.Dir(must(programs.Path("openssl")))}
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(must(os.ReadFile(filepath.Join(dir, "out.pem"))))
}

// without takes the element at this path out of nested DER sequences.
func without(der []byte, path ...int) []byte {
	var parts []asn1.RawValue
	must(asn1.Unmarshal(der, &parts))
	if at := path[0]; len(path) == 1 {
		parts = slices.Delete(parts, at, at+1)
	} else {
		parts[at] = asn1.RawValue{FullBytes: without(parts[at].FullBytes, path[1:]...)}
	}
	return must(asn1.Marshal(parts))
}

// oddity is a CA in a form that Go does not read.
type oddity struct {
	text, says string
	// anchors is set if an older Go would verify with it.
	anchors bool
}

func oddities(t *testing.T) (CA, map[string]oddity) {
	ca := must(NewCA("Old Root", RSA2048, 3650*day, epoch))
	made := func(line string) string { return runOpenSSL(t, line, ca.Chain().PEM(), must(KeyPEM(ca.Key))) }
	packed := made("openssl crl2pkcs7 -nocrl -certfile in.pem -out out.pem")
	const signed, key, algorithm, parameters = 0, 6, 0, 1
	return ca, map[string]oddity{
		"a negative serial": {made("openssl x509 -in in.pem -signkey key.pem -set_serial -5 -preserve_dates -out out.pem"),
			"certificate 2, 'Old Root', is intact, but its serial number is negative", true},
		"no NULL parameters": {encode(certLabel, without(ca.Cert.Raw, signed, key, algorithm, parameters)),
			"certificate 2, 'Old Root', is intact, but its RSA key lacks the NULL parameters", true},
		"trust settings":      {made("openssl x509 -in in.pem -addtrust serverAuth -out out.pem"), "certificate 2, 'Old Root', is in a TRUSTED CERTIFICATE block", false},
		"only their label":    {encode("TRUSTED CERTIFICATE", ca.Cert.Raw), "certificate 2, 'Old Root', is in a TRUSTED CERTIFICATE block", false},
		"PKCS#7":              {packed, "block 2 is a PKCS#7 container", false},
		"PKCS#7 from Windows": {strings.ReplaceAll(packed, "PKCS7", certLabel), "block 2 is a PKCS#7 container", false},
	}
}

func TestAnIntactCAThatGoRefusesGetsItsCauseAndACommandThatMendsIt(t *testing.T) {
	ca, odd := oddities(t)
	chain := must(First(request(ca), epoch)).Chain
	for name, o := range odd {
		_, err := ParseCerts(testCA(epoch).Chain().PEM() + o.text)
		if err == nil || !strings.Contains(err.Error(), o.says) {
			t.Errorf("%s: got %v, want %q", name, err, o.says)
			continue
		}
		mended, err := ParseCA(runOpenSSL(t, strings.Split(err.Error(), "`")[1], o.text, must(KeyPEM(ca.Key))))
		if err != nil || chain.Verify(mended.Chain(), testNames.Host(), epoch) != nil {
			t.Errorf("%s: the command does not give the same CA: %v", name, err)
		}
	}
}

func TestSuchACAInALiveBundleIsAnExtraCA(t *testing.T) {
	ca, odd := oddities(t)
	chain, want := must(First(request(ca), epoch)).Chain, testCA(epoch).Chain()
	for name, o := range odd {
		d := Compare([]byte(o.text+want.PEM()+o.text), want)
		if d.Junk || len(d.Missing) > 0 || d.Extra.PEM() != o.text {
			t.Errorf("%s: got %+v", name, d)
			continue
		}
		if !d.Extra[0].NotAfter.Equal(ca.Cert.NotAfter) || !strings.Contains(d.Extra.String(), "'Old Root'") {
			t.Errorf("%s: it is taken for %s, until %s", name, d.Extra, d.Extra[0].NotAfter)
		}
		if anchors := len(chain.Anchors(d.Extra, testNames.Host(), epoch)) > 0; anchors != o.anchors {
			t.Errorf("%s: that a pod needs it is %t", name, anchors)
		}
		if len(Compare([]byte(o.text), ca.Chain()).Missing) != 1 {
			t.Errorf("%s: it passes for the plain certificate", name)
		}
	}
	cut := pem.EncodeToMemory(&pem.Block{Type: certLabel, Bytes: ca.Cert.Raw[:300]})
	if d := Compare(append(cut, want.PEM()...), want); !d.Junk || len(d.Extra) > 0 {
		t.Errorf("half a certificate: got %+v", d)
	}
}

func TestAWeakRootMayBeTrustedButNotSign(t *testing.T) {
	key := must(rsa.GenerateKey(rand.Reader, 1024))
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true}
	named("Old Root")(template)
	weak := Certs{must(CA{Cert: template, Key: key}.sign(template, key.Public()))}
	if got, err := ParseCerts(weak.PEM()); err != nil || !got.Equal(weak) {
		t.Errorf("in a bundle: %v", err)
	}
	if _, err := ParseCA(weak.PEM()); err == nil || !strings.Contains(err.Error(), weak.String()+" is RSA with 1024 bits") {
		t.Errorf("as the CA: %v", err)
	}
	for _, format := range []KeyFormat{PKCS8, PKCS1} {
		if _, err := ParseKey(must(format.encode(key))); err == nil || !strings.Contains(err.Error(), "the key is RSA with 1024 bits") {
			t.Errorf("its key as %s: %v", format, err)
		}
	}
}

func FuzzLiveBundle(f *testing.F) {
	der := testCA(epoch).Cert.Raw
	f.Add(der, true)
	f.Add(der, false)
	f.Add(without(der, 0, 6, 0, 1), true)
	chain := must(First(request(testCA(epoch)), epoch)).Chain
	f.Fuzz(func(t *testing.T, der []byte, plain bool) {
		text := encode("TRUSTED CERTIFICATE", der)
		if plain {
			text = encode(certLabel, der)
		}
		d := Compare([]byte(text), nil)
		if !d.Junk && d.Extra.PEM() != text {
			t.Fatal("what is not junk is not kept as it was")
		}
		if len(chain.Anchors(d.Extra, "", epoch)) > 0 {
			t.Fatal("a stranger verifies the chain")
		}
	})
}
