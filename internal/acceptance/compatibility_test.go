package acceptance

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const storedStates = "testdata/states"

// storedCluster is what a recording left in the cluster, beside the fixture's own objects.
type storedCluster struct {
	Namespace      string
	Secrets        []corev1.Secret
	ConfigMaps     []corev1.ConfigMap
	Policy         []*unstructured.Unstructured `json:",omitempty"`
	CABundle       string
	PodAnnotations map[string]string
	// At is when it was recorded. Version 1 lacks it.
	At time.Time
	// Unfinished is set in the middle of a staged rotation, whose plan has work.
	Unfinished bool
}

// storedFixture has a fixed namespace, since certificates name it.
func storedFixture(t *testing.T, namespace string) *fixture {
	f := newFixture(t, bareNamespace, func(f *fixture) { f.ns, f.webhook.Namespace = namespace, namespace })
	f.workspace.Env["KUBE_CONFIG_PATH"] = f.identity.Kubeconfig
	return f
}

func TestStatesFromEveryReleasePlanEmptyAndStillRotate(t *testing.T) {
	t.Parallel()
	states, err := filepath.Glob(filepath.Join(storedStates, "*", "state.json"))
	if *recordAs != "" {
		for name, play := range recordings {
			t.Run("record "+name, func(t *testing.T) { recordState(t, name, play) })
		}
		t.Run("record module", recordModuleState)
	} else if err != nil || len(states) < len(recordings) {
		t.Fatalf("found the stored states %v, %v", states, err)
	}
	for _, state := range states {
		t.Run(filepath.Base(filepath.Dir(state)), func(t *testing.T) {
			t.Parallel()
			if strings.Contains(state, "-webhook") {
				replayWebhookState(t, filepath.Dir(state))
				return
			}
			replayState(t, filepath.Dir(state))
		})
	}
}

// restoreRecording sets a cluster and a workspace up as a recording left them.
func restoreRecording(t *testing.T, dir string) (*fixture, storedCluster) {
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	var stored storedCluster
	if err := json.Unmarshal([]byte(read("cluster.json")), &stored); err != nil {
		t.Fatal(err)
	}
	f := storedFixture(t, stored.Namespace)
	for i := range stored.Secrets {
		f.create(&stored.Secrets[i])
	}
	for i := range stored.ConfigMaps {
		f.create(&stored.ConfigMaps[i])
	}
	for _, object := range stored.Policy {
		f.create(object)
	}
	f.webhook.PodAnnotations = stored.PodAnnotations
	f.create(f.webhook.Service(), f.webhook.Deployment(), f.webhook.Validating())
	f.setCABundle(stored.CABundle)
	f.awaitRollout()
	f.writeFile("main.tf", read("main.tf"))
	f.restoreState(read("state.json"))
	return f, stored
}

func replayState(t *testing.T, dir string) {
	f, stored := restoreRecording(t, dir)
	f.awaitAdmissions()
	if slices.ContainsFunc(stored.Secrets, func(s corev1.Secret) bool { return s.Data["previous.key"] != nil }) {
		// A previous key leaves the CA's Secret after 30 days, and the plan then has that to do.
		f.returnTo(stored.At)
	}
	if stored.Unfinished {
		finishStagedRotation(f, stored)
		return
	}
	keys := func() string {
		return fmt.Sprint(f.attribute(caAddress, "private_key_pem"), f.attribute(certificateAddress, "private_key_pem"), f.attribute(certificateAddress, "revision"))
	}
	before, created := keys(), f.secret().Annotations["webhooktls/owner"]

	f.expectNoWrites(func() {
		f.expectEmptyPlan()
		f.apply()
	})
	if keys() != before {
		t.Fatal("a key or the revision changed")
	}
	f.expectRollouts(0)

	delete(f.workspace.Env, "TF_REATTACH_PROVIDERS")
	// What follows depends on private state having been read whole.
	f.writeFile("override.tf", "resource \"webhooktls_ca\" \"this\" {\n"+rotated(100)+"}\n")
	f.converge(1)
	f.expectRollouts(1)
	if got, want := len(f.certificates(f.caBundle())), len(f.certificates(stored.CABundle))+1; got != want {
		t.Errorf("caBundle has %d CAs, want the stored ones and the new one: %d", got, want)
	}
	if got := f.secret().Annotations["webhooktls/owner"]; got != created {
		t.Errorf("the owner went from %s to %s", created, got)
	}
}

// returnTo runs the provider at the time of a recording.
func (f *fixture) returnTo(then time.Time) {
	f.serveWithClock().setBehind(time.Since(then).Truncate(time.Hour))
	f.writeFile("connection_override.tf", renderBlock(`provider "webhooktls"`, f.connection))
}

// replayWebhookState does not ask the API server to call the webhook: the resource's own CA cannot last a century.
func replayWebhookState(t *testing.T, dir string) {
	f, stored := restoreRecording(t, dir)
	issued := strings.HasSuffix(dir, "-issued")
	if !issued {
		// An issuer signs by the real clock, and its certificates do last a century.
		f.returnTo(stored.At)
	}
	keys := func() string {
		return f.attribute(webhookAddress, "revision") + f.attribute(webhookAddress, "cert_pem") + f.secretValue("tls.key")
	}
	before, owner := keys(), f.secret().Annotations["webhooktls/owner"]

	f.expectNoWrites(func() {
		f.expectEmptyPlan()
		f.apply()
	})
	if keys() != before {
		t.Fatal("the pair or the revision changed")
	}
	f.expectRollouts(0)

	// What follows depends on private state having been read whole.
	change, wantCAs, wantChain := renderBlock(`resource "webhooktls_webhook" "this"`, "ca_"+rotated(100)), 3, 2
	if issued {
		change, wantCAs, wantChain = renderBlock(`resource "webhooktls_certificate_request" "this"`, rotated(100)), 2, 1
	}
	f.writeFile("override.tf", change)
	f.apply()
	f.expectEmptyPlan()
	f.expectRollouts(1)
	cas, chain := len(f.certificates(f.caBundle())), len(f.certificates(f.secretValue("tls.crt")))
	if cas != wantCAs || chain < wantChain {
		t.Errorf("caBundle has %d CAs, want %d; tls.crt has %d certificates, want at least %d", cas, wantCAs, chain, wantChain)
	}
	if got := f.secret().Annotations["webhooktls/owner"]; got != owner {
		t.Errorf("the owner went from %s to %s", owner, got)
	}
}

func finishStagedRotation(f *fixture, stored storedCluster) {
	ca := f.attribute(caAddress, "cert_pem")
	if f.converge(1) != 1 {
		f.t.Fatal("the staged rotation was forgotten")
	}
	f.check(f.verifyChain(f.secretValue("tls.crt"), ca))
	f.expectRollouts(1)
	if got, want := len(f.certificates(f.caBundle())), len(f.certificates(stored.CABundle)); got != want {
		f.t.Errorf("caBundle has %d CAs, want the stored %d", got, want)
	}
}
