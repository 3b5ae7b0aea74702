package observe_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	fake "github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/fakecluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// scene is a working webhook, with the query for it. Each case changes some of it.
type scene struct {
	*fake.Cluster
	query *observe.Query
}

type observeCase struct {
	name   string
	change func(scene)
	want   string
}

func unchanged(scene) {}

func (s scene) observe(ctx context.Context) (webhook.Observation, error) {
	q := *s.query
	if !q.FindSecret {
		q.Secret = observe.ParseSecret(fake.SecretRef, s.Secrets[fake.SecretRef], webhook.DefaultKeys)
	}
	return s.Observer().Webhook(ctx, q)
}

func newScene() scene {
	return scene{fake.New(), &observe.Query{Services: []kube.Ref{fake.ServiceRef}}}
}

// expect observes each case, and compares what describe makes of it.
func expect(t *testing.T, describe func(webhook.Observation) string, cases []observeCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			c.change(s)
			seen, err := s.observe(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			if got := describe(seen); got != c.want {
				t.Errorf("\n got: %s\nwant: %s", got, c.want)
			}
		})
	}
}

func list[T any](items []T, describe func(T) string) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, describe(item))
	}
	return strings.Join(texts, ", ")
}

var (
	routes = map[webhook.Route]string{
		webhook.ToPods: "pods", webhook.NoService: "no Service", webhook.NoPort: "no port", webhook.ByURL: "URL",
		webhook.ToAPIServer: "API server", webhook.ExternalName: "ExternalName", webhook.NoSelector: "no selector",
		webhook.Headless: "headless", webhook.RouteHidden: "hidden",
	}
	silences = map[webhook.SilenceCause]string{
		webhook.NotBehindService: "unrouted", webhook.ProbingOff: "probing off", webhook.NotRunning: "not running",
		webhook.NotSampled: "not sampled", webhook.Forbidden: "forbidden", webhook.Unreachable: "unreachable",
		webhook.PortClosed: "closed", webhook.NotTLS: "not TLS",
	}
)

// endpoint is the pod's name, with why it gave no answer. One that takes no calls is in brackets.
func endpoint(e webhook.Endpoint) string {
	text := e.Pod.Name
	if !e.Answered() {
		text += " " + silences[e.Silence.Cause]
	}
	if !e.Serving {
		return "(" + text + ")"
	}
	return text
}

// firstCaller gives its route, its endpoints and its verdict.
func firstCaller(o webhook.Observation) string {
	v, verdict := o.Verdicts(time.Now())[0], "works"
	if v.Broken() {
		verdict = "broken"
	} else if v.Unknown() {
		verdict = "unknown"
	}
	return fmt.Sprintf("%s [%s] %s", routes[v.Caller.Route], list(v.Caller.Endpoints, endpoint), verdict)
}

// otherPair puts a pair for the webhook's host, from another CA, into a Secret.
func (s scene) otherPair(secret string) (ca, leaf *testcert.Pair) {
	ca = fake.NewCA()
	leaf = fake.Issue(ca, testcert.For(fake.Host))
	s.PutSecret(secret, ca, leaf)
	return ca, leaf
}

// reissue gives the Secret a leaf for these hosts.
func (s scene) reissue(hosts ...string) {
	s.PutSecret(fake.SecretRef.Name, s.CA, fake.Issue(s.CA, testcert.For(hosts...)))
}

func (s scene) markSecret() { s.Secrets[fake.SecretRef].Annotations[kube.OwnerAnnotation] = "0123" }

// metricsOn443 moves the webhook to the Service's port 8443, and has the pod serve another pair behind 443.
func metricsOn443(s scene) {
	_, metrics := s.otherPair("metrics-tls")
	s.Pods[0].Mount("metrics-tls", "webhook-tls")
	s.Pods[0].Listeners[9090] = fake.Serving(metrics)
	s.Service().Ports = []kube.ServicePort{
		{Port: 443, Target: intstr.FromInt32(9090)}, {Port: 8443, Target: intstr.FromInt32(fake.Port)},
	}
	s.Callers[0].Port = 8443
}

// bystander adds a pod that mounts the Secret and is behind no Service.
func bystander(s scene) { s.AddPod("b").Labels = nil }

