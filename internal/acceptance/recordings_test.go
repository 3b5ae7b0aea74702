package acceptance

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

var recordAs = flag.String("record-states", "", "first record this build's states under this `name` in "+storedStates)

// These keep a stored certificate from falling due for a century.
const (
	longLived     = "validity = \"100y\"\nrenew_before = \"1d\"\n"
	leafLongLived = "validity = \"99y\"\nrenew_before = \"1d\"\n"
)

var recordings = map[string]func(*fixture){
	"mid-rotation": func(f *fixture) {
		everything := func(n int) stack {
			return stack{
				provider:    " ",
				ca:          longLived + rotated(n) + caKeptIn("webhook-ca"),
				certificate: leafLongLived + "dns_names = [\"hooks.example.com\"]\nlabels = { team = \"platform\" }",
				bundle: `target {
  kind = "ValidatingWebhookConfiguration"
  name = "$NS"
  pin  = jsonencode({ failurePolicy = "Fail" })
}
target {
  kind      = "ConfigMap"
  namespace = "$NS"
  name      = "webhook-ca"
}`,
				extra: "data \"webhooktls_health\" \"this\" {\nnamespace = \"$NS\"\nservice_name = \"webhook\"\nsecret_name = \"webhook-tls\"\ndepends_on = [webhooktls_restart_trigger.this]\n}\n",
			}
		}
		f.install(everything(1))
		f.install(everything(2))
	},
	"arguments": func(f *fixture) {
		f.create(f.webhook.SecondService("other"))
		everything := func(n int) stack {
			return stack{
				provider: " ",
				ca:       longLived + rotated(n) + caKeptIn("webhook-ca") + "labels = { team = \"platform\" }\nannotations = { note = \"kept\" }",
				certificate: leafLongLived + `other_services = ["other"]
client_auth = true
private_key_format = "PKCS1"
create_namespace = true
secret_keys {
  combined = "tls.pem"
}`,
				bundle: `hosts = webhooktls_certificate.this.hosts
keep_watching = true
target {
  kind      = "Secret"
  namespace = "$NS"
  name      = "trust"
  labels    = { team = "platform" }
}`,
				restart: "max_concurrent = 2",
				extra: `resource "webhooktls_ready" "this" {
namespace = "$NS"
service_name = "webhook"
triggers = { revision = webhooktls_certificate.this.revision }
dry_run_manifest = jsonencode({ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "ready" } })
depends_on = [webhooktls_restart_trigger.this]
}
`,
			}
		}
		f.install(everything(1))
		f.install(everything(2))
	},
	"staged": func(f *fixture) {
		for n := range 2 {
			f.configure(stack{provider: " ", ca: longLived + rotated(n), certificate: leafLongLived + "bridge = false"})
			f.apply()
			f.awaitAdmissions()
		}
	},
	"keys-in-secrets": func(f *fixture) {
		for n := range 2 {
			s := keysOut(longLived+rotated(n), leafLongLived)
			s.provider = " "
			f.install(s)
		}
	},
	"adopted": func(f *fixture) {
		f.installForeignTLS(testcert.Options{RSABits: helmRSABits, NotAfter: time.Now().AddDate(99, 0, 0)})
		f.install(stack{provider: " ", ca: longLived, certificate: longLived})
	},
	"webhook": func(f *fixture) {
		cleaningPolicy(f)
		f.recordRotation(policyOn + `dns_names = ["hooks.example.com"]
labels = { team = "platform" }
helm_release_name = "policy"
release_inputs = { version = "1.0.0" }
workload {
  kind = "Deployment"
  name = "webhook"
}
`)
	},
	"webhook-keys-in-secrets": func(f *fixture) { f.recordRotation("key_storage = \"secret\"\n") },
	"webhook-issued": func(f *fixture) {
		f.connection = ""
		for n := range 2 {
			ca := f.foreignCA(testcert.Options{NotAfter: time.Now().AddDate(100, 0, 0)})
			f.configureIssuer(issuerStack{ca: ca, request: rotated(n), signer: "validity_period_hours = 860000"})
			f.apply()
			f.awaitAdmissions()
		}
	},
}

// recordRotation installs a webhooktls_webhook, and rotates its CA once.
func (f *fixture) recordRotation(arguments string) {
	f.connection = ""
	for n := range 2 {
		f.configureHCL(webhookOf(arguments + "ca_" + rotated(n)))
		f.apply()
		f.awaitAdmissions()
	}
}

func recordState(t *testing.T, name string, play func(*fixture)) {
	f := storedFixture(t, "stored-"+*recordAs+"-"+name)
	f.create(f.webhook.Service(), f.webhook.Deployment(), f.webhook.Validating())
	play(f)
	f.saveRecording(filepath.Join(storedStates, *recordAs+"-"+name))
}

func recordModuleState(t *testing.T) {
	f := storedFixture(t, "stored-"+*recordAs+"-module")
	f.create(f.webhook.Service(), f.webhook.Deployment(), f.webhook.Validating())
	f.copyCenturyModule()
	for generation := range 2 {
		f.writeFile("main.tf", fmt.Sprintf(`module "tls" {
  source = "./webhook-tls"

  namespace            = "$NS"
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  validity             = "99y"
  renew_before         = "1d"
  ca_rotation_triggers = { generation = %d }
  release_inputs       = { version = "1.0.0" }
  release              = { revision = 1 }
  wait_until_ready     = true
}
`, generation))
		f.apply()
	}
	f.saveRecording(filepath.Join(storedStates, "module", *recordAs))
}

func (f *fixture) saveRecording(dir string) {
	stored := storedCluster{Namespace: f.ns, CABundle: f.caBundle(), PodAnnotations: live(f, f.webhook.Deployment()).Spec.Template.Annotations}
	stored.At, stored.Unfinished = time.Now().UTC(), !f.plan().Empty
	var err error
	stored.Secrets, err = testcluster.List[corev1.Secret](f.ctx, f.cluster, f.ns, "")
	f.check(err)
	stored.ConfigMaps, err = testcluster.List[corev1.ConfigMap](f.ctx, f.cluster, f.ns, "")
	f.check(err)
	portable := func(meta *metav1.ObjectMeta) {
		*meta = metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
	}
	for i := range stored.Secrets {
		portable(&stored.Secrets[i].ObjectMeta)
	}
	for i := range stored.ConfigMaps {
		portable(&stored.ConfigMaps[i].ObjectMeta)
	}
	for _, object := range []*unstructured.Unstructured{f.policyOf(webhookName), f.bindingOf(webhookName)} {
		if found := object.DeepCopy(); f.exists(found) {
			object.Object["spec"] = found.Object["spec"]
			object.SetLabels(found.GetLabels())
			object.SetAnnotations(found.GetAnnotations())
			stored.Policy = append(stored.Policy, object)
		}
	}
	cluster, err := json.MarshalIndent(stored, "", "  ")
	f.check(err)
	config, err := os.ReadFile(filepath.Join(f.workspace.Dir, "main.tf"))
	f.check(err)
	// Mkdir fails on a recording that exists: those are never rewritten.
	f.check(os.Mkdir(dir, 0o755))
	for file, content := range map[string][]byte{"cluster.json": append(cluster, '\n'), "main.tf": config, "state.json": []byte(f.stateText())} {
		f.check(os.WriteFile(filepath.Join(dir, file), content, 0o644))
	}
}
