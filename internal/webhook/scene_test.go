package webhook

import (
	"slices"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// This file has the webhook that the tables are about, and the words to describe a state of it:
//
//	observed(holding(newLeaf), caller(oldCA, serves(oldLeaf)))
//
// Here the Secret holds the new leaf, and one caller, which trusts the old CA, reaches one pod, which serves
// the old leaf.

const (
	host    = "webhook.policy.svc"
	urlHost = "192.0.2.1"
)

var (
	now = time.Now()
	// written is when the Secret got its present pair.
	written = now.Add(-time.Minute)

	service   = kube.ServiceRef("policy", "webhook")
	secretRef = kube.SecretRef("policy", "webhook-tls")

	oldSigner, newSigner, chartSigner = signer("old"), signer("new"), signer("chart")

	oldCA, newCA, chartCA = certs(oldSigner), certs(newSigner), certs(chartSigner)
	bothCAs               = slices.Concat(oldCA, newCA)

	oldLeaf   = issue(oldSigner, host, urlHost)
	newLeaf   = issue(newSigner, host, urlHost)
	chartLeaf = issue(chartSigner, host, urlHost)
	// renewedLeaf and renamedLeaf are from the old CA. The second lacks the names that are called.
	renewedLeaf = issue(oldSigner, host, urlHost)
	renamedLeaf = issue(oldSigner, "renamed.policy.svc")
	// bridgedLeaf is the new leaf, sent with a copy of the new CA that the old CA has signed.
	bridgedLeaf = slices.Concat(newLeaf, certs(must(oldSigner.CrossSign(newSigner))))
	expiredLeaf = certs(must(oldSigner.Issue(testcert.Options{DNSNames: []string{host}, NotAfter: written})))
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func signer(name string) *testcert.Pair {
	return must(testcert.NewCA(testcert.Options{CommonName: name}))
}

func certs(pair *testcert.Pair) pki.Certs { return pki.Certs{pair.Cert} }

func issue(ca *testcert.Pair, hosts ...string) pki.Certs {
	return certs(must(ca.Issue(testcert.For(hosts...))))
}

// holding is the webhook's Secret with a pair in it. Nothing is known of what it held before.
func holding(chain pki.Certs) Secret {
	return Secret{Ref: secretRef, Live: &kube.Secret{}, Chain: chain, Pair: pki.Pair{Chain: chain}}.after(nil)
}

// after says which chain the Secret held before its present one.
func (s Secret) after(chain pki.Certs) Secret {
	s.Earlier = []Earlier{{Chain: chain, Until: written}}
	return s
}

// lostSecret does not exist.
var lostSecret = Secret{Ref: secretRef}.Under(DefaultKeys)

// ownSecret stands for the Secret that is given to observed.
var ownSecret = &Secret{}

// silent is a ready pod that loads the webhook's Secret, was created after its last write, and presented no chain.
func silent(cause SilenceCause) Endpoint {
	pod := kube.Pod{Created: now, Since: now, Scheduled: true, Ready: true}
	return Endpoint{Pod: pod, Serving: true, Silence: Silence{Cause: cause}, Source: ownSecret}
}

// serves is such a pod that did present a chain.
func serves(chain pki.Certs) Endpoint {
	e := silent(0)
	e.Answer = chain
	return e
}

// old makes the pod older than the Secret's present pair.
func (e Endpoint) old() Endpoint {
	e.Pod.Created, e.Pod.Since = written.Add(-time.Hour), written.Add(-time.Hour)
	return e
}

func (e Endpoint) unready() Endpoint {
	e.Pod.Ready, e.Serving = false, false
	return e
}

// waiting is a pod that has a node, and whose containers have not started.
func waiting() Endpoint {
	e := silent(NotRunning).unready()
	e.Pod.Since = time.Time{}
	return e
}

// loading gives the pod another Secret, or none.
func (e Endpoint) loading(source *Secret) Endpoint {
	e.Source = source
	return e
}

func otherSecret(chain pki.Certs) *Secret {
	other := holding(chain)
	other.Ref.Name = "other-tls"
	return &other
}

// caller calls the Service, trusts bundle, and reaches these pods.
func caller(bundle pki.Certs, endpoints ...Endpoint) Caller {
	return Caller{Destination: kube.Destination{Service: service}, Bundle: bundle, Endpoints: endpoints}
}

// assumed stands for the callers that we did not see.
func assumed(endpoints ...Endpoint) Caller {
	c := caller(nil, endpoints...)
	c.Assumed = true
	return c
}

func (c Caller) via(route Route) Caller {
	c.Route = route
	if route == ByURL {
		c.Destination = kube.Destination{URL: "https://" + urlHost + ":8443/validate"}
	}
	return c
}

func (c Caller) unverified() Caller {
	c.SkipsVerification = true
	return c
}

func (c Caller) unavailable() Caller {
	c.Unavailable = "FailedDiscoveryCheck"
	return c
}

// observed puts an observation together. It names each caller's pods a, b, c and so on.
func observed(secret Secret, callers ...Caller) Observation {
	o := Observation{Secret: secret, Callers: callers}
	for _, c := range callers {
		for i := range c.Endpoints {
			e := &c.Endpoints[i]
			e.Pod.Name = string(rune('a' + i))
			e.Pod.UID = e.Pod.Name
			if e.Source == ownSecret {
				e.Source = &secret
			}
			o.Pods = append(o.Pods, *e)
		}
	}
	return o
}

func (o Observation) hiding(part Part) Observation {
	o.Hidden = append(o.Hidden, Refusal{Part: part})
	return o
}
