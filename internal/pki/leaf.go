package pki

import (
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"
)

// newLeaf issues a serving certificate with a new key, for a resolved request.
func newLeaf(want Request, now time.Time) (leaf *x509.Certificate, keyPEM string, err error) {
	if err := want.CA.CheckDates(now); err != nil {
		return nil, "", err
	}
	key, err := want.Algorithm.generate()
	if err != nil {
		return nil, "", err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: want.Names.Host()},
		DNSNames:              want.Names.allDNS(),
		IPAddresses:           want.Names.allIPs(),
		NotBefore:             now.Add(-backdate),
		NotAfter:              earliest(now.Truncate(time.Second).Add(want.Lifetime.Validity), want.CA.Cert.NotAfter),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           want.usages(),
		BasicConstraintsValid: true,
		AuthorityKeyId:        want.CA.Cert.SubjectKeyId,
	}
	if len(template.Subject.CommonName) > MaxCommonName {
		template.Subject.CommonName = want.Names.Service
	}
	if _, ok := key.(*rsa.PrivateKey); ok {
		// TLS 1.2's RSA key exchange needs it.
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	if leaf, err = want.CA.sign(template, key.Public()); err != nil {
		return nil, "", err
	}
	for _, usage := range want.usages() {
		options := x509.VerifyOptions{DNSName: want.Names.Host(), Roots: Certs{want.CA.Cert}.pool(), CurrentTime: now,
			KeyUsages: []x509.ExtKeyUsage{usage}}
		if _, err := leaf.Verify(options); err != nil {
			return nil, "", fmt.Errorf("the CA %s may not sign this certificate (%w); give a CA whose constraints "+
				"permit %s for %s",
				Describe(want.CA.Cert), err, usage, NamesOf(leaf))
		}
	}
	keyPEM, err = want.Format.encode(key)
	return leaf, keyPEM, err
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
