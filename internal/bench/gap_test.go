package main

import (
	"strings"
	"testing"
)

func TestReportJudgesTheLongestGap(t *testing.T) {
	text := report{
		setting: setting{summary: "A machine."},
		gaps:    []gapResult{{method: "watch", emptyMS: []float64{5, 8, 300}, outageMS: []float64{0, 24, 320}}},
	}.markdown()

	for _, row := range []string{"| watch | 8 (5 to 300) | 24 (0 to 320) |", "| at most 250 | 300 | **no** |"} {
		if !strings.Contains(text, row) {
			t.Errorf("no row %q in:\n%s", row, text)
		}
	}
}
