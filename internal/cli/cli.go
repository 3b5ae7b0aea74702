// Package cli is the check command: its flags, its exit codes, and its output as a table, JSON or HCL.
//
// It only reads. Package inspect decides what is shown, and package report words it.
// Any text may come from the cluster, so each format escapes all that it prints.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/clock"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/observe"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// The exit codes.
const (
	exitOK        = 0
	exitProblem   = 1
	exitUnchecked = 2
)

// Command is one run of the program by hand.
type Command struct {
	// Program is the path by which the program was started.
	Program        string
	Version        string
	Stdout, Stderr io.Writer
}

// Run returns the exit code.
func (c Command) Run(ctx context.Context, args []string) int {
	if len(args) == 0 {
		// A script that forgets the word "check" must not pass for a healthy cluster.
		fmt.Fprint(c.Stderr, c.usage())
		return exitUnchecked
	}
	opts, err := parseOptions(args)
	if errors.Is(err, pflag.ErrHelp) {
		return c.print(c.usage(), exitOK)
	}
	if err != nil {
		return c.fail(fmt.Sprintf("%v. Run %s --help for the usage", err, c.name()))
	}
	overview, err := c.check(ctx, opts)
	if err != nil {
		return c.fail(report.CannotCheck(err).Text)
	}
	return c.print(opts.format(overview), exitCode(overview))
}

func (c Command) check(ctx context.Context, opts options) (inspect.Overview, error) {
	snapshot, err := connect(ctx, opts, "terraform-provider-webhooktls/"+c.Version)
	if err != nil {
		return inspect.Overview{}, err
	}
	return inspect.TakeOverview(ctx, observe.Observer{Snapshot: snapshot, Clock: clock.System{}, Probe: true}, opts.spec)
}

// exitCode puts a fault before a gap, since a fault is certain whatever else is hidden.
func exitCode(overview inspect.Overview) int {
	switch {
	case len(overview.Faults) > 0:
		return exitProblem
	case len(overview.Gaps) > 0:
		return exitUnchecked
	}
	return exitOK
}

func (c Command) print(text string, code int) int {
	if _, err := io.WriteString(c.Stdout, text); err != nil {
		return c.fail(fmt.Sprintf("cannot write the result: %v", err))
	}
	return code
}

func (c Command) fail(text string) int {
	fmt.Fprintf(c.Stderr, "Error: %s.\n", report.Printable(report.Redact(text)))
	return exitUnchecked
}
