package kube_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const policyGroup = "admissionregistration.k8s.io"

// policyCluster is a real API server. Each test has a Service of its own there, and so a policy of its own.
type policyCluster struct {
	*testcluster.Cluster
	ctx          context.Context
	client       *kube.Client
	ca, secondCA []byte
}

func TestPoliciesOnARealAPIServer(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	p := policyCluster{Cluster: must(testcluster.Start(ctx))(t), ctx: ctx}
	defer p.Stop()
	p.client = p.connect(t, p.Admin)
	p.ca = []byte(must(testcert.NewCA(testcert.Options{}))(t).CertPEM)
	p.secondCA = []byte(must(testcert.NewCA(testcert.Options{}))(t).CertPEM)

	// These mostly wait for the API server to load policies, so they run together whatever -parallel says.
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"fill what is empty in every kind":     p.testFills,
		"touch nothing else":                   p.testTouchesNothingElse,
		"keep hostile names as text":           p.testHostileNames,
		"are in effect only as last written":   p.testInEffect,
		"hold a bundle up to the limit":        p.testLimit,
		"show and repair drift":                p.testDrift,
		"lose a race in place of overwriting":  p.testRaces,
		"are deleted only with our mark":       p.testDelete,
		"need exactly the example role":        p.testExampleRole,
		"name a missing permission beforehand": p.testMissingPermission,
	} {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
	t.Run("are refused by a cluster without them", p.testNoAPI)
}

func (p policyCluster) connect(t *testing.T, id *testcluster.Identity) *kube.Client {
	return must(kube.NewClient(kube.Connection{Host: p.Host, ClusterCA: p.CAPEM, Token: id.Token}, "test", 0))(t)
}

func (p policyCluster) spec(namespace string) kube.PolicySpec {
	return kube.PolicySpec{Service: kube.ServiceRef(namespace, "webhook"), Bundle: p.ca, Owner: "us"}
}

func (p policyCluster) live(t *testing.T, spec kube.PolicySpec) kube.Policy {
	t.Helper()
	return must(p.client.Policy(p.ctx, spec.Service))(t)
}

func (p policyCluster) write(t *testing.T, client *kube.Client, spec kube.PolicySpec) {
	t.Helper()
	succeed(t, client.WritePolicy(p.ctx, must(client.Policy(p.ctx, spec.Service))(t), spec))
}

// install does what an apply does.
func (p policyCluster) install(t *testing.T, client *kube.Client, spec kube.PolicySpec) {
	t.Helper()
	succeed(t, client.CheckPolicy(p.ctx, spec))
	p.write(t, client, spec)
	p.awaitEffect(t, client, spec, true)
}

func (p policyCluster) awaitEffect(t *testing.T, client *kube.Client, spec kube.PolicySpec, want bool) {
	t.Helper()
	succeed(t, testcluster.Eventually(p.ctx, func() error {
		if must(client.PolicyInEffect(p.ctx, spec))(t) != want {
			return fmt.Errorf("being in effect is not %t", want)
		}
		return nil
	}))
}

func (p policyCluster) writesOf(t *testing.T, id *testcluster.Identity) testcluster.Requests {
	return must(p.Requests(p.ctx, id.Name))(t).Writes()
}

// policyObjects names the policy and the binding, for edits behind the client's back.
func policyObjects(spec kube.PolicySpec) (policy, binding *unstructured.Unstructured) {
	ref := kube.PolicyRef(spec.Service)
	return testcluster.Ref(policyGroup+"/v1beta1", ref.Kind, "", ref.Name),
		testcluster.Ref(policyGroup+"/v1beta1", ref.Kind+"Binding", "", ref.Name)
}

func (p policyCluster) testInEffect(t *testing.T) {
	spec := p.spec("effect")
	p.awaitEffect(t, p.client, spec, false)
	p.install(t, p.client, spec)
	bundle, crds, services := spec, spec, spec
	bundle.Bundle = p.secondCA
	crds.CRDs = []string{"widgets.effect.example.com"}
	services.OtherServices = []kube.Ref{kube.ServiceRef("effect", "second")}
	for name, unwritten := range map[string]kube.PolicySpec{"bundle": bundle, "CRDs": crds, "Services": services} {
		if must(p.client.PolicyInEffect(p.ctx, unwritten))(t) {
			t.Errorf("a change of %s is in effect before it was written", name)
		}
	}
	p.install(t, p.client, bundle)
	must(p.client.DeletePolicy(p.ctx, spec.Service, spec.Owner))(t)
	p.awaitEffect(t, p.client, bundle, false)
}

