package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const brokenSummary = "The webhook is broken"

func TestTheOldCAStaysForTheFirstPortOfTheTargetsName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace, withReplicas(1), withListeners("8443=sidecar-tls"))
	f.createOtherPair("sidecar-tls")
	f.deploy(namedTargetPort, func(_ *corev1.ServiceSpec, pod *corev1.PodSpec) {
		sidecar := corev1.Container{Name: "sidecar", Image: "example.com/sidecar", Ports: pod.Containers[0].Ports}
		pod.Containers[0].Ports = []corev1.ContainerPort{{Name: "https", ContainerPort: 9443}}
		pod.Containers = append(pod.Containers, sidecar)
	})
	f.install(stack{restart: omitted})

	// Nothing restarts the server, so it goes on serving under the old CA.
	f.configure(stack{ca: rotated(1), certificate: noOverlap, restart: omitted})
	f.applyUnderProber()
	f.applyUnderProber()

	f.restartPods()
	f.applyUnderProber()
	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
}

func TestASelectedPodWithoutTheNamedPortKeepsNoCAAndIsNotBlamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace, withReplicas(1))
	f.deploy(namedTargetPort)
	f.startUnrelatedPod()
	f.install(stack{})

	f.configure(stack{ca: rotated(1), certificate: noOverlap, extra: healthOf("")})
	output := f.applyUnderProber().Text() + f.applyUnderProber().Text()

	f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
	f.expectLacks(output+strings.Join(attributeAs[[]string](f, healthAddress, "problems"), "\n"), "unrelated")
	f.expectRollouts(1)
}

func TestOnePortServesTwoServicesByServerName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace, withReplicas(1), withListeners("8443/second.$NS.svc=second-tls"))
	f.deploy(alsoMounting("second-tls"))
	f.addSecondService("second", "")
	modules := f.moduleNamed("first", "") +
		f.moduleNamed("second", "service_name = \"second\"\nsecret_name = \"second-tls\"")
	f.configureHCL(modules)
	f.apply()
	f.awaitRollout()
	f.awaitAdmissions()

	f.step("the plan settles", func(f *fixture) {
		plan := f.plan()
		if !plan.Empty || len(warningsOf(plan.Result)) > 0 {
			f.t.Errorf("want an empty plan with no warning:\n%s", plan.Output)
		}
	})
	f.step("the inventory gives each its Secret", func(f *fixture) {
		reader := f.fork()
		reader.takeInventory()
		for service, secret := range map[string]string{webhookName: secretName, "second": "second-tls"} {
			webhook := reader.inventory()[f.ns+"/"+service]
			f.expectListed(webhook, map[string]string{"secret_name": secret, "problems": "[]"})
		}
	})
}

func TestAPortThatNothingCallsCausesNoRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace, withReplicas(1), withListeners("9090=metrics-tls"))
	f.createOtherPair("metrics-tls")
	f.deploy(metricsPort)
	f.install(stack{})

	f.expectNoWrites(func() { f.applyUnderProber() })

	f.expectRollouts(0)
	f.expectEmptyPlan()
}

// verdictCase is a webhook with a good pair and a good caBundle, whose verdict depends on something else.
type verdictCase struct {
	name    string
	options []fixtureOption
	shapes  []shape
	// finish, if set, runs once the pods serve.
	finish func(*fixture)
	// problem is what health, the inventory and the gate must all say, or empty if they must find no fault.
	problem string
	// unknown is set if nothing shows who answers. Such a webhook gets no gate.
	unknown bool
}

const noEndpoint = "no pod behind Service/$NS/webhook is ready"

