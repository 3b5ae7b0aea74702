// Command bench measures the provider against a hand-made stack and against
// Terraform's own floor, in one run on one cluster, and prints Markdown.
//
// Begin with [bench.compare]. The configurations are in stacks/.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/child"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

type bench struct {
	options
	cluster *testcluster.Cluster
	runner  *cli.Runner
}

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	r, err := run(ctx, opts)
	stop()
	// What was measured before a failure took minutes, and is still true.
	fmt.Print(r.markdown())
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, opts options) (report, error) {
	r := report{repetitions: opts.repetitions}
	dir, err := child.TempDir("webhooktls-bench-")
	if err != nil {
		return r, err
	}
	defer dir.Remove()
	if opts.provider == "" {
		if opts.provider, err = buildRelease(ctx, dir.Path); err != nil {
			return r, err
		}
	}

	b := &bench{options: opts}
	if b.runner, err = cli.NewRunner(ctx, cli.Options{Provider: opts.provider, AsInstalled: true}); err != nil {
		return r, err
	}
	defer b.runner.Close()
	if slices.Contains(opts.stacks, handMade) {
		if err := b.runner.RequirePeers("tls", "kubernetes"); err != nil {
			return r, err
		}
	}
	if b.cluster, err = testcluster.Start(ctx); err != nil {
		return r, err
	}
	defer b.cluster.Stop()
	if r.setting, err = b.describe(ctx); err != nil {
		return r, err
	}

	for _, replicas := range opts.replicas {
		for _, size := range slices.Concat(opts.sizes, opts.ownSizes) {
			results, err := b.compare(ctx, scale{size, replicas})
			r.results = append(r.results, results...)
			if err != nil {
				return r, err
			}
		}
	}
	if slices.Contains(opts.cases, gap) {
		if r.gaps, err = b.measureGaps(ctx); err != nil {
			return r, err
		}
	}
	loads := map[scenario]func(context.Context) ([]target, error){entries: b.measureEntries, wait: b.measureWait}
	loads[policies] = b.measurePolicies
	for _, s := range opts.cases {
		if measure := loads[s]; measure != nil {
			figures, err := measure(ctx)
			if r.loads = append(r.loads, figures...); err != nil {
				return r, err
			}
		}
	}
	// Last, since its CRDs would slow the API server for the other cases.
	if slices.Contains(opts.cases, discovery) {
		r.discovery, err = b.discover(ctx)
	}
	return r, err
}

// buildRelease leaves the build's flags to the makefile, where the release has them.
func buildRelease(ctx context.Context, dir string) (string, error) {
	root, err := programs.Root()
	if err != nil {
		return "", err
	}
	log.Print("building the provider")
	const name = "terraform-provider-webhooktls"
	cmd := exec.CommandContext(ctx, "make", "-C", root, "build", "BIN="+dir, "BINARY="+name)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("make build: %w\n%s", err, output)
	}
	return filepath.Join(dir, name), nil
}
