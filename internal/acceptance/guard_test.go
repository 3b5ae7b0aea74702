package acceptance

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// pairAtClusterIP is a chart's CA and Secret for a webhook that is called at f.clusterIP().
func (f *fixture) pairAtClusterIP() (ca *testcert.Pair, data map[string]string) {
	f.t.Helper()
	ca = f.foreignCA(testcert.Options{})
	return ca, tlsData(ca, f.foreignLeaf(ca, testcert.Options{IPAddresses: []net.IP{net.ParseIP(f.clusterIP())}}))
}

// The shared address would usually be 127.0.0.1. A cluster IP keeps this test away from the callers of other tests.
func TestSomeoneElsesWebhookAtOneOfOurAddressesKeepsItsCA(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	stranger := f.neighbour()
	stranger.delete(stranger.webhook.Validating())
	ca, data := stranger.pairAtClusterIP()
	stranger.createSecret(corev1.SecretTypeTLS, data)
	stranger.addURLCaller(ca.CertPEM)
	stranger.awaitAdmissions()
	f.moduleCall(1, fmt.Sprintf("ip_addresses = [%q]", stranger.clusterIP()))

	var warnings []string
	stranger.underProber(func() {
		warnings = warningsOf(f.apply())
		f.awaitAdmissions()
		warnings = append(warnings, warningsOf(f.apply())...)
	})

	plan := f.plan()
	f.expectContains(strings.Join(append(warnings, warningsOf(plan.Result)...), "\n"), "may be someone else's")
	if !plan.Empty {
		t.Errorf("the plan is not empty:\n%s", plan.Output)
	}
}

func TestAChartsCAStaysWithACallerByURLUntilThePodsHaveLeftIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.delete(f.webhook.Validating())
	caller := f.addURLCaller("")
	f.moduleCall(1, fmt.Sprintf("ip_addresses = [%q]", f.clusterIP()))
	f.apply()
	f.awaitRollout()
	ours := f.secretValue("tls.crt")

	chart, data := f.pairAtClusterIP()
	f.overwriteSecret(data)
	edit(f, caller, func(c *validatingConfig) { c.Webhooks[0].ClientConfig.CABundle = []byte(chart.CertPEM) })
	f.restartPods()
	f.awaitAdmissions()
	f.converge(3)

	f.awaitServed(ours)
	f.expectRollouts(2)
	if f.bundleHas(string(live(f, caller).Webhooks[0].ClientConfig.CABundle), chart.CertPEM) {
		t.Error("the chart's CA is still trusted")
	}
}

// A release that follows the Secret cannot start without it, so there is no second apply to wait for.
func TestARebuiltClusterGetsItsSecretAtOnceThoughTheKeysAreLost(t *testing.T) {
	t.Parallel()
	for name, leftover := range map[string]bool{"with no caller": false, "with a leftover caller": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, withReplicas(1))
			s := keysOut("", "")
			s.bundle, s.restart = "allow_missing = true", "allow_missing = true"
			f.install(s)
			f.removeServers()
			f.delete(f.secretNamed("ca"))
			f.delete(f.secretNamed(secretName))
			if !leftover {
				f.delete(f.webhook.Validating())
			}

			result := f.apply()

			if !f.exists(f.secretNamed(secretName)) {
				t.Fatalf("the Secret was not written:\n%s", result.Output)
			}
			f.expectOurLeaf("tls.crt")
			f.create(f.webhook.Service(), f.webhook.Deployment())
			if !leftover {
				f.addCaller(f.webhook.Validating(), f.attribute(certificateAddress, "ca_bundle_pem"))
			}
			f.awaitAdmissions()
		})
	}
}

const metricsCertificate = `
resource "webhooktls_ca" "metrics" {}

resource "webhooktls_certificate" "metrics" {
  ca_cert_pem        = webhooktls_ca.metrics.cert_pem
  ca_private_key_pem = webhooktls_ca.metrics.private_key_pem
  namespace          = "$NS"
  service_name       = "webhook"
  secret_name        = "metrics-tls"
  %s
}`

