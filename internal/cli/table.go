package cli

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

const (
	// mostObjects bounds the objects that are shown for one fault. JSON has them all.
	mostObjects = 6
	// widestIssuer is the longest common name that a certificate should have.
	widestIssuer = 64
	noValue      = "-"
)

// asTable has no colour and wraps no line, so a terminal and a pipe get the same text.
func asTable(o inspect.Overview) string {
	var out strings.Builder
	writeRows(&out, o)
	for i, fault := range o.Faults {
		names := report.Printable(report.Redact(strings.Join(fault.Webhooks, ", ")))
		fmt.Fprintf(&out, "\nFault %d: %s\n", i+1, names)
		writeField(&out, "Cause:", causes(fault))
		writeField(&out, "Last write:", writes(fault))
		writeField(&out, "Next step:", []string{sentence(fault.NextStep.Text)})
	}
	writeList(&out, "Not checked:", o.Gaps)
	writeList(&out, "Notes:", o.Notes)
	return out.String()
}

func writeRows(out *strings.Builder, o inspect.Overview) {
	if len(o.Rows) == 0 {
		fmt.Fprintln(out, noWebhooks(o))
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "WEBHOOK\tSTATUS\tEXPIRES\tISSUER\tMANAGED BY\tSECRET")
	for _, row := range o.Rows {
		cells := []string{
			inspect.NameOf(row.Destination), string(row.Status), expiry(row),
			issuer(row), string(row.Manager), row.Secret.Name,
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(report.Printable(report.Redact(cell)), noValue)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // A strings.Builder takes every write.
}

func noWebhooks(o inspect.Overview) string {
	if len(o.Gaps) > 0 {
		return "No webhooks could be seen."
	}
	return "No webhooks were found."
}

// expiry is the end of the certificate or, if that comes first, of the callers' CA.
func expiry(row inspect.Row) string {
	switch {
	case row.Leaf != nil && (row.CAEnd.IsZero() || !row.CAEnd.Before(row.Leaf.NotAfter)):
		return row.Leaf.NotAfter.UTC().Format(time.DateOnly)
	case !row.CAEnd.IsZero():
		return row.CAEnd.UTC().Format(time.DateOnly) + " (CA)"
	}
	return ""
}

func issuer(row inspect.Row) string {
	if row.Leaf == nil {
		return ""
	}
	name := report.Redact(cmp.Or(row.Leaf.Issuer.CommonName, row.Leaf.Issuer.String()))
	return fmt.Sprintf("%.*s", widestIssuer, name)
}

// causes words each kind of cause once, and counts the callers or pods that repeat it.
func causes(fault inspect.Fault) (lines []string) {
	counts := map[report.Code]int{}
	for _, cause := range fault.Causes {
		counts[cause.Code]++
	}
	for _, cause := range fault.Causes {
		line := sentence(report.ForCommand(cause))
		switch count := counts[cause.Code]; count {
		case 0:
		case 1:
			lines = append(lines, line)
		default:
			lines = append(lines, fmt.Sprintf("%s The same goes for %d more.", line, count-1))
		}
		delete(counts, cause.Code)
	}
	return lines
}

func writes(fault inspect.Fault) (lines []string) {
	for _, object := range fault.Objects {
		lines = append(lines, report.LastWritten(object.Ref, object.Write).Text)
	}
	if len(lines) > mostObjects {
		return append(lines[:mostObjects], fmt.Sprintf("and %d more, which -o json lists", len(lines)-mostObjects))
	}
	return lines
}

func writeField(out *strings.Builder, label string, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(out, "  %-12s%s\n", label, report.Printable(line))
		label = ""
	}
}

func writeList(out *strings.Builder, title string, findings []report.Finding) {
	if len(findings) > 0 {
		fmt.Fprintf(out, "\n%s\n", title)
	}
	for _, finding := range findings {
		fmt.Fprintf(out, "  - %s\n", report.Printable(sentence(finding.Text)))
	}
}

// sentence adds a full stop, and a capital unless the first word is a name such as policy/webhook.
func sentence(text string) string {
	first, _, _ := strings.Cut(text, " ")
	if first != "" && strings.Trim(first, "abcdefghijklmnopqrstuvwxyz") == "" {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return text + "."
}
