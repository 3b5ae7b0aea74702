package pki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"
)

// shakeHands has a Go client that trusts roots connect to a server with this pair.
func shakeHands(t *testing.T, chain Certs, keyPEM string, roots Certs) error {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	config := &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(chain.PEM()), []byte(keyPEM)))}}
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_ = tls.Server(conn, config).HandshakeContext(t.Context())
		}
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), &tls.Config{RootCAs: roots.pool(), ServerName: testNames.Host(), Time: func() time.Time { return epoch }})
	if err == nil {
		conn.Close()
	}
	return err
}

// longNames has as many names of this length as fit in limit.
func longNames(length, limit int) Names {
	names := testNames
	for n := range (limit - names.Bytes()) / (length + 5) {
		names.DNS = append(names.DNS, (fmt.Sprintf("n%04d", n) + strings.Repeat(".abcdefgh", 28))[:length-1]+"z")
	}
	return names
}

// rotatedThrough issues under each CA in turn.
func rotatedThrough(names Names, cas ...CA) Serving {
	want := request(cas[0])
	want.Names = names
	s := must(First(want, epoch))
	for _, want.CA = range cas[1:] {
		s = renewed(s, want, epoch)
	}
	return s
}

func TestTheLargestChainThatIsAllowedGetsThroughAHandshake(t *testing.T) {
	// Keys of this size are slow to make, and one serves for all.
	key := must(RSA4096.generate())
	var cas []CA
	for n := range MaxPrevious + 4 {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: fmt.Sprintf("%064d", n)}, NotBefore: epoch.Add(-day), NotAfter: epoch.Add(year),
			IsCA: true, BasicConstraintsValid: true, SubjectKeyId: []byte(fmt.Sprintf("%020d", n)),
		}
		ca := CA{Cert: must(CA{Cert: template, Key: key}.sign(template, key.Public())), Key: key}
		if n > MaxPrevious {
			ca.Cert, ca.Issuers = must(cas[n-1].sign(template, key.Public())), cas[n-1].Chain()
		}
		cas = append(cas, ca)
	}
	for _, length := range []int{66, 128, 253} {
		names := longNames(length, MaxNameBytes)
		s := rotatedThrough(names, cas[:MaxPrevious]...)
		want := request(cas[len(cas)-1])
		if want.Names = names; length == 128 {
			want.Algorithm = RSA4096
		}
		s = renewed(s, want, epoch)
		if len(s.Chain) != 1+MaxPrevious+3 {
			t.Errorf("names of %d: the chain has %d certificates", length, len(s.Chain))
		}
		if err := shakeHands(t, s.Chain, s.KeyPEM, cas[0].Chain()); err != nil {
			t.Errorf("names of %d, in %d bytes: %v", length, s.Chain.handshakeBytes(), err)
		}
	}
}

func TestBridgesThatAHandshakeHasNoRoomForLeaveOldestFirst(t *testing.T) {
	cas := []CA{testCA(epoch), testCA(epoch), testCA(epoch)}
	before := rotatedThrough(longNames(253, 3*MaxNameBytes), cas[:2]...)
	s := rotatedThrough(longNames(253, 3*MaxNameBytes), cas...)
	if err := shakeHands(t, s.Chain, s.KeyPEM, cas[1].Chain()); err != nil || len(s.Chain) != 2 {
		t.Errorf("with %d certificates: %v", len(s.Chain), err)
	}
	if err := shakeHands(t, s.Chain.With(before.Chain[1]), s.KeyPEM, cas[1].Chain()); err == nil || !strings.Contains(err.Error(), "exceeds maximum") {
		t.Errorf("the control, with a second bridge: %v", err)
	}
}

func TestALeafThatAHandshakeHasNoRoomForIsNotIssued(t *testing.T) {
	want := request(testCA(epoch))
	want.Names = longNames(253, 270<<10)
	if _, err := First(want, epoch); err == nil || !strings.Contains(err.Error(), "a TLS handshake holds 256 KiB") {
		t.Errorf("got %v", err)
	}
}

func TestThereIsNoBridgeForMoreNamesThanAnAPIServerCanCheck(t *testing.T) {
	for count, want := range map[int]int{349: 2, 360: 1} {
		names := testNames
		for n := range count {
			names.DNS = append(names.DNS, fmt.Sprintf("n%d.example.com", n))
		}
		if chain := rotatedThrough(names, testCA(epoch), testCA(epoch)).Chain; len(chain) != want {
			t.Errorf("with %d names the chain has %d certificates, want %d", count, len(chain), want)
		}
	}
}
