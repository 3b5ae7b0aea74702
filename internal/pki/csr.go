package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// CSR is a certificate signing request.
type CSR struct {
	PEM       string
	PublicKey crypto.PublicKey
}

// NewCSR makes a key, and a request for a certificate with these names.
func NewCSR(names Names, commonName string, algorithm Algorithm) (csr CSR, keyPEM string, err error) {
	key, err := algorithm.generate()
	if err != nil {
		return csr, "", err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: commonName}, DNSNames: names.requestedDNS(), IPAddresses: names.allIPs(),
	}, key)
	if err != nil {
		return csr, "", fmt.Errorf("making a certificate request: %w", err)
	}
	keyPEM, err = KeyPEM(key)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
	return CSR{PEM: string(text), PublicKey: key.Public()}, keyPEM, err
}

// LoadCSR reads a request that [NewCSR] made.
func LoadCSR(text string) (CSR, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return CSR{}, errors.New("its csr_pem holds no PEM")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return CSR{}, fmt.Errorf("its csr_pem does not parse: %w", err)
	}
	return CSR{PEM: text, PublicKey: request.PublicKey}, nil
}

// AnsweredBy reports whether the chain's leaf is for the request's key.
func (c CSR) AnsweredBy(chain Certs) bool {
	return len(chain) > 0 && samePublicKey(c.PublicKey, chain[0].PublicKey)
}

// requestedDNS has no short names, since issuers refuse those and the API server never uses them.
func (n Names) requestedDNS() []string {
	names := slices.Clone(n.DNS)
	for _, service := range n.services() {
		names = append(names, n.hostOf(service))
	}
	return sortedSet(names)
}

// Requested lists the names and addresses that an issuer is asked for.
func (n Names) Requested() []string { return append(n.requestedDNS(), sortedSet(n.IPs)...) }

// CommonName is the Service's host. If that is too long, it is the first other name that fits, or else the
// Service's own.
func (n Names) CommonName() string {
	for _, name := range append([]string{n.Host()}, n.requestedDNS()...) {
		if len(name) <= MaxCommonName {
			return name
		}
	}
	return n.Service
}