func (p policyCluster) testLimit(t *testing.T) {
	spec := p.spec("limit")
	spec.Bundle = bytes.Repeat(p.ca, 1000)
	err := p.client.CheckPolicy(p.ctx, spec)
	tooLarge, ok := errors.AsType[*kube.PolicyTooLargeError](err)
	if !ok || tooLarge.Bytes != len(spec.Bundle) {
		t.Fatalf("got %v, want the size of the bundle", err)
	}
	spec.Bundle = spec.Bundle[:tooLarge.Limit]
	p.install(t, p.client, spec)

	// The limit is the API server's own: it refuses one more group of base64.
	policy, _ := policyObjects(spec)
	longer := `"` + strings.Repeat("AAAA", tooLarge.Limit/3+1) + `"`
	patch := fmt.Sprintf(`[{"op":"add","path":"/spec/variables/0/expression","value":%q}]`, longer)
	err = p.Patch(p.ctx, policy, types.JSONPatchType, patch)
	if err == nil || !strings.Contains(err.Error(), "exceeds limit") {
		t.Errorf("got %.200v, want the API server to refuse a longer expression", err)
	}
}

func (p policyCluster) testDrift(t *testing.T) {
	id := must(p.NewAdmin("drift"))(t)
	client := p.connect(t, id)
	spec := p.spec("drift")
	spec.CRDs = []string{"b.example.com", "a.example.com", "b.example.com"}
	spec.OtherServices = []kube.Ref{kube.ServiceRef("drift", "b"), kube.ServiceRef("drift", "a")}
	policy, binding := policyObjects(spec)
	edit := func(object *unstructured.Unstructured, patch string) func() {
		return func() { succeed(t, p.Patch(p.ctx, object, types.MergePatchType, patch)) }
	}
	remove := func(object *unstructured.Unstructured) func() {
		return func() { succeed(t, p.Delete(p.ctx, object)) }
	}
	const selector = `{"objectSelector":{"matchLabels":{"a":"b"}}}`
	type drift = []kube.PolicyDrift
	for _, c := range []struct {
		name   string
		change func()
		want   drift
		writes int
	}{
		{"at first", func() {}, drift{kube.PolicyMissing, kube.PolicyBindingMissing}, 2},
		{"as the API server stored it", func() {}, nil, 0},
		{"another order", func() { slices.Reverse(spec.OtherServices); slices.Sort(spec.CRDs) }, nil, 0},
		{"no annotations", edit(binding, `{"metadata":{"annotations":null}}`), drift{kube.PolicyOwnerDiffers}, 1},
		{"a deleted policy", remove(policy), drift{kube.PolicyMissing}, 1},
		{"a deleted binding", remove(binding), drift{kube.PolicyBindingMissing}, 1},
		{"others' metadata", edit(policy, `{"metadata":{"labels":{"a":"b"},"annotations":{"a":"b"}}}`), nil, 0},
		{"a new bundle", func() { spec.Bundle = p.secondCA }, drift{kube.PolicyBundleDiffers}, 1},
		{"no CRD", func() { spec.CRDs = nil }, drift{kube.PolicyCRDsDiffer}, 1},
		{"fewer Services", func() { spec.OtherServices = nil }, drift{kube.PolicyRulesDiffer}, 1},
		{"a new owner", func() { spec.Owner = `"next"` }, drift{kube.PolicyOwnerDiffers}, 2},
		{"a failure policy", edit(policy, `{"spec":{"failurePolicy":"Fail"}}`), drift{kube.PolicyRulesDiffer}, 1},
		{"a selector", edit(policy, `{"spec":{"matchConstraints":`+selector+`}}`), drift{kube.PolicyRulesDiffer}, 1},
		{
			"an unreadable bundle", edit(policy, `{"spec":{"variables":[{"name":"caBundle","expression":"'a'+'b'"}]}}`),
			drift{kube.PolicyBundleDiffers, kube.PolicyRulesDiffer}, 1,
		},
		{
			"a narrowed binding", edit(binding, `{"spec":{"matchResources":`+selector+`}}`),
			drift{kube.PolicyBindingDiffers}, 1,
		},
	} {
		c.change()
		if got := p.live(t, spec).Drift(spec); !slices.Equal(got, c.want) {
			t.Errorf("%s: the drift is %v, want %v", c.name, got, c.want)
		}
		before := len(p.writesOf(t, id))
		p.write(t, client, spec)
		if writes := p.writesOf(t, id)[before:]; len(writes) != c.writes {
			t.Errorf("%s: wrote %v, want %d writes", c.name, writes, c.writes)
		}
		live := p.live(t, spec)
		if len(live.Drift(spec)) > 0 || !bytes.Equal(live.Bundle(), spec.Bundle) || live.Owner() != spec.Owner {
			t.Errorf("%s: the write left the drift %v and the owner %q", c.name, live.Drift(spec), live.Owner())
		}
	}
	succeed(t, p.Refresh(p.ctx, policy))
	if policy.GetLabels()["a"] != "b" || policy.GetAnnotations()["a"] != "b" {
		t.Errorf("others' metadata is gone: %v, %v", policy.GetLabels(), policy.GetAnnotations())
	}
}

