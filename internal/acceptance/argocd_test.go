package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// argoSync stands in for Argo CD, which renders a chart with no access to the cluster and applies the result.
func (e *example) argoSync(applyFlags []string, values ...string) {
	e.t.Helper()
	e.writeFile("rendered.yaml", e.helm("template", values...).Stdout)
	_, err := e.tryTool("kubectl", append([]string{"apply", "--filename=rendered.yaml"}, applyFlags...)...)
	e.check(err)
}

var argoServerSide = []string{"--server-side", "--force-conflicts", "--field-manager=argocd-controller"}

func TestArgoCDSyncsRegenerateNothing(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"client-side": nil,
		"server-side": argoServerSide,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newExample(t, "argo-cd", cleaningPolicy)
			e.apply()
			e.argoSync(flags)
			e.awaitRollout()
			e.awaitAdmissions()
			e.rotateTo(2)
			secret, bundle := e.secret().ResourceVersion, e.caBundle()

			e.underProber(func() {
				e.argoSync(flags)
				e.argoSync(flags, "--set=logLevel=debug")
			})

			if e.secret().ResourceVersion != secret || e.caBundle() != bundle {
				t.Fatal("a sync changed the Secret or the caBundle")
			}
			e.expectRollouts(1)
			e.expectEmptyPlan()
			e.expectIgnored(testcluster.Ref("apps/v1", "Deployment", e.ns, webhookName))
		})
	}
}

func TestArgoCDServerSideSyncKeepsCABundleAfterATakeover(t *testing.T) {
	t.Parallel()
	e := newExample(t, "argo-cd", cleaningPolicy)
	e.argoSync(nil, "--set=tls.generate=true")
	e.awaitRollout()
	e.awaitAdmissions()
	e.adoptRunningPair()
	e.expectContains(e.secret().Annotations["argocd.argoproj.io/sync-options"], "Prune=false")

	e.underProber(func() { e.argoSync(argoServerSide) })

	e.expectEmptyPlan()
}

// This is the control, and the reason to turn a chart's own TLS off under Argo CD.
func TestArgoCDSyncOfAChartWithItsOwnTLSBreaksTheWebhook(t *testing.T) {
	t.Parallel()
	e := newExample(t, "argo-cd")
	e.argoSync(nil, "--set=tls.generate=true")
	e.awaitRollout()
	e.awaitAdmissions()

	e.argoSync(nil, "--set=tls.generate=true")

	e.expectContains(e.awaitFailedAdmissions(), "unknown authority")
}

// expectIgnored checks that the example Application's JSON pointers for obj's kind lead to a value in obj.
func (e *example) expectIgnored(obj *unstructured.Unstructured) {
	e.t.Helper()
	text, err := os.ReadFile(filepath.Join(e.root, "argo-cd", "application.yaml"))
	e.check(err)
	var application struct {
		Spec struct {
			IgnoreDifferences []struct {
				Kind         string
				JSONPointers []string
			}
		}
	}
	e.check(yaml.Unmarshal(text, &application))
	for _, rule := range application.Spec.IgnoreDifferences {
		if rule.Kind != obj.GetKind() {
			continue
		}
		path := strings.Split(rule.JSONPointers[0], "/")[1:]
		for i, escaped := range path {
			path[i] = strings.ReplaceAll(escaped, "~1", "/")
		}
		if value, _, _ := unstructured.NestedString(live(e.fixture, obj).Object, path...); value != "" {
			return
		}
	}
	e.t.Fatalf("ignoreDifferences names no field that the provider set on the %s", obj.GetKind())
}
