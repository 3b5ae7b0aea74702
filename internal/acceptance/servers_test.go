package acceptance

import (
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// The servers reload, so each meets every state that the Secret passes through.
func TestStrictServersLiveThroughInstallAdoptionRenewalAndRotation(t *testing.T) {
	t.Parallel()
	bridgeable := strings.Join([]string{testcluster.FirstCA, testcluster.PKCS1Key, testcluster.MutualTLS}, ",")
	for mode, arguments := range map[string]string{
		testcluster.OneCertificate: "bridge = false",
		bridgeable:                 "private_key_format = \"PKCS1\"\nclient_auth = true",
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			installed := newFixture(t, hotReloading, strictServer(mode), withReplicas(1))
			installed.install(stack{certificate: arguments})
			installed.expectNoCrashes()

			f := newFixture(t, hotReloading, strictServer(mode), withReplicas(1))
			f.installForeignTLS(testcert.Options{})
			for _, s := range []stack{{}, {certificate: rotated(1)}, {ca: rotated(1), certificate: rotated(1) + noOverlap}} {
				s.certificate += arguments
				f.configure(s)
				f.converge(3)
				f.expectNoCrashes()
			}
			f.expectOurLeaf("tls.crt")
			f.expectOnlyCA(f.attribute(caAddress, "cert_pem"))
		})
	}
}

const bundleByHosts = "hosts = webhooktls_certificate.this.hosts\n" + bundleByService

func TestRenewalKeepsTheServicesTheUsageAndTheKeyFormatThatAdoptionFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t, strictServer(testcluster.PKCS1Key, testcluster.MutualTLS, testcluster.DemandsClientCertificate), withReplicas(1))
	second, elsewhere := "second."+f.ns+".svc", "kubernetes.default.svc"
	ca, _ := f.installForeignTLS(testcert.Options{RSABits: helmRSABits, DNSNames: []string{f.webhook.ServerName(), second, elsewhere, "*.example.com"}})
	f.addSecondService("second", ca.CertPEM)
	f.awaitAdmissions()

	f.configure(stack{bundle: bundleByHosts})
	f.expectWarning(f.applyUnderProber(), "is also for "+elsewhere+", *.example.com", "is RSA-2048, and its renewal will be ECDSA-P256")
	if hosts := attributeAs[[]string](f, certificateAddress, "hosts"); !slices.Equal(hosts, []string{second, f.webhook.ServerName()}) {
		t.Errorf("the hosts are %v", hosts)
	}
	f.expectEmptyPlan()

	for n := range 2 {
		f.configure(stack{ca: rotated(n), certificate: noOverlap, bundle: bundleByHosts})
		f.converge(2)
	}
	leaf := f.certificates(f.secretValue("tls.crt"))[0]
	if leaf.VerifyHostname(second) != nil || leaf.VerifyHostname(elsewhere) == nil || leaf.VerifyHostname("second") == nil {
		t.Errorf("the leaf is for %v", leaf.DNSNames)
	}
	f.expectContains(f.secretValue("tls.key"), "BEGIN EC PRIVATE KEY")

	// The configuration has the last word, but not while a caller needs the name.
	f.configure(stack{ca: rotated(1), certificate: "other_services = []", bundle: bundleByHosts, restart: omitted})
	f.expectWarning(f.applyUnderProber(), "calls "+second)
	f.delete(f.webhook.ValidatingThrough("second"))
	f.configure(stack{ca: rotated(1), certificate: "other_services = []\nclient_auth = false\nprivate_key_format = \"pkcs8\"", bundle: bundleByHosts, restart: omitted})
	f.apply()
	if leaf = f.certificates(f.secretValue("tls.crt"))[0]; len(leaf.DNSNames) != 4 || slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth) {
		t.Errorf("the leaf is for %v, and %v", leaf.DNSNames, leaf.ExtKeyUsage)
	}
	f.expectContains(f.secretValue("tls.key"), "BEGIN PRIVATE KEY")
}

func TestAServerThatManagesItsOwnSecretIsNotProvokedByAdoption(t *testing.T) {
	t.Parallel()
	f := newFixture(t, ownRotation, withReplicas(1))
	f.installSelfManagedTLS()
	f.configure(stack{})

	f.expectWarning(f.applyUnderProber(), "has a ca.key", "own rotation off")

	f.expectEmptyPlan()
	if got := f.ownRotations(); got != 1 {
		t.Errorf("the server has made %d CAs", got)
	}
}

