package acceptance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
)

// invalidBlock is one resource or data source, and what its refusal has to say.
type invalidBlock struct {
	hcl  string
	says []string
}

// expectBlocksRefused validates all the blocks in one command, each in a file of its own.
func (f *fixture) expectBlocksRefused(blocks []invalidBlock) {
	f.t.Helper()
	f.configureHCL("")
	for i, block := range blocks {
		f.writeFile(fmt.Sprintf("%d.tf", i), strings.Replace(block.hcl, `"this"`, fmt.Sprintf(`"case_%d"`, i), 1))
	}
	f.initOnce()
	result, _ := f.workspace.Run(f.ctx, "validate", "-json")
	var validation tfjson.ValidateOutput
	f.check(json.Unmarshal([]byte(result.Stdout), &validation))
	said := map[string]string{}
	for _, d := range validation.Diagnostics {
		if d.Severity == tfjson.DiagnosticSeverityError && d.Range != nil {
			said[d.Range.Filename] += d.Summary + ": " + d.Detail + "\n"
		}
	}
	for i, block := range blocks {
		for _, part := range block.says {
			if refusal := said[fmt.Sprintf("%d.tf", i)]; !strings.Contains(refusal, part) {
				f.t.Errorf("%s\nwant a refusal that says %q, got %q", block.hcl, part, refusal)
			}
		}
	}
}

func TestBundleRefusesBadTargetsAtValidation(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	ca := f.anyCAPEM()
	refused := func(body string, says ...string) invalidBlock { return invalidBlock{bundleOf("this", ca, body), says} }
	f.expectBlocksRefused([]invalidBlock{
		refused("", "add a service block, hosts, or at least one target"),
		refused(targetOf("Service", `name = "a"`), "target[0].kind", "holds no CA bundle"),
		refused(targetOf("crd", `name = "a/b"`), "target[0].name", "not a valid name"),
		refused(targetOf("crd"), "would match every CustomResourceDefinition"),
		refused(targetOf("crd", `selector = {}`), "target[0].selector", "would match everything"),
		refused(targetOf("crd", `selector = { app = null }`), "target[0].selector", "would match everything"),
		refused(targetOf("crd", `selector = { "a b" = "c" }`), "target[0].selector", "label key"),
		refused(targetOf("crd", `selector = { a = "b,c" }`), "target[0].selector", "label value"),
		refused(validatingTarget(`selector = { a = "b" }`), "name is set too"),
		refused(validatingTarget(`webhooks = []`), "target[0].webhooks", "leave it out"),
		refused(validatingTarget(`webhook = ["a.example.com"]`), "Unsupported argument"),
		refused(validatingTarget(`namespace = "a"`, `key = "b"`), "target[0].namespace", "target[0].key", "only for ConfigMaps"),
		refused(targetOf("apiservice", `name = "a"`, `webhooks = ["a"]`, `pin = "{}"`), "target[0].webhooks", "target[0].pin", "only for webhook"),
		refused(targetOf("cm", `name = "a"`), "target[0].namespace", "a ConfigMap needs one"),
		refused(bundleByService+targetOf("cm", `namespace = "a"`), "would match every ConfigMap"),
		refused(configMapTarget("a", `key = "a/b"`), "target[0].key", "not a valid key"),
		refused(configMapTarget("Trust"), "target[0].name", "not a valid name"),
		refused("service {\nname = \"a\"\n}", "both namespace and name"),
		refused("service {\nnamespace = \"a\"\nname = \"a.b.svc\"\n}", "service.name", "not a valid name"),
		refused(validatingTarget(`pin = "failurePolicy: Fail"`), "target[0].pin", "jsonencode"),
		refused(validatingTarget(`pin = jsonencode({ failure_policy = "Fail" })`), `unknown field "failure_policy"`),
		refused(validatingTarget(`pin = jsonencode({ rules = [{ verbs = [] }] })`), `unknown field "rules[0].verbs"`),
		refused(validatingTarget(`pin = jsonencode({ reinvocationPolicy = "Never" })`), "only a mutating webhook"),
		refused(validatingTarget()+givingUpAfter("soon"), "timeouts.create", "timeouts.update"),
	})
}

func TestRestartAndHealthRefuseBadInputAtValidation(t *testing.T) {
	t.Parallel()
	f := newFixture(t, bareNamespace)
	refused := func(body string, says ...string) invalidBlock {
		return invalidBlock{triggerOf("this", `"1"`, body), says}
	}
	health := func(service, rest string, says ...string) invalidBlock {
		return invalidBlock{strings.Replace(healthOf(rest), `"`+webhookName+`"`, `"`+service+`"`, 1), says}
	}
	f.expectBlocksRefused([]invalidBlock{
		refused("", "at least one workload"),
		{triggerOf("this", `""`, labelledWorkloads), []string{"revision", "it is empty"}},
		refused(namedWorkload("Pod", "a"), "workload[0].kind", "not a workload kind"),
		refused(namedWorkload("Job", "a"), "never restarted"),
		refused(namedWorkload("cj", "a", `api_version = "batch/v1"`), "never restarted"),
		refused(namedWorkload("Rollout", "a"), "set api_version"),
		refused(namedWorkload("Rollout", "a", `api_version = "argoproj.io"`), "workload[0].api_version", "GROUP/VERSION"),
		refused(namedWorkload("deploy", "A_b"), "workload[0].name", "not a valid name"),
		refused(namedWorkload("deploy", "a", `uses = "Secret/a"`), "selector or uses is set too"),
		refused(namedWorkload("deploy", "a", `annotations_path = ["spec"]`), "only for an operator's kind"),
		refused(namedWorkload("Thing", "a", `api_version = "example.com/v1"`, `annotations_path = []`), "annotations_path", "it is empty"),
		refused(workloadOf(`name = "a"`), "workload[0].kind", "set it"),
		refused(workloadOf(`kind = "Deployment"`), "would match every workload"),
		refused(workloadOf(`selector = {}`), "workload[0].selector", "would match everything"),
		refused(workloadOf(`uses = "webhook-tls"`), "workload[0].uses", "Secret/NAME"),
		refused(workloadOf(`uses = "Secret/policy/webhook-tls"`), "workload[0].uses", "not a valid name"),
		refused(labelledWorkloads+`annotation = "a b"`, "not a valid annotation key"),
		health("webhook.policy", "", "service_name", "not a valid name"),
		health(webhookName, `min_remaining = "a month"`, "min_remaining"),
		health(webhookName, "secret_keys {\ncert = \"tls.key\"\n}", "secret_keys", "the same name"),
	})
}
