// Package testcert makes the certificates that others would have made: Helm, a
// company's PKI, a cluster's installer. It shares no code with the provider, so
// that a mistake there cannot cancel itself out in a test.
package testcert

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// Options describes a certificate. The zero value is ECDSA P-256, valid for a year.
type Options struct {
	CommonName    string
	Organizations []string
	DNSNames      []string
	IPAddresses   []net.IP
	// RSABits selects an RSA key in PKCS#1 form. Helm's genCA uses 2048.
	RSABits int
	// PKCS8 writes the key in that form, in place of PKCS#1 or SEC1.
	PKCS8 bool
	// ExtKeyUsages is serverAuth and clientAuth if nil.
	ExtKeyUsages        []x509.ExtKeyUsage
	NotBefore, NotAfter time.Time
	// PathLenZero and PermittedDNSDomains constrain a CA.
	PathLenZero         bool
	PermittedDNSDomains []string
}

// For describes a leaf for these names and addresses.
func For(hosts ...string) (opts Options) {
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			opts.IPAddresses = append(opts.IPAddresses, ip)
		} else {
			opts.DNSNames = append(opts.DNSNames, host)
		}
	}
	return opts
}

// Pair is a certificate and its key.
type Pair struct {
	Cert            *x509.Certificate
	Key             crypto.Signer
	CertPEM, KeyPEM string
}

// NewCA makes a self-signed CA.
func NewCA(opts Options) (*Pair, error) { return sign(caTemplate(opts), opts, nil) }

// IssueCA makes an intermediate CA.
func (p *Pair) IssueCA(opts Options) (*Pair, error) { return sign(caTemplate(opts), opts, p) }

// Issue makes a leaf.
func (p *Pair) Issue(opts Options) (*Pair, error) {
	return sign(template(opts, "test-leaf"), opts, p)
}

// CrossSign makes a copy of another CA that p has signed. It has no PEM form.
func (p *Pair) CrossSign(ca *Pair) (*Pair, error) {
	der, err := x509.CreateCertificate(rand.Reader, ca.Cert, p.Cert, ca.Key.Public(), p.Key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &Pair{Cert: cert, Key: ca.Key}, err
}

// TLS returns the pair in the form that a server needs.
func (p *Pair) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{p.Cert.Raw}, PrivateKey: p.Key, Leaf: p.Cert}
}

// Parse returns the certificates of a PEM text, in order.
func Parse(text string) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d (%s): %w", len(certs)+1, block.Type, err)
		}
		certs = append(certs, cert)
	}
	return certs, nil
}

// Fingerprint returns the SHA-256 of a certificate, in lower-case hexadecimal.
func Fingerprint(cert *x509.Certificate) string { return fmt.Sprintf("%x", sha256.Sum256(cert.Raw)) }

func template(opts Options, defaultName string) *x509.Certificate {
	notAfter := cmp.Or(opts.NotAfter, time.Now().AddDate(1, 0, 0))
	notBefore := cmp.Or(opts.NotBefore, time.Now().Add(-time.Hour))
	if opts.NotBefore.IsZero() && notAfter.Before(time.Now()) {
		notBefore = notAfter.AddDate(-1, 0, 0)
	}
	usages := opts.ExtKeyUsages
	if usages == nil {
		usages = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: cmp.Or(opts.CommonName, defaultName), Organization: opts.Organizations},
		DNSNames:              opts.DNSNames,
		IPAddresses:           opts.IPAddresses,
		NotBefore:             notBefore,
		NotAfter:              notAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           usages,
		BasicConstraintsValid: true,
	}
}

func caTemplate(opts Options) *x509.Certificate {
	t := template(opts, "test-ca-"+rand.Text()[:8])
	t.IsCA = true
	t.KeyUsage |= x509.KeyUsageCertSign
	t.MaxPathLenZero = opts.PathLenZero
	t.PermittedDNSDomains = opts.PermittedDNSDomains
	t.PermittedDNSDomainsCritical = len(opts.PermittedDNSDomains) > 0
	return t
}

func sign(t *x509.Certificate, opts Options, issuer *Pair) (*Pair, error) {
	key, keyBlock, err := newKey(opts.RSABits)
	if err != nil {
		return nil, err
	}
	if opts.PKCS8 {
		keyBlock.Type = "PRIVATE KEY"
		if keyBlock.Bytes, err = x509.MarshalPKCS8PrivateKey(key); err != nil {
			return nil, err
		}
	}
	if issuer == nil {
		issuer = &Pair{Cert: t, Key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, t, issuer.Cert, key.Public(), issuer.Key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &Pair{
		Cert:    cert,
		Key:     key,
		CertPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		KeyPEM:  string(pem.EncodeToMemory(keyBlock)),
	}, nil
}

func newKey(rsaBits int) (crypto.Signer, *pem.Block, error) {
	if rsaBits > 0 {
		key, err := rsa.GenerateKey(rand.Reader, rsaBits)
		if err != nil {
			return nil, nil, err
		}
		return key, &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, &pem.Block{Type: "EC PRIVATE KEY", Bytes: der}, err
}
