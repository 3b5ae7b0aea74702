package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

func TestDecideRequest(t *testing.T) {
	const day = 24 * time.Hour
	start := time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		age    time.Duration
		change func(*RequestRecord, *RequestSpec)
		want   report.Code
	}{
		"young":             {19 * day, func(*RequestRecord, *RequestSpec) {}, ""},
		"in its last third": {20 * day, func(*RequestRecord, *RequestSpec) {}, "renewal-due"},
		"never answered":    {99 * day, func(r *RequestRecord, _ *RequestSpec) { r.Term = pki.Term{} }, ""},
		"an earlier renewal": {
			10 * day, func(_ *RequestRecord, s *RequestSpec) { s.RenewBefore = new(20 * day) }, "renewal-due",
		},
		"labels": {
			0, func(_ *RequestRecord, s *RequestSpec) { s.Labels = map[string]string{"a": "b"} }, "",
		},
		"a name that it has": {
			0, func(_ *RequestRecord, s *RequestSpec) { s.Names.DNS = []string{"webhook.policy.svc"} }, "",
		},
		"key lost":       {0, func(r *RequestRecord, _ *RequestSpec) { r.KeyLost = true }, "key-lost"},
		"another Secret": {0, func(_ *RequestRecord, s *RequestSpec) { s.Serving.Name = "other" }, "place-changed"},
		"a further Service": {
			0, func(_ *RequestRecord, s *RequestSpec) { s.Names.Others = []string{"b"} }, "names-changed",
		},
		"an address": {
			0, func(_ *RequestRecord, s *RequestSpec) { s.Names.IPs = []string{"::1"} }, "names-changed",
		},
		"common name": {0, func(_ *RequestRecord, s *RequestSpec) { s.CommonName = "b" }, "names-changed"},
		"algorithm": {
			0, func(_ *RequestRecord, s *RequestSpec) { s.Algorithm = pki.ED25519 }, "algorithm-changed",
		},
		"triggers": {
			0, func(_ *RequestRecord, s *RequestSpec) { s.Triggers = map[string]string{"a": ""} }, "triggers-changed",
		},
	} {
		want := RequestSpec{Names: pki.Names{Service: "webhook", Namespace: "policy"}}
		q := Request{Spec: want, Record: RequestRecord{Term: pki.Term{Start: start,
			End: start.Add(30 * day)}, SeenAt: start.Add(c.age)}}
		c.change(&q.Record, &want)
		if got := DecideRequest(q, want); got.Code != c.want {
			t.Errorf("%s: got %q, want %q", name, got.Code, c.want)
		}
	}
}

func secretHolding(mark string, data map[string]string) webhook.Secret {
	live := &kube.Secret{}
	live.Annotations, live.Data = map[string]string{kube.OwnerAnnotation: mark}, map[string][]byte{}
	for key, value := range data {
		live.Data[key] = []byte(value)
	}
	return observe.ParseSecret(kube.SecretRef("policy", "any"), live, webhook.Keys{})
}

func requestFor(pair *testcert.Pair, id string) Request {
	return Request{CSR: pki.CSR{PEM: "csr", PublicKey: pair.Cert.PublicKey},
		Record: RequestRecord{Owner: Owner{ID: id}}}
}

func anyPair() *testcert.Pair { return must(testcert.NewCA(testcert.Options{})) }

func TestANewRequestKeepsTheKeysThatMayStillBeNeeded(t *testing.T) {
	stale, previous, present := anyPair(), anyPair(), anyPair()
	secret := secretHolding("me", map[string]string{requestKeyKey: present.KeyPEM,
		previousKeysKey: previous.KeyPEM + stale.KeyPEM})
	for name, c := range map[string]struct {
		inService string
		want      []string
	}{
		"its certificate is in service":   {present.CertPEM, []string{present.KeyPEM}},
		"its certificate never came":      {previous.CertPEM, []string{previous.KeyPEM, present.KeyPEM}},
		"the webhook's Secret is emptied": {"", []string{present.KeyPEM, previous.KeyPEM, stale.KeyPEM}},
	} {
		kept := requestFor(present, "me").keysToKeep(secret, secretHolding("", map[string]string{"cert": c.inService}))
		if got := pki.KeysIn(kept); !slices.Equal(got, c.want) {
			t.Errorf("%s: it keeps %d keys, and not the %d that are wanted", name, len(got), len(c.want))
		}
	}
}

func TestARequestOverwritesNobodyElsesKey(t *testing.T) {
	ours, theirs := anyPair(), anyPair()
	fresh, applied := Request{Record: RequestRecord{Owner: Owner{ID: "me"}}}, requestFor(ours, "me")
	for name, c := range map[string]struct {
		q      Request
		secret webhook.Secret
		want   report.Code
	}{
		"an empty Secret": {fresh, secretHolding("", nil), ""},
		"a predecessor's": {fresh, secretHolding("other", map[string]string{requestKeyKey: theirs.KeyPEM}), ""},
		"a stranger's": {
			fresh, secretHolding("", map[string]string{requestKeyKey: theirs.KeyPEM}), "request-secret-occupied",
		},
		"another webhook's": {
			fresh, secretHolding("other", map[string]string{"tls.key": theirs.KeyPEM}), "request-secret-occupied",
		},
		"a successor's": {
			applied, secretHolding("other", map[string]string{requestKeyKey: theirs.KeyPEM}), "request-displaced",
		},
		"ours, with no mark": {applied, secretHolding("", map[string]string{requestKeyKey: ours.KeyPEM}), ""},
		"ours, with no record": {
			requestFor(ours, ""), secretHolding("me", map[string]string{requestKeyKey: ours.KeyPEM}), "",
		},
		"ours, from a killed run": {applied, secretHolding("me", map[string]string{requestKeyKey: theirs.KeyPEM}), ""},
	} {
		if _, err := c.q.enter(c.secret); codeOf(err) != c.want {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
