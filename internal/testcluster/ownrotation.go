package testcluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"

	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// Where a Secret has its CA, and where a server that manages the Secret keeps the CA's key.
const (
	caCertKey = "ca.crt"
	caKeyKey  = "ca.key"
)

// OwnRotations counts the CAs that servers of a namespace have generated; see [OwnRotationAnnotation].
func (c *Cluster) OwnRotations(namespace string) int {
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	return c.node.namespace(namespace).ownRotations
}

// rotateIfInvalid is one pass of a server that manages its Secret.
func (n *node) rotateIfInvalid(ctx context.Context, p *corev1.Pod) {
	name, named := p.Annotations[SecretAnnotation]
	if !named {
		name = first(serverSecrets(p))
	}
	dnsName := p.Annotations[OwnRotationAnnotation]
	persist(ctx, func() error {
		secret, err := Get[corev1.Secret](ctx, n.cluster, p.Namespace, name)
		if err != nil || satisfiesOwner(p, secret, dnsName) {
			return err
		}
		ca, err := testcert.NewCA(testcert.Options{})
		if err != nil {
			return err
		}
		leaf, err := ca.Issue(testcert.Options{DNSNames: []string{dnsName}})
		if err != nil {
			return err
		}
		secret.StringData = map[string]string{
			caCertKey: ca.CertPEM, caKeyKey: ca.KeyPEM, corev1.TLSCertKey: leaf.CertPEM, corev1.TLSPrivateKeyKey: leaf.KeyPEM,
		}
		// Of several replicas one wins, and the others meet a conflict.
		if err := n.cluster.Update(ctx, secret); err != nil {
			return err
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.namespace(p.Namespace).ownRotations++
		return nil
	})
}

// satisfiesOwner reports whether a server that manages this Secret would leave it alone.
func satisfiesOwner(p *corev1.Pod, secret *corev1.Secret, dnsName string) bool {
	m, err := readMaterial(p, secret)
	if err != nil {
		return false
	}
	if key, kept := secret.Data[caKeyKey]; kept {
		if _, err := tls.X509KeyPair(m.caPEM, key); err != nil {
			return false
		}
	}
	cas, err := m.cas()
	if err != nil {
		return false
	}
	opts := x509.VerifyOptions{DNSName: dnsName, Roots: x509.NewCertPool()}
	opts.Roots.AddCert(cas[0])
	_, err = m.pair.Leaf.Verify(opts)
	return err == nil
}
