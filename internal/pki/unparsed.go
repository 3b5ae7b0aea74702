package pki

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"math/big"
	"strings"
	"time"
)

// The commands that errors advise.
const (
	unpackCommand  = "openssl pkcs7 -print_certs -in in.pem -out out.pem"
	relabelCommand = "openssl crl2pkcs7 -nocrl -certfile in.pem | openssl pkcs7 -print_certs -out out.pem"
	reissueCommand = "openssl x509 -in in.pem -signkey key.pem -set_serial 1 -preserve_dates -out out.pem"
)

var (
	oidRSA        = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 1}
	oidSignedData = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 2}
)

// outline is the frame of a certificate, read with none of crypto/x509's demands.
// It tells an intact one from a damaged one.
type outline struct {
	Signed struct {
		Version   int `asn1:"optional,explicit,tag:0"`
		Serial    asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
		Issuer    asn1.RawValue
		Validity  struct{ NotBefore, NotAfter time.Time }
		Subject   asn1.RawValue
		Key       struct {
			Raw       asn1.RawContent
			Algorithm pkix.AlgorithmIdentifier
			Bits      asn1.BitString
		}
	}
	Algorithm pkix.AlgorithmIdentifier
	Signature asn1.BitString
}

// signedData is a PKCS#7 container, as far as its certificates.
type signedData struct {
	Type    asn1.ObjectIdentifier
	Content struct {
		Version          *big.Int
		Digests, Payload asn1.RawValue
		Certs            []outline `asn1:"optional,tag:0"`
	} `asn1:"explicit,tag:0"`
}

// outlines finds the intact certificates in a block. packed is set for PKCS#7, which Windows labels CERTIFICATE.
func outlines(block pem.Block) (found []outline, packed bool) {
	var one outline
	if _, err := asn1.Unmarshal(block.Bytes, &one); err == nil {
		return []outline{one}, false
	}
	var container signedData
	if _, err := asn1.Unmarshal(block.Bytes, &container); err == nil && container.Type.Equal(oidSignedData) {
		return container.Content.Certs, true
	}
	return nil, strings.HasPrefix(block.Type, "PKCS7") || strings.HasPrefix(block.Type, "PKCS #7")
}

// parseBlock reads a certificate as the API server would.
func parseBlock(block pem.Block) (*x509.Certificate, error) {
	if block.Type != certLabel || len(block.Headers) > 0 {
		return nil, fmt.Errorf("it is no plain %s block", certLabel)
	}
	return x509.ParseCertificate(block.Bytes)
}

// explainBlock says why parseBlock refused the nth block of an input, and what to do.
func explainBlock(n int, block pem.Block, refusal error) error {
	found, packed := outlines(block)
	switch {
	case packed:
		return fmt.Errorf("PEM block %d is a PKCS#7 container, which the API server does not read; unpack it with `%s`", n,
			unpackCommand)
	case len(found) == 0 && block.Type != certLabel:
		return fmt.Errorf("PEM block %d is a %s; give certificates only", n, block.Type)
	case len(found) == 0:
		return fmt.Errorf("certificate %d is truncated or damaged (%w); copy the whole block again", n, refusal)
	}
	which := fmt.Sprintf("certificate %d, '%s',", n, nameOf(found[0].subject()))
	if block.Type != certLabel {
		return fmt.Errorf("%s is in a %s block, which the API server does not read; convert the file with `%s`, which "+
			"drops any trust settings",
			which, block.Type, relabelCommand)
	}
	if flaw := found[0].flaw(); flaw != "" {
		return fmt.Errorf("%s is intact, but %s, which Go and so a current API server refuse; leave it out or, if it is "+
			"a root whose key you hold, reissue it with `%s`",
			which, flaw, reissueCommand)
	}
	return fmt.Errorf("%s is whole, but Go and so a current API server refuse its content (%w); leave it out, or "+
		"have it reissued", which, refusal)
}

// flaw names a departure from RFC 5280 that OpenSSL lets pass and a reissue mends, or is empty.
func (o outline) flaw() string {
	switch serial, key := o.Signed.Serial.Bytes, o.Signed.Key.Algorithm; {
	case len(serial) > 0 && serial[0]&0x80 != 0:
		return "its serial number is negative"
	case key.Algorithm.Equal(oidRSA) && len(key.Parameters.FullBytes) == 0:
		return "its RSA key lacks the NULL parameters"
	}
	return ""
}

func (o outline) subject() (name pkix.Name) {
	var parts pkix.RDNSequence
	if _, err := asn1.Unmarshal(o.Signed.Subject.FullBytes, &parts); err == nil {
		name.FillFromRDNSequence(&parts)
	}
	return name
}

// standIn represents a block of a live bundle that holds CAs and that parseBlock refuses, so that it is
// kept and removed like any other CA: an older API server, or OpenSSL, may rely on it. It is nil for junk.
func standIn(block pem.Block) *x509.Certificate {
	found, packed := outlines(block)
	if len(found) == 0 {
		return nil
	}
	signed := found[0].Signed
	cert := &x509.Certificate{Raw: block.Bytes, Subject: found[0].subject(), NotBefore: signed.Validity.NotBefore}
	for _, o := range found {
		cert.NotAfter = latest(cert.NotAfter, o.Signed.Validity.NotAfter)
	}
	if packed || block.Type != certLabel || len(block.Headers) > 0 {
		// The whole text, so that it keeps its label and never passes for the plain certificate inside.
		cert.Raw = pem.EncodeToMemory(&block)
		return cert
	}
	if key, err := x509.ParsePKCS1PublicKey(signed.Key.Bits.Bytes); err == nil {
		cert.PublicKey = key
	} else if key, err := x509.ParsePKIXPublicKey(signed.Key.Raw); err == nil {
		cert.PublicKey = key
	}
	switch cert.PublicKey.(type) {
	case *rsa.PublicKey:
		cert.PublicKeyAlgorithm = x509.RSA
	case *ecdsa.PublicKey:
		cert.PublicKeyAlgorithm = x509.ECDSA
	case ed25519.PublicKey:
		cert.PublicKeyAlgorithm = x509.Ed25519
	default:
		return cert
	}
	// With these it verifies a chain, which shows that a pod still needs it.
	cert.RawSubject, cert.IsCA, cert.BasicConstraintsValid, cert.MaxPathLen = signed.Subject.FullBytes, true, true, -1
	return cert
}
