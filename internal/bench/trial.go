package main

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
)

//go:embed stacks/*.tf
var configurations embed.FS

// A trial is one configuration at one size, with a namespace and a user of its own.
type trial struct {
	cluster   *testcluster.Cluster
	workspace *cli.Workspace
	// namespace is also the user's name.
	namespace string
	scale
	generation int
}

// A sample is one run of Terraform.
type sample struct {
	usage
	requests   testcluster.Requests
	stateBytes int64
	// listedBytes is the size of all listings that the API server sent meanwhile. It compresses the large ones.
	listedBytes float64
}

func (b *bench) newTrial(ctx context.Context, configuration string, size int) (*trial, error) {
	return b.newTrialIn(ctx, fmt.Sprintf("%s-%d", configuration, size), configuration, size)
}

func (b *bench) newTrialIn(ctx context.Context, namespace, configuration string, size int) (*trial, error) {
	t := &trial{cluster: b.cluster, namespace: namespace, scale: scale{size: size}}
	user, err := b.cluster.NewAdmin(t.namespace)
	if err != nil {
		return nil, err
	}
	if err := b.cluster.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.namespace}}); err != nil {
		return nil, err
	}
	if t.workspace, err = b.runner.NewWorkspace(cli.Default()); err != nil {
		return nil, err
	}
	for _, name := range []string{configuration + ".tf", "variables.tf"} {
		text, err := configurations.ReadFile("stacks/" + name)
		if err != nil {
			return nil, err
		}
		if err := t.workspace.WriteFile(name, string(text)); err != nil {
			return nil, err
		}
	}
	t.workspace.Env["TF_VAR_kubeconfig"] = user.Kubeconfig
	t.workspace.Env["TF_VAR_namespace"] = t.namespace
	t.workspace.Env["TF_VAR_webhooks"] = strconv.Itoa(size)
	_, err = t.workspace.Init(ctx)
	return t, err
}

// plan fails unless the plan is empty.
func (t *trial) plan(ctx context.Context) (sample, error) {
	return t.run(ctx, "plan", "-detailed-exitcode")
}

// applyNext installs the first generation of CAs, or rotates to the next.
func (t *trial) applyNext(ctx context.Context) (sample, error) {
	t.generation++
	return t.run(ctx, "apply", "-auto-approve")
}

func (t *trial) run(ctx context.Context, args ...string) (sample, error) {
	cmd := exec.CommandContext(ctx, t.workspace.Program, append(args, "-no-color", fmt.Sprintf("-var=generation=%d", t.generation))...)
	cmd.Dir = t.workspace.Dir
	for name, value := range t.workspace.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	before, err := t.cluster.Requests(ctx, t.namespace)
	if err != nil {
		return sample{}, err
	}
	listedBefore, err := listedBytes(ctx, t.cluster)
	if err != nil {
		return sample{}, err
	}
	used, err := measure(cmd)
	if err != nil {
		return sample{}, fmt.Errorf("%s: %w", t.namespace, err)
	}
	after, err := t.cluster.Requests(ctx, t.namespace)
	if err != nil {
		return sample{}, err
	}
	listedAfter, err := listedBytes(ctx, t.cluster)
	if err != nil {
		return sample{}, err
	}
	state, err := os.Stat(t.workspace.StateFile())
	if err != nil {
		return sample{}, err
	}
	return sample{
		usage: used, requests: after[len(before):], stateBytes: state.Size(), listedBytes: listedAfter - listedBefore,
	}, nil
}

// listedBytes is from the API server's metrics. The controllers watch and do not list, so a rise is Terraform's.
func listedBytes(ctx context.Context, cluster *testcluster.Cluster) (total float64, err error) {
	metrics, err := cluster.GetPath(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(metrics)) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.HasPrefix(series, "apiserver_response_sizes_sum{") && strings.Contains(series, `verb="LIST"`) {
			size, err := strconv.ParseFloat(value, 64)
			if err != nil {
				return 0, err
			}
			total += size
		}
	}
	return total, nil
}

// samples are the repetitions of one measurement.
type samples []sample

// median takes the upper of two middle values.
func median[T cmp.Ordered](ss samples, value func(sample) T) T {
	sorted := values(ss, value)
	return sorted[len(sorted)/2]
}

func greatest[T cmp.Ordered](ss samples, value func(sample) T) T {
	return slices.Max(values(ss, value))
}

func values[T cmp.Ordered](ss samples, value func(sample) T) []T {
	var all []T
	for _, s := range ss {
		all = append(all, value(s))
	}
	slices.Sort(all)
	return all
}

func (s sample) wallSeconds() float64      { return s.wall.Seconds() }
func (s sample) terraformSeconds() float64 { return s.ownCPU.Seconds() }
func (s sample) providerSeconds() float64  { return s.childCPU.Seconds() }
func (s sample) peakMB() float64           { return float64(s.childPeak) / 1e6 }
func (s sample) stateKB() float64          { return float64(s.stateBytes) / 1e3 }
func (s sample) requestCount() float64     { return float64(len(s.requests)) }
func (s sample) writeCount() float64       { return float64(len(s.requests.Writes())) }
func (s sample) listedKB() float64         { return s.listedBytes / 1e3 }

func (s sample) podsAsked() float64 {
	return float64(len(s.requests.Where(testcluster.Request.IsPortForward)))
}
