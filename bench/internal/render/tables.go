// Package render writes a run as text, Markdown and SVG charts.
package render

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/plegkit/plegkit/bench/internal/result"
)

const absent = "–"

// A table's first row is its heading.
type table [][]string

// Text returns the run's tables for a terminal.
func Text(run *result.Run) string {
	var out strings.Builder
	out.WriteString(conditions(run) + "\n")
	for _, rows := range tables(run) {
		out.WriteString("\n")
		columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
		for _, row := range rows {
			fmt.Fprintln(columns, strings.Join(row, "\t"))
		}
		_ = columns.Flush() // A strings.Builder never fails.
	}
	return out.String()
}

// Markdown returns the run's command, conditions, tables and failures.
func Markdown(run *result.Run) string {
	var out strings.Builder
	fmt.Fprintf(&out, "`%s`\n\n%s\n", run.Command, conditions(run))
	for _, rows := range tables(run) {
		out.WriteString("\n")
		for i, row := range rows {
			out.WriteString("| " + strings.Join(row, " | ") + " |\n")
			if i == 0 {
				out.WriteString(strings.Repeat("|---", len(row)) + "|\n")
			}
		}
	}
	if len(run.Failures) > 0 {
		fmt.Fprintf(&out, "\nThese trials failed:\n\n```text\n%s\n```\n", strings.Join(run.Failures, "\n"))
	}
	return out.String()
}

func conditions(run *result.Run) string {
	text := fmt.Sprintf("%s, %s pods of two containers unless stated. %s, %s, %s",
		run.Runtime, result.FormatCount(run.Pods), hardware(run.Machine), run.Machine.System, run.Machine.Go)
	if run.Machine.Load != "" {
		text += ", load " + run.Machine.Load + " before the run"
	}
	text += fmt.Sprintf(". Rounds: %d, in %v.\nA measure is the median of the rounds, with the lowest and highest in brackets; less is better.",
		run.Rounds, time.Duration(run.Seconds)*time.Second)
	if run.Unjudged != "" {
		text += "\nNo target is judged: " + run.Unjudged + "."
	}
	return text
}

func hardware(machine result.Machine) string {
	if machine.Processor == "" {
		return fmt.Sprintf("%d cores", machine.Cores)
	}
	return fmt.Sprintf("%d cores of %s", machine.Cores, machine.Processor)
}

func tables(run *result.Run) []table {
	row := func(cell func(side string) string, leading ...string) []string {
		for _, side := range run.Sides {
			leading = append(leading, cell(side.Name))
		}
		return leading
	}
	name := func(side string) string { return side }

	measures := table{row(name, "Measure")}
	for _, measure := range run.Measures {
		measures = append(measures, row(func(side string) string { return seriesCell(measure.Sides[side], measure.Unit) }, measure.Title))
	}
	if len(run.Targets) == 0 {
		return []table{measures}
	}
	targets := table{row(name, "Target", "Goal")}
	for _, target := range run.Targets {
		targets = append(targets, row(func(side string) string { return targetCell(target, side) }, target.Title, target.Goal))
	}
	return []table{measures, targets}
}

func valueText(value result.Value, unit result.Unit) string {
	if value.MoreThan {
		return "more than " + result.Format(value.Number, unit)
	}
	return result.Format(value.Number, unit)
}

func seriesCell(series *result.Series, unit result.Unit) string {
	if series == nil {
		return absent
	}
	text := valueText(series.Median, unit)
	divisor, _ := result.Scale(series.Median.Number, unit)
	low, high := result.Digits(series.Min.Number/divisor), result.Digits(series.Max.Number/divisor)
	switch {
	case series.Min.MoreThan || low == high:
		return text
	case series.Max.MoreThan:
		high = "over " + high
	}
	return fmt.Sprintf("%s (%s–%s)", text, low, high)
}

func targetCell(target result.Target, side string) string {
	outcome, measured := target.Sides[side]
	text := valueText(outcome.Value, target.Unit)
	switch {
	case !measured:
		return absent
	case outcome.MoreThan && outcome.LessThan:
		text = "unknown"
	case outcome.LessThan:
		text = "less than " + text
	}
	switch outcome.Verdict {
	case result.Met:
		return text + " met"
	case result.Missed:
		return text + " MISSED"
	default:
		return text
	}
}
