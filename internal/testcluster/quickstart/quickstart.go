// Package quickstart sets the stage for examples/quickstart, which the demo and the sandbox share.
package quickstart

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

// Namespace is where the example's webhook runs, and what it guards.
const Namespace = "policy"

// Stage is a cluster that runs the example's webhook without TLS, and an
// initialized copy of the example that has not been applied.
type Stage struct {
	Cluster   *testcluster.Cluster
	Workspace *cli.Workspace

	runner *cli.Runner
}

// Start builds the provider and starts the cluster, side by side.
func Start(ctx context.Context) (*Stage, error) {
	if _, err := programs.Find(append(testcluster.Programs(), cli.Default())...); err != nil {
		return nil, err
	}
	s := &Stage{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		s.Cluster, err = testcluster.Start(groupCtx)
		return err
	})
	group.Go(func() (err error) {
		s.runner, err = cli.NewRunner(groupCtx, cli.Options{AsInstalled: true})
		return err
	})
	err := group.Wait()
	if err == nil {
		err = s.prepare(ctx)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Provider is the path of the provider's binary, which is also the check command.
func (s *Stage) Provider() string { return s.runner.Provider }

// Stop ends the cluster and deletes the copy, state included.
func (s *Stage) Stop() {
	if s.Cluster != nil {
		s.Cluster.Stop()
	}
	if s.runner != nil {
		s.runner.Close()
	}
}

func (s *Stage) prepare(ctx context.Context) error {
	var err error
	if s.Workspace, err = s.runner.NewWorkspace(cli.Default()); err != nil {
		return err
	}
	if err := s.Workspace.CopyFrom("examples/quickstart", "."); err != nil {
		return err
	}
	if err := s.Workspace.WriteFile("terraform.tfvars", fmt.Sprintf("kubeconfig = %q\n", s.Cluster.Admin.Kubeconfig)); err != nil {
		return err
	}
	manifest, err := os.ReadFile(filepath.Join(s.Workspace.Dir, "webhook.yaml"))
	if err != nil {
		return err
	}
	if err := s.Cluster.ApplyYAML(ctx, "kubectl", Namespace, string(manifest)); err != nil {
		return err
	}
	if _, err := s.Workspace.Init(ctx); err != nil {
		return err
	}
	return testcluster.Eventually(ctx, func() error {
		if tally := s.Cluster.Probe(ctx, Namespace, 1); tally.Failed == 0 {
			return fmt.Errorf("the webhook configuration is not in force: %s", tally)
		}
		return nil
	})
}
