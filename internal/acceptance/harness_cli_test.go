package acceptance

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/faultproxy"
)

// install applies a stack and waits until the webhook admits requests.
func (f *fixture) install(s stack) cli.Result {
	f.t.Helper()
	f.configure(s)
	result := f.apply()
	f.awaitRollout()
	f.awaitAdmissions()
	return result
}

// apply must succeed. Its arguments can be flags or a saved plan's File.
func (f *fixture) apply(args ...string) cli.Result {
	f.t.Helper()
	result, err := f.tryApply(args...)
	f.check(err)
	return result
}

func (f *fixture) tryApply(args ...string) (cli.Result, error) {
	f.t.Helper()
	return f.initialized(func() (cli.Result, error) { return f.workspace.Apply(f.ctx, args...) })
}

// startApply does not wait, so that the test can interrupt or kill the apply.
func (f *fixture) startApply(args ...string) *cli.Command {
	f.t.Helper()
	f.initOnce()
	command, err := f.workspace.Start(f.ctx, append([]string{"apply", "-no-color", "-auto-approve"}, args...)...)
	f.check(err)
	f.t.Cleanup(command.Kill)
	return command
}

// killApplyAfterWrite runs an apply through the proxy, and kills it once its nth
// write has taken effect and before the provider can know. It reports false if
// the apply made fewer writes and succeeded.
func (f *fixture) killApplyAfterWrite(proxy *faultproxy.Proxy, n int, args ...string) bool {
	f.t.Helper()
	f.initOnce()
	ctx, kill := context.WithCancel(f.ctx)
	defer kill()
	ended := make(chan struct{})
	defer proxy.Clear()
	rule := proxy.Add(faultproxy.Rule{Match: faultproxy.Writes(""), Skip: n - 1, Times: 1, Fault: faultproxy.After(func() {
		kill()
		<-ended
	})})
	_, err := f.workspace.Apply(ctx, args...)
	close(ended)
	if rule.Hits() == 0 || errors.Is(err, cli.ErrDataRace) {
		f.check(err)
	}
	return rule.Hits() > 0
}

func (f *fixture) destroy(args ...string) cli.Result {
	f.t.Helper()
	return f.apply(append([]string{"-destroy"}, args...)...)
}

// run runs any other command, which must succeed.
func (f *fixture) run(args ...string) cli.Result {
	f.t.Helper()
	result, err := f.initialized(func() (cli.Result, error) { return f.workspace.Run(f.ctx, args...) })
	f.check(err)
	return result
}

// expectApplyError runs an apply that must fail and say all the parts, however it wraps them.
func (f *fixture) expectApplyError(parts ...string) cli.Result {
	f.t.Helper()
	result, err := f.tryApply()
	f.expectFailure(result, err, parts...)
	return result
}

// expectCommandError is expectApplyError for "plan", "validate" and the like.
func (f *fixture) expectCommandError(command string, parts ...string) cli.Result {
	f.t.Helper()
	result, err := f.initialized(func() (cli.Result, error) { return f.workspace.Run(f.ctx, command, "-no-color") })
	f.expectFailure(result, err, parts...)
	return result
}

// expectFailure looks only at the diagnostics, since the plan above them repeats the configuration.
func (f *fixture) expectFailure(result cli.Result, err error, parts ...string) {
	f.t.Helper()
	if errors.Is(err, cli.ErrDataRace) || result.ExitCode != 1 {
		f.t.Fatalf("want exit code 1, got %d (%v):\n%s", result.ExitCode, err, result.Output)
	}
	f.expectLacks(result.Text(), "This is a bug in the provider", "plugin crashed", "Plugin did not respond")
	f.expectContains(cli.Unwrap(result.Stderr), parts...)
}

// expectWarning fails the test unless the command gave a warning that has all the parts.
func (f *fixture) expectWarning(result cli.Result, parts ...string) {
	f.t.Helper()
	for _, warning := range warningsOf(result) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(warning, part) }) {
			return
		}
	}
	f.t.Fatalf("no warning says %q in:\n%s", parts, result.Output)
}

var afterWarning = regexp.MustCompile(`───|Apply complete!|Destroy complete!|Saved the plan to|\S+: (Creating|Modifying|Destroying)\.\.\.`)

// warningsOf returns each warning of a command, unwrapped. The CLI folds those with the same summary into one.
func warningsOf(result cli.Result) []string {
	warnings := strings.Split(cli.Unwrap(result.Stdout), "Warning: ")[1:]
	for i, warning := range warnings {
		warnings[i] = afterWarning.Split(warning, 2)[0]
	}
	return warnings
}

