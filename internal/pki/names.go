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
		return "", fmt.Errorf("%q is not an IP address; write one such as 10.0.0.1 or fd00::1, with no prefix length, "+
			"port or zone", text)
	}
	return addr.Unmap().String(), nil
}

// Names is what a leaf is for. DNS and IPs hold the further names, as
// ParseDNSName and ParseIP return them.
type Names struct {
	Service, Namespace, ClusterDomain string
	DNS, IPs                          []string
	// Others holds further Services of the namespace. It is nil if the configuration does not say.
	Others []string
	// inherited holds those that only an adopted leaf was for.
	inherited []string
	// omitted holds default names that the CA may not sign.
	omitted []string
}

// Host is the one name that the API server verifies when it calls the Service.
func (n Names) Host() string { return n.hostOf(n.Service) }

func (n Names) hostOf(service string) string { return service + "." + n.Namespace + ".svc" }

// HostFor is the name by which a chain serves this webhook: the Service's or, for
// one that is called by URL and is for no Service, the first further name that it has.
func (n Names) HostFor(chain Certs) string {
	if len(chain) == 0 || chain.IsFor(n.Host()) ||
		slices.ContainsFunc(chain[0].DNSNames, func(name string) bool { return strings.HasSuffix(name, ".svc") }) {
		return n.Host()
	}
	further := exact(slices.Concat(n.DNS, n.IPs))
	if i := slices.IndexFunc(further, chain.IsFor); i >= 0 {
		return further[i]
	}
	return n.Host()
}

// services lists the Services that the leaf is for, its own first.
func (n Names) services() []string {
	others := sortedSet(slices.Concat(n.Others, n.inherited))
	return append([]string{n.Service}, slices.DeleteFunc(others, func(other string) bool { return other == n.Service })...)
}

// defaults are the names that come with the Services. An inherited one gets no short
// name: whoever could write the Secret must not get a signature beyond its namespace.
func (n Names) defaults() (names []string) {
	for _, service := range n.services() {
		names = append(names, n.hostOf(service), n.hostOf(service)+"."+n.ClusterDomain)
		if service == n.Service || slices.Contains(n.Others, service) {
			names = append(names, service, service+"."+n.Namespace)
		}
	}
	return names
}

func (n Names) allDNS() []string {
	return sortedSet(append(slices.DeleteFunc(n.defaults(), func(name string) bool {
		return slices.Contains(n.omitted, name)
	}), n.DNS...))
}

// under leaves out the default names that the CA's constraints forbid. Only SERVICE.NAMESPACE.svc is a must.
func (n Names) under(ca CA) Names {
	n.omitted = slices.DeleteFunc(n.defaults(), func(name string) bool {
		return strings.HasSuffix(name, "."+n.Namespace+".svc") ||
			!slices.ContainsFunc(ca.Chain(), func(cert *x509.Certificate) bool { return forbids(cert, name) })
	})
	return n
}

// forbids reports whether a CA's name constraints rule a DNS name out.
func forbids(ca *x509.Certificate, name string) bool {
	within := func(domain string) bool {
		domain = strings.ToLower(domain)
		return domain == "" || name == domain || strings.HasSuffix(name, "."+strings.TrimPrefix(domain, "."))
	}
	return slices.ContainsFunc(ca.ExcludedDNSDomains, within) ||
		len(ca.PermittedDNSDomains) > 0 && !slices.ContainsFunc(ca.PermittedDNSDomains, within)
}

// exact leaves wildcards out.
func exact(names []string) []string {
	return slices.DeleteFunc(sortedSet(names), func(name string) bool { return strings.HasPrefix(name, "*") })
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
	further := slices.Concat(n.DNS, n.IPs)
	for _, service := range n.Others {
		further = append(further, n.hostOf(service))
	}
	return slices.DeleteFunc(sortedSet(further), func(name string) bool {
		return leaf.VerifyHostname(name) == nil
	})
}

// namesIn lists a certificate's names and addresses.
func namesIn(cert *x509.Certificate) []string {
	names := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	return names
}

// Hosts lists the exact names and addresses of the chain's leaf.
func (c Certs) Hosts() []string {
	if len(c) == 0 {
		return nil
	}
	return exact(namesIn(c[0]))
}

// NamesOf lists what a certificate is for, for people.
func NamesOf(cert *x509.Certificate) string {
	names := namesIn(cert)
	if len(names) == 0 {
		return fmt.Sprintf("no DNS name (its subject is '%s')", cert.Subject)
	}
	return listed(names)
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
