// Command demo applies examples/quickstart to a local cluster and reports what
// it measures. It exits non-zero if any step goes otherwise than it tells.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/quickstart"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

const probes = 20

var deployment = testcluster.Workload{Kind: "Deployment", Namespace: quickstart.Namespace, Name: "webhook"}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("Building the provider and starting etcd, kube-apiserver and kube-controller-manager.")
	fmt.Println("Only the node is a stand-in. The configuration is examples/quickstart.")
	stage, err := quickstart.Start(ctx)
	if err != nil {
		return err
	}
	defer stage.Stop()

	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	d := demo{stage}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"The webhook fails closed and has no certificate.", d.withoutTLS},
		{"The check command says what is wrong, with no Terraform.", d.checkBroken},
		{"One apply gives it TLS.", d.firstApply},
		{"A second apply changes nothing.", d.secondApply},
		{"One apply rotates the CA, under a stream of admissions.", d.rotate},
		{"The check command finds nothing wrong.", d.checkHealthy},
	} {
		fmt.Printf("\n%d. %s\n", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return err
		}
	}
	fmt.Println("\nThe CA was replaced and no admission failed. `make sandbox` lets you try it by hand.")
	return nil
}

type demo struct{ *quickstart.Stage }

func (d demo) withoutTLS(ctx context.Context) error {
	tally := d.Cluster.Probe(ctx, quickstart.Namespace, probes)
	showAdmissions(tally)
	return expect(tally.Failed == probes, "every admission should have failed")
}

func (d demo) checkBroken(ctx context.Context) error { return d.check(ctx, 1) }

func (d demo) checkHealthy(ctx context.Context) error { return d.check(ctx, 0) }

// check shows the command's output, and expects this exit code.
func (d demo) check(ctx context.Context, want int) error {
	result, err := d.Workspace.RunProgram(ctx, d.Provider(), "check", "--kubeconfig", d.Cluster.Admin.Kubeconfig)
	if err != nil && result.ExitCode != 1 {
		return err
	}
	for line := range strings.Lines(result.Output) {
		fmt.Print("   ", line)
	}
	return expect(result.ExitCode == want, fmt.Sprintf("check exited with %d, and not %d", result.ExitCode, want))
}

func (d demo) firstApply(ctx context.Context) error {
	if _, err := d.apply(ctx); err != nil {
		return err
	}
	if err := errors.Join(d.Cluster.AwaitRollout(ctx, deployment), d.Cluster.AwaitAdmissions(ctx, quickstart.Namespace)); err != nil {
		return err
	}
	_, err := d.showCA()
	tally := d.Cluster.Probe(ctx, quickstart.Namespace, probes)
	showAdmissions(tally)
	return errors.Join(err, expect(tally.Clean(), "admissions: "+tally.String()), d.expectRollouts(ctx, 0))
}

func (d demo) secondApply(ctx context.Context) error {
	plan, err := d.Workspace.Plan(ctx)
	if err != nil {
		return err
	}
	writes, err := d.apply(ctx)
	return errors.Join(err, expect(plan.Empty, "the plan is not empty:\n"+plan.Output), expect(writes == 0, "the provider wrote to the cluster"))
}

func (d demo) rotate(ctx context.Context) error {
	before, err := d.showCA()
	if err != nil {
		return err
	}
	prober := d.Cluster.StartProber(ctx, quickstart.Namespace, testcluster.ProbeInterval)
	_, err = d.apply(ctx, "-var", "rotation=2")
	tally := prober.Stop()
	if err != nil {
		return err
	}
	after, err := d.showCA()
	if err != nil {
		return err
	}
	showAdmissions(tally)
	plan, err := d.Workspace.Plan(ctx, "-var", "rotation=2")
	if err != nil {
		return err
	}
	return errors.Join(
		expect(after != before, "the CA did not change"),
		expect(tally.Clean(), "admissions: "+tally.String()),
		d.expectRollouts(ctx, 1),
		expect(plan.Empty, "the next plan is not empty:\n"+plan.Output),
	)
}

// apply returns the number of the provider's writes, from the audit log.
func (d demo) apply(ctx context.Context, args ...string) (int, error) {
	before, err := d.Cluster.Requests(ctx)
	if err != nil {
		return 0, err
	}
	result, err := d.Workspace.Apply(ctx, args...)
	if err != nil {
		return 0, err
	}
	after, err := d.Cluster.Requests(ctx)
	if err != nil {
		return 0, err
	}
	requests := after[len(before):].FromProvider()
	writes := len(requests.Writes())
	show("apply", "%.1f s, %d requests, %d writes", result.Wall.Seconds(), len(requests), writes)
	return writes, expect(len(requests) > 0, "the audit log has no request from the provider")
}

func (d demo) showCA() (string, error) {
	state, err := d.Workspace.State()
	if err != nil {
		return "", err
	}
	bundle, err := cli.Decode[string](state.Resources["webhooktls_webhook.this"], "ca_bundle_pem")
	if err != nil {
		return "", err
	}
	cas, err := testcert.Parse(bundle)
	if err != nil {
		return "", err
	}
	// The present CA comes first.
	fingerprint := testcert.Fingerprint(cas[0])
	show("CA", "%.16s", fingerprint)
	return fingerprint, nil
}

func (d demo) expectRollouts(ctx context.Context, want int) error {
	got, err := d.Cluster.Rollouts(ctx, deployment)
	if err != nil {
		return err
	}
	show("rollouts", "%d", got)
	return expect(got == want, fmt.Sprintf("there should have been %d rollouts", want))
}

func showAdmissions(t testcluster.Tally) {
	show("admissions", "%d admitted, %d failed, %d bypassed the webhook", t.Admitted, t.Failed, t.Bypassed)
}

func show(label, format string, args ...any) {
	fmt.Printf("   %-11s %s\n", label, fmt.Sprintf(format, args...))
}

func expect(held bool, otherwise string) error {
	if held {
		return nil
	}
	return errors.New(otherwise)
}
