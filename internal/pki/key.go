package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Algorithm is a key type and size.
type Algorithm string

// The algorithms that we generate keys for.
const (
	ECDSAP256 Algorithm = "ECDSA-P256"
	ECDSAP384 Algorithm = "ECDSA-P384"
	RSA2048   Algorithm = "RSA-2048"
	RSA3072   Algorithm = "RSA-3072"
	RSA4096   Algorithm = "RSA-4096"
	ED25519   Algorithm = "ED25519"
)

const minRSABits = 2048

var generators = map[Algorithm]func() (crypto.Signer, error){
	ECDSAP256: func() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) },
	ECDSAP384: func() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P384(), rand.Reader) },
	RSA2048:   func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 2048) },
	RSA3072:   func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 3072) },
	RSA4096:   func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, 4096) },
	ED25519: func() (crypto.Signer, error) {
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	},
}

// ParseAlgorithm reads an algorithm's name in any letter case.
func ParseAlgorithm(name string) (Algorithm, error) {
	algorithm := Algorithm(strings.ToUpper(strings.TrimSpace(name)))
	if generators[algorithm] == nil {
		return "", fmt.Errorf("%q is not a supported algorithm; use ECDSA-P256, ECDSA-P384, RSA-2048, RSA-3072, "+
			"RSA-4096 or ED25519", name)
	}
	return algorithm, nil
}

func (a Algorithm) generate() (crypto.Signer, error) {
	generate := generators[a]
	if generate == nil {
		return nil, fmt.Errorf("%q is not a supported algorithm", a)
	}
	return generate()
}

// ParseKey reads one private key from a user's input, in PKCS#1, SEC1 or
// PKCS#8. Certificates and EC parameters beside it are passed over.
func ParseKey(text string) (crypto.Signer, error) {
	blocks, err := decodeInput(text)
	if err != nil {
		return nil, err
	}
	blocks = slices.DeleteFunc(blocks, func(block pem.Block) bool { return !isKey(block) })
	switch {
	case len(blocks) == 0:
		return nil, errors.New("it holds no private key; give the key, not the certificate or public key")
	case len(blocks) > 1:
		return nil, fmt.Errorf("it holds %d private keys; give only the certificate's own", len(blocks))
	case strings.HasPrefix(blocks[0].Type, "ENCRYPTED"):
		return nil, errEncrypted
	case strings.HasPrefix(blocks[0].Type, "OPENSSH"):
		return nil, errors.New("the key is in OpenSSH's format; give it as PKCS#8, PKCS#1 or SEC1 PEM")
	}
	key := parseKeyDER(blocks[0].Bytes)
	if key == nil {
		return nil, errors.New("the key is truncated, damaged or of an unsupported type; give a whole RSA, ECDSA " +
			"or Ed25519 key")
	}
	return key, checkStrength("the key", key.Public())
}

// parseKeyDER tries every format, since tools mislabel their blocks.
func parseKeyDER(der []byte) crypto.Signer {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ := key.(crypto.Signer)
		return signer
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	return nil
}

func checkStrength(what string, public crypto.PublicKey) error {
	if key, ok := public.(*rsa.PublicKey); ok && key.N.BitLen() < minRSABits {
		return fmt.Errorf("%s is RSA with %d bits, too weak to sign with; no command converts it, so make a new CA with "+
			"at least %d, for example with webhooktls_ca", what, key.N.BitLen(), minRSABits)
	}
	return nil
}

// AlgorithmOf names the type and size of a certificate's key, as [ParseAlgorithm] would take it.
func AlgorithmOf(cert *x509.Certificate) Algorithm {
	switch key := cert.PublicKey.(type) {
	case *rsa.PublicKey:
		return Algorithm(fmt.Sprintf("RSA-%d", key.N.BitLen()))
	case *ecdsa.PublicKey:
		return Algorithm(fmt.Sprintf("ECDSA-P%d", key.Params().BitSize))
	}
	return Algorithm(strings.ToUpper(cert.PublicKeyAlgorithm.String()))
}

// KeyFormat is how a private key is written.
type KeyFormat string

// The formats that we write. PKCS1 is SEC1 for an ECDSA key, and cannot hold an Ed25519 one.
const (
	PKCS8 KeyFormat = "PKCS8"
	PKCS1 KeyFormat = "PKCS1"
)

// ParseKeyFormat reads a format's name in any letter case, with or without its #.
func ParseKeyFormat(name string) (KeyFormat, error) {
	format := KeyFormat(strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(name), "#", "")))
	if format != PKCS8 && format != PKCS1 {
		return "", fmt.Errorf("%q is not a key format; use PKCS8 or PKCS1, which is SEC1 for an ECDSA key", name)
	}
	return format, nil
}

func (f KeyFormat) encode(key crypto.Signer) (string, error) {
	if key, ok := key.(*rsa.PrivateKey); ok && f == PKCS1 {
		return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})), nil
	}
	if key, ok := key.(*ecdsa.PrivateKey); ok && f == PKCS1 {
		der, err := x509.MarshalECPrivateKey(key)
		return string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})), err
	}
	return KeyPEM(key)
}

// KeyPEM encodes a key as PKCS#8, the one format that holds every algorithm.
func KeyPEM(key crypto.Signer) (string, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", fmt.Errorf("encoding the key: %w", err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), nil
}

func keyMatches(key crypto.Signer, cert *x509.Certificate) bool {
	return key != nil && samePublicKey(key.Public(), cert.PublicKey)
}

func samePublicKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}
