package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

const usage = `Usage: %[1]s check [flags]

check lists a cluster's webhooks with their certificates, and says what is wrong
and what to do about it. It only reads, and needs no Terraform and no state.

Flags:
      --kubeconfig FILE         default: $KUBECONFIG, or else ~/.kube/config
      --context NAME            default: the kubeconfig's current context
  -n, --namespace NAME          only this namespace's Services; default: all
      --min-remaining DURATION  an expiry this near is a problem; default: %[3]s
      --connect-timeout DURATION
                                the wait for the first answer; default: %[4]s
  -o, --output FORMAT           table, json, or terraform for the blocks that
                                take the webhooks over; default: table

It exits with 0 if all is well, 1 for a problem, and 2 if it could not check.

This program is also the Terraform provider webhooktls (version %[2]s), which
Terraform starts by itself. With -debug it waits for Terraform to attach.
`

const defaultConnectTimeout = "5s"

// formats has the values of --output.
var formats = map[string]func(inspect.Overview) string{"table": asTable, "json": asJSON, "terraform": asTerraform}

// options is the command line, checked.
type options struct {
	kubeconfig, context string
	connectTimeout      time.Duration
	spec                inspect.InventorySpec
	format              func(inspect.Overview) string
}

// name is what the user types to start the program.
func (c Command) name() string {
	file := strings.TrimSuffix(filepath.Base(c.Program), ".exe")
	if plugin, ok := strings.CutPrefix(file, "kubectl-"); ok {
		return "kubectl " + plugin
	}
	return file
}

func (c Command) usage() string {
	return fmt.Sprintf(usage, c.name(), c.Version, inspect.DefaultMinRemaining, defaultConnectTimeout)
}

// parseOptions returns [pflag.ErrHelp] if the user asks for the usage.
func parseOptions(args []string) (options, error) {
	var opts options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&opts.kubeconfig, "kubeconfig", "", "")
	flags.StringVar(&opts.context, "context", "", "")
	flags.StringVarP(&opts.spec.Namespace, "namespace", "n", "", "")
	minRemaining := flags.String("min-remaining", inspect.DefaultMinRemaining, "")
	connectTimeout := flags.String("connect-timeout", defaultConnectTimeout, "")
	output := flags.StringP("output", "o", "table", "")
	err := flags.Parse(args)
	switch {
	case err != nil:
		return opts, err
	case flags.Arg(0) == "help":
		return opts, pflag.ErrHelp
	case flags.Arg(0) != "check":
		return opts, errors.New("the only command is check")
	case flags.NArg() > 1:
		return opts, fmt.Errorf("check takes only flags, and %q is not one", flags.Arg(1))
	}

	opts.format = formats[*output]
	if opts.format == nil {
		return opts, fmt.Errorf("--output: %q is not a format; use table, json or terraform", *output)
	}
	if err := kube.CheckLabelName(opts.spec.Namespace); err != nil && opts.spec.Namespace != "" {
		return opts, fmt.Errorf("--namespace: %w", err)
	}
	opts.spec.MinRemaining, err = pki.ParseDuration(*minRemaining)
	if err != nil {
		return opts, fmt.Errorf("--min-remaining: %w", err)
	}
	opts.connectTimeout, err = pki.ParseDuration(*connectTimeout)
	if err != nil {
		return opts, fmt.Errorf("--connect-timeout: %w", err)
	}
	if opts.connectTimeout == 0 {
		return opts, errors.New("--connect-timeout: zero leaves no time to connect; give more, such as 30s")
	}
	return opts, nil
}
