// Package faultproxy has two loopback proxies for a test cluster's API server:
// [Proxy] injects faults, and [Tunnel] is a plain CONNECT proxy.
package faultproxy

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// Proxy stands in front of the API server, with a certificate from the cluster's
// CA. It passes bearer tokens on; client certificates cannot cross it.
type Proxy struct {
	// URL takes the place of the cluster's Host.
	URL string

	server    *httptest.Server
	transport *http.Transport
	upstream  http.Handler

	mu      sync.Mutex
	rules   []*ActiveRule
	seen    []string
	gateway gateway
}

// Match selects requests.
type Match func(*http.Request) bool

// Rule says which requests meet a fault.
type Rule struct {
	// Match is nil for all requests.
	Match Match
	// Skip lets this many matching requests pass first.
	Skip int
	// Times is how many requests meet the fault; 0 means all.
	Times int
	Fault Fault
}

// ActiveRule is a rule that a proxy follows.
type ActiveRule struct {
	rule          Rule
	proxy         *Proxy
	matched, hits int
}

// Start starts a proxy with no rules.
func Start(c *testcluster.Cluster) (*Proxy, error) {
	target, err := url.Parse(c.Host)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(c.CAPEM))
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	p := &Proxy{transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}}
	p.upstream = &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: p.dropDate,
		Transport:      p.transport,
		FlushInterval:  -1,
		ErrorLog:       quiet,
	}
	// HTTP/1.1 only, so that a reset hits one request and not its neighbours.
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.TLS = &tls.Config{Certificates: []tls.Certificate{c.ServingPair().TLS()}, MinVersion: tls.VersionTLS12}
	p.server.Config.ErrorLog = quiet
	p.server.StartTLS()
	p.URL = p.server.URL
	return p, nil
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.server.CloseClientConnections()
	p.server.Close()
	p.transport.CloseIdleConnections()
}

// Add adds a rule. A request meets the fault of the first rule that has one for it.
func (p *Proxy) Add(rule Rule) *ActiveRule {
	p.mu.Lock()
	defer p.mu.Unlock()
	active := &ActiveRule{rule: rule, proxy: p}
	p.rules = append(p.rules, active)
	return active
}

// Clear removes all rules.
func (p *Proxy) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

// Seen lists every request so far, faulted or not, as "METHOD URI".
func (p *Proxy) Seen() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.seen)
}

// Hits counts the requests that have met the rule's fault.
func (a *ActiveRule) Hits() int {
	a.proxy.mu.Lock()
	defer a.proxy.mu.Unlock()
	return a.hits
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.seen = append(p.seen, r.Method+" "+r.URL.RequestURI())
	gateway := p.gateway
	p.mu.Unlock()
	gateway.serve(w, r, http.HandlerFunc(p.followRules))
}

func (p *Proxy) followRules(w http.ResponseWriter, r *http.Request) {
	if fault := p.faultFor(r); fault != nil {
		fault(w, r, p.upstream)
		return
	}
	p.upstream.ServeHTTP(w, r)
}

func (p *Proxy) faultFor(r *http.Request) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.rules {
		if a.rule.Match != nil && !a.rule.Match(r) {
			continue
		}
		a.matched++
		if a.matched > a.rule.Skip && (a.rule.Times == 0 || a.hits < a.rule.Times) {
			a.hits++
			return a.rule.Fault
		}
	}
	return nil
}

// Writes matches requests that change something whose path contains part, which may be empty.
func Writes(part string) Match {
	return func(r *http.Request) bool {
		return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !PortForwards(r) && strings.Contains(r.URL.Path, part)
	}
}

// Reads matches gets, lists and watches whose path contains part, which may be empty.
func Reads(part string) Match {
	return func(r *http.Request) bool {
		return r.Method == http.MethodGet && !PortForwards(r) && strings.Contains(r.URL.Path, part)
	}
}

// PortForwards matches port-forwards, over either protocol. They are neither writes nor reads.
func PortForwards(r *http.Request) bool {
	matched, _ := path.Match("/api/v1/namespaces/*/pods/*/portforward", r.URL.Path) // Fails only for a bad pattern.
	return matched
}

// Watches matches watches of any kind.
func Watches(r *http.Request) bool { return r.URL.Query().Has("watch") }

// Continuations matches requests for a list's later pages.
func Continuations(r *http.Request) bool { return r.URL.Query().Get("continue") != "" }
