package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

// epoch is every test's present, so that none depends on the calendar.
var epoch = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

var testNames = Names{Service: "webhook", Namespace: "policy", ClusterDomain: "cluster.local"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testCA(now time.Time) CA { return must(NewCA("test", ECDSAP256, 3650*day, now)) }

// customCA makes a CA as others would. A nil issuer makes it a root.
func customCA(issuer *CA, now time.Time, change func(*x509.Certificate)) CA {
	key := must(ECDSAP256.generate())
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "company"}, NotBefore: now.Add(-day), NotAfter: now.Add(3650 * day),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	change(template)
	if issuer == nil {
		return CA{Cert: must(CA{Cert: template, Key: key}.sign(template, key.Public())), Key: key}
	}
	return CA{Cert: must(issuer.sign(template, key.Public())), Key: key, Issuers: issuer.Chain()}
}

func named(name string) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.Subject.CommonName = name }
}

func pathLenZero(c *x509.Certificate) { c.MaxPathLenZero = true }

func request(ca CA) Request {
	return Request{CA: ca, Names: testNames, Algorithm: ECDSAP256, Lifetime: Lifetime{Validity: 90 * day}}
}

// renewed puts a new leaf in service, and in the Secret.
func renewed(s Serving, want Request, now time.Time) Serving {
	return must(s.Renew(want, now)).Entered(now, false)
}