func TestWhichCallersAreTheWebhooks(t *testing.T) {
	names := func(o webhook.Observation) string {
		return list(o.Callers, func(c webhook.Caller) string {
			if c.Assumed {
				return "assumed " + c.Service.Name
			}
			return c.Object.Name
		})
	}
	second := func(s scene) *fake.Caller { return s.AddCaller(fake.Validating, "second") }
	expect(t, names, []observeCase{
		{"every kind that names the Service", func(s scene) {
			s.AddCaller(fake.APIService, "api")
			s.AddCaller(fake.CRD, "crd")
			s.AddCaller(fake.Mutating, "mutating")
		}, "mutating, policy, crd, api"},
		{"whatever it trusts", func(s scene) { second(s).Bundle = nil }, "policy, second"},
		{"not a caller of another Service, though it trusts our CA", func(s scene) {
			second(s).Service = s.AddService("other")
		}, "policy"},
		{"nor of a Service of the same name elsewhere", func(s scene) {
			second(s).Service.Namespace = "other"
		}, "policy"},
		{"a Service that the certificate names", func(s scene) {
			second(s).Service = s.AddService("other")
			s.reissue(fake.Host, "other.policy.svc")
		}, "policy, second"},
		{"a URL whose host the certificate names", func(s scene) {
			second(s).CallURL("192.0.2.1:8443")
			s.reissue(fake.Host, "192.0.2.1")
		}, "policy, second"},
		{"a URL whose host the query names", func(s scene) {
			second(s).CallURL("Hooks.Example.com.")
			s.query.Hosts = []string{"hooks.example.com"}
		}, "policy, second"},
		{"not any other URL", func(s scene) { second(s).CallURL("hooks.example.com") }, "policy"},
		{"a wildcard's caller that accepts the certificate", func(s scene) {
			second(s).Service = s.AddService("other")
			s.reissue("*.policy.svc")
		}, "policy, second"},
		{"not one that trusts another CA", func(s scene) {
			second(s).Service = s.AddService("other")
			s.Callers[1].Trust(fake.NewCA())
			s.reissue("*.policy.svc")
		}, "policy"},
		{"if there is no other, a URL that trusts the CA of a Secret that we wrote", func(s scene) {
			s.Callers[0].CallURL("mistyped.example.com")
			s.markSecret()
		}, "policy, assumed webhook"},
		{"but not of someone else's Secret", func(s scene) {
			s.Callers[0].CallURL("other.example.com")
		}, "assumed webhook"},
		{"a caller is assumed for a Service that has none", func(s scene) {
			s.query.Services = append(s.query.Services, s.AddService("other"))
		}, "policy, assumed other"},
		{"or only one of a wrong port", func(s scene) { s.Callers[0].Port = 9443 }, "policy, assumed webhook"},
		{"or may have hidden ones", func(s scene) { s.Forbid(fake.Mutating) }, "policy, assumed webhook"},
		{"but not for hidden CRDs and APIServices", func(s scene) { s.Forbid(fake.CRD, fake.APIService) }, "policy"},
		{"the query's callers replace the search", func(s scene) {
			s.query.Callers = []webhook.Caller{}
		}, "assumed webhook"},
	})
}

func TestEndpointsAreThoseThatKubernetesRoutesTo(t *testing.T) {
	targetPort := func(s scene, name string) { s.Service().Ports[0].Target = intstr.FromString(name) }
	expect(t, firstCaller, []observeCase{
		{"the pods that the Service selects", func(s scene) {
			bystander(s)
			s.AddPod("c")
		}, "pods [a, c] works"},
		{"a named port may differ from pod to pod", func(s scene) {
			targetPort(s, "https")
			b := s.AddPod("b")
			b.Ports["https"], b.Listeners = 9443, map[int32]fake.Listener{9443: fake.Serving(s.Leaf)}
		}, "pods [a, b] works"},
		{"a pod without the named port is none", func(s scene) {
			targetPort(s, "https")
			s.AddPod("unrelated").Ports = nil
		}, "pods [a] works"},
		{"no pod has the named port", func(s scene) { targetPort(s, "hooks") }, "pods [] broken"},
		{"a pod that is not ready takes no call", func(s scene) {
			s.Pods[0].Ready = false
		}, "pods [(a not sampled)] broken"},
		{"unless the Service publishes it", func(s scene) {
			s.Pods[0].Ready, s.Service().PublishNotReady = false, true
		}, "pods [a] works"},
		{"only the called port is asked", metricsOn443, "pods [a] works"},
		{"the server name is the caller's host", func(s scene) {
			_, fallback := s.otherPair("default-tls")
			s.Pods[0].Listeners[fake.Port] = func(serverName string) (*testcert.Pair, error) {
				if serverName == fake.Host {
					return s.Leaf, nil
				}
				return fallback, nil
			}
		}, "pods [a] works"},
		{"no Service", func(s scene) { clear(s.Services) }, "no Service [a unrouted] broken"},
		{"no such port", func(s scene) { s.Callers[0].Port = 9443 }, "no port [a] broken"},
		{"the API server itself", func(s scene) {
			apiServer := kube.ServiceRef("default", "kubernetes")
			s.Callers[0].Service, s.Callers[0].Bundle, s.query.Services = apiServer, nil, []kube.Ref{apiServer}
		}, "API server [] unknown"},
	})
}

