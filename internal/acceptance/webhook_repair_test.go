package acceptance

import (
	"fmt"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// heal is one apply for a webhook that fails admissions. Its plan must say the parts.
func (j *job) heal(parts ...string) {
	j.t.Helper()
	j.awaitFailedAdmissions()
	j.expectContains(j.apply().Text(), parts...)
	j.awaitAdmissions()
	j.expectDone()
}

func TestWebhookJobHealsAnExpiredLeafAndAWebhookThatBlocksItsOwnRenewal(t *testing.T) {
	withBothKeyStorages(t, func(j *job) {
		clock := j.serveWithClock()
		clock.setBehind(6 * time.Hour)
		j.set(threeHours)
		j.apply()
		j.awaitRollout()

		// A leaf from two hours ago works now, and is due.
		clock.setBehind(2 * time.Hour)
		j.heal("it expired at")
		j.expectRollouts(1)

		clock.setBehind(0)
		due := j.secretValue("tls.key")
		j.guardSecretsWithNoCA()
		j.heal("renewal has been due", "ValidatingWebhookConfiguration/"+j.ns)
		j.expectRollouts(2)
		if j.secretValue("tls.key") == due {
			j.t.Error("the leaf was not renewed")
		}
	}, withReplicas(1))
}

// guardSecretsWithNoCA wipes caBundle and has the webhook judge Secrets. It returns once their writes are refused.
func (j *job) guardSecretsWithNoCA() {
	j.t.Helper()
	edit(j.fixture, j.webhook.Validating(), func(c *admissionregistrationv1.ValidatingWebhookConfiguration) {
		w := &c.Webhooks[0]
		w.ClientConfig.CABundle, w.ObjectSelector = nil, nil
		w.Rules[0].Resources = append(w.Rules[0].Resources, "secrets")
		w.Rules[0].Operations = append(w.Rules[0].Operations, admissionregistrationv1.Update)
	})
	secrets := j.cluster.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(j.ns)
	label := []byte(`{"metadata":{"labels":{"probe":"yes"}}}`)
	dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	j.eventually(func() error {
		if _, err := secrets.Patch(j.ctx, secretName, types.MergePatchType, label, dryRun); err == nil {
			return fmt.Errorf("the Secret %s can still be written", secretName)
		}
		return nil
	})
}

func TestWebhookJobMakesAnOverwrittenRestoredOrEmptiedClusterWhole(t *testing.T) {
	withBothKeyStorages(t, func(j *job) {
		j.install()
		backup := j.backUp()
		j.set(caGeneration(1))
		j.apply()

		chart := j.serveChartPair("")
		j.replaceLeaf()
		j.expectRollouts(3)
		if j.bundleHas(j.caBundle(), chart.CertPEM) {
			j.t.Error("the chart's CA is still trusted")
		}

		// The backup has the CA and the pair from before the rotation.
		j.emptyCluster()
		j.create(backup...)
		j.awaitRollout()
		j.awaitAdmissions()
		j.replaceLeaf()
		j.expectRollouts(1)

		j.emptyCluster()
		j.deploy()
		j.heal()
		j.expectRollouts(0)
	}, withReplicas(1))
}

// backUp returns the webhook's objects as they are now, ready to be created again.
func (j *job) backUp() []testcluster.Object {
	j.t.Helper()
	objects := []testcluster.Object{
		j.secret(), j.webhook.Service(), j.webhook.Deployment(), live(j.fixture, j.webhook.Validating()),
	}
	if j.storage == "secret" {
		objects = append(objects, live(j.fixture, j.secretNamed(secretName+"-ca")))
	}
	for _, object := range objects {
		object.SetResourceVersion("")
		object.SetUID("")
	}
	return objects
}

// emptyCluster deletes all that the chart and the provider have made.
func (j *job) emptyCluster() {
	j.t.Helper()
	j.removeServers()
	j.delete(j.webhook.Validating())
	j.delete(j.secretNamed(secretName))
	if j.storage == "secret" {
		j.delete(j.secretNamed(secretName + "-ca"))
	}
}
