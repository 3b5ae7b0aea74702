package acceptance

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// The paths of what a stack writes, in the order in which it does.
const (
	pathOfSecrets        = "/secrets"
	pathOfConfigurations = "/validatingwebhookconfigurations"
	pathOfDeployments    = "/deployments"
)

// faultSeries has each fault hit one matching request, in turn. Its result fails the test if any did not.
func (f *fixture) faultSeries(proxy *faultproxy.Proxy, match faultproxy.Match, faults ...faultproxy.Fault) (expectAllHit func()) {
	var rules []*faultproxy.ActiveRule
	for _, fault := range faults {
		rules = append(rules, proxy.Add(faultproxy.Rule{Match: match, Times: 1, Fault: fault}))
	}
	return func() {
		f.t.Helper()
		for i, rule := range rules {
			if rule.Hits() == 0 {
				f.t.Fatalf("fault %d of the series met no request: %v", i, proxy.Seen())
			}
		}
	}
}

// expectStateInCluster checks that the keys in state are those in service.
func (f *fixture) expectStateInCluster() {
	f.t.Helper()
	if f.secretValue("tls.key") != f.attribute(certificateAddress, "private_key_pem") || f.caBundle() != f.attribute(certificateAddress, "ca_bundle_pem") {
		f.t.Fatal("the cluster does not hold what the state does")
	}
	f.check(f.verifyChain(f.secretValue("tls.crt"), f.attribute(caAddress, "cert_pem")))
}

func TestFaultThatPassesIsRetriedInInstallRotationAndDestroy(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	proxy := f.connectThroughProxy()
	status := faultproxy.Status
	var checks []func()
	inject := func(match faultproxy.Match, faults ...faultproxy.Fault) {
		checks = append(checks, f.faultSeries(proxy, match, faults...))
	}

	inject(faultproxy.Writes(pathOfSecrets), status(http.StatusTooManyRequests), faultproxy.LoseReply())
	inject(faultproxy.Writes(pathOfConfigurations), faultproxy.LoseReply())
	f.install(stack{})
	f.expectRollouts(0)
	f.expectStateInCluster()

	for _, path := range []string{pathOfSecrets, pathOfConfigurations, pathOfDeployments} {
		inject(faultproxy.Reads(path), status(http.StatusServiceUnavailable), faultproxy.Reset())
		inject(faultproxy.Writes(path),
			status(http.StatusInternalServerError), faultproxy.Reset(), status(http.StatusConflict), status(http.StatusServiceUnavailable), faultproxy.LoseReply())
	}
	f.configure(stack{ca: rotated(1)})
	f.applyUnderProber()
	f.expectRollouts(1)
	f.expectStateInCluster()
	f.expectEmptyPlan()

	// The create's reply was lost, and the Secret is ours to delete all the same.
	inject(faultproxy.Writes(pathOfSecrets), status(http.StatusConflict), faultproxy.LoseReply())
	f.destroy()
	if f.exists(f.secretNamed(secretName)) {
		t.Fatal("destroy left the Secret")
	}
	for _, expectAllHit := range checks {
		expectAllHit()
	}
}

func TestFaultOfAStalledReplyIsRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	proxy := f.connectThroughProxy()
	// Side by side, since each costs 15 seconds.
	checks := []func(){
		f.faultSeries(proxy, faultproxy.Reads("/secrets/silent"), faultproxy.Stall()),
		f.faultSeries(proxy, faultproxy.Reads("/secrets/cut"), faultproxy.StallBody()),
	}
	cut := f.secretNamed("cut")
	f.create(cut)
	f.configureBlocks(providerBlocks{"silent": f.connection, "cut": f.connection})
	f.apply()
	for _, expectAllHit := range checks {
		expectAllHit()
	}
	for _, name := range []string{"silent", "cut"} {
		if string(live(f, f.secretNamed(name)).Data["tls.key"]) != f.attribute("webhooktls_ca."+name, "private_key_pem") {
			t.Errorf("the Secret %s does not hold the key in state", name)
		}
	}
}