func TestTwoServicesOnOnePortEachHaveTheirOwnChainAndSecret(t *testing.T) {
	s := newScene()
	ca := fake.NewCA()
	second := fake.Issue(ca, testcert.For("second.policy.svc"))
	leaves := map[string]*testcert.Pair{fake.Host: s.Leaf, "second.policy.svc": second}
	s.PutSecret("second-tls", ca, second)
	s.Pods[0].Mount("second-tls", "webhook-tls")
	s.Pods[0].Listeners[fake.Port] = func(serverName string) (*testcert.Pair, error) { return leaves[serverName], nil }
	caller := s.AddCaller(fake.Mutating, "second")
	caller.Service = s.AddService("second")
	caller.Trust(ca)

	for service, secret := range map[kube.Ref]string{fake.ServiceRef: "webhook-tls", caller.Service: "second-tls"} {
		*s.query = observe.Query{Services: []kube.Ref{service}, FindSecret: true}
		seen, err := s.observe(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		got := firstCaller(seen)
		if got != "pods [a] works" || len(seen.Callers) != 1 || seen.Secret.Ref.Name != secret {
			t.Errorf("%s has %s and %d callers, the first with: %s", service, seen.Secret.Ref, len(seen.Callers), got)
		}
	}
}

func TestWhyAPodPresentedNoChain(t *testing.T) {
	expect(t, firstCaller, []observeCase{
		{"probe_pods is false", func(s scene) { s.ProbingOff = true }, "pods [a probing off] works"},
		{"no permission", func(s scene) { s.Forbid(fake.Handshake) }, "pods [a forbidden] works"},
		{"no way to the node", func(s scene) {
			s.Errors[fake.Handshake] = errors.New("502")
		}, "pods [a unreachable] works"},
		{"every port is closed", func(s scene) { s.Pods[0].Listeners = nil }, "pods [a closed] unknown"},
		{"one port is closed", func(s scene) { s.AddPod("b").Listeners = nil }, "pods [a, b closed] broken"},
		{"plain HTTP", func(s scene) { s.Pods[0].Listeners[fake.Port] = fake.PlainHTTP }, "pods [a not TLS] broken"},
		{"it has not started", func(s scene) {
			b := s.AddPod("b")
			b.Since, b.Ready = time.Time{}, false
		}, "pods [a, (b not running)] works"},
	})
}

func TestWithNoCallerThePortThatServesTheSecretCounts(t *testing.T) {
	served := func(o webhook.Observation) string {
		if e := o.Callers[0].Endpoints[0]; e.Answered() && !e.Answer.SameLeaf(o.Secret.Chain) {
			return "another leaf"
		}
		return firstCaller(o)
	}
	uncalled := func(change func(scene)) func(scene) {
		return func(s scene) {
			metricsOn443(s)
			s.Callers = nil
			change(s)
		}
	}
	expect(t, served, []observeCase{
		{"metrics have their own certificate", uncalled(unchanged), "pods [a] works"},
		{"metrics are in plain HTTP", uncalled(func(s scene) {
			s.Pods[0].Listeners[9090] = fake.PlainHTTP
		}), "pods [a] works"},
		{"plain HTTP on some port is no fault", uncalled(func(s scene) {
			s.Pods[0].Listeners = map[int32]fake.Listener{9090: fake.PlainHTTP}
		}), "pods [a closed] unknown"},
		{"failing that, any leaf for the Service", uncalled(func(s scene) {
			delete(s.Pods[0].Listeners, fake.Port)
		}), "another leaf"},
	})
}

func TestPodsThatMountTheSecretStandIn(t *testing.T) {
	byURL := func(s scene) {
		s.Callers[0].CallURL("hooks.example.com")
		s.reissue(fake.Host, "hooks.example.com")
	}
	externalName := func(s scene) { *s.Service() = kube.Service{ExternalName: true} }
	expect(t, firstCaller, []observeCase{
		{"for a URL", func(s scene) {
			byURL(s)
			clear(s.Services)
		}, "URL [a unrouted] unknown"},
		{"with their answers, here an earlier leaf that lacks the host", byURL, "URL [a] broken"},
		{"for an ExternalName Service", externalName, "ExternalName [a unrouted] unknown"},
		{"whose caller is broken if it distrusts them", func(s scene) {
			externalName(s)
			s.Callers[0].Trust(fake.NewCA())
		}, "ExternalName [a unrouted] broken"},
		{"for a Service with no selector", func(s scene) {
			s.Service().Selector = ""
			s.AddPod("unrelated").Mount()
		}, "no selector [a] unknown"},
		{"a headless Service has its own pods", func(s scene) { s.Service().Headless = true }, "headless [a] unknown"},
		{"beside a Service's own pods, they take no call and count only for the guard", func(s scene) {
			bystander(s)
			s.query.Depth = observe.Thorough
		}, "pods [a, (b unrouted)] works"},
		{"they do not make up for a Service with no pod", func(s scene) {
			s.Pods[0].Labels, s.query.Depth = nil, observe.Thorough
		}, "pods [(a unrouted)] broken"},
		{"pods on a former Secret count too", func(s scene) {
			bystander(s)
			s.Pods[1].Mount("former-tls")
			s.query.Depth, s.query.Former = observe.Thorough, []kube.Ref{kube.SecretRef(fake.Namespace, "former-tls")}
		}, "pods [a, (b unrouted)] works"},
	})
}

func TestWhichSecretAPodLoads(t *testing.T) {
	source := func(o webhook.Observation) string {
		if source := o.Callers[0].Endpoints[0].Source; source != nil {
			return source.Ref.Name
		}
		return "none"
	}
	// twoPairs has the pod mount a second pair for the same host.
	twoPairs := func(s scene) (ca, leaf *testcert.Pair) {
		s.Pods[0].Mount("other-tls", "webhook-tls")
		return s.otherPair("other-tls")
	}
	trustsOther := func(s scene) {
		ca, _ := twoPairs(s)
		s.Callers[0].Trust(ca)
		s.ProbingOff = true
	}
	expect(t, source, []observeCase{
		{"of two pairs, the one that it serves", func(s scene) { twoPairs(s) }, "webhook-tls"},
		{"even if that is not ours", func(s scene) {
			_, leaf := twoPairs(s)
			s.Pods[0].Listeners[fake.Port] = fake.Serving(leaf)
		}, "other-tls"},
		{"if it serves an earlier leaf, the one that its caller accepts", func(s scene) {
			twoPairs(s)
			s.reissue(fake.Host)
		}, "webhook-tls"},
		{"so too if it is not asked", trustsOther, "other-tls"},
		{"but not if our Secret is lost", func(s scene) {
			trustsOther(s)
			delete(s.Secrets, fake.SecretRef)
		}, "webhook-tls"},
		{"or has been overwritten", func(s scene) {
			trustsOther(s)
			s.markSecret()
		}, "webhook-tls"},
		{"ours, if the other may not be read", func(s scene) {
			trustsOther(s)
			s.Forbid("Secret")
		}, "webhook-tls"},
		{"the only pair that it mounts, though it is refused", func(s scene) {
			s.otherPair("other-tls")
			s.Pods[0].Mount("other-tls")
			s.ProbingOff = true
		}, "other-tls"},
		{"a former Secret, though the leaf is the same", func(s scene) {
			s.Pods[0].Mount("former-tls")
			s.query.Former = []kube.Ref{kube.SecretRef(fake.Namespace, "former-tls")}
		}, "former-tls"},
		{"with no mount, it may read ours through the API", func(s scene) {
			s.Pods[0].Mount()
			s.reissue(fake.Host)
		}, "webhook-tls"},
		{"unless it serves under another CA", func(s scene) {
			s.Pods[0].Mount()
			s.otherPair("webhook-tls")
		}, "none"},
	})
}

func TestTheWebhooksSecretIsFoundAmongThoseThatItsPodsMount(t *testing.T) {
	found := func(o webhook.Observation) string {
		unmet := list(o.Unmet, func(m webhook.Mount) string { return "missing " + m.Secret.Name })
		return strings.TrimSpace(strings.Join([]string{o.Secret.Ref.Name, o.Secret.Keys.Cert, unmet}, " "))
	}
	searching := func(change func(scene)) func(scene) {
		return func(s scene) {
			s.query.FindSecret = true
			s.otherPair("other-tls")
			s.Pods[0].Mount("other-tls", "webhook-tls")
			change(s)
		}
	}
	expect(t, found, []observeCase{
		{"the one that is served", searching(func(s scene) { s.Callers[0].Bundle = nil }), "webhook-tls tls.crt"},
		{"then one that a caller accepts", searching(func(s scene) { s.ProbingOff = true }), "webhook-tls tls.crt"},
		{"then any for the Service", searching(func(s scene) {
			s.ProbingOff, s.Callers[0].Bundle = true, nil
		}), "other-tls tls.crt"},
		{"under any data keys", searching(func(s scene) {
			s.Secrets[fake.SecretRef].Data = map[string][]byte{
				"cert": []byte(s.Leaf.CertPEM), "key": []byte(s.Leaf.KeyPEM),
			}
		}), "webhook-tls cert"},
		{"those that do not exist are noted", searching(func(s scene) { clear(s.Secrets) }),
			"missing other-tls, missing webhook-tls"},
		{"those that may not be read are not", searching(func(s scene) { s.Forbid("Secret") }), ""},
	})
}

func TestASampleAsksTheOldestAndTheNewestPods(t *testing.T) {
	asked := func(o webhook.Observation) (names string) {
		for _, e := range o.Callers[0].Endpoints {
			if e.Answered() {
				names += e.Pod.Name
			}
		}
		return names
	}
	// Each pod is older than the one before it, and the oldest is not ready.
	manyPods := func(depth observe.Depth) func(scene) {
		return func(s scene) {
			for i, name := range "bcdefghijklmn" {
				pod := s.AddPod(string(name))
				pod.Created, pod.Ready = s.Time.Add(-time.Duration(i+1)*time.Second), name != 'n'
			}
			s.query.Depth = depth
		}
	}
	expect(t, asked, []observeCase{
		{"a sample", manyPods(observe.Sample), "mlkjiedcba"},
		{"a survey", manyPods(observe.Survey), "mlkjiedcba"},
		{"the guard asks them all", manyPods(observe.Thorough), "nmlkjihgfedcba"},
	})
}

func TestARefusedReadIsHiddenAndAnyOtherFailureIsAnError(t *testing.T) {
	for _, c := range []struct {
		kind   string
		part   webhook.Part
		caller string
	}{
		{fake.Validating, webhook.Configurations, "pods [a] works"},
		{fake.Mutating, webhook.Configurations, "pods [a] works"},
		{fake.CRD, webhook.OtherCallers, "pods [a] works"},
		{fake.APIService, webhook.OtherCallers, "pods [a] works"},
		{"Service", webhook.Services, "hidden [a forbidden] unknown"},
		{"Pod", webhook.Pods, "hidden [] unknown"},
		{"Secret", webhook.Secrets, "pods [a] works"},
	} {
		t.Run(c.kind, func(t *testing.T) {
			s := newScene()
			s.query.FindSecret = c.kind == "Secret"
			s.Forbid(c.kind)
			seen, err := s.observe(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			refusal, _ := seen.Hidden.Of(c.part)
			others := slices.ContainsFunc(seen.Hidden, func(r webhook.Refusal) bool { return r.Part != c.part })
			if refusal.Permission.Resource != strings.ToLower(c.kind)+"s" || others {
				t.Errorf("hidden is %v", seen.Hidden)
			}
			if got := firstCaller(seen); got != c.caller {
				t.Errorf("got %s, want %s", got, c.caller)
			}

			s.Errors[c.kind] = errors.New("etcd is down")
			if _, err := s.observe(t.Context()); !errors.Is(err, s.Errors[c.kind]) {
				t.Errorf("got the error %v", err)
			}
		})
	}
}

func TestAnInterruptedObservationIsAnErrorAndNoSilentPod(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := newScene().observe(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v", err)
	}
}
