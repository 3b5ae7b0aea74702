package faultproxy

import (
	"net/http"
	"time"
)

// gateway is how a proxy differs from the API server for every request, beside its rules.
type gateway struct {
	dateOffset time.Duration
	prefix     string
}

// ShiftDate makes the proxy a gateway whose clock is off: it puts its own Date on every reply.
func (p *Proxy) ShiftDate(offset time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gateway.dateOffset = offset
}

// ServeUnder moves the API to a path such as "/clusters/one", and returns the host
// to use in place of URL. Other paths get 404. Rules see paths without the prefix.
func (p *Proxy) ServeUnder(prefix string) (host string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gateway.prefix = prefix
	return p.URL + prefix
}

func (g gateway) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if g.dateOffset != 0 {
		w.Header().Set("Date", time.Now().Add(g.dateOffset).UTC().Format(http.TimeFormat))
	}
	http.StripPrefix(g.prefix, next).ServeHTTP(w, r)
}

// dropDate keeps the API server's Date from standing beside the gateway's.
func (p *Proxy) dropDate(reply *http.Response) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gateway.dateOffset != 0 {
		reply.Header.Del("Date")
	}
	return nil
}
