// Package render writes a run as text, Markdown and SVG charts.
package render

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/plegkit/plegkit/bench/internal/result"
)

const absent = "–"

// A table's first row is its heading.
type table [][]string

// Text returns the run's summary, conditions and details for a terminal.
func Text(run *result.Run) string { return document(run, conditions(run), table.text) }

// Markdown returns the same as Text, with the run's command and failures.
func Markdown(run *result.Run) string {
	text := document(run, fmt.Sprintf("`%s`\n\n%s", run.Command, conditions(run)), table.markdown)
	if len(run.Failures) > 0 {
		text += fmt.Sprintf("\nThese trials failed:\n\n```text\n%s\n```\n", strings.Join(run.Failures, "\n"))
	}
	return text
}

// document gives the floors and variants a table of their own, as they have few of the measures.
func document(run *result.Run, caption string, format func(table) string) string {
	ordinary := sidesWhere(run, func(side result.Side) bool { return side.Role == "" })
	others := sidesWhere(run, func(side result.Side) bool { return side.Role != "" })
	judged := sidesWhere(run, func(side result.Side) bool { return !side.Role.IsFloor() })
	var parts []string
	add := func(tables ...table) {
		for _, rows := range tables {
			if len(rows) > 1 {
				parts = append(parts, format(rows))
			}
		}
	}
	add(summary(run))
	parts = append(parts, caption+"\n")
	add(measures(run, ordinary), measures(run, others), targets(run, judged))
	return strings.Join(parts, "\n")
}

func (t table) text() string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range t {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // A strings.Builder never fails.
	return out.String()
}

func (t table) markdown() string {
	var out strings.Builder
	for i, row := range t {
		out.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			out.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return out.String()
}

func conditions(run *result.Run) string {
	text := fmt.Sprintf("%s, %s pods of two containers unless stated. %s, %s, %s",
		run.Runtime, result.FormatCount(run.Pods), hardware(run.Machine), run.Machine.System, run.Machine.Go)
	if run.Machine.Load != "" {
		text += ", load " + run.Machine.Load + " before the run"
	}
	text += fmt.Sprintf(". Rounds: %d, in %v.\nA measure is the median of the rounds, with the lowest and highest in brackets; less is better.\n"+
		"Where a target applies to several sides, the summary shows the one that did worst.",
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

func sidesWhere(run *result.Run, wanted func(result.Side) bool) []result.Side {
	return slices.DeleteFunc(slices.Clone(run.Sides), func(side result.Side) bool { return !wanted(side) })
}

func summary(run *result.Run) table {
	rows := table{{"Measure", "Better baseline", "Own", "Target", "Result"}}
	for _, target := range run.Targets {
		s := target.Summary
		if s == nil {
			continue
		}
		cell := func(of *result.SideValue) string {
			if of == nil {
				return absent
			}
			return valueText(of.Value, s.Unit) + " (" + of.Side + ")"
		}
		rows = append(rows, []string{s.Measure, cell(s.Baseline), cell(&s.Own), s.Goal, targetCell(target, s.Own.Side)})
	}
	return rows
}

func measures(run *result.Run, sides []result.Side) table {
	rows := table{row(sides, sideName, "Measure")}
	for _, measure := range run.Measures {
		if slices.ContainsFunc(sides, func(side result.Side) bool { return measure.Sides[side.Name] != nil }) {
			rows = append(rows, row(sides, func(side string) string { return seriesCell(measure.Sides[side], measure.Unit) }, measure.Title))
		}
	}
	return rows
}

func targets(run *result.Run, sides []result.Side) table {
	rows := table{row(sides, sideName, "Target", "Goal")}
	for _, target := range run.Targets {
		rows = append(rows, row(sides, func(side string) string { return targetCell(target, side) }, target.Title, target.Goal))
	}
	return rows
}

func row(sides []result.Side, cell func(side string) string, leading ...string) []string {
	for _, side := range sides {
		leading = append(leading, cell(side.Name))
	}
	return leading
}

func sideName(side string) string { return side }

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

func outcomeText(outcome result.Outcome, unit result.Unit) string {
	switch {
	case outcome.MoreThan && outcome.LessThan:
		return "unknown"
	case outcome.LessThan:
		return "less than " + valueText(outcome.Value, unit)
	default:
		return valueText(outcome.Value, unit)
	}
}

func targetCell(target result.Target, side string) string {
	outcome, measured := target.Sides[side]
	if !measured {
		return absent
	}
	text := outcomeText(outcome, target.Unit)
	if outcome.Alternative != nil {
		text += " or " + outcomeText(*outcome.Alternative, target.Unit)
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
