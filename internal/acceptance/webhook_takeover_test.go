package acceptance

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const (
	certManagerClaim  = "cert-manager.io/certificate-name"
	certManagerInject = "cert-manager.io/inject-ca-from"
)

// askInjector sets or, given no value, removes the annotation that asks cert-manager's injector for a caBundle.
func (f *fixture) askInjector(certificate string) {
	f.t.Helper()
	edit(f, f.webhook.Validating(), func(c *validatingConfig) {
		c.Annotations = nil
		if certificate != "" {
			c.Annotations = map[string]string{certManagerInject: f.ns + "/" + certificate}
		}
	})
}

// cert-manager does not run here. The test makes the objects that it would, and plays its renewal.
func TestWebhookJobDoesNotFightSimulatedCertManager(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, _ := f.installForeignTLS(testcert.Options{RSABits: helmRSABits, NotAfter: time.Now().AddDate(5, 0, 0)})
	clientCA := f.foreignCA(testcert.Options{CommonName: "clients"})
	edit(f, f.secretNamed(secretName), func(s *corev1.Secret) {
		s.Annotations, s.Data["ca.crt"] = map[string]string{certManagerClaim: "serving"}, []byte(ca.CertPEM+clientCA.CertPEM)
	})
	edit(f, f.webhook.Deployment(), func(d *appsv1.Deployment) {
		d.Annotations = map[string]string{"reloader.stakater.com/auto": "true"}
	})
	f.askInjector("serving")

	for _, configure := range []func(){
		func() { f.configure(stack{}) },
		func() { f.configureHCL(webhookOf(inSecret)) },
	} {
		configure()
		plan := f.plan().Result
		f.expectWarning(plan, "belongs to the Certificate serving", "--cascade=orphan")
		f.expectWarning(plan, certManagerInject, "Remove the annotation")
		f.expectWarning(plan, "The adopted key", "RSA-2048", "set key_algorithm")
		f.expectWarning(plan, "Adoption removes a CA", "clients")
		f.expectWarning(plan, "longer than validity")
		f.expectLacks(plan.Text(), "may restart", "restart once")
	}
	f.keepsServing(func() { f.expectWarning(f.apply(), "Reloader restarts", "reloader.stakater.com/ignore") })

	expectRefusal := func() {
		t.Helper()
		f.expectNoWrites(func() {
			result := f.expectApplyError("Another tool manages the certificate", "--cascade=orphan", `existing_secret = "replace"`)
			f.expectWarning(result, "The apply will fail")
			f.expectLacks(result.Text(), "are replaced", "restart once")
		})
	}
	f.configureHCL(webhookOf(inSecret + "ca_" + rotated(1)))
	expectRefusal()
	f.configureHCL(webhookOf(inSecret))
	f.overwriteSecret(tlsData(ca, f.foreignLeaf(ca, testcert.Options{})))
	expectRefusal()

	// The remedies, as the plan gave them.
	edit(f, f.secretNamed(secretName), func(s *corev1.Secret) { delete(s.Annotations, certManagerClaim) })
	f.askInjector("")
	f.configureHCL(webhookOf(inSecret + "ca_" + rotated(1)))
	f.converge(1)
	f.expectRollouts(1)
	f.awaitServed(f.attribute(webhookAddress, "cert_pem"))
}

func TestWebhookJobDoesNotFightAServersOwnRotation(t *testing.T) {
	t.Parallel()
	f := newFixture(t, ownRotation, withReplicas(1))
	f.installSelfManagedTLS()
	f.configureHCL(webhookOf(""))

	f.keepsServing(func() {
		plan := f.plan()
		f.expectWarning(plan.Result, "has a ca.key", "Turn the server's own rotation off")
		f.apply(plan.File)
		f.configureHCL(webhookOf(rotated(1)))
		f.expectNoWrites(func() { f.expectApplyError("has a ca.key") })
	})

	// Without the server's rotation, its ca.key is a leftover that the user may overrule.
	f.underProber(func() {
		edit(f, f.webhook.Deployment(), func(d *appsv1.Deployment) {
			delete(d.Spec.Template.Annotations, testcluster.OwnRotationAnnotation)
		})
		f.awaitRollout()
		f.configureHCL(webhookOf(rotated(1) + `existing_secret = "replace"`))
		f.apply()
	})
	f.awaitServed(f.attribute(webhookAddress, "cert_pem"))
	if got := f.ownRotations(); got != 1 {
		t.Errorf("the server made %d CAs, want only its first", got)
	}
}

func TestWebhookJobPlanWithMistypedNamesSaysWhatIsThereInstead(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.installForeignTLS(testcert.Options{})
	mistyped := func(name, body string) string { return strings.Replace(webhookOf(body), `"this"`, `"`+name+`"`, 1) }
	f.configureHCL(mistyped("service", `service_name = "webhok"`) +
		mistyped("secret", "secret_name = \"tsl\"\nworkload {\nkind = \"Deployment\"\nname = \"wbhook\"\n}") +
		mistyped("both", "service_name = \"webhok\"\nsecret_name = \"other\"") +
		mistyped("namespace", `namespace = "$NS-typo"`))

	plan := f.plan().Result

	f.expectWarning(plan, "The apply will fail", f.expand("holds a certificate for webhook.$NS.svc, and not for webhok.$NS.svc"))
	f.expectWarning(plan, "/tsl", "No pod mounts it; pods there mount webhook-tls", f.expand("Deployment/$NS/wbhook does not exist; what is there is Deployment/$NS/webhook"))
	f.expectWarning(plan, f.expand("Nothing calls Service/$NS/webhok; what is called is Service/$NS/webhook."))
	f.expectWarning(plan, f.expand("Nothing calls Service/$NS-typo/webhook; what is called is Service/"), "check namespace")
}

func TestRolesForDiscoverySufficeForAWebhook(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	roles := f.bindExampleRoles("discovery")
	run := func(arguments string, planArgs ...string) {
		t.Helper()
		roles.run(onlyHCL(webhookOf(arguments)), planArgs...)
	}
	run("")
	f.awaitAdmissions()

	users := strings.NewReplacer("terraform-plan", roles.planner.Name, "terraform-apply", roles.applier.Name)
	f.bindRoles(roles.applier, users, "ca-secret")
	f.check(roles.planner.AwaitRights(f.ctx, f.ns, rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{secretName + "-ca"}, Verbs: []string{"get"},
	}))
	rotation := inSecret + "ca_" + rotated(1) + `ca_overlap = "0s"`
	f.underProber(func() { run(rotation) })
	f.expectRollouts(1)
	f.expectOnlyCA(string(live(f, f.secretNamed(secretName+"-ca")).Data["tls.crt"]))
	f.workspace.Env["KUBE_CONFIG_PATH"] = roles.planner.Kubeconfig
	f.expectEmptyPlan()

	f.removeWebhook()
	run(rotation, "-destroy")
	if f.exists(f.secretNamed(secretName)) || f.exists(f.secretNamed(secretName+"-ca")) {
		t.Error("destroy left a Secret that nothing needs")
	}
}
