package acceptance

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const inventoryAddress = "data.webhooktls_webhooks.all"

// listed is one value of the inventory's map, with each field as compact JSON.
type listed map[string]json.RawMessage

// inventory reads the map in the state.
func (f *fixture) inventory() map[string]listed {
	f.t.Helper()
	return attributeAs[map[string]listed](f, inventoryAddress, "webhooks")
}

// takeInventory lists the fixture's namespace.
func (f *fixture) takeInventory() (warnings string) {
	f.t.Helper()
	f.configureHCL(`data "webhooktls_webhooks" "all" { namespace = "$NS" }`)
	return strings.Join(warningsOf(f.apply()), "\n")
}

// expectListed wants each field's JSON, with ' for its quotes, to have the given part.
func (f *fixture) expectListed(entry listed, want map[string]string) {
	f.t.Helper()
	for field, part := range want {
		compact, err := json.Marshal(entry[field])
		f.check(err)
		got, part := strings.ReplaceAll(string(compact), `"`, "'"), f.expand(part)
		if entry[field] == nil || !strings.Contains(got, part) {
			f.t.Errorf("%s in %s is %s, want %s", field, f.ns, got, part)
		}
	}
}

func endOf(pair *testcert.Pair) string { return pair.Cert.NotAfter.UTC().Format(time.RFC3339) }

// neighbour is a further webhook, of one pod, in the fixture's cluster.
func (f *fixture) neighbour(options ...fixtureOption) *fixture {
	f.t.Helper()
	return newFixture(f.t, append(options, withReplicas(1), func(other *fixture) { other.cluster = f.cluster })...)
}

// unlikeWebhooks is a cluster in which no two webhooks got their TLS in the same way.
type unlikeWebhooks struct {
	// helm has a second Service, a conversion and an APIService too, and otherKeys pods that mount a further Secret.
	helm, otherKeys, certManager, selfManaged, broken *fixture
	helmCA, helmLeaf                                  *testcert.Pair
}

func (f *fixture) installUnlikeWebhooks() unlikeWebhooks {
	f.t.Helper()
	u := unlikeWebhooks{
		helm: f.neighbour(), otherKeys: f.neighbour(bareNamespace, withKeys("server.pem", "server-key.pem")),
		certManager: f.neighbour(), selfManaged: f.neighbour(ownRotation), broken: f.neighbour(),
	}
	u.helmCA, u.helmLeaf = u.helm.installForeignTLS(testcert.Options{DNSNames: []string{u.helm.webhook.ServerName(), "second." + u.helm.ns + ".svc"}})
	u.helm.addSecondService("second", u.helmCA.CertPEM)
	edit(u.helm, u.helm.secretNamed(secretName), func(s *corev1.Secret) { s.Labels = map[string]string{"app.kubernetes.io/managed-by": "Helm"} })
	trust := "caBundle: " + inBase64(u.helmCA.CertPEM) + "\n"
	u.helm.applyYAML(u.helm.webhook.CRDManifest() + "        " + trust + "---\n" + u.helm.webhook.APIServiceManifest() + "  " + trust)

	o := u.otherKeys
	ca := o.foreignCA(testcert.Options{})
	leaf, metrics := o.foreignLeaf(ca, testcert.Options{}), o.secretNamed("metrics")
	metrics.StringData = tlsData(ca, o.foreignLeaf(ca, testcert.Options{}))
	o.webhook.PodAnnotations[testcluster.SecretAnnotation] = secretName
	servers := o.webhook.StatefulSet()
	servers.Spec.Replicas = new(int32(2))
	servers.Spec.Template.Spec.Volumes = slices.Insert(servers.Spec.Template.Spec.Volumes, 0,
		corev1.Volume{Name: "metrics", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: metrics.Name}}})
	byHand := o.secretNamed(secretName)
	byHand.StringData = map[string]string{
		"server.pem": leaf.CertPEM, "server-key.pem": leaf.KeyPEM, "root.pem": ca.CertPEM,
	}
	f.check(f.cluster.Apply(f.ctx, "kubectl", byHand))
	o.create(metrics, o.webhook.Service(), servers)
	o.addCaller(o.webhook.Validating(), ca.CertPEM)

	c := u.certManager
	ca, _ = c.installForeignTLS(testcert.Options{})
	edit(c, c.secretNamed(secretName), func(s *corev1.Secret) {
		s.Annotations = map[string]string{"cert-manager.io/certificate-name": "webhook"}
	})
	edit(c, c.webhook.Validating(), func(v *validatingConfig) { v.Webhooks[0].FailurePolicy = new(admissionregistrationv1.Ignore) })
	byURL := c.webhook.ValidatingByURL(c.clusterIP())
	byURL.Webhooks[0].Rules = nil
	c.addCaller(byURL, ca.CertPEM)

	u.selfManaged.installSelfManagedTLS()
	o.awaitRollout(o.workload("StatefulSet", webhookName))
	o.awaitAdmissions()
	return u
}