func TestFaultThatLastsIsAClearErrorAndTheNextApplyConverges(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	proxy := f.connectThroughProxy()
	f.install(stack{})
	first := f.attribute(caAddress, "cert_pem")
	verdict := f.startProber()
	// Only what meets the fault is short of time.
	impatient, hurried := f.connection+"\nretry_timeout = \"1s\"", "timeouts {\nupdate = \"5s\"\n}"

	// The new leaf enters the Secret, and the provider never hears of it.
	var cutOff atomic.Bool
	proxy.Add(faultproxy.Rule{Match: func(*http.Request) bool { return cutOff.Load() }, Fault: faultproxy.Reset()})
	proxy.Add(faultproxy.Rule{Match: faultproxy.Writes(pathOfSecrets), Fault: func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		cutOff.Store(true)
		faultproxy.LoseReply()(w, r, upstream)
	}})
	f.configure(stack{provider: impatient, ca: rotated(1)})
	f.expectApplyError("cannot patch Secret/"+f.ns+"/"+secretName, "is up, then run Terraform again", "terraform state rm")
	if f.secretValue("tls.key") == f.attribute(certificateAddress, "private_key_pem") {
		t.Fatal("the write did not take effect")
	}
	second := f.attribute(caAddress, "private_key_pem")

	// Then another writer always wins the race for the webhook configuration.
	proxy.Clear()
	proxy.Add(faultproxy.Rule{Match: faultproxy.Writes(pathOfConfigurations), Fault: faultproxy.Status(http.StatusConflict)})
	f.configure(stack{ca: rotated(1), bundle: hurried})
	f.expectApplyError("cannot patch ValidatingWebhookConfiguration/"+f.ns, "409 Conflict", "stop that writer")
	key := f.secretValue("tls.key")

	// Then the API server fails from the moment the restart has begun.
	proxy.Clear()
	cutOff.Store(false)
	proxy.Add(faultproxy.Rule{Match: func(*http.Request) bool { return cutOff.Load() }, Fault: faultproxy.Status(http.StatusServiceUnavailable)})
	proxy.Add(faultproxy.Rule{Match: faultproxy.Writes(pathOfDeployments), Fault: faultproxy.After(func() { cutOff.Store(true) })})
	f.configure(stack{ca: rotated(1), restart: hurried})
	f.expectApplyError("cannot get Deployment/"+f.ns+"/"+webhookName, "503 Service Unavailable", "Check the API server's health")

	proxy.Clear()
	f.configure(stack{ca: rotated(1)})
	f.apply()
	verdict()
	f.expectRollouts(1)
	f.expectStateInCluster()
	if f.attribute(caAddress, "private_key_pem") != second || f.secretValue("tls.key") != key || !f.bundleHas(f.caBundle(), first) {
		t.Fatal("a key or the previous CA was lost")
	}
	f.expectEmptyPlan()
}

func TestFaultOfAnExpiredContinuationStartsTheListAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	proxy := f.connectThroughProxy()
	var want []string
	for _, name := range []string{"a", "b", "c"} {
		f.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: f.ns, Name: name, Labels: map[string]string{"trust": "us"}}})
		want = append(want, "ConfigMap/"+f.ns+"/"+name)
	}
	expired := proxy.Add(faultproxy.Rule{Match: faultproxy.Continuations, Skip: 1, Times: 1, Fault: faultproxy.Status(http.StatusGone)})
	// A server may give fewer objects than were asked for.
	proxy.Add(faultproxy.Rule{Match: faultproxy.Reads("/configmaps"), Fault: func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		query := r.URL.Query()
		query.Set("limit", "1")
		r.URL.RawQuery = query.Encode()
		upstream.ServeHTTP(w, r)
	}})
	f.configure(stack{certificate: omitted, restart: omitted, bundle: `ca_bundle_pem = webhooktls_ca.this.cert_pem
target {
  kind      = "ConfigMap"
  namespace = "$NS"
  selector  = { trust = "us" }
}`})
	f.apply()
	if got := attributeAs[[]string](f, bundleAddress, "matched"); expired.Hits() != 1 || !slices.Equal(got, want) {
		t.Fatalf("after %d expiries, matched is %v, want %v", expired.Hits(), got, want)
	}

	proxy.Clear()
	proxy.Add(faultproxy.Rule{Match: faultproxy.Reads("/configmaps"), Fault: faultproxy.Status(http.StatusGone)})
	f.expectCommandError("plan", "cannot list configmaps in namespace "+f.ns, "410 Gone", "kept expiring")
}