func TestAMetricsPairFromAnotherCAHoldsUpNoRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace, withReplicas(1), withListeners("9090=metrics-tls"))
	const afterBoth = "depends_on = [webhooktls_ca_bundle.this, webhooktls_certificate.metrics]"
	generation := func(n int) stack {
		return stack{
			certificate: rotated(n),
			bundle:      "allow_missing = true",
			restart:     "allow_missing = true\n" + afterBoth,
			extra:       fmt.Sprintf(metricsCertificate, rotated(n)),
		}
	}
	// The pods come after both Secrets, so that the first apply has nothing to restart.
	f.configure(generation(1))
	f.apply()
	f.deploy(metricsPort, alsoMounting("metrics-tls"))
	f.setCABundle(f.attribute(certificateAddress, "ca_bundle_pem"))
	f.awaitRollout()
	f.awaitAdmissions()

	f.configure(generation(2))
	f.applyUnderProber()

	f.awaitServed(f.attribute(certificateAddress, "cert_pem"))
	f.expectRollouts(1)
	f.expectEmptyPlan()
}

func TestTheNamedRolesRepairAChartsOverwriteThoughTheKeyWentWithIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	id := f.userWithRoles("named-*")
	f.check(id.Grant(f.ctx, f.ns, rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"ca"},
		Verbs: []string{"get", "patch"},
	}))
	f.connectAs(id)
	f.install(keysOut("", ""))
	f.loadForeignPair()
	f.awaitFailedAdmissions()

	f.apply()
	f.apply()

	f.expectAdmissions()
	f.expectOurLeaf("tls.crt")
	f.expectEmptyPlan()
}

func TestTheNamedRolesRenewAnAdoptedPairOrSayWhyNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	asNamedRole.setUp(f)
	_, due := f.installForeignTLS(testcert.Options{
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(0, 0, 10),
	})
	f.configure(stack{})
	f.applyUnderProber()

	defer f.startProber()()
	for range 3 {
		result, err := f.tryApply()
		if err != nil {
			f.expectFailure(result, err, "three applies", "list mutatingwebhookconfigurations")
			return
		}
		if f.secretValue("tls.crt") != due.CertPEM {
			f.expectOurLeaf("tls.crt")
			f.awaitServed(f.secretValue("tls.crt"))
			return
		}
	}
	t.Error("three applies succeeded, and none renewed the pair")
}

func TestTheNamedRolesRestartNoPodOntoAPairThatAChartHasJustWritten(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	asNamedRole.setUp(f)
	f.install(stack{})
	// These two applies are the halves of one: the second does not look at the certificate again.
	f.configure(stack{certificate: rotated(1)})
	f.apply("-target=" + certificateAddress)
	_, theirs := f.chartPair()
	f.overwriteSecret(theirs)

	result, err := f.tryApply("-refresh=false")

	f.expectRollouts(0)
	f.expectFailure(result, err, "holds another certificate")
	f.expectAdmissions()
}

func TestAPlanThatRenamesTheServiceSaysHowToKeepTheWebhookUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.install(stack{})
	const renamed = "service_name = \"renamed\"\n"

	f.step("the plan warns", func(f *fixture) {
		f.configure(stack{certificate: renamed})
		f.expectWarning(f.plan().Result, "will wait", "other_services")
	})

	f.configure(stack{certificate: renamed + `other_services = ["webhook"]`})
	f.expectLacks(f.applyUnderProber().Text(), "will wait")
	f.create(f.webhook.SecondService("renamed"))
	edit(f, f.webhook.Validating(), func(c *validatingConfig) { c.Webhooks[0].ClientConfig.Service.Name = "renamed" })
	f.delete(f.webhook.Service())
	f.awaitAdmissions()
}

func TestARenewalAgainstAServersOwnRotationWarnsAndThenNamesTheServer(t *testing.T) {
	t.Parallel()
	f := newFixture(t, ownRotation, withReplicas(1))
	f.installSelfManagedTLS()
	server := f.secret().ManagedFields[0].Manager
	f.configure(stack{})
	f.apply()
	f.configure(stack{certificate: rotated(1)})

	plan := f.plan()
	f.step("the plan warns", func(f *fixture) { f.expectWarning(plan.Result, "has a ca.key") })

	result, err := f.tryApply(plan.File)
	f.expectFailure(result, err, "overwrote", server)
}
