// Package acceptance tests the provider as its users meet it: through the real
// Terraform or OpenTofu, against a real API server.
//
// All tests share one cluster and run in parallel. Each begins with a fixture,
// which has a namespace, an identity and a workspace of its own:
//
//	t.Parallel()
//	f := newFixture(t)
//	f.install(stack{})
//	f.configure(stack{ca: rotated(1)})
//	f.applyUnderProber()
//	f.expectRollouts(1)
//	f.expectEmptyPlan()
//
// The files named harness_*_test.go hold the fixture's methods.
package acceptance

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

var (
	sharedCluster *testcluster.Cluster
	runner        *cli.Runner
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	// Tests spend much of their time waiting for pods, so the default of one for
	// each core leaves cores idle. A -parallel flag, parsed later, still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))); err != nil {
		return err
	}
	// The stand-in node shakes hands for every probe, which makes much garbage beside a small heap.
	debug.SetGCPercent(400)
	needs := append(testcluster.Programs(), cli.Terraform, cli.OpenTofu, "helm", "kubectl", "openssl")
	if _, err := programs.Find(needs...); err != nil {
		return err
	}
	var setUp errgroup.Group
	setUp.Go(func() (err error) {
		sharedCluster, err = testcluster.Start(context.Background())
		return err
	})
	setUp.Go(func() (err error) {
		runner, err = cli.NewRunner(context.Background(), cli.Options{})
		return err
	})
	// On failure, whichever half did start ends with this process.
	if err := setUp.Wait(); err != nil {
		return err
	}
	defer sharedCluster.Stop()
	defer runner.Close()
	if err := runner.RequirePeers("helm", "kubernetes", "tls"); err != nil {
		return err
	}
	if err := pointPluginTestingAt(cli.Default()); err != nil {
		return err
	}
	m.Run()
	return nil
}
