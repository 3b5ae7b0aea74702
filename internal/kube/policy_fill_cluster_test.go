package kube_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

const (
	validatingKind = "ValidatingWebhookConfiguration"
	crdKind        = "CustomResourceDefinition"
	apiServiceKind = "APIService"
)

var callerKindNames = []string{validatingKind, "MutatingWebhookConfiguration", crdKind, apiServiceKind}

// calling is the JSON field by which a caller names a Service.
func calling(service kube.Ref) string {
	encoded, _ := json.Marshal(map[string]string{"namespace": service.Namespace, "name": service.Name})
	return `"service":` + string(encoded)
}

func holding(bundle []byte) string {
	return fmt.Sprintf(`,"caBundle":%q`, base64.StdEncoding.EncodeToString(bundle))
}

func crdNamed(name string) string { return "widgets." + name + ".example.com" }

// callerJSON is a caller with these fields in its client configuration. Only a webhook configuration can have several.
func callerJSON(kind, name string, configs ...string) string {
	const object = `{"apiVersion":"%s.k8s.io/v1","kind":%q,"metadata":{"name":%q},%s}`
	group := name + ".example.com"
	switch kind {
	case crdKind:
		return fmt.Sprintf(object, "apiextensions", kind, crdNamed(name), fmt.Sprintf(`"spec":{
			"group":%q,"scope":"Cluster","names":{"kind":"Widget","plural":"widgets"},
			"versions":[{"name":"v1","served":false,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}],
			"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{%s}}}}`,
			group, configs[0]))
	case apiServiceKind:
		return fmt.Sprintf(object, "apiregistration", kind, "v1.api."+group, fmt.Sprintf(
			`"spec":{"group":"api.%s","version":"v1","groupPriorityMinimum":1,"versionPriority":1,%s}`,
			group, configs[0]))
	}
	var entries []string
	for i, config := range configs {
		entries = append(entries, fmt.Sprintf(
			`{"name":"%d.example.com","sideEffects":"None","admissionReviewVersions":["v1"],"clientConfig":{%s}}`,
			i, config))
	}
	return fmt.Sprintf(object, "admissionregistration", kind, name, `"webhooks":[`+strings.Join(entries, ",")+"]")
}

func parseCaller(t *testing.T, text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	succeed(t, object.UnmarshalJSON([]byte(text)))
	return object
}

var clientConfigJSON = regexp.MustCompile(`"(?:clientConfig|spec)":\{(?:"caBundle":"([^"]*)")?`)

// bundlesIn returns the bundle of each client configuration. Keys are encoded in order, so caBundle comes first.
func bundlesIn(t *testing.T, caller *unstructured.Unstructured) []string {
	matches := clientConfigJSON.FindAllSubmatch(must(caller.MarshalJSON())(t), -1)
	if caller.GetKind() == crdKind {
		matches = matches[1:]
	}
	var bundles []string
	for _, match := range matches {
		bundles = append(bundles, string(must(base64.StdEncoding.DecodeString(string(match[1])))(t)))
	}
	return bundles
}

// createCaller retries a 503, by which a new API server refuses to mutate a kind whose schema it has not loaded.
func (p policyCluster) createCaller(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	caller := parseCaller(t, text)
	var err error
	succeed(t, testcluster.Eventually(p.ctx, func() error {
		err = p.Create(p.ctx, caller)
		if apierrors.IsServiceUnavailable(err) {
			return err
		}
		return nil
	}))
	succeed(t, err)
	return caller
}

func expectBundles(t *testing.T, what string, caller *unstructured.Unstructured, want ...string) {
	t.Helper()
	if got := bundlesIn(t, caller); !slices.Equal(got, want) {
		t.Errorf("%s, %s: the bundles are %.70q, want %.70q", caller.GetKind(), what, got, want)
	}
}

func (p policyCluster) testFills(t *testing.T) {
	spec := p.spec("fill")
	ours := calling(spec.Service)
	blanks := map[string]string{"missing": "", "empty": `,"caBundle":""`, "placeholder": `,"caBundle":"Cg=="`}
	for name := range blanks {
		spec.CRDs = append(spec.CRDs, crdNamed(name))
	}
	spec.CRDs = append(spec.CRDs, crdNamed("control"))
	for _, kind := range callerKindNames {
		expectBundles(t, "with no policy", p.createCaller(t, callerJSON(kind, "control", ours)), "")
	}
	p.install(t, p.client, spec)

	for _, kind := range callerKindNames {
		for name, blank := range blanks {
			text := callerJSON(kind, name, ours+blank)
			expectBundles(t, "create with "+name, p.createCaller(t, text), string(p.ca))

			replaced := parseCaller(t, text)
			succeed(t, p.Edit(p.ctx, replaced, func() {
				version := replaced.GetResourceVersion()
				replaced.Object = parseCaller(t, text).Object
				replaced.SetResourceVersion(version)
			}))
			expectBundles(t, "replace with "+name, replaced, string(p.ca))

			// Each write below starts from another CA, so a write that changed nothing cannot pass.
			other := callerJSON(kind, name, ours+holding(p.secondCA))
			patched := parseCaller(t, text)
			succeed(t, p.Patch(p.ctx, patched, types.MergePatchType, other))
			expectBundles(t, "patch with a CA", patched, string(p.secondCA))
			patch := text
			if blank == "" {
				patch = callerJSON(kind, name, ours+`,"caBundle":null`)
			}
			succeed(t, p.Patch(p.ctx, patched, types.MergePatchType, patch))
			expectBundles(t, "patch with "+name, patched, string(p.ca))

			succeed(t, p.Delete(p.ctx, patched))
			succeed(t, testcluster.Eventually(p.ctx, func() error { return p.expectGone(patched) }))
			for _, step := range []struct {
				text string
				want []byte
			}{{text, p.ca}, {other, p.secondCA}, {text, p.ca}} {
				applied := parseCaller(t, step.text)
				succeed(t, p.Apply(p.ctx, "chart", applied))
				expectBundles(t, "server-side apply with "+name, applied, string(step.want))
			}
		}
	}
}

