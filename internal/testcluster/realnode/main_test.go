//go:build realnode

package realnode_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/realnode"
)

const manifestFile = "examples/quickstart/webhook.yaml"

// All tests share the node, each in a namespace of its own.
var (
	node   *realnode.Node
	runner *cli.Runner
)

func TestMain(m *testing.M) {
	if err := run(context.Background(), m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, m *testing.M) error {
	if !realnode.Enclosed() {
		return realnode.Enclose(ctx, manifestFile)
	}
	began := time.Now()
	var err error
	if node, err = realnode.Start(ctx); err != nil {
		return err
	}
	fmt.Printf("The node was ready after %.1fs.\n", time.Since(began).Seconds())
	versions, err := realnode.Versions(ctx)
	if err != nil {
		return err
	}
	fmt.Println(versions)
	if runner, err = cli.NewRunner(ctx, cli.Options{Provider: realnode.Provider}); err != nil {
		return err
	}
	defer runner.Close()
	m.Run() // The test binary exits with its result.
	return nil
}
