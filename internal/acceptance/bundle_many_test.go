package acceptance

import (
	"net/http"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
)

func (f *fixture) listingsOf(resource string) int {
	return len(f.requests().Where(func(r testcluster.Request) bool { return r.Verb == "list" && r.Resource == resource }))
}

func TestManyBundlesShareThreeListingsOfEachKind(t *testing.T) {
	t.Parallel()
	// Other tests' changes would keep the watches from catching up, and so cause listings.
	f := newFixture(t, ownCluster, bareNamespace)
	f.create(f.webhook.Validating())
	ca := f.anyCAPEM()
	f.configureHCL(bundleOf("this", ca, "count = 5", bundleByService))

	f.apply("-parallelism=1")

	f.expectEntryBundles("", ca)
	for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations", "customresourcedefinitions", "apiservices"} {
		if got := f.listingsOf(resource); got > 3 {
			t.Errorf("%s were listed %d times", resource, got)
		}
	}
}

func TestALongWaitFindsALateCRDWhateverBecomesOfItsWatches(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]faultproxy.Fault{
		"they work":        func(w http.ResponseWriter, r *http.Request, upstream http.Handler) { upstream.ServeHTTP(w, r) },
		"they expire":      faultproxy.Status(http.StatusGone),
		"they are cut":     func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusOK) },
		"they are refused": faultproxy.Status(http.StatusForbidden),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, bareNamespace)
			watched := make(chan struct{}, 1)
			f.connectThroughProxy().Add(faultproxy.Rule{
				Match: func(r *http.Request) bool { return r.URL.Query().Has("watch") },
				Fault: func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
					fault(w, r, upstream)
					select {
					case watched <- struct{}{}:
					default:
					}
				},
			})
			f.configureHCL(bundleOf("this", f.anyCAPEM(), bundleByService))
			apply := f.startApply()
			select {
			case <-watched:
			case <-apply.Done():
				t.Fatalf("the apply ended with no watch:\n%s", apply.Output())
			}

			f.applyYAML(f.webhook.CRDManifest())

			_, err := apply.Wait()
			f.check(err)
			if matched := attributeAs[[]string](f, bundleAddress, "matched"); len(matched) != 1 {
				t.Fatalf("matched %v, want the CRD", matched)
			}
			f.expectEmptyPlan()
		})
	}
}
