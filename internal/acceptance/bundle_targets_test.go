package acceptance

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

func TestBundleKeepsConversionAndAggregationWorkingThroughARotation(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// With this placeholder, as charts render it, the CRD is not Established until it is patched.
	f.applyYAML(f.webhook.CRDManifest() + "        caBundle: Cg==\n---\n" + f.webhook.APIServiceManifest())
	f.create(f.webhook.Mutating())
	f.install(stack{bundle: bundleByService})
	f.expectMatchedObjects(bundleAddress,
		"APIService/v1.metrics.$NS.example.com", "CustomResourceDefinition/widgets.$NS.example.com",
		"MutatingWebhookConfiguration/$NS", "ValidatingWebhookConfiguration/$NS")
	f.eventually(f.convertsAndAggregates)

	f.configure(stack{ca: rotated(1), bundle: bundleByService})
	rotation := f.startApply()
	f.underProber(func() {
		for running := true; running; {
			select {
			case <-rotation.Done():
				running = false
			case <-time.After(3 * probeInterval):
			}
			f.check(f.convertsAndAggregates())
		}
	})
	_, err := rotation.Wait()
	f.check(err)
	f.expectRollouts(1)

	// Without the bridge's help, only a patched bundle verifies the new leaf.
	newCA := f.attribute(caAddress, "cert_pem")
	f.configureHCL(bundleOf("named", newCA, "exclusive = true",
		targetOf("crd", `name = "widgets.$NS.example.com"`), targetOf("apiservices", `name = "v1.metrics.$NS.example.com"`)))
	f.restoreState("")
	f.apply()
	f.eventually(f.convertsAndAggregates)

	// The control: both probes do fail under a wrong bundle.
	f.configureHCL(bundleOf("named", f.anyCAPEM(), "exclusive = true", bundleByService))
	f.apply()
	f.eventually(func() error {
		if f.cluster.ProbeConversion(f.ctx, f.webhook) == nil || f.cluster.ProbeAggregation(f.ctx, f.webhook) == nil {
			return errors.New("a request still passes under a wrong bundle")
		}
		return nil
	})
}

func TestBundleDiscoveryPatchesOnlyCallersOfTheServiceAndNoticesNewOnes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	mixed := f.validatingWith("", "ours", "other-name", "other-namespace", "url", "other-port")
	mixed.Webhooks[1].ClientConfig.Service.Name = "other"
	mixed.Webhooks[2].ClientConfig.Service.Namespace = f.ns + "-other"
	mixed.Webhooks[3].ClientConfig = admissionv1.WebhookClientConfig{URL: new("https://127.0.0.1:1/never-called")}
	mixed.Webhooks[4].ClientConfig.Service.Port = new(int32(9443))
	f.create(mixed)
	ca := f.anyCAPEM()
	f.configureHCL(bundleOf("this", ca, bundleByService, configMapTarget("trust")))
	f.apply()
	f.expectEntryBundles("", ca, "", "", "", ca)

	f.create(f.validatingWith("-later", "ours"))
	plan := f.plan()
	f.expectContains(plan.pending(bundleAddress), f.ns+"-later (webhook ours.example.com) has no CA bundle")
	if !plan.unknown(bundleAddress, "matched") || plan.unknown(bundleAddress, "revision") {
		t.Errorf("want matched unknown and revision kept:\n%s", plan.Output)
	}
	if writes := f.requestsDuring(func() { f.apply(plan.File) }).Writes(); len(writes) != 1 {
		t.Errorf("want one write, to the new configuration, got %v", writes)
	}
	f.expectEntryBundles("-later", ca)

	f.delete(mixed)
	f.expectContains(f.apply().Output, "0 added, 0 changed")
	f.expectMatchedObjects(bundleAddress, "ConfigMap/$NS/trust", "ValidatingWebhookConfiguration/$NS-later")
}

func TestBundlesChooseByLabelAndEntryAndShareAnObject(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	shared, unlabelled := f.validatingWith("", "a", "b", "c"), f.validatingWith("-unlabelled", "a")
	shared.Labels, unlabelled.Labels = map[string]string{"team": f.ns, "tier": "1"}, map[string]string{"team": f.ns}
	f.create(shared, unlabelled)
	first, second := f.anyCAPEM(), f.anyCAPEM()
	configure := func(validating, configMap string) {
		f.configureHCL(
			bundleOf("this", first+second+first,
				targetOf(validating, `selector = { team = "$NS", tier = "1" }`, `webhooks = ["a.example.com"]`),
				targetOf(configMap, `namespace = "$NS"`, `name = "trust"`)) +
				bundleOf("other", second, validatingTarget(`webhooks = ["c.example.com"]`), configMapTarget("trust", `key = "other.pem"`)))
	}
	configure("ValidatingWebhookConfiguration", "ConfigMap")
	f.apply()
	f.expectEntryBundles("", first+second, "", second)
	f.expectEntryBundles("-unlabelled", "")
	if data := live(f, f.trustMap("trust")).Data; len(data) != 2 || data["ca.crt"] != first+second || data["other.pem"] != second {
		t.Errorf("the shared ConfigMap holds %q", data)
	}

	configure("validatingwebhookconfigurations.v1.admissionregistration.k8s.io", "cm")
	f.expectEmptyPlan()
}

