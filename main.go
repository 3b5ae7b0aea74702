// Command terraform-provider-webhooktls serves the provider to Terraform and OpenTofu.
// Run by hand, or as the kubectl plugin kubectl-webhooktls, it checks a cluster's webhooks.
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"os"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/cli"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/provider"
)

// version is set by the linker in a release.
var version = "dev"

func main() {
	ctx, args := context.Background(), os.Args[1:]
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	debug := flags.Bool("debug", false, "wait for a debugger, and print how Terraform can attach")
	onlyFlags := flags.Parse(args) == nil && flags.NArg() == 0

	// Terraform sets this variable for every plugin that it starts.
	if onlyFlags && (*debug || os.Getenv("TF_PLUGIN_MAGIC_COOKIE") != "") {
		if err := provider.Serve(ctx, version, *debug); err != nil {
			log.Fatal(err)
		}
		return
	}
	command := cli.Command{Program: os.Args[0], Version: version, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(command.Run(ctx, args))
}
