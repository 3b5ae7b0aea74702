package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type report struct {
	setting     setting
	repetitions int
	results     []result
	gaps        []gapResult
	discovery   *discoveryResult
	// loads are from the cases that give a single figure.
	loads []target
}

var costColumns = []string{
	"wall s", "range", "Terraform CPU s", "provider CPU s", "requests", "writes",
	"listed kB", "state kB", "provider peak MB",
}

func (r report) markdown() string {
	if r.setting.summary == "" {
		return ""
	}
	text := fmt.Sprintf("%s\nTimes are medians of %d runs, or %d under No-op plan; counts and sizes are the greatest. Peak memory is that of the largest provider process.\n",
		r.setting.summary, r.repetitions, noOpPlan.runs(r.repetitions))
	if r.setting.peersMB > 0 {
		text += fmt.Sprintf("The binary has %.1f MB; hashicorp/tls and hashicorp/kubernetes have %.1f MB together.\n", r.setting.binaryMB, r.setting.peersMB)
	}
	return text + r.comparison("No-op plan", noOpPlan) + r.comparison("CA rotation", rotation) +
		r.gapTable() + r.discoveryTable() + r.targetTable()
}

func (r report) comparison(title string, s scenario) string {
	var rows [][]string
	for _, one := range r.results {
		if one.scenario == s {
			name := []string{strconv.Itoa(one.size), strconv.Itoa(one.replicas), string(one.stack)}
			rows = append(rows, append(name, costs(one.samples)...))
		}
	}
	return table(title, append([]string{"webhooks", "pods each", "stack"}, costColumns...), rows)
}

func (r report) discoveryTable() string {
	d := r.discovery
	if d == nil {
		return ""
	}
	row := func(name string, ss samples) []string {
		return append([]string{name, fmt.Sprint(greatest(ss, sample.listsOfOneKind))}, costs(ss)...)
	}
	return table(fmt.Sprintf("Discovery: %d bundles among %d CRDs of 100 kB", d.bundles, d.crds),
		append([]string{"command", "most lists of one kind"}, costColumns...),
		[][]string{row("first apply (one run)", samples{d.apply}), row("no-op plan", d.plans)})
}

func (r report) targetTable() string {
	var rows [][]string
	for _, t := range r.targets() {
		verdict := "**no**"
		if t.met() {
			verdict = "yes"
		}
		rows = append(rows, []string{t.name, fmt.Sprintf("%s %g", t.bound, t.limit), strings.TrimSuffix(fmt.Sprintf("%.2f", t.measured), ".00"), verdict})
	}
	return table("Targets", []string{"figure", "target", "measured", "met"}, rows)
}

func costs(ss samples) []string {
	walls := values(ss, sample.wallSeconds)
	return []string{
		fmt.Sprintf("%.2f", median(ss, sample.wallSeconds)),
		fmt.Sprintf("%.2f to %.2f", slices.Min(walls), slices.Max(walls)),
		fmt.Sprintf("%.2f", median(ss, sample.terraformSeconds)),
		fmt.Sprintf("%.2f", median(ss, sample.providerSeconds)),
		fmt.Sprintf("%.0f", greatest(ss, sample.requestCount)),
		fmt.Sprintf("%.0f", greatest(ss, sample.writeCount)),
		fmt.Sprintf("%.0f", greatest(ss, sample.listedKB)),
		fmt.Sprintf("%.0f", greatest(ss, sample.stateKB)),
		fmt.Sprintf("%.0f", greatest(ss, sample.peakMB)),
	}
}

func table(title string, columns []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n## %s\n\n| %s |\n|%s\n", title, strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
	for _, row := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
	}
	return text.String()
}
