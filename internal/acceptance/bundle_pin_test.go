package acceptance

import (
	"reflect"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pinOfTheFixture leaves out what the API defaults: the rule's scope, and matchPolicy's value.
const pinOfTheFixture = `pin = jsonencode({
	clientConfig      = { service = { namespace = "$NS", name = "webhook", path = "/admit", port = 8443 } }
	failurePolicy     = "Fail"
	matchPolicy       = null
	matchConditions   = []
	rules             = [{ operations = ["CREATE"], apiGroups = [""], apiVersions = ["v1"], resources = ["configmaps"] }]
	namespaceSelector = { matchLabels = { "kubernetes.io/metadata.name" = "$NS" } }
	objectSelector    = { matchLabels = { "testcluster/probe" = "true" } }
})`

func TestPinRestoresWhatSomeoneEditsAndLeavesTheRest(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.validatingWith("", "service", "path", "port", "url", "policy", "rules", "selectors"))
	// Found by Service, so an entry that calls somewhere else no longer matches by itself.
	f.configureHCL(bundleOf("this", f.anyCAPEM(), bundleByService, targetOf("ValidatingWebhookConfiguration", pinOfTheFixture)))
	f.apply()
	want := live(f, f.validatingWith("")).Webhooks

	edit(f, f.validatingWith(""), func(c *validatingConfig) {
		c.Webhooks[0].ClientConfig.Service.Name = "elsewhere"
		c.Webhooks[1].ClientConfig.Service.Path = new("/elsewhere")
		c.Webhooks[2].ClientConfig.Service.Port = nil
		c.Webhooks[3].ClientConfig = admissionv1.WebhookClientConfig{URL: new("https://127.0.0.1:1/never-called")}
		c.Webhooks[4].FailurePolicy, c.Webhooks[4].TimeoutSeconds = new(admissionv1.Ignore), new(int32(3))
		c.Webhooks[5].Rules = nil
		c.Webhooks[5].MatchConditions = []admissionv1.MatchCondition{{Name: "never", Expression: "false"}}
		c.Webhooks[6].NamespaceSelector.MatchLabels["extra"] = "label"
		c.Webhooks[6].ObjectSelector = &metav1.LabelSelector{}
	})
	want[4].TimeoutSeconds = new(int32(3))
	plan := f.plan()
	for entry, fields := range map[string]string{
		"service": "clientConfig", "path": "clientConfig", "port": "clientConfig", "url": "clientConfig",
		"policy": "failurePolicy", "rules": "matchConditions, rules", "selectors": "namespaceSelector, objectSelector",
	} {
		f.expectContains(plan.Text(), "(webhook "+entry+".example.com) differs from its pin in "+fields+`"`)
	}
	f.apply(plan.File)
	if got := live(f, f.validatingWith("")).Webhooks; !reflect.DeepEqual(got, want) {
		t.Errorf("the entries are\n%v\nwant\n%v", got, want)
	}
	f.expectEmptyPlan()
}

func TestPinGivesNoDiffForAPIDefaults(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.webhook.Mutating())
	ca := f.anyCAPEM()
	configure := func(port, scope, rest string) {
		f.configureHCL(bundleOf("this", ca, targetOf("MutatingWebhookConfiguration", `name = "$NS"`, `pin = jsonencode({
			clientConfig = { service = { namespace = "$NS", name = "webhook"`+port+` } }
			rules        = [{ operations = ["DELETE"], apiGroups = [""], apiVersions = ["v1"], resources = ["limitranges"]`+scope+` }]
			`+rest+`
		})`)))
	}
	configure("", "", "objectSelector = { matchLabels = {} }\ntimeoutSeconds = null\nreinvocationPolicy = null")
	f.apply()
	if entry := live(f, f.webhook.Mutating()).Webhooks[0]; *entry.ClientConfig.Service.Port != 443 || string(entry.ClientConfig.CABundle) != ca {
		t.Errorf("want port 443 and the bundle, got %v", entry)
	}
	configure(", port = 443", `, scope = "*"`, "objectSelector = {}\ntimeoutSeconds = 10\nreinvocationPolicy = \"Never\"")
	f.expectEmptyPlan()
}

func TestBundleWarnsOfAnUnpinnedEntryThatCallsSomewhereElse(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.validatingWith("", "stays", "strays"))
	ca := f.anyCAPEM()
	f.configureHCL(bundleOf("this", ca, bundleByService))
	f.apply()
	edit(f, f.validatingWith(""), func(c *validatingConfig) { c.Webhooks[1].ClientConfig.Service.Name = "elsewhere" })
	f.expectNoWrites(func() {
		f.expectWarning(f.apply(), "strays.example.com", f.expand("now calls Service/$NS/elsewhere"), "change triggers")
		f.configureHCL(bundleOf("this", ca, bundleByService, `triggers = { accept = "1" }`))
		f.apply()
	})
	f.expectLacks(f.plan().Text(), "elsewhere")
}
