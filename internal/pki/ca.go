package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"
)

// backdate moves every start back, for verifiers whose clock is slow.
const backdate = time.Hour

// MaxCommonName is X.509's limit on a common name.
const MaxCommonName = 64

// maxChain limits the certificates of one CA's chain, since each is compared with every other.
const maxChain = 100

// CA is a signing authority.
type CA struct {
	Cert *x509.Certificate
	// Issuers are those above an intermediate, nearest first.
	Issuers Certs
	// Key is nil where it is not at hand, as a write-only key is not after its apply.
	Key crypto.Signer
}

// NewCA makes a self-signed CA. It has no path length, name constraints or
// extended key usage, since each would block a later bridge.
func NewCA(commonName string, algorithm Algorithm, validity time.Duration, now time.Time) (CA, error) {
	key, err := algorithm.generate()
	if err != nil {
		return CA{}, err
	}
	template := &x509.Certificate{
		// Verifiers find an issuer by subject, so no two generations share one.
		Subject:               pkix.Name{CommonName: commonName, SerialNumber: rand.Text()},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Truncate(time.Second).Add(validity),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	cert, err := CA{Cert: template, Key: key}.sign(template, key.Public())
	return CA{Cert: cert, Key: key}, err
}

// ParseCA reads a CA certificate, with its chain in any order.
func ParseCA(text string) (CA, error) {
	certs, err := ParseCerts(text)
	if err != nil {
		return CA{}, err
	}
	if len(certs) > maxChain {
		return CA{}, fmt.Errorf("it holds %d certificates, over the limit of %d for a chain; give the signing CA and "+
			"only its issuers", len(certs), maxChain)
	}
	signers := slices.DeleteFunc(slices.Clone(certs), func(cert *x509.Certificate) bool {
		return slices.ContainsFunc(certs, func(other *x509.Certificate) bool {
			return other != cert && issuedBy(other, cert)
		})
	})
	if len(signers) != 1 {
		return CA{}, fmt.Errorf("its certificates are not one chain (%s); give the signing CA and only its issuers", certs)
	}
	ca := CA{Cert: signers[0]}
	if !ca.Cert.IsCA || ca.Cert.KeyUsage != 0 && ca.Cert.KeyUsage&x509.KeyUsageCertSign == 0 {
		return CA{}, fmt.Errorf("certificate %s is not a CA; give one with CA:TRUE that may sign certificates",
			Describe(ca.Cert))
	}
	for last, rest := ca.Cert, certs.Without(signers); ; {
		i := slices.IndexFunc(rest, func(cert *x509.Certificate) bool { return issuedBy(last, cert) })
		if i < 0 {
			return ca, checkStrength("the key of certificate "+Describe(ca.Cert), ca.Cert.PublicKey)
		}
		last = rest[i]
		ca.Issuers, rest = append(ca.Issuers, last), slices.Delete(rest, i, i+1)
	}
}

// WithKey returns the CA able to sign.
func (ca CA) WithKey(key crypto.Signer) (CA, error) {
	if !keyMatches(key, ca.Cert) {
		return ca, fmt.Errorf("the key does not match the CA certificate %s; give the key of that CA", Describe(ca.Cert))
	}
	ca.Key = key
	return ca, nil
}

// Chain is the CA followed by its issuers.
func (ca CA) Chain() Certs { return Certs{ca.Cert}.With(ca.Issuers...) }

// TrustedBy reports whether bundle holds the CA or one of its issuers.
func (ca CA) TrustedBy(bundle Certs) bool { return slices.ContainsFunc(ca.Chain(), bundle.Has) }

// CheckDates refuses a CA that cannot sign a usable leaf at this time.
func (ca CA) CheckDates(now time.Time) error {
	if !now.Before(ca.Cert.NotAfter) {
		return fmt.Errorf("the CA %s expired at %s; give a CA that is still valid", Describe(ca.Cert),
			Timestamp(ca.Cert.NotAfter))
	}
	if now.Before(ca.Cert.NotBefore) {
		return fmt.Errorf("the CA %s is not valid until %s; wait until then, or check this machine's clock",
			Describe(ca.Cert), Timestamp(ca.Cert.NotBefore))
	}
	return nil
}

// intermediates are what a client needs from the server to reach the root.
func (ca CA) intermediates() Certs { return slices.DeleteFunc(ca.Chain(), selfIssued) }

// sign leaves the serial number to crypto/x509, which draws a random one.
func (ca CA) sign(template *x509.Certificate, public crypto.PublicKey) (*x509.Certificate, error) {
	if ca.Key == nil {
		return nil, errors.New("the CA's key is not at hand; set ca_private_key_pem or ca_private_key_pem_wo, and keep " +
			"it out of ignore_changes")
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Cert, public, ca.Key)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

func selfIssued(cert *x509.Certificate) bool { return bytes.Equal(cert.RawIssuer, cert.RawSubject) }

func issuedBy(cert, issuer *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, issuer.RawSubject) &&
		issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}
