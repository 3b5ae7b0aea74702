package engine

import (
	"errors"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// urlHost leads to our pods on port 443, and to a stranger's server on 8443.
const urlHost = "hooks.example.com"

// The callers that a history may add. The dead one calls goneRef, which does not exist.
var (
	byURLRef    = validating.Ref("", "by-url")
	outsiderRef = validating.Ref("", "outsider")
	deadRef     = validating.Ref("", "dead")
	strangerRef = validating.Ref("", "stranger")
	goneRef     = kube.ServiceRef(namespace, "gone")
)

// roles lists what each role may not read. The third is the named role.
var roles = [][]string{
	nil, {"pods/portforward"}, {"webhookconfigurations", "services", "secrets", "pods/portforward"},
	{"webhookconfigurations"}, {"pods"}, {"secrets"},
}

// others is what everyone but the two workspaces has.
type others struct {
	// chart is the pair that the chart rendered last, and stranger that of the stranger's server.
	chart, stranger pki.Serving
	// copies has each Secret that a workspace wrote.
	copies []*kube.Secret
	backup *memoryCluster
}

// happen takes a step in which no workspace runs.
func (w *world) happen(s step) {
	config := &w.ours.config
	switch s.Kind {
	case "chart":
		w.upgradeChart(s)
	case "restore Secret":
		w.restoreSecret(s)
	case "delete":
		w.deleteSecret(s.A%2 == 0)
	case "delete CA":
		delete(w.secrets, w.keySecret())
	case "their CA":
		ca := testCA(w.clock.Now())
		key := must(pki.KeyPEM(ca.Key))
		w.putTheirs(w.keySecret(), secretData{"tls.crt": []byte(ca.Chain().PEM()), "tls.key": []byte(key)})
	case "their data":
		if ref := []kube.Ref{secretRef, w.keySecret()}[s.A%2]; w.secrets[ref] != nil {
			w.putTheirs(ref, secretData{"token": []byte(w.clock.Now().String())})
		}
	case "back up":
		w.backup = w.copy()
	case "caller by URL":
		w.addCallerLikeFirst(byURLRef, kube.Destination{URL: "https://" + urlHost + "/check"}, s)
		config.certificate.Names.DNS = []string{urlHost}
		if config.targets != nil {
			config.targets = []kube.Ref{callerRef, byURLRef}
		}
	case "outside caller":
		w.addCallerLikeFirst(outsiderRef, kube.Destination{Service: serviceRef}, s)
	case "dead caller":
		w.addCallerLikeFirst(deadRef, kube.Destination{Service: goneRef}, s)
		config.certificate.Names.Others = []string{goneRef.Name}
	case "stranger":
		w.stranger = w.theirPair(200 * year)
		w.addCaller(strangerRef.Name, kube.Destination{URL: "https://" + urlHost + ":8443/check"})
		w.putBundleIn(strangerRef, w.stranger.Bundle())
	case "metrics":
		pair := w.theirPair(90 * day)
		w.metrics = pair.Chain
		w.putTheirs(metricsRef, dataOf(pair))
		if s.A%2 == 0 {
			w.evict(0)
			w.evict(1)
		}
	case "forbid":
		w.forbidden = roles[s.A]
	case "probing":
		w.probingOff = s.A < 3
	case "stale mounts":
		w.staleMounts = 1 + s.A%2
	case "hot reload":
		w.hotReload = s.A < 4
	case "reload":
		w.reload(s.A % 2)
	case "stuck":
		w.stuck, config.noWait = s.A < 3, s.B%2 == 1
	default:
		w.ours.undergo(s)
	}
	w.runPods()
}

// interfere is someone's write in the middle of a plan or an apply.
func (w *world) interfere(s step) {
	s.Kind = []string{"chart", "chart", "restore Secret", "chart", "delete", "chart"}[(s.A+s.B+s.C)%6]
	w.happen(s)
	w.applying.disturbed = true
}

// addCallerLikeFirst adds a caller that has a copy of the first caller's bundle, or none.
func (w *world) addCallerLikeFirst(caller kube.Ref, to kube.Destination, s step) {
	w.addCaller(caller.Name, to)
	if s.A < 5 {
		w.putBundleIn(caller, w.bundle())
	}
}

// theirPair is a pair from a new CA, for all the names that the webhook is called by.
func (w *world) theirPair(validity time.Duration) pki.Serving {
	request := certificateSpec(testCA(w.clock.Now())).Request
	request.Names.DNS, request.Lifetime.Validity = []string{urlHost}, validity
	return must(pki.First(request, w.clock.Now()))
}

// putTheirs writes data that no workspace has made.
func (w *world) putTheirs(ref kube.Ref, data secretData) {
	for _, value := range data {
		w.foreign[string(value)] = true
	}
	w.patchSecret("helm", ref, kube.SecretFields{Type: kube.SecretTLS, Data: data})
	w.runPods()
}

// upgradeChart overwrites the Secret, caBundle or both with a pair of the chart's own, and may roll the pods.
func (w *world) upgradeChart(s step) {
	if w.chart.Chain == nil || s.B < 3 {
		w.chart = w.theirPair(90 * day)
	}
	if s.A < 3 || s.A == 5 {
		w.putTheirs(secretRef, dataOf(w.chart))
	}
	for _, caller := range []kube.Ref{callerRef, byURLRef} {
		switch s.A {
		case 0, 3, 5:
			w.putBundleIn(caller, w.chart.Bundle())
		case 1:
			w.putBundleIn(caller, w.bundleOf(caller).With(w.chart.CA.Cert))
		case 4:
			w.putBundleIn(caller, nil)
		}
	}
	if s.B%2 == 0 {
		w.evict(0)
		w.evict(1)
	}
}

// restoreSecret puts an earlier Secret's data back by hand, and perhaps its annotations.
func (w *world) restoreSecret(s step) {
	earlier := w.copies[max(0, len(w.copies)-1-s.A/2)]
	want := kube.SecretFields{Type: kube.SecretTLS, Data: earlier.Data}
	if s.B%2 == 0 {
		want.Annotations = earlier.Annotations
	}
	w.patchSecret("kubectl", secretRef, want)
}

// deleteSecret deletes the Secret, or only empties it.
func (w *world) deleteSecret(whole bool) {
	if whole {
		delete(w.secrets, secretRef)
		return
	}
	w.putSecret(secretData{"tls.crt": {}, "tls.key": {}, "ca.crt": {}})
}

// uninstall removes the release's workload, Service and callers.
func (w *world) uninstall() {
	w.pods, w.uid, w.stamp = nil, "", ""
	maps.DeleteFunc(w.holders, func(caller kube.Ref, _ kube.Holder) bool { return caller != strangerRef })
}

// install brings them back, with this caBundle.
func (w *world) install(bundle pki.Certs) {
	w.addCaller(callerRef.Name, kube.Destination{Service: serviceRef})
	w.putBundle(bundle)
	w.deploy()
}

// emptyCluster is a rebuilt cluster, in which the release goes before the apply or after it.
func (w *world) emptyCluster(s step) error {
	var leftover pki.Certs
	if s.B < 2 {
		leftover = w.bundle()
	}
	w.uninstall()
	clear(w.secrets)
	w.metrics = nil
	if s.A%2 == 0 {
		w.install(leftover)
		first, owed := len(w.copies), w.ours.owesReload()
		err := w.expectWhole(func() {})
		if err == nil && !owed && w.stamp != "" && parsed(w.copies[first]).Holds(w.mountable()) {
			return errors.New("pods that waited for their Secret are restarted onto the same pair")
		}
		return err
	}
	if leftover != nil {
		w.addCaller(callerRef.Name, kube.Destination{Service: serviceRef})
		w.putBundle(leftover)
	}
	return w.expectWhole(func() {
		var given pki.Certs
		if c := w.ours.certificate(); c.Serving.Chain != nil {
			given = c.Serving.Bundle()
		}
		w.install(given)
	})
}

// owesReload reports that a failed apply has left its trigger behind a repair, which may cost one more rollout.
func (w *workspace) owesReload() bool {
	if w.state.trigger == nil || w.state.certificate == nil {
		return false
	}
	have, want := w.state.trigger.attributes.Spec.Revision, w.certificate().Revision
	return want.SameContent(have) && want.Supersedes(have)
}

// restoreBackup brings back the last backup: from etcd as it was, or from a tool that creates each object anew.
func (w *world) restoreBackup(s step) error {
	if w.backup == nil {
		return nil
	}
	from := w.backup.copy()
	w.secrets, w.holders, w.stamp, w.metrics = from.secrets, from.holders, from.stamp, from.metrics
	for _, ref := range []kube.Ref{secretRef, caSecretRef, requestRef, metricsRef} {
		if live := w.secrets[ref]; live != nil && s.A%2 == 0 {
			anew := &kube.Secret{Secret: *live.DeepCopy()}
			anew.CreationTimestamp = metav1.Time{}
			if s.B%2 == 0 {
				anew.ManagedFields = nil
				w.touch(&anew.ObjectMeta, "velero", slices.Collect(maps.Keys(anew.Data)))
			} else {
				w.touch(&anew.ObjectMeta, "velero", nil)
			}
			w.secrets[ref] = anew
		}
	}
	w.deploy()
	return w.expectWhole(func() {})
}
