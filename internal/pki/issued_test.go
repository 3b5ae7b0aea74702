package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

// signedPair is what an issuer makes of a request for the test's Service.
func signedPair(issuer CA, change func(*x509.Certificate)) (*x509.Certificate, string) {
	key := must(ECDSAP256.generate())
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "leaf"}, DNSNames: []string{testNames.Host()},
		NotBefore: epoch.Add(-30 * time.Second), NotAfter: epoch.Add(30 * day),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if change != nil {
		change(template)
	}
	return must(issuer.sign(template, key.Public())), must(KeyPEM(key))
}

func TestAnIssuersPEMIsReadAsItComes(t *testing.T) {
	root := customCA(nil, epoch, named("root"))
	upper := customCA(&root, epoch, named("upper"))
	lower := customCA(&upper, epoch, named("lower"))
	leaf, _ := signedPair(lower, nil)
	r, u, l, other := root.Cert, upper.Cert, lower.Cert, testCA(epoch).Cert
	old := customCA(nil, epoch, func(c *x509.Certificate) { c.Subject.CommonName, c.NotAfter = "old", epoch.Add(day) })
	crossed := must(old.sign(r, r.PublicKey))
	whole := Certs{leaf, l, u}

	for name, c := range map[string]struct {
		certPEM, caPEM string
		served         Certs
		ca             *x509.Certificate
	}{
		"no final newline": {
			strings.TrimSpace(Certs{leaf}.PEM()), strings.TrimSpace(Certs{l}.PEM()), Certs{leaf}, l,
		},
		"CRLF":                    {strings.ReplaceAll(whole.PEM(), "\n", "\r\n"), Certs{r}.PEM(), whole, r},
		"joined with no newline":  {strings.ReplaceAll(whole.PEM(), "-\n-", "--"), Certs{r}.PEM(), whole, r},
		"the root included":       {Certs{leaf, l, u, r}.PEM(), Certs{r}.PEM(), whole, r},
		"the root first":          {Certs{r, u, l, leaf}.PEM(), Certs{r}.PEM(), whole, r},
		"shuffled and repeated":   {Certs{u, leaf, l, u}.PEM(), Certs{r}.PEM(), whole, r},
		"the chain in ca_pem":     {Certs{leaf}.PEM(), Certs{l, u, r}.PEM(), whole, r},
		"ca_pem in reverse":       {Certs{leaf}.PEM(), Certs{r, u, l}.PEM(), whole, r},
		"an intermediate trusted": {whole.PEM(), Certs{l}.PEM(), whole, l},
		"unrelated CAs":           {whole.With(other).PEM(), Certs{other, r}.PEM(), whole, r},
		"an older root ends first": {
			whole.With(crossed).PEM(), Certs{r, old.Cert}.PEM(), whole.With(crossed), r,
		},
	} {
		got := NewIssued(must(ParseIssuedChain(c.certPEM)), must(ParseIssuers(c.caPEM)))
		if !got.Chain.Equal(c.served) || !got.CA.Equal(c.ca) || got.CertPEM != c.served.PEM() {
			t.Errorf("%s: it serves %s under %s", name, got.Chain, Describe(got.CA))
		}
		if err := got.Check(testNames, epoch); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnIssuedValueThatIsNoChainIsRefused(t *testing.T) {
	ca := testCA(epoch)
	leaf, key := signedPair(ca, nil)
	second, _ := signedPair(ca, nil)
	text := Certs{leaf}.PEM()
	csr, _, _ := NewCSR(testNames, "a", ECDSAP256)
	for cause, input := range map[string]string{
		"it is empty":            " \n",
		"truncated":              text[:len(text)/2],
		"holds a private key":    text + key,
		"2 serving certificates": Certs{leaf, second}.PEM(),
		"only CAs":               Certs{ca.Cert, testCA(epoch).Cert}.PEM(),
		"CERTIFICATE REQUEST":    csr.PEM,
	} {
		if _, err := ParseIssuedChain(input); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestEachFaultOfAnIssuedCertificateIsNamed(t *testing.T) {
	root := customCA(nil, epoch, named("root"))
	between := customCA(&root, epoch, named("between"))
	ended := customCA(nil, epoch, func(c *x509.Certificate) { c.NotAfter = epoch.Add(-time.Hour) })
	fenced := customCA(nil, epoch, func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} })
	_, otherKey := signedPair(root, nil)
	hosts := func(names ...string) func(*x509.Certificate) { return func(c *x509.Certificate) { c.DNSNames = names } }
	usages := func(list ...x509.ExtKeyUsage) func(*x509.Certificate) {
		return func(c *x509.Certificate) { c.ExtKeyUsage = list }
	}

	for name, c := range map[string]struct {
		signer, trusted *CA
		change          func(*x509.Certificate)
		dns, others     []string
		key             string
		want            error
		says            string
	}{
		"sound":             {},
		"a wildcard":        {change: hosts("*.policy.svc"), others: []string{"second"}},
		"only a URL's host": {change: hosts("hook.example.com"), dns: []string{"hook.example.com"}},
		"any usage":         {change: usages(x509.ExtKeyUsageAny)},
		"another key":       {key: otherKey, want: ErrOtherKey, says: "private_key_pem"},
		"another Service": {
			change: hosts("other.policy.svc"), want: ErrOtherNames, says: "lacks webhook.policy.svc",
		},
		"only a common name": {change: hosts(), want: ErrOtherNames, says: "no DNS name"},
		"a name dropped":     {dns: []string{"hook.example.com"}, want: ErrOtherNames, says: "lacks hook.example.com"},
		"a Service dropped":  {others: []string{"second"}, want: ErrOtherNames, says: "lacks second.policy.svc"},
		"expired": {
			change: func(c *x509.Certificate) { c.NotAfter = epoch }, want: ErrExpired, says: "2030-03-01",
		},
		"not yet valid": {
			change: func(c *x509.Certificate) { c.NotBefore = epoch.Add(day) }, want: ErrNotYetValid,
			says: "2030-03-02",
		},
		"for a client":            {change: usages(x509.ExtKeyUsageClientAuth), want: ErrNoServerAuth},
		"no usage":                {change: usages(), want: ErrNoServerAuth},
		"another CA":              {trusted: new(testCA(epoch)), want: ErrOtherCA, says: "issuer 'root'"},
		"a CA of the same name":   {trusted: new(customCA(nil, epoch, named("root"))), want: ErrOtherCA},
		"an intermediate missing": {signer: &between, want: ErrOtherCA, says: "issuer 'between'"},
		"an expired CA":           {signer: &ended, trusted: &ended, want: ErrOtherCA, says: "expired"},
		"a constrained CA":        {signer: &fenced, trusted: &fenced, want: ErrOtherCA, says: "not permitted"},
	} {
		signer, trusted, names := root, root, testNames
		if c.signer != nil {
			signer = *c.signer
		}
		if c.trusted != nil {
			trusted = *c.trusted
		}
		names.DNS, names.Others = c.dns, c.others
		leaf, key := signedPair(signer, c.change)
		issued := NewIssued(Certs{leaf}, Certs{trusted.Cert})
		if issued.KeyPEM = key; c.key != "" {
			issued.KeyPEM = c.key
		}
		err := issued.Check(names, epoch)
		if !errors.Is(err, c.want) || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %v with %q", name, err, c.want, c.says)
		}
	}
}

func TestAnIssuedCertificateIsDueByItsRealDates(t *testing.T) {
	for name, c := range map[string]struct {
		backdated, lifetime time.Duration
		renewBefore         *time.Duration
		want                time.Duration
	}{
		"a third by default":            {0, 90 * day, nil, 30 * day},
		"as configured":                 {30 * time.Second, 32 * day, new(10 * day), 10 * day},
		"the issuer cut it short":       {30 * time.Second, 20 * day, new(30 * day), 10 * day},
		"as long, but for the backdate": {30 * time.Second, 30 * day, new(30 * day), 15 * day},
		"as long, but for an hour":      {time.Hour, 30 * day, new(30 * day), 15 * day},
		"just shorter":                  {0, time.Hour, new(time.Hour - time.Second), time.Hour - time.Second},
	} {
		term := Term{Start: epoch.Add(-c.backdated), End: epoch.Add(c.lifetime)}
		if got := term.End.Sub(term.RenewAt(c.renewBefore)); got != c.want {
			t.Errorf("%s: due %s before its end, want %s", name, got, c.want)
		}
	}
}

func TestARequestAsksForNoShortName(t *testing.T) {
	names := testNames
	names.Others, names.DNS, names.IPs = []string{"second"}, []string{"hook.example.com"}, []string{"10.0.0.1"}
	csr, key, err := NewCSR(names, names.CommonName(), ECDSAP256)
	if err != nil {
		t.Fatal(err)
	}
	block, _ := pem.Decode([]byte(csr.PEM))
	got := must(x509.ParseCertificateRequest(block.Bytes))
	want := []string{"hook.example.com", "second.policy.svc", "webhook.policy.svc"}
	if !slices.Equal(got.DNSNames, want) {
		t.Errorf("it asks for %v", got.DNSNames)
	}
	if got.CheckSignature() != nil || got.Subject.CommonName != names.Host() ||
		got.IPAddresses[0].String() != "10.0.0.1" {
		t.Errorf("the request is %+v", got)
	}
	if KeyFor(must(LoadCSR(csr.PEM)).PublicKey, []byte(key)) != key {
		t.Error("the key is not the request's")
	}

	names.Service = strings.Repeat("s", 60)
	if got := names.CommonName(); got != "hook.example.com" {
		t.Errorf("the common name for a long host is %s", got)
	}
}