func (p policyCluster) testRaces(t *testing.T) {
	ours, theirs := p.spec("race"), p.spec("race")
	theirs.Bundle = p.secondCA
	policy, _ := policyObjects(ours)
	for _, c := range []struct {
		name string
		race func()
	}{
		{"created", func() { p.write(t, p.client, theirs) }},
		{"changed", func() { theirs.Owner = "them"; p.write(t, p.client, theirs) }},
		{"deleted", func() { succeed(t, p.Delete(p.ctx, policy)) }},
	} {
		tries := 0
		succeed(t, p.client.RetryOnConflict(p.ctx, func() error {
			live := p.live(t, ours)
			tries++
			if tries == 1 {
				c.race()
			}
			return p.client.WritePolicy(p.ctx, live, ours)
		}))
		if drift := p.live(t, ours).Drift(ours); tries != 2 || len(drift) > 0 {
			t.Errorf("%s after it was read: %d tries left the drift %v, want 2 tries and none", c.name, tries, drift)
		}
		p.write(t, p.client, theirs)
	}
}

func (p policyCluster) testDelete(t *testing.T) {
	spec := p.spec("delete")
	policy, binding := policyObjects(spec)
	const missing = "missing"
	for _, c := range []struct {
		policyMark, bindingMark, owner string
		policyStays, bindingStays      bool
	}{
		{"us", "us", "us", false, false},
		{"them", "them", "us", true, true},
		{"them", "us", "us", true, true},
		{"us", "them", "us", false, true},
		{"", "", "", true, true},
		{missing, "us", "us", false, false},
		{"us", missing, "us", false, false},
		{missing, missing, "us", false, false},
	} {
		p.write(t, p.client, spec)
		for object, mark := range map[*unstructured.Unstructured]string{policy: c.policyMark, binding: c.bindingMark} {
			patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, kube.OwnerAnnotation, mark)
			succeed(t, p.Patch(p.ctx, object, types.MergePatchType, patch))
			if mark == missing {
				succeed(t, p.Delete(p.ctx, object))
			}
		}
		left := must(p.client.DeletePolicy(p.ctx, spec.Service, c.owner))(t)
		policyStays, bindingStays := p.Refresh(p.ctx, policy) == nil, p.Refresh(p.ctx, binding) == nil
		if policyStays != c.policyStays || bindingStays != c.bindingStays || left != (policyStays || bindingStays) {
			t.Errorf("%+v: the policy stays: %t, the binding: %t, and left is %t", c, policyStays, bindingStays, left)
		}
	}
}

