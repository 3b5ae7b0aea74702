package report

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	fake "github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/fakecluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// These tests word what real observations give, since a verdict or a call leaves most of its fields empty.

// wordings maps a part of the text to the change of a working webhook that must lead to it.
type wordings map[string]func(*fake.Cluster)

func (cases wordings) expect(t *testing.T, word func(*fake.Cluster, webhook.Observation) string) {
	for want, change := range cases {
		c := fake.New()
		change(c)
		got := word(c, observeFake(t, c))
		expectWhole(t, want, got)
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from: %s", want, got)
		}
	}
}

func TestEveryBrokenVerdictNamesItsCause(t *testing.T) {
	wordings{
		"Service/policy/webhook is missing":             func(c *fake.Cluster) { clear(c.Services) },
		"calls port 9443, which Service/policy/webhook": func(c *fake.Cluster) { c.Callers[0].Port = 9443 },
		"no pod behind Service/policy/webhook is ready": func(c *fake.Cluster) { c.Pods = nil },
		"(webhook check.example.com) has no CA":         func(c *fake.Cluster) { c.Callers[0].Bundle = nil },
		"Pod/policy/a does not speak TLS": func(c *fake.Cluster) {
			c.Pods[0].Listeners[fake.Port] = fake.PlainHTTP
		},
		"Pod/policy/b is ready, but does not answer": func(c *fake.Cluster) { c.AddPod("b").Listeners = nil },
		"is not Available (MissingEndpoints)": func(c *fake.Cluster) {
			c.Callers[0].Unavailable = "MissingEndpoints"
		},
		"refuses the certificate 'test-leaf'": func(c *fake.Cluster) { c.Callers[0].Trust(fake.NewCA()) },
		"does not trust the certificate in Secret/policy/webhook-tls (x509:": func(c *fake.Cluster) {
			c.Callers[0].Trust(fake.NewCA())
			c.Forbid("Pod")
		},
	}.expect(t, func(c *fake.Cluster, seen webhook.Observation) string {
		fault := Fault(seen.Verdicts(c.Time)[0])
		expectWhole(t, "the summary", fault.Summary)
		return fault.Text
	})
}

func TestEveryUnknownVerdictSaysWhy(t *testing.T) {
	unmounted := func(change func(*fake.Cluster)) func(*fake.Cluster) {
		return func(c *fake.Cluster) {
			clear(c.Secrets)
			change(c)
		}
	}
	wordings{
		"calls a URL": func(c *fake.Cluster) {
			c.Callers[0].CallURL("hooks.example.com")
			c.Callers[0].Bundle = nil
		},
		"is headless":                 func(c *fake.Cluster) { c.Service().Headless = true },
		"has no selector":             func(c *fake.Cluster) { c.Service().Selector = "" },
		"or its pods may not be read": func(c *fake.Cluster) { c.Forbid("Service") },
		"connection refused":          func(c *fake.Cluster) { c.Pods[0].Listeners = nil },
		"probe_pods is false":         unmounted(func(c *fake.Cluster) { c.ProbingOff = true }),
		"create pods/portforward":     unmounted(func(c *fake.Cluster) { c.Forbid(fake.Handshake) }),
		"it does not run":             unmounted(func(c *fake.Cluster) { c.Pods[0].Since = time.Time{} }),
		"port-forward to it failed (5": unmounted(func(c *fake.Cluster) {
			c.Errors[fake.Handshake] = errors.New("502")
		}),
	}.expect(t, func(c *fake.Cluster, seen webhook.Observation) string {
		return WhyUnknown(seen.Verdicts(c.Time)[0]).Text
	})
}

func TestEveryPairThatIsHeldBackSaysForWhom(t *testing.T) {
	next := pki.Certs{fake.Issue(fake.NewCA(), testcert.For(fake.Host)).Cert}
	wordings{
		"(webhook check.example.com) accepts the old certificate": func(*fake.Cluster) {},
		"list validatingwebhookconfigurations is missing":         func(c *fake.Cluster) { c.Forbid(fake.Validating) },
		"calls hooks.example.com, which the new certificate is not for": func(c *fake.Cluster) {
			c.PutSecret(fake.SecretRef.Name, c.CA, fake.Issue(c.CA, testcert.For("hooks.example.com")))
			c.Callers[0].CallURL("hooks.example.com")
			c.Pods = nil
		},
	}.expect(t, func(c *fake.Cluster, seen webhook.Observation) string {
		call, _ := seen.Guard(webhook.PutPair{Chain: next}, c.Time)
		return WouldRefuse(call, next, seen.Hidden).Text
	})
}

