package acceptance

import (
	"reflect"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

func TestBundleChangesNothingElseInACRDOrAPIService(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.applyYAML(f.webhook.CRDManifest() + "---\n" + f.webhook.APIServiceManifest())
	crd := live(f, testcluster.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets."+f.webhook.Group()))
	api := live(f, testcluster.Ref("apiregistration.k8s.io/v1", "APIService", "", "v1.metrics."+f.webhook.Group()))
	f.configureHCL(bundleOf("this", f.anyCAPEM(), bundleByService, targetOf("CustomResourceDefinition"), targetOf("APIService")))
	f.apply()
	for before, path := range map[*unstructured.Unstructured][]string{
		crd: {"spec", "conversion", "webhook", "clientConfig", "caBundle"},
		api: {"spec", "caBundle"},
	} {
		after := live(f, before.DeepCopy())
		if bundle, _, _ := unstructured.NestedString(after.Object, path...); bundle == "" {
			t.Errorf("the %s has no caBundle", after.GetKind())
		}
		unstructured.RemoveNestedField(after.Object, path...)
		if !reflect.DeepEqual(before.Object["spec"], after.Object["spec"]) || len(after.GetAnnotations())+len(after.GetOwnerReferences()) > 0 {
			t.Errorf("the %s went from\n%v\nto\n%v", after.GetKind(), before, after)
		}
	}
}

func TestOwnerCanTurnConversionOffOnceTheCABundleIsRemoved(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.applyYAML(f.webhook.CRDManifest())
	f.configureHCL(bundleOf("this", f.anyCAPEM(), bundleByService, "allow_missing = true"))
	f.apply()
	plain, _, _ := strings.Cut(f.webhook.CRDManifest(), "    strategy: Webhook")
	plain += "    strategy: None\n"
	if f.cluster.ApplyYAML(f.ctx, "owner", f.ns, plain) == nil {
		t.Fatal("the owner needed no help, so the documented step is out of date")
	}
	crd := testcluster.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets."+f.webhook.Group())
	f.check(f.cluster.Patch(f.ctx, crd, types.JSONPatchType, `[{"op":"remove","path":"/spec/conversion/webhook/clientConfig/caBundle"}]`))
	f.check(f.cluster.ApplyYAML(f.ctx, "owner", f.ns, plain))
	f.expectEmptyPlan()
}

func TestBundleLosesNoChangeOfAWriterThatRacesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	config := f.validatingWith("", "theirs", "gone", "ours")
	config.Webhooks[0].ClientConfig.Service.Name = "other"
	f.create(config)
	proxy := f.connectThroughProxy()
	// Each moves our entry between the provider's read and its write. After the first, its position is no more.
	for _, patch := range []string{
		`[{"op":"remove","path":"/webhooks/1"}]`,
		`[{"op":"move","from":"/webhooks/1","path":"/webhooks/0"},{"op":"add","path":"/webhooks/0/timeoutSeconds","value":7}]`,
	} {
		proxy.Add(faultproxy.Rule{Match: faultproxy.Writes(""), Times: 1, Fault: faultproxy.Before(func() {
			if err := f.cluster.Patch(f.ctx, f.validatingWith(""), types.JSONPatchType, patch); err != nil {
				t.Error(err)
			}
		})})
	}
	ca := f.anyCAPEM()
	f.configureHCL(bundleOf("this", ca, bundleByService, validatingTarget()))
	f.apply()

	want := []admissionv1.ValidatingWebhook{config.Webhooks[2], config.Webhooks[0]}
	want[0].TimeoutSeconds, want[0].ClientConfig.CABundle = new(int32(7)), []byte(ca)
	if got := live(f, f.validatingWith("")); !reflect.DeepEqual(got.Webhooks, want) || len(got.Annotations)+len(got.OwnerReferences) > 0 {
		t.Errorf("the configuration is\n%v\nwant only the entries\n%v", got, want)
	}
}

func TestBundleLetsTheOwnerReorderRenameAndRemoveEntries(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	f.deleteAtEnd(f.validatingWith(""))
	f.check(f.cluster.Apply(f.ctx, "owner", f.validatingWith("", "a", "b", "c", "d")))
	ca := f.anyCAPEM()
	f.configureHCL(bundleOf("this", ca, validatingTarget()))
	f.apply()

	upgraded := f.validatingWith("", "d", "renamed", "a")
	f.check(f.cluster.Apply(f.ctx, "owner", upgraded))
	f.expectEntryBundles("", ca, "", ca)
	f.apply()
	f.expectEntryBundles("", ca, ca, ca)
	var names, managers []string
	for _, entry := range live(f, upgraded).Webhooks {
		names = append(names, strings.TrimSuffix(entry.Name, ".example.com"))
	}
	for _, entry := range upgraded.ManagedFields {
		managers = append(managers, entry.Manager+":"+string(entry.Operation))
	}
	if got, want := strings.Join(append(names, managers...), " "), "d renamed a owner:Apply webhooktls:Update"; got != want {
		t.Errorf("the entries and managers are %q, want %q", got, want)
	}
}

func TestBundleWarnsOfWritersThatWillFightIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	ca := f.anyCAPEM()
	placeholder, agreeing, injected := f.validatingWith("-placeholder", "a"), f.validatingWith("-agreeing", "a"), f.webhook.Mutating()
	placeholder.Webhooks[0].ClientConfig.CABundle = []byte("\n")
	agreeing.Webhooks[0].ClientConfig.CABundle = []byte(ca)
	injected.Annotations = map[string]string{"cert-manager.io/inject-ca-from": f.ns + "/serving"}
	for _, object := range []testcluster.Object{placeholder, agreeing, injected} {
		f.check(f.cluster.Apply(f.ctx, "the-chart", object))
		f.deleteAtEnd(object)
	}
	f.configureHCL(bundleOf("this", ca, bundleByService))
	result := f.apply()
	f.expectWarning(result, f.ns+"-placeholder", "field manager the-chart", "leave the field out")
	f.expectWarning(result, "MutatingWebhookConfiguration/"+f.ns, "cert-manager.io/inject-ca-from")
	for _, warning := range warningsOf(result) {
		if !strings.HasPrefix(warning, "Who gets the CA bundle") {
			f.expectLacks(warning, "-agreeing")
		}
	}
	f.expectEntryBundles("-placeholder", ca)
}

func TestBundleRepairsTheWebhookBeforeWhatItGuards(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	ca, _ := f.installForeignTLS(testcert.Options{})
	edit(f, f.webhook.Validating(), func(c *validatingConfig) {
		c.Webhooks[0].ObjectSelector, c.Webhooks[0].ClientConfig.CABundle = &metav1.LabelSelector{}, nil
	})
	f.awaitFailedAdmissions()
	f.configureHCL(bundleOf("this", ca.CertPEM, configMapTarget("trust"), givingUpAfter("4s")))
	f.expectApplyError("ConfigMap/"+f.ns+"/trust", "blocks its own repair", "failurePolicy to Ignore")

	f.configureHCL(bundleOf("this", ca.CertPEM, configMapTarget("trust"), validatingTarget()))
	f.apply()
	f.expectMatchedObjects(bundleAddress, "ConfigMap/$NS/trust", "ValidatingWebhookConfiguration/$NS")
}
