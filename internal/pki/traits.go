package pki

import (
	"cmp"
	"crypto/x509"
	"slices"
	"strings"
)

// Traits are what a server may rely on in its pair, beyond the Service's name.
// A renewal keeps those of an adopted pair, unless the configuration says otherwise.
type Traits struct {
	// Services holds the further Services of Namespace that the leaf is for.
	Services   []string `json:"services,omitempty"`
	Namespace  string   `json:"namespace,omitempty"`
	ClientAuth bool     `json:"client_auth,omitempty"`
	// Format is empty for PKCS8.
	Format KeyFormat `json:"format,omitempty"`
}

// traitsOf reads the traits of someone else's pair.
func traitsOf(pair Pair, names Names) Traits {
	leaf := pair.Chain[0]
	t := Traits{ClientAuth: slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth)}
	isOwn := func(service string) bool { return service == names.Service }
	others := slices.DeleteFunc(pair.Chain.ServicesIn(names.Namespace), isOwn)
	if len(others) > 0 {
		t.Services, t.Namespace = others, names.Namespace
	}
	if strings.Contains(pair.KeyPEM, "BEGIN RSA PRIVATE KEY") || strings.Contains(pair.KeyPEM, "BEGIN EC PRIVATE KEY") {
		t.Format = PKCS1
	}
	return t
}

// ServicesIn lists the Services of a namespace that the chain's leaf names.
func (c Certs) ServicesIn(namespace string) (services []string) {
	for _, name := range c[0].DNSNames {
		service, ok := strings.CutSuffix(strings.ToLower(name), "."+namespace+".svc")
		if ok && dnsName.MatchString(service) && !strings.ContainsAny(service, ".*") {
			services = append(services, service)
		}
	}
	return sortedSet(services)
}

// Resolve fills in what a request leaves open, from what adoption found and what the CA may sign.
func (s Serving) Resolve(want Request) Request {
	if want.Names.Others == nil && s.Found.Namespace == want.Names.Namespace {
		want.Names.inherited = s.Found.Services
	}
	if want.ClientAuth == nil {
		want.ClientAuth = &s.Found.ClientAuth
	}
	if want.Format = cmp.Or(want.Format, s.Found.Format, PKCS8); want.Algorithm == ED25519 {
		want.Format = PKCS8
	}
	if want.CA.Cert != nil {
		want.Names = want.Names.under(want.CA)
	}
	return want
}

// traits are those of a leaf for a resolved request.
func (r Request) traits() Traits {
	t := Traits{Services: r.Names.services()[1:], ClientAuth: *r.ClientAuth}
	if r.Format != PKCS8 {
		t.Format = r.Format
	}
	return t
}

// usages are the extended key usages for a resolved request.
func (r Request) usages() []x509.ExtKeyUsage {
	if *r.ClientAuth {
		return []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	return []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
}

// NextTraits are those that the next leaf will have.
func (s Serving) NextTraits(want Request) Traits { return s.Resolve(want).traits() }

// Services lists the Services that the leaf in service is for, the configured one first.
func (s Serving) Services(names Names) []string {
	names.inherited = s.Traits.Services
	return names.services()
}

// Hosts lists the exact names and addresses that the leaf in service is for. Of an adopted
// leaf, only those count that the next one will have too.
func (s Serving) Hosts(want Request) []string {
	if want.Given != nil && !s.Adopted {
		return s.Chain.hostsAmong(want.Names)
	}
	if !s.Adopted {
		return s.Chain.Hosts()
	}
	// The CA may change without the leaf, so its constraints must play no part.
	want.CA = CA{}
	return slices.DeleteFunc(s.NextHosts(want), func(host string) bool { return !s.Chain.IsFor(host) })
}

// NextHosts is what [Serving.Hosts] will be with the next leaf.
func (s Serving) NextHosts(want Request) []string {
	if want.Given != nil && want.Given.Known() {
		return want.Given.Chain.hostsAmong(want.Names)
	}
	return exact(s.Resolve(want).Names.all())
}

// hostsAmong lists the leaf's exact names, and those of names that a wildcard of it covers.
func (c Certs) hostsAmong(names Names) []string {
	covered := slices.DeleteFunc(names.Requested(), func(host string) bool { return !c.IsFor(host) })
	return exact(append(covered, c.Hosts()...))
}

// DroppedNames lists the names of someone else's pair that its first renewal will lack.
func (p Pair) DroppedNames(want Request) []string {
	next := Serving{History: History{Found: traitsOf(p, want.Names)}}.Resolve(want).Names
	return slices.DeleteFunc(namesIn(p.Chain[0]), func(name string) bool {
		return slices.Contains(next.all(), name) || next.Cover(name)
	})
}
