package inspect_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	fake "github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/fakecluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// checkup is a working webhook, with the arguments of its health check.
type checkup struct {
	*fake.Cluster
	spec *inspect.HealthSpec
}

func newCheckup() checkup {
	return checkup{fake.New(), &inspect.HealthSpec{
		Service: fake.ServiceRef, Secret: fake.SecretRef, Keys: webhook.DefaultKeys, MinRemaining: 30 * 24 * time.Hour,
	}}
}

func (c checkup) inDays(days int) time.Time { return c.Time.AddDate(0, 0, days) }

// leaf issues one for the webhook that is valid between these days from now.
func (c checkup) leaf(from, until int) *testcert.Pair {
	return fake.Issue(c.CA, testcert.Options{DNSNames: []string{fake.Host}, NotBefore: c.inDays(from),
		NotAfter: c.inDays(until)})
}

// serve puts a leaf in the Secret and in the pod.
func (c checkup) serve(leaf *testcert.Pair) {
	c.PutSecret(fake.SecretRef.Name, c.CA, leaf)
	c.Pods[0].Listeners[fake.Port] = fake.Serving(leaf)
}

// upgradeChart gives the Secret and the caller a new CA, and leaves the pod behind.
func (c checkup) upgradeChart() {
	c.CA = fake.NewCA()
	c.PutSecret(fake.SecretRef.Name, c.CA, c.leaf(-1, 90))
	c.Callers[0].Trust(c.CA)
	c.Pods[0].Created, c.Pods[0].Since = c.inDays(-1), c.inDays(-1)
}

// expectFindings wants one finding for each part, in order. The parts are joined by " & ".
func expectFindings(t *testing.T, findings []report.Finding, parts string) {
	t.Helper()
	var want []string
	if parts != "" {
		want = strings.Split(parts, " & ")
	}
	if got := report.Texts(findings); !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got %q, want one for each of %q", got, want)
	}
}

