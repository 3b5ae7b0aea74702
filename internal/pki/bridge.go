package pki

import (
	"crypto/x509"
	"net"
	"slices"
	"strings"
	"time"
)

// newBridge has the old CA vouch for the next one, so that a client which
// trusts only the old CA accepts the next one's leaf. It is no general sub-CA:
// it serves only these names, and only until end.
func newBridge(old CA, want Request, end, now time.Time) (*x509.Certificate, error) {
	next, names := want.CA.Cert, want.Names
	template := &x509.Certificate{
		// A leaf finds its issuer by these two, byte for byte.
		RawSubject:   next.RawSubject,
		SubjectKeyId: next.SubjectKeyId,
		// Go leaves this out when both CAs have one subject, and OpenSSL then refuses the chain.
		AuthorityKeyId:              old.Cert.SubjectKeyId,
		NotBefore:                   now.Add(-backdate),
		NotAfter:                    end,
		KeyUsage:                    x509.KeyUsageCertSign,
		ExtKeyUsage:                 want.usages(),
		BasicConstraintsValid:       true,
		IsCA:                        true,
		PermittedDNSDomainsCritical: true,
	}
	template.PermittedDNSDomains, template.ExcludedDNSDomains = dnsConstraints(names.allDNS())
	for _, ip := range names.allIPs() {
		template.PermittedIPRanges = append(template.PermittedIPRanges,
			&net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
	}
	if len(template.PermittedIPRanges) == 0 {
		// With no range permitted, every address would be.
		template.ExcludedIPRanges = []*net.IPNet{
			{IP: make(net.IP, net.IPv4len), Mask: net.CIDRMask(0, 32)},
			{IP: make(net.IP, net.IPv6len), Mask: net.CIDRMask(0, 128)},
		}
	}
	return old.sign(template, next.PublicKey)
}

// dnsConstraints permits exactly names, as nearly as X.509 can. Permitting a
// name permits its subdomains too, so those are excluded where no name needs them.
func dnsConstraints(names []string) (permitted, excluded []string) {
	for _, name := range names {
		if suffix, wild := strings.CutPrefix(name, "*"); wild {
			permitted = append(permitted, suffix)
			continue
		}
		permitted = append(permitted, name)
		_, parent, _ := strings.Cut(name, ".")
		needed := slices.ContainsFunc(names, func(other string) bool {
			// Go refuses a wildcard if anything one level below it is excluded. Go 1.25.5, which
			// built Kubernetes 1.34.3, does so at any depth, and for a single label always.
			wild := strings.HasPrefix(other, "*.")
			return strings.HasSuffix(other, "."+name) || wild && (parent == "" || strings.HasSuffix(other, "."+parent))
		})
		if !needed {
			excluded = append(excluded, "."+name)
		}
	}
	return permitted, excluded
}