// The reason goes through JSON here, as it does between a refresh and its plan.
func TestEveryStoredReasonForACAKeepsItsPodAndItsCertificate(t *testing.T) {
	// rotated has the Secret and the pod under a new CA.
	rotated := func(change func(*fake.Cluster)) func(*fake.Cluster) {
		return func(c *fake.Cluster) {
			ca := fake.NewCA()
			c.Leaf = fake.Issue(ca, testcert.For(fake.Host))
			c.PutSecret(fake.SecretRef.Name, ca, c.Leaf)
			c.Pods[0].Listeners[fake.Port] = fake.Serving(c.Leaf)
			change(c)
		}
	}
	wordings{
		"Pod/policy/a still serves 'test-leaf'": func(*fake.Cluster) {},
		"a mounts Secret/policy/webhook-tls, whose certificate 'test-leaf'": func(c *fake.Cluster) {
			c.ProbingOff = true
		},
		"the certificate 'test-leaf'": func(c *fake.Cluster) { c.Pods = nil },

		"the permission to list pods is missing": rotated(func(c *fake.Cluster) { c.Forbid("Pod") }),
		"Pod/policy/b is still starting": rotated(func(c *fake.Cluster) {
			b := c.AddPod("b")
			b.Ready, b.Since = false, time.Time{}
		}),
		"the pod's age: it serves no port of the Service": rotated(func(c *fake.Cluster) {
			b := c.AddPod("b")
			b.Labels, b.Created, b.Since = nil, c.Time.Add(-time.Hour), c.Time.Add(-time.Hour)
		}),
		"it calls https://hooks.example.com/check": rotated(func(c *fake.Cluster) {
			c.Callers[0].CallURL("hooks.example.com")
		}),
		"unknown what Pod/policy/a serves: probe_pods is false": rotated(func(c *fake.Cluster) {
			c.PutSecret(fake.SecretRef.Name, c.CA, fake.Issue(fake.NewCA(), testcert.For("other.policy.svc")))
			c.Callers[0].Service, c.ProbingOff = c.AddService("other"), true
			c.Pods[0].Mount()
		}),
	}.expect(t, func(c *fake.Cluster, seen webhook.Observation) string {
		call, _ := seen.Guard(webhook.RemoveCA{CA: c.CA.Cert}, c.Time)
		stored, err := json.Marshal(NeedsCA(call, seen.Hidden))
		if err != nil {
			t.Fatal(err)
		}
		return openReason(t, string(stored)).String()
	})
}

func openReason(t *testing.T, stored string) (reason Reason) {
	t.Helper()
	if err := json.Unmarshal([]byte(stored), &reason); err != nil || !reason.Given() {
		t.Fatalf("%s opens as %+v, with the error %v", stored, reason, err)
	}
	return reason
}

func TestAReasonThatAnEarlierReleaseStoredStillOpensAndReads(t *testing.T) {
	const pod = `"object": {"kind": "Pod", "namespace": "policy", "name": "a"}`
	for words, stored := range map[string]string{
		"bundle first":      `{"code": "bundle-first"}`,
		"pod is old":        `{"code": "pod-is-old", ` + pod + `, "causes": [{"code": "probing-off"}]}`,
		"pod on old secret": `{"code": "pod-on-old-secret", ` + pod + `, "names": ["new-tls"]}`,
		"callers unseen":    `{"code": "callers-unseen", "permission": {"verb": "list", "resource": "apiservices"}}`,
		"caller needs name": `{"code": "caller-needs-name", "entry": "check.example.com", "host": "192.0.2.1"}`,
	} {
		got := LeafWaits(openReason(t, stored)).Text
		want := `the new certificate has to wait: an earlier release noted "` + words + `", and a refresh will say more`
		if got != want {
			t.Errorf("\n got: %s\nwant: %s", got, want)
		}
	}
	if none := (Reason{}); none.Given() || none.String() != "" {
		t.Errorf("no reason reads %q", none)
	}
}
