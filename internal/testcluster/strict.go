package testcluster

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// strictChecks holds what each mode of [StrictAnnotation] demands of a Secret.
var strictChecks = map[string]func(*material) error{
	OneCertificate: func(m *material) error {
		if count := len(m.pair.Certificate); count != 1 {
			return fmt.Errorf("it has %d certificates", count)
		}
		return nil
	},
	FirstCA: func(m *material) error {
		cas, err := m.cas()
		if err != nil {
			return err
		}
		return m.verify(cas[:1], x509.ExtKeyUsageServerAuth)
	},
	PKCS1Key: func(m *material) error {
		if block, _ := pem.Decode(m.keyPEM); block == nil || block.Type != "RSA PRIVATE KEY" && block.Type != "EC PRIVATE KEY" {
			return errors.New("the key is neither PKCS#1 nor SEC1")
		}
		return nil
	},
	MutualTLS: func(m *material) error {
		cas, err := m.cas()
		if err != nil {
			return err
		}
		return m.verify(cas, x509.ExtKeyUsageClientAuth)
	},
	DemandsClientCertificate: func(*material) error { return nil }, // This mode acts in the handshake.
}

func strictModes(p *corev1.Pod) []string {
	return strings.FieldsFunc(p.Annotations[StrictAnnotation], func(r rune) bool { return r == ',' })
}

func checkStrictly(p *corev1.Pod, m *material) error {
	for _, mode := range strictModes(p) {
		check, known := strictChecks[mode]
		if !known {
			return fmt.Errorf("%s has the unknown mode %q", StrictAnnotation, mode)
		}
		if err := check(m); err != nil {
			return fmt.Errorf("mode %s refuses Secret %s: %w", mode, m.secret, err)
		}
	}
	return nil
}

// cas returns the Secret's CAs, of which there is at least one.
func (m *material) cas() ([]*x509.Certificate, error) {
	cas, err := testcert.Parse(string(m.caPEM))
	if err == nil && len(cas) == 0 {
		return nil, errors.New("it has no CA")
	}
	return cas, err
}

func (m *material) verify(roots []*x509.Certificate, usage x509.ExtKeyUsage) error {
	opts := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, root := range roots {
		opts.Roots.AddCert(root)
	}
	for _, der := range m.pair.Certificate[1:] {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		opts.Intermediates.AddCert(cert)
	}
	_, err := m.pair.Leaf.Verify(opts)
	return err
}
