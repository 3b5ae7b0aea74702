package acceptance

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// repair applies a plan that must update only this resource, and say why.
func (f *fixture) repair(address string, apply func(...string) cli.Result, says ...string) cli.Result {
	f.t.Helper()
	plan := f.plan()
	plan.expectUpdates(address)
	f.expectContains(plan.Text(), says...)
	return apply(plan.File)
}

func TestADamagedSecretIsRepairedFromStateWithNoRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{certificate: `labels = { team = "a" }`})
	want, object := f.secret(), "Secret/"+f.ns+"/"+secretName
	expectRepaired := func() {
		t.Helper()
		f.expectPair(string(want.Data["tls.crt"]), string(want.Data["tls.key"]))
		if got := f.secret(); string(got.Data["ca.crt"]) != string(want.Data["ca.crt"]) || got.Labels["team"] != "a" ||
			got.Annotations["webhooktls/revision"] != want.Annotations["webhooktls/revision"] {
			t.Fatalf("ca.crt or the metadata differ: %v", got.ObjectMeta)
		}
	}

	f.delete(f.secretNamed(secretName))
	f.expectWarning(f.repair(certificateAddress, f.applyUnderProber, object+" is missing"), object, "No pod was restarted")
	expectRepaired()

	edit(f, f.secretNamed(secretName), func(s *corev1.Secret) {
		s.Data["ca.crt"], s.Data["tls.key"] = []byte(f.foreignCA(testcert.Options{}).CertPEM), []byte("junk")
		s.Data["theirs"], s.Labels = []byte("kept"), map[string]string{"theirs": "kept"}
	})
	f.repair(certificateAddress, f.applyUnderProber, object, "CA bundle in ca.crt", "unusable certificate", "label team")
	expectRepaired()

	// The same certificates in other text are no drift.
	f.overwriteSecret(map[string]string{"tls.crt": "# ours\n" + strings.ReplaceAll(string(want.Data["tls.crt"]), "\n", "\r\n")})
	f.setCABundle("\n" + f.caBundle() + f.caBundle())
	f.expectEmptyPlan()

	f.configure(stack{})
	f.apply()
	if got := f.secret(); len(got.Labels) != 1 || got.Labels["theirs"] != "kept" || string(got.Data["theirs"]) != "kept" {
		t.Errorf("our label should go, and what is theirs stay: %v", got.Labels)
	}
	f.expectRollouts(0)
}

func TestADamagedCABundleIsRepairedWithNoRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	want, object := f.caBundle(), "ValidatingWebhookConfiguration/"+f.ns
	stranger := f.foreignCA(testcert.Options{CommonName: "stranger"}).CertPEM
	expectRepaired := func() {
		t.Helper()
		if got := f.caBundle(); got != want {
			t.Fatalf("caBundle is\n%s", got)
		}
		f.awaitAdmissions()
	}

	f.setCABundle("")
	f.repair(bundleAddress, f.apply, object, "has no CA bundle")
	expectRepaired()

	f.setCABundle(stranger)
	f.expectWarning(f.repair(bundleAddress, f.apply, object, "lacks"), "stranger", "Apply again")
	if f.caBundle() != want+stranger {
		t.Fatal("the write that added our CA removed the other")
	}
	f.awaitAdmissions()
	f.repair(bundleAddress, f.applyUnderProber, object, "extra CA", "stranger")
	expectRepaired()

	f.delete(f.webhook.Validating())
	f.expectContains(f.plan().Text(), object+" does not exist")
	f.create(f.webhook.Validating())
	f.repair(bundleAddress, f.apply, object)
	expectRepaired()

	f.setCABundle(stranger)
	f.configure(stack{bundle: "exclusive = true"})
	f.apply()
	expectRepaired()
	f.expectRollouts(0)
	f.expectEmptyPlan()
}

// regenerate does what a chart's upgrade does, to the Secret and its pods. It counts as one rollout.
func (f *fixture) regenerate() {
	f.t.Helper()
	ca := f.foreignCA(testcert.Options{})
	f.overwriteSecret(tlsData(ca, f.foreignLeaf(ca, testcert.Options{})))
	f.setCABundle(ca.CertPEM)
	f.restartPods()
	f.awaitAdmissions()
}

func TestAForeignPairThatPodsLoadedCostsOneRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	cert, key, bundle := f.secretValue("tls.crt"), f.secretValue("tls.key"), f.caBundle()
	f.regenerate()

	f.expectContains(f.plan().Text(), "Secret/"+f.ns+"/"+secretName+" holds another certificate", "may restart", "Deployment/"+f.ns+"/webhook")
	// The bundle goes first.
	f.applyUnderProber()
	f.converge(2)

	f.expectPair(cert, key)
	f.expectRollouts(2)
	if f.caBundle() != bundle {
		t.Error("the foreign CA is still trusted")
	}
}

func TestARemovedRestartAnnotationOverFreshPodsIsNoDiff(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	f.configure(stack{certificate: rotated(1)})
	f.apply()

	edit(f, f.webhook.Deployment(), func(d *appsv1.Deployment) {
		if d.Spec.Template.Annotations["webhooktls/revision"] != f.attribute(certificateAddress, "revision") {
			t.Errorf("the annotations are %v", d.Spec.Template.Annotations)
		}
		delete(d.Spec.Template.Annotations, "webhooktls/revision")
	})
	f.awaitRollout()

	f.expectEmptyPlan()
}
