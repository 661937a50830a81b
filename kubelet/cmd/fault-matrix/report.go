//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// report writes every outcome to matrix.md and the failures to stdout. It returns an
// error if there are any.
func report(verdicts []verdict, folder string, stdout io.Writer) error {
	slices.SortFunc(verdicts, func(a, b verdict) int { return strings.Compare(a.name(), b.name()) })
	var page strings.Builder
	page.WriteString("# The fault matrix\n\nEach time runs from the start of its activity.\n")
	var failed, cells, stockWrong, excusedCells, unconfirmedCells int
	for _, v := range verdicts {
		page.WriteString(v.table())
		if !v.passed() {
			failed++
			_, _ = fmt.Fprintf(stdout, "%s: %s\n", v.name(), v.summary())
		}
		if len(v.outcomes) == 0 {
			continue
		}
		cells += len(v.cells())
		excusedCells += v.count(excused)
		unconfirmedCells += v.count(unconfirmed)
		for _, stock := range v.outcomes[0] {
			if stock.wrong != nil {
				stockWrong++
			}
		}
	}
	file := filepath.Join(folder, "matrix.md")
	if err := os.WriteFile(file, []byte(page.String()), 0o644); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(stdout, "%d outcomes a side, of which %d are wrong under stock. Of ours, %d are late by the exception, and %d failed in only some runs. See %s\n",
		cells, stockWrong, excusedCells, unconfirmedCells, file)
	_, _ = fmt.Fprintf(stdout, "scenarios: %d passed, %d failed\n", len(verdicts)-failed, failed)
	if failed > 0 {
		return fmt.Errorf("%d of %d scenarios failed", failed, len(verdicts))
	}
	return nil
}

func (v verdict) table() string {
	lines := []string{"", "## " + v.name(), ""}
	if v.err != nil {
		lines = append(lines, "The run broke down: "+oneLine(v.err), "")
	}
	for i, d := range v.diagnoses {
		if d.verdict != "" {
			lines = append(lines, fmt.Sprintf("Doctor, beside %s: `%s`", sides()[i].name, d.verdict), "")
		}
		if len(d.nodeWarnings) > 0 {
			lines = append(lines, fmt.Sprintf("Of the node's own, %s warns: %s", sides()[i].name, strings.Join(d.nodeWarnings, ", ")), "")
		}
	}
	header := "| Activity |"
	for _, side := range sides() {
		header += " " + side.name + " |"
	}
	lines = append(lines, header, "|---|"+strings.Repeat("---|", len(sides())))
	marks := map[grade]string{excused: " (the exception)", unconfirmed: " (failed in only some runs)", late: " **LATE**", wrong: " **WRONG**"}
	for j, c := range v.cells() {
		line := "| " + c.name() + " |"
		for i, outcomes := range v.outcomes {
			text := fmt.Sprintf("%.1f s", outcomes[j].took.Seconds())
			if outcomes[j].wrong != nil {
				text = oneLine(outcomes[j].wrong)
			}
			line += " " + text + marks[v.grades[i][j]] + " |"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n") + "\n"
}

func oneLine(err error) string {
	return strings.NewReplacer("\n", "; ", "|", `\|`).Replace(err.Error())
}