func TestACombinedKeyFollowsThePair(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withKeys("both.pem", "both.pem"), withReplicas(1))
	const combined = "secret_keys {\ncombined = \"both.pem\"\n}\n"
	f.install(stack{certificate: combined})
	f.configure(stack{ca: rotated(1), certificate: combined})
	f.converge(1)

	f.overwriteSecret(map[string]string{"both.pem": "junk"})
	f.repair(certificateAddress, f.applyUnderProber, "the private key and the chain in both.pem")

	if f.secretValue("both.pem") != f.secretValue("tls.key")+f.secretValue("tls.crt") {
		t.Error("both.pem is not the key and then the chain")
	}
	f.awaitServed(f.secretValue("tls.crt"))
}

// moduleCall calls a copy of the module for the fixture's webhook.
func (f *fixture) moduleCall(generation int, inputs string) {
	f.t.Helper()
	f.check(f.workspace.CopyFrom("examples/modules/webhook-tls", "webhook-tls"))
	f.configureHCL(fmt.Sprintf(`module "tls" {
  source               = "./webhook-tls"
  namespace            = "$NS"
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = %d }
  %s
}`, generation, inputs))
}

// The test plays the operator: it reads both Secrets through the API, and writes its own configuration.
func TestAnOperatorThatCopiesItsBundleFromASecretFailsNoAdmission(t *testing.T) {
	t.Parallel()
	f := newFixture(t, readingSecret, strictServer(testcluster.OneCertificate), withReplicas(1))
	f.delete(f.webhook.Validating())
	const inputs = `patch_bundles = false
bridge = false
ca_overlap = "0s"
ca_bundle_secret = { name = "webhook-ca", key = "tls.crt" }
workloads = [{ kind = "Deployment", name = "webhook" }]`
	stored := func() string { return string(live(f, f.secretNamed("webhook-ca")).Data["tls.crt"]) }
	f.moduleCall(1, inputs)
	f.apply()
	f.addCaller(f.webhook.Validating(), stored())
	f.awaitAdmissions()
	first := f.secretValue("tls.crt")

	f.moduleCall(2, inputs)
	for range 3 {
		f.underProber(func() {
			for _, write := range f.requestsDuring(func() { f.apply() }).Writes() {
				f.expectLacks(write.Resource, "webhookconfigurations")
			}
			f.setCABundle(stored())
		})
	}

	f.expectEmptyPlan()
	if f.podsServing(first) > 0 || len(f.certificates(stored())) != 1 || stored() != f.secretValue("ca.crt") {
		t.Errorf("the rotation is not over; the operator's Secret holds:\n%s", stored())
	}
	f.destroy()
	if f.exists(f.secretNamed("webhook-ca")) {
		t.Error("destroy left the Secret that the bundle created")
	}
}

func TestABundleNeverOverwritesAKeyOrACertificatesSecret(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	_, data := f.chartPair()
	theirs := f.secretNamed("theirs")
	theirs.StringData = data
	f.create(theirs)
	target := func(name, key string) string {
		return targetOf("secret", `namespace = "$NS"`, fmt.Sprintf("name = %q\nkey = %q", name, key))
	}
	f.configure(stack{bundle: target("theirs", "tls.key") + target(secretName, "ca.crt"), restart: omitted})

	f.expectApplyError("theirs (key tls.key) is a private key", secretName+" (key ca.crt)")

	if string(live(f, theirs).Data["tls.key"]) != data["tls.key"] {
		t.Error("their key was overwritten")
	}
}

func TestAWebhookThatIsCalledOnlyByURLIsAdoptedRotatedAndChecked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.delete(f.webhook.Validating())
	address, ca := f.clusterIP(), f.foreignCA(testcert.Options{})
	leaf := f.foreignLeaf(ca, testcert.Options{DNSNames: []string{}, IPAddresses: []net.IP{net.ParseIP(address)}})
	f.createSecret(corev1.SecretTypeTLS, tlsData(ca, leaf))
	caller := f.addURLCaller(ca.CertPEM)
	f.awaitRollout()
	f.awaitAdmissions()
	inputs := fmt.Sprintf("ip_addresses = [%q]\n%s", address, noOverlap)

	f.moduleCall(1, inputs)
	f.converge(1)
	f.expectPair(leaf.CertPEM, leaf.KeyPEM)
	if problems := f.healthProblems(); problems != "" {
		t.Errorf("health says: %s", problems)
	}
	f.moduleCall(2, inputs)
	f.converge(2)
	f.expectRollouts(1)

	edit(f, caller, func(c *validatingConfig) { c.Webhooks[0].ClientConfig.CABundle = []byte(ca.CertPEM) })
	f.expectContains(f.healthProblems(), "ValidatingWebhookConfiguration/"+caller.Name)
}