func TestBundleWaitsForATargetThatIsCreatedLater(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.webhook.Mutating())
	ca := f.anyCAPEM()
	targets := validatingTarget() + targetOf("MutatingWebhookConfiguration", `name = "$NS"`)
	f.configureHCL(bundleOf("this", ca, targets))
	apply := f.startApplyUntilLogged("Waiting: ValidatingWebhookConfiguration/$NS does not exist")
	if got := string(live(f, f.webhook.Mutating()).Webhooks[0].ClientConfig.CABundle); got != ca {
		t.Errorf("the target that exists has to wait for the other: its bundle is %q", got)
	}
	f.create(f.webhook.Validating())
	_, err := apply.Wait()
	f.check(err)
	f.expectEntryBundles("", ca)

	f.delete(f.webhook.Validating())
	f.expectContains(f.plan().Text(), f.expand("ValidatingWebhookConfiguration/$NS does not exist"))
	apply = f.startApplyUntilLogged("Waiting: ")
	f.check(apply.Interrupt())
	result, err := apply.Wait()
	f.expectFailure(result, err, "apply again")
}

func TestBundleMayLackItsTargetsOnlyWithAllowMissing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.validatingWith("-entries", "a"))
	ca := f.anyCAPEM()
	configure := func(rest string) {
		f.configureHCL(bundleOf("this", ca, validatingTarget(), rest) +
			bundleOf("service", ca, strings.Replace(bundleByService, webhookName, "uncalled", 1), rest) +
			bundleOf("entry", ca, targetOf("ValidatingWebhookConfiguration", `name = "$NS-entries"`, `webhooks = ["b.example.com"]`), rest) +
			bundleOf("namespace", ca, targetOf("ConfigMap", `namespace = "$NS-later"`, `name = "trust"`), rest))
	}
	configure(givingUpAfter("4s"))
	f.expectApplyError("allow_missing = true",
		f.expand("ValidatingWebhookConfiguration/$NS does not exist"),
		f.expand("that calls Service/$NS/uncalled"),
		"has no webhook named b.example.com",
		f.expand("the namespace of ConfigMap/$NS-later/trust does not exist"))

	configure("allow_missing = true")
	f.apply()
	f.expectMatchedObjects(bundleAddress)
	f.expectEmptyPlan()

	f.create(f.webhook.Validating(), testcluster.Ref("v1", "Namespace", "", f.ns+"-later"))
	f.apply()
	f.expectEntryBundles("", ca)
	f.expectMatchedObjects("webhooktls_ca_bundle.namespace", "ConfigMap/$NS-later/trust")
}

func TestBundleTriggersRepairWhatAnUpgradeWipesDuringTheApply(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.webhook.Validating())
	ca := f.anyCAPEM()
	f.configureHCL(bundleOf("this", ca, validatingTarget(), `triggers = { release = "1" }`))
	f.apply()
	revision := f.attribute(bundleAddress, "revision")

	f.configureHCL(bundleOf("this", ca, validatingTarget(), `triggers = { release = "2" }`))
	plan := f.plan()
	f.setCABundle("")
	f.apply(plan.File)
	f.expectEntryBundles("", ca)
	if got := f.attribute(bundleAddress, "revision"); got != revision {
		t.Errorf("the same CAs changed the revision from %s to %s", revision, got)
	}
}

func TestBundleReportsTargetsThatTakeNoCABundle(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	plain, _, _ := strings.Cut(f.webhook.CRDManifest(), "  conversion:")
	local, _, _ := strings.Cut(strings.ReplaceAll(f.webhook.APIServiceManifest(), "metrics.", "local."), "  service:")
	f.applyYAML(strings.Join([]string{plain, local, f.webhook.APIServiceManifest() + "  insecureSkipTLSVerify: true\n"}, "---\n"))
	f.create(f.webhook.Validating())
	ca := f.anyCAPEM()
	f.configureHCL(bundleOf("this", ca, bundleByService) +
		bundleOf("unverified", ca, targetOf("APIService", `name = "v1.metrics.$NS.example.com"`)) +
		bundleOf("serviceless", ca, givingUpAfter("3s"),
			targetOf("APIService", `name = "v1.local.$NS.example.com"`), targetOf("crd", `name = "widgets.$NS.example.com"`)))
	writes := f.requestsDuring(func() {
		result := f.expectApplyError(
			f.expand("APIService/v1.metrics.$NS.example.com has insecureSkipTLSVerify: true"),
			f.expand("APIService/v1.local.$NS.example.com calls no webhook or Service"),
			f.expand("CustomResourceDefinition/widgets.$NS.example.com calls no webhook or Service"))
		f.expectWarning(result, "insecureSkipTLSVerify", "webhooktls_ca_bundle.this")
	}).Writes()
	if len(writes) != 1 {
		t.Errorf("want one write, to the webhook configuration, got %v", writes)
	}
	f.expectMatchedObjects(bundleAddress, "ValidatingWebhookConfiguration/$NS")
}

func TestRefreshListsEachKindOnceForAllBundlesAndTriggers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.create(f.webhook.Validating())
	// More than Terraform reads at once, so that sharing only the listings in flight would not do.
	f.configureHCL(bundleOf("this", f.anyCAPEM(), "count = 12", bundleByService) +
		triggerOf("this", pastRevision, "count = 12", "allow_missing = true", workloadOf(`uses = "Secret/tls-${count.index}"`)))
	f.apply()
	listings := map[string]int{}
	for _, request := range f.requestsDuring(func() { f.expectEmptyPlan() }) {
		if !strings.Contains(request.URI, "continue=") {
			listings[request.Verb+" "+request.Resource]++
		}
	}
	want := map[string]int{
		"list validatingwebhookconfigurations": 1, "list mutatingwebhookconfigurations": 1, "list customresourcedefinitions": 1, "list apiservices": 1,
		"list deployments": 1, "list statefulsets": 1, "list daemonsets": 1, "get services": 1,
	}
	if !maps.Equal(listings, want) {
		t.Errorf("the refresh asked for %v, want %v", listings, want)
	}
}
