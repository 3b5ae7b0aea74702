package acceptance

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/terraform"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/provider"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

// pointPluginTestingAt chooses the CLI of terraform-plugin-testing, which reads
// only the environment. Its provider runs in this process and reads that too, so
// whatever could lead either to a developer's own cluster or settings is removed.
func pointPluginTestingAt(program string) error {
	path, err := programs.Path(program)
	if err != nil {
		return err
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "KUBE") || strings.HasPrefix(name, "TF_CLI_ARGS") {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	env := cli.Thrift()
	maps.Copy(env, map[string]string{
		"CHECKPOINT_DISABLE":        "1",
		"TF_ACC":                    "1",
		"TF_ACC_TERRAFORM_PATH":     path,
		"TF_ACC_PROVIDER_HOST":      cli.RegistryHost(program),
		"TF_ACC_PROVIDER_NAMESPACE": "webhooktls",
		"TF_CLI_CONFIG_FILE":        runner.ConfigFile,
	})
	for name, value := range env {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// runCase runs a case of terraform-plugin-testing, which also requires an empty plan after each step.
func (f *fixture) runCase(c resource.TestCase) {
	f.t.Helper()
	c.ProtoV6ProviderFactories = map[string]func() (tfprotov6.ProviderServer, error){
		"webhooktls": func() (tfprotov6.ProviderServer, error) {
			return providerserver.NewProtocol6WithError(provider.New("test", clock.System{})())()
		},
	}
	resource.Test(f.t, c)
}

func (f *fixture) runSteps(steps ...resource.TestStep) {
	f.t.Helper()
	f.runCase(resource.TestCase{Steps: steps})
}

// installStep is install as a step.
func (f *fixture) installStep(s stack, check func(*terraform.State)) resource.TestStep {
	return resource.TestStep{Config: f.render(s), Check: checking(func(state *terraform.State) {
		f.awaitRollout()
		f.awaitAdmissions()
		check(state)
	})}
}

// probedStep makes a step fail unless the webhook admits every request during its apply.
func (f *fixture) probedStep(step resource.TestStep) resource.TestStep {
	var verdict func()
	prepare, check := step.PreConfig, step.Check
	step.PreConfig = func() {
		if prepare != nil {
			prepare()
		}
		verdict = f.startProber()
	}
	step.Check = func(state *terraform.State) error {
		verdict()
		return check(state)
	}
	return step
}

// checking lets a step's check use the fixture's methods, which fail the test themselves.
func checking(check func(*terraform.State)) resource.TestCheckFunc {
	return func(state *terraform.State) error {
		check(state)
		return nil
	}
}

// updating checks that a step's plan updates these of the stack's resources and leaves the others alone.
func updating(addresses ...string) resource.ConfigPlanChecks {
	var checks []plancheck.PlanCheck
	for _, address := range []string{caAddress, certificateAddress, bundleAddress, restartAddress} {
		action := plancheck.ResourceActionNoop
		if slices.Contains(addresses, address) {
			action = plancheck.ResourceActionUpdate
		}
		checks = append(checks, plancheck.ExpectResourceAction(address, action))
	}
	return resource.ConfigPlanChecks{PreApply: checks}
}

func stateAttribute(state *terraform.State, address, name string) string {
	return state.RootModule().Resources[address].Primary.Attributes[name]
}
