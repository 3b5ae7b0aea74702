package main

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster"
)

func planned(s stack, size, requests int, seconds ...int) result {
	r := result{scenario: noOpPlan, stack: s, scale: scale{size: size}}
	for _, n := range seconds {
		wall := time.Duration(n) * time.Second
		r.samples = append(r.samples, sample{
			usage:    usage{wall: wall, childCPU: wall / 2, childPeak: 40e6},
			requests: slices.Repeat(testcluster.Requests{{Verb: "get"}}, requests),
		})
	}
	return r
}

func TestReportJudgesMediansAgainstTheTargets(t *testing.T) {
	running := planned(oneResource, 100, 800, 1)
	running.replicas = 2
	asked := slices.Repeat(testcluster.Requests{{Verb: "get", Subresource: "portforward"}}, 200)
	running.samples[0].requests = append(running.samples[0].requests, asked...)
	text := report{
		setting: setting{summary: "A machine.", binaryMB: 36},
		results: []result{
			planned(fourResources, 100, 300, 2, 50, 1),
			planned(oneResource, 100, 300, 2),
			planned(handMade, 100, 900, 5, 5, 5),
			planned(floor, 100, 0, 1, 1, 1),
			planned(fourResources, 300, 1200, 3),
			running,
		},
	}.markdown()

	for _, row := range []string{
		"| 100 | 0 | four-resources | 2.00 | 1.00 to 50.00 | 0.00 | 1.00 | 300 | 0 | 0 | 0 | 40 |",
		"| four-resources, plan at 100: times faster than hand-made | at least 1.5 | 2.50 | yes |",
		"| webhook, plan at 100: times faster than hand-made | at least 4 | 2.50 | **no** |",
		"| four-resources, plan at 100: requests for each webhook | at most 6 | 3 | yes |",
		"| webhook, plan at 100 with 2 pods each: requests for each webhook | at most 7 | 8 | **no** |",
		"| webhook, plan at 100 with 2 pods each: requests for each pod | at most 1 | 1 | yes |",
		"| four-resources, plan at 100: times the floor (an aim) | at most 2 | 2 | yes |",
		"| four-resources, plan at 300: provider CPU for each webhook, over that at 100 | at most 1 | 0.50 | yes |",
		"| four-resources, plan at 300: requests for each webhook, over that at 100 | at most 1 | 1.33 | **no** |",
		"| binary, MB | at most 35 | 36 | **no** |",
	} {
		if !strings.Contains(text, row) {
			t.Errorf("no row %q in:\n%s", row, text)
		}
	}
	for _, unmeasured := range []string{"rotation", "discovery", "each: times", "300: times"} {
		if strings.Contains(text, unmeasured) {
			t.Errorf("the report speaks of %q, which was not measured:\n%s", unmeasured, text)
		}
	}
}

func TestFurtherPagesCountAsTheSameList(t *testing.T) {
	s := sample{requests: testcluster.Requests{
		{Verb: "list", Resource: "customresourcedefinitions", URI: "/crds?limit=50"},
		{Verb: "list", Resource: "customresourcedefinitions", URI: "/crds?continue=a&limit=50"},
		{Verb: "list", Resource: "customresourcedefinitions", URI: "/crds?continue=b&limit=50"},
		{Verb: "list", Resource: "apiservices", URI: "/apiservices"},
		{Verb: "list", Resource: "apiservices", URI: "/apiservices"},
	}}
	if got := s.listsOfOneKind(); got != 2 {
		t.Errorf("got %v lists, want the 2 of apiservices", got)
	}
}

func TestOptionsRefuseWhatCannotBeMeasured(t *testing.T) {
	for _, args := range [][]string{
		{"-sizes=0"}, {"-replicas=-1"}, {"-stacks=cert-manager"}, {"-repetitions=0"}, {"-sizes", "1", "30"},
	} {
		if _, err := parseOptions(args, io.Discard); err == nil {
			t.Errorf("%v was accepted", args)
		}
	}
}
