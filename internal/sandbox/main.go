// Command sandbox leaves a local cluster up, to try the provider by hand.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/quickstart"
)

const instructions = `
The cluster is up at %[1]s. It runs the webhook of examples/quickstart, with no TLS yet.
In another terminal:

  export PATH=%[2]s:"$PATH"
  export KUBECONFIG=%[3]s
  export TF_CLI_CONFIG_FILE=%[4]s
  cd %[5]s

  kubectl -n policy create configmap try --dry-run=server   # fails
  %[7]s check   # says why
  %[6]s apply
  kubectl -n policy create configmap try --dry-run=server   # is admitted
  %[6]s apply -var rotation=2   # rotates the CA

Ctrl-C here stops the cluster and deletes that folder.
`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("Building the provider and starting the cluster.")
	stage, err := quickstart.Start(ctx)
	if err != nil {
		return err
	}
	defer stage.Stop()

	w := stage.Workspace
	fmt.Printf(instructions, stage.Cluster.Host, quote(filepath.Dir(w.Program)), quote(stage.Cluster.Admin.Kubeconfig),
		quote(w.Env["TF_CLI_CONFIG_FILE"]), quote(w.Dir), filepath.Base(w.Program), quote(stage.Provider()))
	<-ctx.Done()
	return nil
}

// quote makes a path one word for a shell.
func quote(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }
