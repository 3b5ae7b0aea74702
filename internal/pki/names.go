package pki

import (
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// MaxNames limits the further names of one certificate.
const MaxNames = 1000

var dnsName = regexp.MustCompile(`^(\*\.)?([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.)*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// ParseDNSName returns a name or wildcard in lower case and without a final dot, beside an error too.
func ParseDNSName(text string) (string, error) {
	name := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), ".")
	if _, err := netip.ParseAddr(name); err == nil {
		return "", fmt.Errorf("%q is an IP address, not a DNS name; put it in ip_addresses", text)
	}
	if len(name) > 253 || !dnsName.MatchString(name) {
		return name, fmt.Errorf("%q is not a DNS name; use labels of ASCII letters, digits and hyphens joined by dots, "+
			"with no scheme or port, and * only as the whole first label", text)
	}
	return name, nil
}

// ParseIP returns an address in its shortest form.
func ParseIP(text string) (string, error) {
	addr, err := netip.ParseAddr(strings.Trim(strings.TrimSpace(text), "[]"))
	if err != nil || addr.Zone() != "" {
		return "", fmt.Errorf("%q is not an IP address; write one such as 10.0.0.1 or fd00::1, with no prefix length, port or zone", text)
	}
	return addr.Unmap().String(), nil
}

// Names is what a leaf is for. DNS and IPs hold the further names, as
// ParseDNSName and ParseIP return them.
type Names struct {
	Service, Namespace, ClusterDomain string
	DNS, IPs                          []string
}

// Host is the one name that the API server verifies.
func (n Names) Host() string { return n.Service + "." + n.Namespace + ".svc" }

func (n Names) allDNS() []string {
	return sortedSet(append([]string{n.Service, n.Service + "." + n.Namespace, n.Host(), n.Host() + "." + n.ClusterDomain}, n.DNS...))
}

func (n Names) allIPs() []net.IP {
	var ips []net.IP
	for _, text := range sortedSet(n.IPs) {
		ips = append(ips, netip.MustParseAddr(text).AsSlice())
	}
	return ips
}

func (n Names) all() []string { return append(n.allDNS(), sortedSet(n.IPs)...) }

// Cover reports whether a leaf with these names is for host.
func (n Names) Cover(host string) bool {
	return Certs{{DNSNames: n.allDNS(), IPAddresses: n.allIPs()}}.IsFor(host)
}

// Lacking returns the further names that leaf does not cover.
func (n Names) Lacking(leaf *x509.Certificate) []string {
	return slices.DeleteFunc(sortedSet(slices.Concat(n.DNS, n.IPs)), func(name string) bool {
		return leaf.VerifyHostname(name) == nil
	})
}

// NamesOf lists what a certificate is for, for people.
func NamesOf(cert *x509.Certificate) string {
	names := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	if len(names) == 0 {
		return fmt.Sprintf("no DNS name (its subject is '%s')", cert.Subject)
	}
	return strings.Join(names, ", ")
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