// exampleRole returns the example's text, and its rules for "plan" and for "apply", one verb and resource to a rule.
func exampleRole(t *testing.T) (manifest string, rules map[string][]rbacv1.PolicyRule) {
	manifest = string(must(os.ReadFile("../../examples/rbac/admission-policy.yaml"))(t))
	rules = map[string][]rbacv1.PolicyRule{}
	for _, object := range must(testcluster.ParseYAML("", manifest))(t) {
		var role rbacv1.ClusterRole
		succeed(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
		stage := role.Name[strings.LastIndex(role.Name, "-")+1:]
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					single := rule
					single.Verbs, single.Resources = []string{verb}, []string{resource}
					rules[stage] = append(rules[stage], single)
				}
			}
		}
	}
	return manifest, rules
}

func (p policyCluster) testExampleRole(t *testing.T) {
	manifest, rules := exampleRole(t)
	succeed(t, p.ApplyYAML(p.ctx, "test", "", manifest))
	planner, applier := must(p.NewIdentity("terraform-plan"))(t), must(p.NewIdentity("terraform-apply"))(t)
	succeed(t, planner.AwaitRights(p.ctx, "", rules["plan"]...))
	succeed(t, applier.AwaitRights(p.ctx, "", slices.Concat(rules["plan"], rules["apply"])...))
	plan, apply := p.connect(t, planner), p.connect(t, applier)

	spec := p.spec("policy")
	p.install(t, apply, spec)
	must(plan.Policy(p.ctx, spec.Service))(t)
	spec.Bundle, spec.Owner = p.secondCA, "next"
	p.install(t, apply, spec)
	must(apply.DeletePolicy(p.ctx, spec.Service, spec.Owner))(t)

	for stage, user := range map[string]string{"plan": planner.Name, "apply": applier.Name} {
		requests := must(p.Requests(p.ctx, user))(t)
		for _, rule := range rules[stage] {
			used := slices.ContainsFunc(requests, func(r testcluster.Request) bool {
				return r.Verb == rule.Verbs[0] && r.Resource == rule.Resources[0] && r.Code < http.StatusBadRequest
			})
			if !used {
				t.Errorf("%s never needed to %s %s", stage, rule.Verbs[0], rule.Resources[0])
			}
		}
	}
	for _, write := range p.writesOf(t, applier) {
		if write.Resource == "validatingwebhookconfigurations" {
			t.Errorf("%v was no dry run", write)
		}
	}
}

func (p policyCluster) testMissingPermission(t *testing.T) {
	spec := p.spec("refused")
	_, rules := exampleRole(t)
	all := slices.Concat(rules["plan"], rules["apply"])
	for i := range all {
		all[i].ResourceNames = nil
	}
	for i, lacking := range all {
		// Only a destroy deletes.
		if lacking.Verbs[0] == "delete" {
			continue
		}
		id := must(p.NewIdentity(fmt.Sprint("refused-", i)))(t)
		succeed(t, id.Grant(p.ctx, "", slices.Concat(all[:i], all[i+1:])...))
		err := p.connect(t, id).CheckPolicy(p.ctx, spec)
		want := kube.Permission{Verb: lacking.Verbs[0], Resource: lacking.Resources[0] + "." + policyGroup}
		if got, _ := kube.MissingPermission(err); got != want {
			t.Errorf("without %v: got %v", want, err)
		}
	}
	succeed(t, p.client.CheckPolicy(p.ctx, spec))
	if p.live(t, spec).Exists() {
		t.Error("a check has stored something")
	}
}

func (p policyCluster) testNoAPI(t *testing.T) {
	succeed(t, p.DisableAdmissionPolicies(p.ctx))
	// This user has no role, which must not hide what the cluster lacks.
	id := must(p.NewIdentity("no-api"))(t)
	client, spec := p.connect(t, id), p.spec("no-api")
	_, getErr := client.Policy(p.ctx, spec.Service)
	checkErr, writeErr := client.CheckPolicy(p.ctx, spec), client.WritePolicy(p.ctx, kube.Policy{}, spec)
	for name, err := range map[string]error{"get": getErr, "check": checkErr, "write": writeErr} {
		if _, ok := errors.AsType[*kube.NoPolicyAPIError](err); !ok {
			t.Errorf("%s: got %v, want that the API is missing", name, err)
		}
	}
	if must(client.DeletePolicy(p.ctx, spec.Service, spec.Owner))(t) {
		t.Error("a policy is said to be left")
	}
}