var verdictCases = []verdictCase{
	{
		name: "no pod names the target port", problem: noEndpoint,
		shapes: []shape{func(s *corev1.ServiceSpec, _ *corev1.PodSpec) {
			s.Ports[0].TargetPort = intstr.FromString("hooks")
		}},
	},
	{
		name: "only an unrelated pod is ready", problem: noEndpoint,
		shapes: []shape{namedTargetPort},
		finish: func(f *fixture) {
			f.startUnrelatedPod()
			f.scaleTo(0)
		},
	},
	{
		name: "plain HTTP", problem: "does not speak TLS",
		options: []fixtureOption{withListeners("8443=" + testcluster.PlainHTTP)},
	},
	{name: "an unavailable APIService", problem: "is not Available", finish: (*fixture).addUnavailableAPIService},
	{
		name:    "published pods that are not ready",
		options: []fixtureOption{func(f *fixture) { f.holdPods() }},
		shapes:  []shape{func(s *corev1.ServiceSpec, _ *corev1.PodSpec) { s.PublishNotReadyAddresses = true }},
		finish:  (*fixture).awaitAdmissions,
	},
	{
		name: "a headless Service", unknown: true,
		shapes: []shape{func(s *corev1.ServiceSpec, _ *corev1.PodSpec) { s.ClusterIP = corev1.ClusterIPNone }},
	},
	{
		// No probe is sent in this namespace, so the name is never looked up.
		name: "an ExternalName Service", unknown: true,
		shapes: []shape{func(s *corev1.ServiceSpec, _ *corev1.PodSpec) {
			*s = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "webhook.invalid"}
		}},
		finish: func(f *fixture) { f.scaleTo(0) },
	},
}

func (f *fixture) scaleTo(replicas int32) {
	f.t.Helper()
	edit(f, f.webhook.Deployment(), func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas })
	f.awaitRollout()
}

// addUnavailableAPIService adds an APIService that trusts the pods, and waits until their discovery has failed.
func (f *fixture) addUnavailableAPIService() {
	f.t.Helper()
	version := testcluster.FailingVersion
	manifest := strings.NewReplacer("v1.metrics", version+".metrics", "version: v1", "version: "+version).
		Replace(f.webhook.APIServiceManifest())
	f.applyYAML(manifest + "  caBundle: " + inBase64(f.caBundle()))
	api := testcluster.Ref("apiregistration.k8s.io/v1", "APIService", "", version+".metrics."+f.webhook.Group())
	f.eventually(func() error {
		if status := fmt.Sprint(live(f, api).Object["status"]); !strings.Contains(status, "FailedDiscoveryCheck") {
			return fmt.Errorf("the APIService has the status %s", status)
		}
		return nil
	})
}

// install sets the case up in a namespace of its own, and returns the blocks that judge it, named like that namespace.
func (c verdictCase) install(reader *fixture) (f *fixture, blocks string) {
	f = reader.neighbour(append(c.options, bareNamespace)...)
	f.deploy(c.shapes...)
	ca := f.foreignCA(testcert.Options{})
	data := tlsData(ca, f.foreignLeaf(ca, testcert.Options{}))
	f.createSecret(corev1.SecretTypeTLS, data)
	f.setCABundle(ca.CertPEM)
	f.awaitServed(data["tls.crt"])
	if c.problem != "" || c.unknown {
		f.awaitRollout()
	}
	if c.finish != nil {
		c.finish(f)
	}
	blocks = healthOf("") + "data \"webhooktls_webhooks\" \"this\" { namespace = \"$NS\" }\n"
	if c.problem != "" {
		blocks += readyWith("", "4s")
	} else if !c.unknown {
		blocks += readyWith("", "20s")
	}
	return f, f.expand(strings.ReplaceAll(blocks, `"this"`, `"$NS"`))
}

func (c verdictCase) expectVerdict(reader, f *fixture, result cli.Result) {
	problem := f.expand(c.problem)
	inventory := attributeAs[map[string]listed](reader, "data.webhooktls_webhooks."+f.ns, "webhooks")
	said := map[string]string{
		"health":        strings.Join(attributeAs[[]string](reader, "data.webhooktls_health."+f.ns, "problems"), "\n"),
		"the inventory": reader.problemsOf(inventory[f.key()]),
		"the gate":      "",
	}
	for failure := range strings.SplitSeq(cli.Unwrap(result.Stderr), "Error: ") {
		if strings.Contains(failure, "with webhooktls_ready."+f.ns) {
			said["the gate"] = failure
		}
	}
	for judge, text := range said {
		if !strings.Contains(text, problem) || problem == "" && text != "" {
			reader.t.Errorf("%s says %q, want %q", judge, text, problem)
		}
	}
}

func (f *fixture) problemsOf(webhook listed) string {
	f.t.Helper()
	return strings.Join(stateField[[]string](f, stateJSON(webhook), "problems"), "\n")
}

