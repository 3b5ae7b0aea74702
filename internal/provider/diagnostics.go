package provider

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// tell passes on a report's warnings and the operation's error. It reports whether there is a result to store.
func tell(diags *diag.Diagnostics, summary string, out report.Report, err error) bool {
	warn(diags, out.Warnings)
	failed(diags, summary, out.Failure)
	return !failed(diags, summary, err)
}

// warn gives one warning for each summary, since Terraform shows only one of those that share it.
func warn(diags *diag.Diagnostics, findings []report.Finding) {
	texts := map[string][]string{}
	for _, f := range findings {
		summary := cmp.Or(f.Summary, "The webhook needs attention")
		texts[summary] = append(texts[summary], f.Text+".")
	}
	for _, summary := range slices.Sorted(maps.Keys(texts)) {
		diags.AddWarning(summary, strings.Join(slices.Compact(slices.Sorted(slices.Values(texts[summary]))), "\n"))
	}
}

// failed reports err, if there is one: each on its own, if it joins several.
func failed(diags *diag.Diagnostics, summary string, err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			failed(diags, summary, each)
		}
		return true
	}
	if failure, ok := errors.AsType[*report.Error](err); ok {
		summary = cmp.Or(failure.Summary, summary)
	}
	if err != nil {
		diags.AddError(summary, report.Explain(err)+".")
	}
	return err != nil
}
