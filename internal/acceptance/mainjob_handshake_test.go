package acceptance

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// tlsGeneration is the material that one apply left.
type tlsGeneration struct{ chain, key, bundle, caCert, caKey string }

func TestMainJobEveryMixOfOldAndNewVerifies(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	var previous tlsGeneration
	for i, algorithm := range []string{"ECDSA-P256", "ECDSA-P256", "RSA-2048", "ED25519", "ECDSA-P384"} {
		choice := fmt.Sprintf("key_algorithm = %q\n", algorithm)
		f.configure(stack{ca: choice + rotated(i), certificate: choice, bundle: omitted, restart: omitted})
		f.apply()
		f.expectEmptyPlan()
		current := tlsGeneration{
			chain: f.secretValue("tls.crt"), key: f.secretValue("tls.key"), bundle: f.secretValue("ca.crt"),
			caCert: f.attribute(caAddress, "cert_pem"), caKey: f.attribute(caAddress, "private_key_pem"),
		}
		leaf, ca := f.certificates(current.chain)[0], f.certificates(current.caCert)[0]
		if family := strings.ToUpper(leaf.PublicKeyAlgorithm.String()); !strings.HasPrefix(algorithm, family) || ca.PublicKeyAlgorithm != leaf.PublicKeyAlgorithm {
			t.Fatalf("%s gave a leaf with %s and a CA with %s", algorithm, leaf.PublicKeyAlgorithm, ca.PublicKeyAlgorithm)
		}
		if i > 0 {
			t.Logf("rotation %d, to %s", i, algorithm)
			expectAllMixesVerify(f, previous, current)
			expectBridgeServesOneName(f, previous, current)
		}
		previous = current
	}
}

func expectAllMixesVerify(f *fixture, old, current tlsGeneration) {
	if old.caCert == current.caCert || f.bundleHas(old.bundle, current.caCert) {
		f.t.Fatal("the old bundle knows the new CA already")
	}
	generations := map[string]tlsGeneration{"old": old, "new": current}
	for chainAge, server := range generations {
		for bundleAge, client := range generations {
			name := f.webhook.ServerName()
			if err := errors.Join(tlsHandshake(f, server.chain, server.key, client.bundle, name), opensslVerify(f, server.chain, client.bundle, name)); err != nil {
				f.t.Errorf("%s chain, %s bundle: %v", chainAge, bundleAge, err)
			}
		}
	}
}

// expectBridgeServesOneName sends the bridge along with leaves that the provider would never issue.
func expectBridgeServesOneName(f *fixture, old, current tlsGeneration) {
	pair, err := tls.X509KeyPair([]byte(current.caCert), []byte(current.caKey))
	f.check(err)
	signer, ok := pair.PrivateKey.(crypto.Signer)
	if !ok {
		f.t.Fatalf("the CA's key is a %T", pair.PrivateKey)
	}
	for _, name := range []string{"other." + f.ns + ".svc", "sub." + f.webhook.ServerName(), "example.com"} {
		leaf := f.foreignLeaf(&testcert.Pair{Cert: pair.Leaf, Key: signer}, testcert.Options{DNSNames: []string{name}})
		chain := leaf.CertPEM + current.chain
		if err := errors.Join(tlsHandshake(f, chain, leaf.KeyPEM, current.caCert, name), opensslVerify(f, chain, current.caCert, name)); err != nil {
			f.t.Fatalf("%s does not verify even under its own CA: %v", name, err)
		}
		if tlsHandshake(f, chain, leaf.KeyPEM, old.bundle, name) == nil {
			f.t.Errorf("Go accepts %s under the old bundle", name)
		}
		if opensslVerify(f, chain, old.bundle, name) == nil {
			f.t.Errorf("OpenSSL accepts %s under the old bundle", name)
		}
	}
}

// tlsHandshake returns the client's verdict on a server that presents chain.
func tlsHandshake(f *fixture, chain, key, bundle, name string) error {
	f.t.Helper()
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	f.check(err)
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	f.check(err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_ = tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{pair}}).HandshakeContext(f.ctx)
		}
	}()

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(bundle))
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: name}}
	conn, err := dialer.DialContext(f.ctx, "tcp4", listener.Addr().String())
	if err == nil {
		_ = conn.Close()
	}
	return err
}

func opensslVerify(f *fixture, chain, bundle, name string) error {
	f.t.Helper()
	openssl, err := programs.Path("openssl")
	f.check(err)
	f.writeFile("chain.pem", chain)
	f.writeFile("bundle.pem", bundle)
	_, err = f.workspace.RunProgram(f.ctx, openssl, "verify", "-x509_strict", "-purpose", "sslserver", "-verify_hostname", name,
		"-trusted", "bundle.pem", "-untrusted", "chain.pem", "chain.pem")
	return err
}