// savedPlan has the plan's text. Its methods cost one more command, the first time.
type savedPlan struct {
	cli.Plan
	f      *fixture
	parsed *tfjson.Plan
}

func (f *fixture) plan(args ...string) *savedPlan {
	f.t.Helper()
	p := &savedPlan{f: f}
	_, err := f.initialized(func() (_ cli.Result, err error) {
		p.Plan, err = f.workspace.Plan(f.ctx, args...)
		return p.Result, err
	})
	f.check(err)
	return p
}

func (f *fixture) expectEmptyPlan(args ...string) {
	f.t.Helper()
	if p := f.plan(args...); !p.Empty {
		f.t.Fatalf("the plan is not empty:\n%s", p.Output)
	}
}

// expectQuietPlan fails the test unless the plan is empty and has no warning.
func (f *fixture) expectQuietPlan() {
	f.t.Helper()
	if p := f.plan(); !p.Empty || len(warningsOf(p.Result)) > 0 {
		f.t.Fatalf("the plan has changes or warnings:\n%s", p.Output)
	}
}

// converge applies under the prober until the plan is empty, at most limit times, and returns how often.
func (f *fixture) converge(limit int) int {
	f.t.Helper()
	for applies := 0; ; applies++ {
		p := f.plan()
		if p.Empty {
			return applies
		}
		if applies == limit {
			f.t.Fatalf("the plan is not empty after %d applies:\n%s", applies, p.Output)
		}
		f.applyUnderProber(p.File)
	}
}

func (p *savedPlan) json() *tfjson.Plan {
	p.f.t.Helper()
	if p.parsed == nil {
		var err error
		p.parsed, err = p.f.workspace.Show(p.f.ctx, p.File)
		p.f.check(err)
	}
	return p.parsed
}

func (p *savedPlan) change(address string) *tfjson.Change {
	p.f.t.Helper()
	for _, change := range p.json().ResourceChanges {
		if change.Address == address {
			return change.Change
		}
	}
	p.f.t.Fatalf("%s is not in the plan:\n%s", address, p.Output)
	return nil
}

// action is "no-op", "create", "update", "delete" or "replace".
func (p *savedPlan) action(address string) string {
	p.f.t.Helper()
	actions := p.change(address).Actions
	if actions.Replace() {
		return "replace"
	}
	return string(actions[0])
}

// expectUpdates fails the test unless the plan updates these resources and does nothing else.
func (p *savedPlan) expectUpdates(addresses ...string) {
	p.f.t.Helper()
	for _, address := range addresses {
		if got := p.action(address); got != "update" {
			p.f.t.Fatalf("the plan for %s is %s, want update:\n%s", address, got, p.Output)
		}
	}
	for _, c := range p.json().ResourceChanges {
		if !slices.Contains(addresses, c.Address) && !c.Change.Actions.NoOp() && !c.Change.Actions.Read() {
			p.f.t.Fatalf("the plan for %s is %v, want no-op:\n%s", c.Address, c.Change.Actions, p.Output)
		}
	}
}

// pending is what the refresh found wrong with a resource, one sentence on each line.
func (p *savedPlan) pending(address string) string {
	p.f.t.Helper()
	before, _ := p.change(address).Before.(map[string]any)
	sentences, _ := before["pending"].([]any)
	var lines []string
	for _, sentence := range sentences {
		line, _ := sentence.(string)
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// unknown reports whether an attribute is known only after apply.
func (p *savedPlan) unknown(address, attribute string) bool {
	p.f.t.Helper()
	unknown, _ := p.change(address).AfterUnknown.(map[string]any)
	return unknown[attribute] == true
}

func (f *fixture) initOnce() {
	f.t.Helper()
	if _, err := os.Stat(filepath.Join(f.workspace.Dir, ".terraform")); err != nil {
		// A configuration that init refuses fails the next command too, with a better message.
		if _, err := f.workspace.Init(f.ctx); err != nil {
			f.t.Log(err)
		}
	}
}

var asksForInit = regexp.MustCompile(`(terraform|tofu) init`)

// initialized runs init first, and again only if the configuration has gained a provider or a module.
func (f *fixture) initialized(command func() (cli.Result, error)) (cli.Result, error) {
	f.t.Helper()
	f.initOnce()
	result, err := command()
	if err == nil || !asksForInit.MatchString(result.Text()) {
		return result, err
	}
	if result, err := f.workspace.Init(f.ctx); err != nil {
		return result, err
	}
	return command()
}