func TestHealthTheInventoryAndTheGateGiveOneVerdict(t *testing.T) {
	t.Parallel()
	reader := newFixture(t, bareNamespace)
	toAPIServer := reader.webhook.Validating()
	entry := &toAPIServer.Webhooks[0]
	entry.Rules = nil
	service := entry.ClientConfig.Service
	service.Namespace, service.Name, service.Port = "default", "kubernetes", nil
	reader.create(toAPIServer)
	config := "data \"webhooktls_webhooks\" \"all\" { namespace = \"default\" }\n"
	var fixtures []*fixture
	for _, c := range verdictCases {
		f, blocks := c.install(reader)
		fixtures, config = append(fixtures, f), config+blocks
	}
	reader.configureHCL(config)

	result, err := reader.tryApply()

	for i, c := range verdictCases {
		reader.step(c.name, func(reader *fixture) { c.expectVerdict(reader, fixtures[i], result) })
	}
	reader.step("a caller of the API server itself", func(reader *fixture) {
		if problems := reader.problemsOf(reader.inventory()["default/kubernetes"]); problems != "" {
			reader.t.Errorf("the inventory says %q", problems)
		}
	})
	reader.step("a headless Service is a warning", func(reader *fixture) { reader.expectWarning(result, "headless") })
	reader.expectFailure(result, err)
}

// expectBroken fails the test unless the plan warns of a broken webhook, with all the parts. $NS is replaced in them.
func (p *savedPlan) expectBroken(parts ...string) {
	p.f.t.Helper()
	warnings := warningsOf(p.Result)
	i := slices.IndexFunc(warnings, func(warning string) bool { return strings.HasPrefix(warning, brokenSummary) })
	if i < 0 {
		p.f.t.Fatalf("the plan does not say that the webhook is broken:\n%s", p.Output)
	}
	for _, part := range parts {
		p.f.expectContains(warnings[i], p.f.expand(part))
	}
}

func TestAPlanIsNeverSilentOverAWebhookThatAdmitsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{})
	good := live(f, f.webhook.Validating()).Webhooks[0].ClientConfig
	// fault breaks the webhook in one way, checks the plan, and mends the webhook again.
	fault := func(name string, spoil func(*fixture), expect func(*savedPlan)) {
		f.step(name, func(f *fixture) {
			spoil(f)
			f.awaitFailedAdmissions()
			expect(f.plan())
		})
		edit(f, f.webhook.Validating(), func(c *validatingConfig) { c.Webhooks[0].ClientConfig = *good.DeepCopy() })
		if !f.exists(f.webhook.Service()) {
			f.create(f.webhook.Service())
		}
		f.scaleTo(1)
		f.awaitAdmissions()
	}
	warns := func(parts ...string) func(*savedPlan) { return func(p *savedPlan) { p.expectBroken(parts...) } }
	actsOrWarns := func(parts ...string) func(*savedPlan) {
		return func(p *savedPlan) {
			if p.Empty {
				p.expectBroken(parts...)
			}
		}
	}

	fault("a wrong port", func(f *fixture) {
		edit(f, f.webhook.Validating(), func(c *validatingConfig) {
			c.Webhooks[0].ClientConfig.Service.Port = new(int32(9443))
		})
	}, warns("calls port 9443"))
	fault("a caller that is no target", func(f *fixture) { f.create(f.webhook.Mutating()) },
		actsOrWarns("MutatingWebhookConfiguration/$NS", "has no CA in its caBundle"))
	fault("a URL whose host the leaf lacks", func(f *fixture) {
		url := f.webhook.ValidatingByURL(f.clusterIP()).Webhooks[0].ClientConfig.URL
		edit(f, f.webhook.Validating(), func(c *validatingConfig) {
			c.Webhooks[0].ClientConfig.Service, c.Webhooks[0].ClientConfig.URL = nil, url
		})
	}, actsOrWarns("ValidatingWebhookConfiguration/$NS"))
	fault("no Service", func(f *fixture) { f.delete(f.webhook.Service()) }, warns("Service/$NS/webhook is missing"))
	fault("no pod", func(f *fixture) { f.scaleTo(0) }, warns(noEndpoint))

	f.expectQuietPlan()
}
