package acceptance

import (
	"fmt"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// strictServer gives the pods modes such as [testcluster.OneCertificate].
func strictServer(modes ...string) fixtureOption {
	return func(f *fixture) { f.webhook.PodAnnotations[testcluster.StrictAnnotation] = strings.Join(modes, ",") }
}

// readingSecret makes the pods read their Secret through the API, and mount nothing.
func readingSecret(f *fixture) { f.webhook.ReadsSecret = true }

// ownRotation makes the pods manage their Secret. Go on with installSelfManagedTLS.
func ownRotation(f *fixture) {
	f.webhook.PodAnnotations[testcluster.OwnRotationAnnotation] = f.webhook.ServerName()
}

// installSelfManagedTLS gives the pods of ownRotation an empty Secret to fill, and gets the webhook working.
func (f *fixture) installSelfManagedTLS() {
	f.t.Helper()
	f.createSecret(corev1.SecretTypeOpaque, nil)
	f.awaitRollout()
	f.setCABundle(f.secretValue("ca.crt"))
	f.awaitAdmissions()
}

// ownRotations counts the CAs that the pods have generated, the one of installSelfManagedTLS too.
func (f *fixture) ownRotations() int { return f.cluster.OwnRotations(f.ns) }

// expectNoCrashes fails the test if a strict, reloading server has ever stopped over its Secret.
func (f *fixture) expectNoCrashes() {
	f.t.Helper()
	if crashes := f.cluster.Crashes(f.ns); len(crashes) > 0 {
		f.t.Fatalf("servers crashed: %q", crashes)
	}
}

// mountStale gives new pods an earlier result of f.secret() until release is called.
func (f *fixture) mountStale(earlier *corev1.Secret) (release func()) {
	return f.mountStaleFor(testcluster.AllPods, earlier)
}

// mountStaleFor is mountStale for the next few pods only.
func (f *fixture) mountStaleFor(pods int, earlier *corev1.Secret) (release func()) {
	release = f.cluster.MountStale(earlier, pods)
	f.t.Cleanup(release)
	return release
}

// delayStarts lets new pods mount the Secret, and starts their containers only when release is called.
func (f *fixture) delayStarts() (release func()) {
	release = f.cluster.DelayStarts(f.ns)
	f.t.Cleanup(release)
	return release
}

// awaitDelayedPods waits until this many pods have mounted the Secret under delayStarts, and names them.
func (f *fixture) awaitDelayedPods(want int) []string {
	f.t.Helper()
	var pods []string
	f.eventually(func() error {
		if pods = f.cluster.DelayedPods(f.ns); len(pods) < want {
			return fmt.Errorf("delayed pods: %q, want %d", pods, want)
		}
		return nil
	})
	return pods
}

// served returns, by pod name, the fingerprint of the leaf that each running pod serves.
func (f *fixture) served() map[string]string { return f.cluster.Served(f.ns) }

// podsServing counts the running pods that serve the first certificate of a chain.
func (f *fixture) podsServing(chain string) int {
	f.t.Helper()
	want, count := testcert.Fingerprint(f.certificates(chain)[0]), 0
	for _, fingerprint := range f.served() {
		if fingerprint == want {
			count++
		}
	}
	return count
}

// awaitServed waits until pods run, and all serve the first certificate of a chain.
func (f *fixture) awaitServed(chain string) {
	f.t.Helper()
	f.eventually(func() error {
		if count, served := f.podsServing(chain), f.served(); count == 0 || count != len(served) {
			return fmt.Errorf("%d of these pods serve the leaf: %v", count, served)
		}
		return nil
	})
}

// clusterIP is the address of the webhook's Service, and the host of addURLCaller.
func (f *fixture) clusterIP() string {
	f.t.Helper()
	return live(f, f.webhook.Service()).Spec.ClusterIP
}

// addURLCaller creates the configuration $NS-url, which calls the pods at f.clusterIP(). Probes pass through it too.
func (f *fixture) addURLCaller(bundle string) *admissionregistrationv1.ValidatingWebhookConfiguration {
	f.t.Helper()
	return f.addCaller(f.webhook.ValidatingByURL(f.clusterIP()), bundle)
}

// addSecondService creates another Service for the pods, and the configuration $NS-name that calls it.
// Probes pass through it too.
func (f *fixture) addSecondService(name, bundle string) *admissionregistrationv1.ValidatingWebhookConfiguration {
	f.t.Helper()
	f.create(f.webhook.SecondService(name))
	return f.addCaller(f.webhook.ValidatingThrough(name), bundle)
}

func (f *fixture) addCaller(config *admissionregistrationv1.ValidatingWebhookConfiguration, bundle string) *admissionregistrationv1.ValidatingWebhookConfiguration {
	f.t.Helper()
	config.Webhooks[0].ClientConfig.CABundle = []byte(bundle)
	f.create(config)
	return config
}

// breakPortForwards makes port-forwards to the namespace's pods meet a fault until restore is called.
func (f *fixture) breakPortForwards(fault testcluster.RouteFault) (restore func()) {
	restore = f.cluster.BreakPortForwards(f.ns, fault)
	f.t.Cleanup(restore)
	return restore
}

// handshakesDuring counts, by pod name, the handshakes through port-forwards while action runs.
func (f *fixture) handshakesDuring(action func()) map[string]int {
	before := f.cluster.Handshakes(f.ns)
	action()
	during := map[string]int{}
	for pod, count := range f.cluster.Handshakes(f.ns) {
		if count > before[pod] {
			during[pod] = count - before[pod]
		}
	}
	return during
}
