package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

// snippets joins the files below examples/ that match the pattern, with the fixture's namespace in place of theirs.
func (f *fixture) snippets(pattern string) string {
	f.t.Helper()
	root, err := programs.Root()
	f.check(err)
	paths, err := filepath.Glob(filepath.Join(root, "examples", pattern))
	f.check(err)
	if len(paths) == 0 {
		f.t.Fatalf("no example matches %s", pattern)
	}
	var text strings.Builder
	for _, path := range paths {
		content, err := os.ReadFile(path)
		f.check(err)
		text.Write(content)
	}
	// The examples' namespace is "policy", and that word is also in the name of a resource.
	return strings.NewReplacer("admissionpolicy", "admissionpolicy", "policy", f.ns).Replace(text.String())
}

// The two examples for operators run in the tests of those.
func TestBundleAndRestartExamplesApply(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	mutating := f.webhook.Mutating()
	mutating.Labels = map[string]string{"app.kubernetes.io/instance": f.ns}
	client := f.clientOf("client", *trustVolume.DeepCopy())
	client.Spec.Template.Spec.Volumes[0].ConfigMap.Name = "webhook-ca"
	f.create(mutating, client)
	f.applyYAML(f.webhook.CRDManifest() + "---\n" + f.webhook.APIServiceManifest())
	f.install(stack{restart: omitted, extra: f.snippets("resources/webhooktls_ca_bundle/*.tf") +
		f.snippets("resources/webhooktls_restart_trigger/[rsu]*.tf")})
	for address, count := range map[string]int{
		"ca_bundle.by_name": 3, "ca_bundle.by_service": 4, "ca_bundle.by_label": 1, "ca_bundle.clients": 1, "ca_bundle.pinned": 1,
		"restart_trigger.by_name": 1, "restart_trigger.by_label": 1, "restart_trigger.servers": 1, "restart_trigger.clients": 1,
	} {
		if matched := attributeAs[[]string](f, "webhooktls_"+address, "matched"); len(matched) != count {
			t.Errorf("%s matched %q, want %d objects", address, matched, count)
		}
	}
	f.expectEmptyPlan()
}
