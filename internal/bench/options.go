package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A stack is a way to do the job, named as its file in stacks/.
type stack string

const (
	oneResource   stack = "webhook"
	fourResources stack = "four-resources"
	handMade      stack = "hand-made"
	floor         stack = "floor"
)

func (s stack) isOurs() bool { return s == oneResource || s == fourResources }

// A scenario is something to measure.
type scenario string

const (
	noOpPlan  scenario = "plan"
	rotation  scenario = "rotation"
	discovery scenario = "discovery"
	gap       scenario = "gap"
	entries   scenario = "entries"
	wait      scenario = "wait"
	policies  scenario = "policies"
)

// runs is more for a plan, which is so short that one hiccup of the machine shows in it.
func (s scenario) runs(repetitions int) int {
	if s == noOpPlan {
		return 5 * repetitions
	}
	return repetitions
}

type options struct {
	sizes, ownSizes []int
	replicas        []int
	stacks          []stack
	cases           []scenario
	repetitions     int
	crds, bundles   int
	provider        string
}

// parseOptions explains any error on output, as package flag does.
func parseOptions(args []string, output io.Writer) (options, error) {
	o := options{
		sizes: []int{1, 30, 100}, ownSizes: []int{300}, replicas: []int{0, 2},
		stacks:      []stack{oneResource, fourResources, handMade, floor},
		cases:       []scenario{noOpPlan, rotation, gap, entries, wait, policies, discovery},
		repetitions: 3, crds: 2000, bundles: 30,
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(output)
	listFlag(flags, &o.sizes, "sizes", "numbers of webhooks", positive)
	listFlag(flags, &o.ownSizes, "own-sizes", "further sizes, for this provider alone and with no pods", positive)
	listFlag(flags, &o.replicas, "replicas", "numbers of running pods for each webhook", notNegative)
	listFlag(flags, &o.stacks, "stacks", "the stacks to compare", oneOf(o.stacks))
	listFlag(flags, &o.cases, "cases", "what to measure", oneOf(o.cases))
	countFlag(flags, &o.repetitions, "repetitions", "runs of each measurement, and five times as many of a no-op plan; the median is reported")
	countFlag(flags, &o.crds, "crds", "CRDs of 100 kB in the discovery case")
	countFlag(flags, &o.bundles, "bundles", "webhooktls_ca_bundle resources in the discovery case")
	flags.StringVar(&o.provider, "provider", os.Getenv("WEBHOOKTLS_PROVIDER"), "a provider `binary` to measure in place of a new release build")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		err := fmt.Errorf("unexpected argument %q: separate a list's items with commas", flags.Arg(0))
		fmt.Fprintln(output, err)
		return o, err
	}
	o.ownSizes = slices.DeleteFunc(o.ownSizes, func(size int) bool { return slices.Contains(o.sizes, size) })
	return o, nil
}

func listFlag[T comparable](flags *flag.FlagSet, list *[]T, name, usage string, parse func(string) (T, error)) {
	defaults := strings.ReplaceAll(strings.Trim(fmt.Sprint(*list), "[]"), " ", ",")
	flags.Func(name, fmt.Sprintf("a `list`, which may be empty: %s (default %s)", usage, defaults), func(text string) error {
		*list = nil
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			item, err := parse(word)
			if err != nil {
				return err
			}
			if !slices.Contains(*list, item) {
				*list = append(*list, item)
			}
		}
		return nil
	})
}

func countFlag(flags *flag.FlagSet, count *int, name, usage string) {
	flags.Func(name, fmt.Sprintf("the `number` of %s (default %d)", usage, *count), func(text string) (err error) {
		*count, err = positive(text)
		return err
	})
}

func positive(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, errors.New("expected a whole number above 0")
	}
	return n, nil
}

func notNegative(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, errors.New("expected a whole number, 0 or more")
	}
	return n, nil
}

func oneOf[T ~string](known []T) func(string) (T, error) {
	return func(text string) (T, error) {
		if !slices.Contains(known, T(text)) {
			return "", fmt.Errorf("expected some of %v", known)
		}
		return T(text), nil
	}
}