func TestFaultOfAnAPIServerRestartIsWaitedOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t, ownCluster)
	// Not an admin: a new API server refuses everyone else until it has loaded its roles.
	f.connectAs(f.newIdentity("user", rbacv1.PolicyRule{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}}))
	f.install(stack{})
	f.configure(stack{ca: rotated(1)})
	release, before := f.holdPods(), len(f.requests())
	apply := f.startApply()
	f.eventually(func() error {
		if len(f.requests()[before:].Writes().Where(func(r testcluster.Request) bool { return r.Resource == "deployments" })) == 0 {
			return fmt.Errorf("the restart has not begun:\n%s", apply.Output())
		}
		return nil
	})
	f.check(f.cluster.RestartAPIServer(f.ctx))
	release()
	_, err := apply.Wait()
	f.check(err)
	f.expectRollouts(1)
	f.awaitAdmissions()
	f.expectStateInCluster()
	f.expectEmptyPlan()
}

func TestFaultOfAWebhookThatBlocksItsOwnRepairGivesTheWayOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	key := f.secretValue("tls.key")
	change := func(apply func(*admissionregistrationv1.ValidatingWebhook)) {
		edit(f, f.webhook.Validating(), func(c *admissionregistrationv1.ValidatingWebhookConfiguration) { apply(&c.Webhooks[0]) })
	}
	// A dry run shows when the API server has taken a change of the configuration in.
	awaitSecretWrites := func(blocked bool) {
		t.Helper()
		secrets := f.cluster.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(f.ns)
		f.eventually(func() error {
			_, err := secrets.Patch(f.ctx, secretName, types.MergePatchType, []byte(`{"metadata":{"labels":{"probe":"yes"}}}`),
				metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			if blocked != (err != nil) {
				return fmt.Errorf("want blocked to be %t: %w", blocked, err)
			}
			return nil
		})
	}

	// The pods load a pair that nothing trusts, and the webhook guards Secrets.
	stranger := f.foreignCA(testcert.Options{})
	f.overwriteSecret(tlsData(stranger, f.foreignLeaf(stranger, testcert.Options{})))
	f.restartPods()
	change(func(w *admissionregistrationv1.ValidatingWebhook) {
		w.ObjectSelector = nil
		w.Rules[0].Resources = append(w.Rules[0].Resources, "secrets")
		w.Rules[0].Operations = append(w.Rules[0].Operations, admissionregistrationv1.Update)
	})
	awaitSecretWrites(true)
	f.configure(stack{provider: f.connection + "\nretry_timeout = \"1s\""})
	f.expectApplyError("cannot patch Secret/"+f.ns+"/"+secretName, "could not call the webhook validate.example.com",
		"signed by unknown authority", "blocks its own repair", "set its failurePolicy to Ignore")

	change(func(w *admissionregistrationv1.ValidatingWebhook) {
		w.FailurePolicy = new(admissionregistrationv1.Ignore)
	})
	awaitSecretWrites(false)
	f.configure(stack{})
	f.apply()
	change(func(w *admissionregistrationv1.ValidatingWebhook) {
		w.FailurePolicy = new(admissionregistrationv1.Fail)
	})
	f.awaitAdmissions()
	f.expectRollouts(2)
	if f.secretValue("tls.key") != key {
		t.Fatal("the repair made a new key")
	}
	f.expectEmptyPlan()
}