func (p policyCluster) expectGone(object *unstructured.Unstructured) error {
	if apierrors.IsNotFound(p.Refresh(p.ctx, object)) {
		return nil
	}
	return fmt.Errorf("%s is still there", object.GetName())
}

func (p policyCluster) testTouchesNothingElse(t *testing.T) {
	spec := p.spec("only")
	spec.OtherServices = []kube.Ref{kube.ServiceRef("elsewhere", "second")}
	ours := calling(spec.Service)
	cases := []struct{ name, config, want string }{
		{"another-name", calling(kube.ServiceRef("only", "second")), ""},
		{"ours", ours, string(p.ca)},
		{"another-namespace", calling(kube.ServiceRef("elsewhere", "webhook")), ""},
		{"another-placeholder", calling(kube.ServiceRef("only", "third")) + `,"caBundle":"Cg=="`, "\n"},
		{"url", `"url":"https://webhook.only.svc/"`, ""},
		{"has-ca", ours + holding(p.secondCA), string(p.secondCA)},
		{"second-service", calling(spec.OtherServices[0]), string(p.ca)},
	}
	var configs, wants []string
	for _, c := range cases {
		configs, wants = append(configs, c.config), append(wants, c.want)
		spec.CRDs = append(spec.CRDs, crdNamed(c.name))
	}
	spec.CRDs = append(spec.CRDs, crdNamed("no-conversion"))
	p.install(t, p.client, spec)

	for _, kind := range callerKindNames[:2] {
		mixed := p.createCaller(t, callerJSON(kind, "mixed", configs...))
		expectBundles(t, "entries side by side", mixed, wants...)
		if len(mixed.GetAnnotations()) > 0 {
			t.Errorf("%s got the annotations %v", kind, mixed.GetAnnotations())
		}
		expectBundles(t, "no entries", p.createCaller(t, callerJSON(kind, "no-entries")))
	}
	for _, c := range cases {
		expectBundles(t, c.name, p.createCaller(t, callerJSON(crdKind, c.name, c.config)), c.want)
		if c.name != "url" {
			expectBundles(t, c.name, p.createCaller(t, callerJSON(apiServiceKind, c.name, c.config)), c.want)
		}
	}
	unverified := ours + `,"insecureSkipTLSVerify":true`
	expectBundles(t, "unverified", p.createCaller(t, callerJSON(apiServiceKind, "unverified", unverified)), "")
	expectBundles(t, "local", p.createCaller(t, callerJSON(apiServiceKind, "local", `"service":null`)), "")
	expectBundles(t, "not named", p.createCaller(t, callerJSON(crdKind, "not-named", ours)), "")
	plain := parseCaller(t, callerJSON(crdKind, "no-conversion", ours))
	unstructured.RemoveNestedField(plain.Object, "spec", "conversion")
	succeed(t, p.Create(p.ctx, plain))
	expectBundles(t, "no conversion", plain)
}

func (p policyCluster) testHostileNames(t *testing.T) {
	spec := p.spec("hostile")
	spec.Bundle = []byte("\"}] + [JSONPatch{op: \"remove\", path: \"/webhooks\"}] //\\\n\xff")
	configs, wants := []string{calling(kube.ServiceRef("hostile", "bystander"))}, []string{""}
	for _, text := range []string{
		`"]] || true || [] in [["`, `' || true || '`, `\`, `\"`, `"""`,
		"a\nb\r\t\x00\x7f", `\u0022`, "%s %[1]s", "é\u2028😀",
	} {
		service := kube.ServiceRef(text, text)
		spec.OtherServices = append(spec.OtherServices, service)
		configs, wants = append(configs, calling(service)), append(wants, string(spec.Bundle))
	}
	p.install(t, p.client, spec)
	expectBundles(t, "hostile names", p.createCaller(t, callerJSON(validatingKind, "hostile", configs...)), wants...)
	if drift := p.live(t, spec).Drift(spec); len(drift) > 0 {
		t.Errorf("the drift is %v", drift)
	}
	// This policy names no CRD, which must not mean all of them.
	expectBundles(t, "none named", p.createCaller(t, callerJSON(crdKind, "hostile", calling(spec.Service))), "")
}