func (f *fixture) key() string { return f.ns + "/" + webhookName }

func TestInventoryShowsUnlikeWebhooksAndTheCommandTakesThemOver(t *testing.T) {
	t.Parallel()
	f := newFixture(t, ownCluster, bareNamespace)
	f.expectContains(f.checkAs(f.identity, 0), "No webhooks were found")
	u := f.installUnlikeWebhooks()
	look := f.snippets("data-sources/webhooktls_webhooks/data-source.tf")
	f.configureHCL(look)
	f.initOnce()
	f.workspace.Env["TF_LOG"] = "TRACE"
	var log string
	requests := f.requestsDuring(func() { log = f.apply().Output })
	delete(f.workspace.Env, "TF_LOG")

	found := f.inventory()
	if len(found) != 6 {
		t.Fatalf("the inventory has %q, want six Services", slices.Sorted(maps.Keys(found)))
	}
	u.helm.expectListed(found[u.helm.key()], map[string]string{
		"namespace": "'$NS'", "service_name": "'webhook'", "secret_name": "'webhook-tls'", "managed_by": "'helm'", "fails_closed": "true", "problems": "[]",
		"not_before": startOf(u.helmLeaf), "issuer": "'CN=" + u.helmCA.Cert.Subject.CommonName + "'",
		"not_after": endOf(u.helmLeaf), "ca_not_after": endOf(u.helmCA), "workloads": "[{'kind':'Deployment','name':'webhook'}]",
		"secret_keys": "{'ca':'ca.crt','cert':'tls.crt','key':'tls.key'}",
		"callers": "[{'kind':'ValidatingWebhookConfiguration','name':'$NS','webhook':'validate.example.com'}," +
			"{'kind':'CustomResourceDefinition','name':'widgets.$NS.example.com','webhook':null},{'kind':'APIService','name':'v1.metrics.$NS.example.com','webhook':null}]",
	})
	u.helm.expectListed(found[u.helm.ns+"/second"], map[string]string{"secret_name": "'webhook-tls'", "problems": "[]"})
	u.otherKeys.expectListed(found[u.otherKeys.key()], map[string]string{
		"secret_name": "'webhook-tls'", "secret_keys": "{'ca':'root.pem','cert':'server.pem','key':'server-key.pem'}",
		"managed_by": "'unknown'", "workloads": "[{'kind':'StatefulSet','name':'webhook'}]", "problems": "[]",
	})
	u.certManager.expectListed(found[u.certManager.key()], map[string]string{"managed_by": "'cert-manager'", "fails_closed": "false", "problems": "[]"})
	u.selfManaged.expectListed(found[u.selfManaged.key()], map[string]string{"managed_by": "'self'", "problems": "[]"})
	u.broken.expectListed(found[u.broken.key()], map[string]string{
		"secret_name": "null", "secret_keys": "null", "not_after": "null", "ca_not_after": "null", "managed_by": "'unknown'",
		"problems": "['no pod behind Service/$NS/webhook is ready','Secret/$NS/webhook-tls, which Pod/",
	})
	byURL := attributeAs[[]listed](f, inventoryAddress, "url_callers")
	if len(byURL) != 1 {
		t.Fatalf("url_callers has %d entries, want 1", len(byURL))
	}
	u.certManager.expectListed(byURL[0], map[string]string{"name": "'$NS-url'", "url": "/admit'", "fails_closed": "true", "ca_not_after": "Z'", "problems": "[]"})

	asked := map[string]bool{}
	for _, r := range requests {
		what := fmt.Sprint(r.Verb, " ", r.Resource, " ", r.Subresource, " ", r.Namespace, " ", r.Name)
		// A pod behind two Services is asked for each one's name.
		if asked[what] && !r.IsPortForward() || r.IsWrite() {
			t.Errorf("a request is a write, or was made before: %s", r)
		}
		asked[what] = true
	}
	var keys secretFinder
	keys.addKey(f, "a leaf's key", u.helmLeaf.KeyPEM)
	keys.addKey(f, "a CA's key", u.selfManaged.secretValue("ca.key"))
	keys.expectAbsent(f, "the state, or the output at TF_LOG=TRACE", f.stateText()+log)

	u.helm.awaitAdmissions()
	u.takeOverAndRotate(f, look)
}