func TestACALimitedToClusterNamesSignsAndBridges(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	limited := func() stack {
		ca := f.foreignCA(testcert.Options{PermittedDNSDomains: []string{".svc", ".cluster.local"}})
		return stack{ca: omitted, certificate: signedBy(ca) + `other_services = ["second"]`}
	}
	f.install(limited())
	f.configure(limited())
	f.converge(1)

	want := strings.Fields(f.expand("second.$NS.svc second.$NS.svc.cluster.local webhook.$NS.svc webhook.$NS.svc.cluster.local"))
	if names := f.certificates(f.secretValue("tls.crt"))[0].DNSNames; !slices.Equal(names, want) {
		t.Errorf("the leaf is for %v", names)
	}
	f.expectRollouts(1)
}

func TestAPolicyThatDemandsLabelsIsMetOnEverythingThatWeCreate(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, _ := f.installForeignTLS(testcert.Options{})
	// The fixture's webhook plays the policy, for a namespace that does not exist yet.
	ns, policy := f.ns+"-new", f.validatingWith("-policy", "namespace", "objects")
	for i, resources := range [][]string{{"namespaces"}, {"secrets", "configmaps"}} {
		entry := &policy.Webhooks[i]
		entry.Rules[0].Resources, entry.Rules[0].Operations = resources, []admissionv1.OperationType{admissionv1.Create}
		entry.ClientConfig.Service.Path, entry.ClientConfig.CABundle = new(testcluster.DenyPath), []byte(ca.CertPEM)
		entry.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns}}
		entry.ObjectSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "team", Operator: metav1.LabelSelectorOpDoesNotExist}}}
	}
	f.create(policy)
	configure := func(labels string) {
		in := fmt.Sprintf("namespace = %q\n%s\n", ns, labels)
		f.configure(stack{
			ca: omitted, certificate: signedBy(ca) + in + "create_namespace = true", restart: omitted,
			bundle: targetOf("ConfigMap", in, `name = "trust"`) + targetOf("Secret", in, `name = "trust"`),
			extra:  fmt.Sprintf("resource \"webhooktls_ca\" \"kept\" {\nsecret_namespace = webhooktls_certificate.this.namespace\nsecret_name = \"ca\"\n%s\n}", labels),
		})
	}
	configure("")
	f.expectApplyError("denied the request")

	for _, want := range []map[string]string{{"team": "a", "tier": "1"}, {"team": "b"}} {
		configure("labels = " + strings.ReplaceAll(strings.ReplaceAll(fmt.Sprintf("%#v", want), "map[string]string", ""), ":", "="))
		f.apply()
		f.expectEmptyPlan()
		for _, object := range []testcluster.Object{
			testcluster.Ref("v1", "Secret", ns, secretName), testcluster.Ref("v1", "Secret", ns, "ca"),
			testcluster.Ref("v1", "Secret", ns, "trust"), testcluster.Ref("v1", "ConfigMap", ns, "trust"),
		} {
			if got := live(f, object).GetLabels(); !maps.Equal(got, want) {
				t.Errorf("%s has the labels %v, want %v", object.GetName(), got, want)
			}
		}
	}
	f.destroy()
	if !f.exists(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}}) {
		t.Error("destroy deleted the namespace")
	}
}

// Part of TestRestartOfAnArgoRolloutSetsRestartAtAndStartsNoRelease, which owns the cluster's one Rollout CRD.
func rolloutWithWorkloadRefRestartsInPlaceOfItsDeployment(f *fixture) {
	template := f.webhook.Deployment()
	template.Name, template.Spec.Replicas = "template", new(int32(0))
	f.create(template)
	f.applyYAML(`{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: by-ref},
spec: {replicas: 2, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: template}}, status: {selector: app=pods}}`)
	rollout := testcluster.Ref("argoproj.io/v1alpha1", "Rollout", f.ns, "by-ref")
	uses := `uses = "Secret/` + secretName + `"`
	f.configureHCL(triggerOf("this", freshRevision(), workloadOf(uses), "wait_for_rollout = false") +
		triggerOf("rollouts", pastRevision, workloadOf(uses, `kind = "Rollout"`, `api_version = "argoproj.io/v1alpha1"`), "wait_for_rollout = false"))

	f.apply()

	f.expectMatchedObjects(restartAddress, "Rollout/$NS/by-ref")
	f.expectContains(strings.Join(attributeAs[[]string](f, "webhooktls_restart_trigger.rollouts", "matched"), " "), "/by-ref")
	if f.customField(rollout, "spec", "restartAt") == "" || live(f, template).Generation != 1 {
		f.t.Error("want restartAt on the Rollout, and the Deployment as it was")
	}
}
