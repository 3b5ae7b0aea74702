package acceptance

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// exampleRoles are two users who have the roles of one set in examples/rbac, and nothing else.
type exampleRoles struct {
	f                *fixture
	planner, applier *testcluster.Identity
	// rules has the rules of "plan" and of "apply".
	rules map[string][]rbacv1.PolicyRule
}

func (f *fixture) bindExampleRoles(set string) exampleRoles {
	f.t.Helper()
	r := exampleRoles{f, f.newIdentity("plan"), f.newIdentity("apply"), map[string][]rbacv1.PolicyRule{}}
	users := strings.NewReplacer("terraform-plan", r.planner.Name, "terraform-apply", r.applier.Name)
	for stage, user := range map[string]*testcluster.Identity{"plan": r.planner, "apply": r.applier} {
		r.rules[stage] = f.bindRoles(user, users, set+"-"+stage)
	}
	return r
}

// run saves a plan as the one user, and applies it as the other.
func (r exampleRoles) run(s stack, planArgs ...string) {
	r.f.t.Helper()
	s.provider = "# The kubeconfig comes from the environment, since a saved plan holds the configuration."
	r.f.configure(s)
	r.f.workspace.Env["KUBE_CONFIG_PATH"] = r.planner.Kubeconfig
	plan := r.f.plan(planArgs...)
	r.f.workspace.Env["KUBE_CONFIG_PATH"] = r.applier.Kubeconfig
	r.f.apply(plan.File)
}

// expectExactFit fails the test if a right was never used, or if a request was refused. That leaves
// out what is only tried: asking pods, watches, and looking for callers that are no targets.
func (r exampleRoles) expectExactFit() {
	r.f.t.Helper()
	requests := r.f.requests()
	refused := requests.Where(func(q testcluster.Request) bool {
		findsCallers := q.Verb == "list" && q.Namespace == ""
		return q.Code == http.StatusForbidden && !q.IsPortForward() && !isWatch(q) && q.Resource != "services" && !findsCallers
	})
	if len(refused) > 0 {
		r.f.t.Errorf("the roles lack rights: %v", refused)
	}
	for stage, user := range map[string]string{"plan": r.planner.Name, "apply": r.applier.Name} {
		for _, rule := range r.rules[stage] {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					if !slices.ContainsFunc(requests, func(q testcluster.Request) bool { return q.User == user && q.Verb == verb && q.Resource == resource }) {
						r.f.t.Errorf("%s never needed to %s %s", stage, verb, resource)
					}
				}
			}
		}
	}
}

func TestRolesForNamedObjectsSufficeAndHaveNoSpareRight(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	roles := f.bindExampleRoles("named")
	roles.run(stack{})
	f.awaitAdmissions()
	// Retiring the previous CA is what makes a plan look at pods.
	rotation := stack{ca: rotated(1), certificate: `ca_overlap = "0s"`}
	f.underProber(func() {
		roles.run(rotation)
		roles.run(rotation)
	})
	f.expectRollouts(1)
	if cas := f.certificates(f.caBundle()); len(cas) != 1 {
		t.Errorf("the bundle has %d CAs, want the previous one retired", len(cas))
	}
	roles.run(rotation, "-destroy")
	roles.expectExactFit()
}

func TestRolesForDiscoverySufficeAndHaveNoSpareRight(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withReplicas(1))
	f.applyYAML(f.webhook.CRDManifest() + "---\n" + f.webhook.APIServiceManifest())
	others := f.webhook
	others.Name = "other"
	f.create(f.webhook.Mutating(), others.StatefulSet(), others.DaemonSet())
	roles := f.bindExampleRoles("discovery")
	// A CA that can sign no bridge makes the rotation staged, so the certificate reads the callers too.
	under := func(ca *testcert.Pair) stack {
		return stack{
			ca: omitted, certificate: signedBy(ca),
			bundle:  "keep_watching = true\n" + bundleByService + configMapTarget("webhook-ca"),
			restart: workloadOf(`uses = "Secret/` + secretName + `"`), extra: healthOf(""),
		}
	}
	roles.run(under(f.foreignCA(testcert.Options{PathLenZero: true})))
	f.awaitAdmissions()
	next := under(f.foreignCA(testcert.Options{}))
	roles.run(next)
	f.expectRollouts(0)
	roles.run(next)
	f.expectRollouts(1, f.workload("Deployment", webhookName), f.workload("StatefulSet", "other"), f.workload("DaemonSet", "other"))
	roles.run(next, "-destroy")
	roles.expectExactFit()
}