func TestHealthNamesEachProblemOnce(t *testing.T) {
	const entry = "ValidatingWebhookConfiguration/policy (webhook check.example.com)"
	for _, test := range []struct {
		name   string
		change func(checkup)
		want   string
	}{
		{"all is well", func(checkup) {}, ""},

		{"no Secret", func(c checkup) { clear(c.Secrets) }, "Secret/policy/webhook-tls is missing"},
		{"a key that does not fit", func(c checkup) {
			c.Secrets[fake.SecretRef].Data["tls.key"] = []byte(c.CA.KeyPEM)
		}, "do not match"},
		{"other data keys", func(c checkup) {
			c.spec.Keys.Cert = "server.pem"
		}, "in server.pem and tls.key of Secret/"},
		{"another name", func(c checkup) {
			c.serve(fake.Issue(c.CA, testcert.For("webhook")))
		}, "is not for webhook.policy.svc, but for webhook"},
		{"expired", func(c checkup) { c.serve(c.leaf(-2, -1)) }, "expired at"},
		{"not valid yet", func(c checkup) { c.serve(c.leaf(1, 90)) }, "is not valid until"},
		{"it ends soon", func(c checkup) { c.serve(c.leaf(-1, 29)) }, "within min_remaining"},
		{"but not within min_remaining", func(c checkup) {
			c.serve(c.leaf(-1, 29))
			c.spec.MinRemaining = 10 * 24 * time.Hour
		}, ""},

		{
			"a wrong bundle",
			func(c checkup) { c.Callers[0].Trust(fake.NewCA()) }, entry + " does not trust the certificate in",
		},
		{
			"a placeholder bundle",
			func(c checkup) { c.Callers[0].Bundle = []byte("\n") }, entry + " has no CA in its caBundle",
		},
		{"two forgotten callers", func(c checkup) {
			c.AddCaller(fake.CRD, "widgets").Bundle = nil
			c.AddCaller(fake.APIService, "v1.metrics").Bundle = nil
		}, "CustomResourceDefinition/widgets has no CA & APIService/v1.metrics has no CA"},
		{"a CA that ends before the leaf", func(c checkup) {
			c.CA = fake.Must(testcert.NewCA(testcert.Options{NotAfter: c.inDays(20)}))
			c.serve(c.leaf(-1, 60))
			c.Callers[0].Trust(c.CA)
		}, entry + " stops trusting the certificate within min_remaining"},
		{"no caller", func(c checkup) { c.Callers = nil }, "nothing calls Service/policy/webhook"},
		{"an APIService that is not Available", func(c checkup) {
			c.AddCaller(fake.APIService, "v1.metrics").Unavailable = "FailedDiscoveryCheck"
		}, "APIService/v1.metrics is not Available (FailedDiscoveryCheck)"},
		{"one that skips verification", func(c checkup) {
			api := c.AddCaller(fake.APIService, "v1.metrics")
			api.Bundle, api.Unverified = nil, true
		}, ""},
		{"a URL needs neither the Service nor its name", func(c checkup) {
			c.serve(fake.Issue(c.CA, testcert.For("192.0.2.1")))
			c.Callers[0].CallURL("192.0.2.1")
			clear(c.Services)
		}, ""},

		{"a wrong port", func(c checkup) { c.Callers[0].Port = 9443 }, entry + " calls port 9443"},
		{"no Service, for two callers", func(c checkup) {
			c.AddCaller(fake.Mutating, "second")
			clear(c.Services)
		}, "Service/policy/webhook is missing"},
		{"an ExternalName Service", func(c checkup) {
			*c.Service(), c.Pods = kube.Service{ExternalName: true}, nil
		}, ""},
		{"no pod", func(c checkup) { c.Pods = nil }, "no pod behind Service/policy/webhook is ready"},
		{"no pod with the target port", func(c checkup) {
			c.Service().Ports[0].Target = intstr.FromString("hooks")
		}, "since none has a port named hooks"},
		{"published pods that are not ready", func(c checkup) {
			c.Pods[0].Ready, c.Service().PublishNotReady = false, true
		}, ""},
		{"plain HTTP", func(c checkup) {
			c.Pods[0].Listeners[fake.Port] = fake.PlainHTTP
		}, "Pod/policy/a does not speak TLS"},
		{"one closed port", func(c checkup) {
			c.AddPod("b").Listeners = nil
		}, "Pod/policy/b is ready, but does not answer"},
		{"only closed ports", func(c checkup) { c.Pods[0].Listeners = nil }, ""},

		{"a pod that serves an older pair", checkup.upgradeChart, entry + " refuses the certificate 'test-leaf'"},
		{"the same, by its age", func(c checkup) {
			c.upgradeChart()
			c.ProbingOff = true
		}, "Pod/policy/a was created before the certificate in Secret/policy/webhook-tls"},
		{"age says nothing of a pod that reloads", func(c checkup) {
			c.upgradeChart()
			c.ProbingOff, c.spec.HotReload = true, true
		}, ""},
		{"an older leaf that lasts", func(c checkup) {
			c.Pods[0].Listeners[fake.Port] = fake.Serving(c.leaf(-1, 90))
		}, ""},
		{"an older leaf that ends soon", func(c checkup) {
			c.Pods[0].Listeners[fake.Port] = fake.Serving(c.leaf(-1, 5))
		}, "not the Secret's certificate, and that expires at"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCheckup()
			test.change(c)
			health, err := inspect.CheckHealth(t.Context(), c.Observer(), *c.spec)
			if err != nil {
				t.Fatal(err)
			}
			expectFindings(t, health.Problems, test.want)
			expectFindings(t, health.Warnings, "")
		})
	}
}

func TestHealthWarnsOfAHeadlessService(t *testing.T) {
	c := newCheckup()
	c.Service().Headless = true
	health, err := inspect.CheckHealth(t.Context(), c.Observer(), *c.spec)
	if err != nil {
		t.Fatal(err)
	}
	expectFindings(t, health.Problems, "")
	expectFindings(t, health.Warnings, "Service/policy/webhook is headless")
}

func TestHealthFailsIfItMayNotSeeTheWebhookButNeedNotAskPods(t *testing.T) {
	kinds := []string{"Secret", "Service", "Pod", fake.Validating, fake.CRD, fake.APIService, fake.Handshake}
	for _, kind := range kinds {
		c := newCheckup()
		c.Forbid(kind)
		want := c.Errors[kind]
		if kind == fake.Handshake {
			want = nil
		}
		if _, err := inspect.CheckHealth(t.Context(), c.Observer(), *c.spec); !errors.Is(err, want) {
			t.Errorf("%s: got the error %v, want %v", kind, err, want)
		}
	}
}
