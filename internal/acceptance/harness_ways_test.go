package acceptance

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

// way is how the provider learns what pods serve.
type way struct {
	name string
	// asks is set if pods can be asked.
	asks  bool
	setUp func(*fixture)
}

var (
	byAsking = way{"asking pods", true, func(*fixture) {}}
	byAge    = way{"by age", false, func(f *fixture) { f.connection += "\nprobe_pods = false" }}
	// asNamedRole has the first release's narrowest roles, which allow no port-forward and no listing of callers.
	asNamedRole = way{"under the named roles", false, func(f *fixture) { f.connectAs(f.userWithRoles("named-*")) }}
)

// eachWay runs a test once for each way, on a fixture of its own.
func eachWay(t *testing.T, ways []way, test func(*fixture, way), options ...fixtureOption) {
	t.Parallel()
	for _, w := range ways {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, options...)
			w.setUp(f)
			test(f, w)
		})
	}
}

var bothWays = []way{byAsking, byAge}

// userWithRoles makes a user who has the roles in these files of examples/rbac, for plan and for apply.
func (f *fixture) userWithRoles(patterns ...string) *testcluster.Identity {
	f.t.Helper()
	id := f.newIdentity("roles")
	for _, pattern := range patterns {
		f.bindRoles(id, strings.NewReplacer("terraform-plan", id.Name, "terraform-apply", id.Name), pattern)
	}
	return id
}

// bindRoles applies files of examples/rbac with other users' names, and returns their rules once id has them.
func (f *fixture) bindRoles(id *testcluster.Identity, users *strings.Replacer, pattern string) (rules []rbacv1.PolicyRule) {
	f.t.Helper()
	// Each file starts with a comment, which parts it from the one before.
	manifest := strings.ReplaceAll(users.Replace(f.snippets("rbac/"+pattern+".yaml")), "\n# ", "\n---\n# ")
	f.applyYAML(manifest)
	objects, err := testcluster.ParseYAML(f.ns, manifest)
	f.check(err)
	for _, object := range objects {
		var role rbacv1.Role
		f.check(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
		f.check(id.AwaitRights(f.ctx, role.Namespace, role.Rules...))
		rules = append(rules, role.Rules...)
	}
	return rules
}

// healthProblems reads the webhook's health in a workspace of its own.
func (f *fixture) healthProblems() string {
	f.t.Helper()
	other := f.fork()
	other.configureHCL(healthOf(""))
	other.apply()
	return strings.Join(attributeAs[[]string](other, healthAddress, "problems"), "\n")
}

// expectHealedByOneApply is for a webhook that fails admissions. Its plan must have work, and say the parts.
func (f *fixture) expectHealedByOneApply(parts ...string) {
	f.t.Helper()
	f.awaitFailedAdmissions()
	plan := f.plan()
	if f.expectContains(plan.Text(), parts...); plan.Empty {
		f.t.Fatalf("the plan is clean over a broken webhook:\n%s", plan.Output)
	}
	f.apply(plan.File)
	f.awaitAdmissions()
	f.awaitServed(f.attribute(certificateAddress, "cert_pem"))
}