func TestInventoryHasNullForWhatAPermissionHides(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, leaf := f.installForeignTLS(testcert.Options{})
	allow := func(verb string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: resources, Verbs: []string{verb}}
	}
	reader := f.newIdentity("reader", allow("list", "validatingwebhookconfigurations", "mutatingwebhookconfigurations", "apiservices"))
	f.connectAs(reader)
	f.expectContains(f.takeInventory(), "webhooks and url_callers are null", "list customresourcedefinitions")
	if found := f.inventory(); found != nil {
		t.Fatalf("webhooks is %s, want null", found)
	}

	want := map[string]string{
		"callers": "'$NS'", "ca_not_after": endOf(ca),
		"not_after": "null", "secret_name": "null", "secret_keys": "null", "workloads": "null", "managed_by": "null", "problems": "null",
	}
	for _, step := range []struct {
		granted []rbacv1.PolicyRule
		shown   map[string]string
		lacking string
	}{
		{[]rbacv1.PolicyRule{allow("list", "customresourcedefinitions")}, nil, "get services"},
		{[]rbacv1.PolicyRule{allow("get", "services"), allow("list", "pods", "deployments", "statefulsets", "daemonsets")},
			map[string]string{"workloads": "'Deployment'"}, "get secrets"},
		{[]rbacv1.PolicyRule{allow("get", "pods/portforward"), allow("create", "pods/portforward")},
			map[string]string{"not_after": endOf(leaf), "problems": "[]"}, "get secrets"},
	} {
		f.check(reader.Grant(f.ctx, "", step.granted...))
		f.expectContains(f.takeInventory(), step.lacking+" in namespace "+f.ns)
		maps.Copy(want, step.shown)
		f.expectListed(f.inventory()[f.key()], want)
	}
}

func TestInventoryJudgesAServerThatMountsNoSecretByWhatItServes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1), readingSecret)
	_, leaf := f.installForeignTLS(testcert.Options{NotAfter: time.Now().Add(48 * time.Hour)})
	f.takeInventory()
	f.expectListed(f.inventory()[f.key()], map[string]string{
		"secret_name": "null", "managed_by": "'unknown'", "workloads": "'Deployment'", "not_after": endOf(leaf), "problems": "only until " + endOf(leaf),
	})
	f.setCABundle(f.anyCAPEM())
	f.takeInventory()
	f.expectListed(f.inventory()[f.key()], map[string]string{"problems": "refuses the certificate"})
}
