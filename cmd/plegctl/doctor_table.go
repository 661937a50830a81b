package main

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/plegkit/plegkit/health"
	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// The table caps its rows to stay readable. The JSON has them all.
const (
	shownProblems = 10
	shownCalls    = 5
)

// findingsText lays the findings out for a person.
func findingsText(found findings) string {
	sections := [][]string{{found.verdict()}, problemLines(found.Problems), evidenceLines(found.Problems)}
	if found.reached {
		sections = append(sections, runtimeLines(found), listLines(found), callLines(found))
	}
	if advice := found.advice(); len(advice) > 0 {
		sections = append(sections, append([]string{"What to try next:"}, view.Map(advice, indent)...))
	}

	var paragraphs []string
	for _, lines := range sections {
		if len(lines) > 0 {
			paragraphs = append(paragraphs, align(lines))
		}
	}
	return strings.Join(paragraphs, "\n")
}

func indent(line string) string { return "  " + line }

// align makes columns of the cells between tabs.
func align(lines []string) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	// Writing to a strings.Builder cannot fail.
	_, _ = fmt.Fprintln(columns, strings.Join(lines, "\n"))
	_ = columns.Flush()
	return out.String()
}

func problemLines(problems []pleg.Problem) []string {
	if len(problems) == 0 {
		return nil
	}
	lines := []string{"Problems:"}
	for i, problem := range problems {
		if i == shownProblems {
			return append(lines, indent(fmt.Sprintf("and %d more, which -o json lists", len(problems)-i)))
		}
		lines = append(lines, indent(view.Line(problem)))
	}
	return lines
}

func runtimeLines(found findings) []string {
	stream := string(found.Stream)
	switch found.Stream {
	case pleg.StreamOff:
		stream = "not tried (--events tries it)"
	case pleg.StreamUnsupported:
		stream += ", so a PLEG polls"
		if errors.Is(found.StreamErr, pleg.ErrStreamShared) {
			stream = "not opened: " + view.Cause(found.StreamErr) + " (--allow-shared-stream opens it)"
		}
	}
	calls := fmt.Sprintf("%d sent", len(found.Inspections))
	if found.Backlog > 0 {
		calls += fmt.Sprintf(", and no time for %d more", found.Backlog)
	}
	lines := []string{
		"Runtime:\t" + view.RuntimeName(found.RuntimeName, found.RuntimeVersion),
		"Endpoint:\t" + printable.Text(found.endpoint),
		"Event stream:\t" + stream,
		"Status calls:\t" + calls,
	}
	if found.Shims > 0 {
		lines = append(lines, fmt.Sprintf("Shims:\t%d asked", found.Shims))
	}
	if processes := found.Processes; processes.Enabled {
		counts := append([]string{fmt.Sprintf("%d checked", processes.Watched)}, view.Map(processes.Unwatched, view.Unwatched)...)
		lines = append(lines, "Processes:\t"+strings.Join(counts, "; "))
	}
	if took := found.StockRelist; took > 0 {
		percent := 100 * took.Seconds() / defaults.HealthThreshold.Seconds()
		lines = append(lines, fmt.Sprintf("Stock relist:\tabout %s, %.1f%% of the 3 min after which the node is NotReady", view.Duration(took), percent))
	}
	for _, unchecked := range found.Unchecked {
		lines = append(lines, "Not checked:\t"+printable.Text(unchecked))
	}
	return lines
}

func listLines(found findings) []string {
	lines := []string{"LIST\tTIME\tITEMS\tSIZE"}
	for _, list := range found.lists() {
		result := "-\t" + outcome(list.Err)
		if list.Err == nil {
			percent := 100 * float64(list.Bytes) / health.ListSizeLimit
			result = fmt.Sprintf("%d\t%s, %.1f%% of %s", list.Items, printable.Size(list.Bytes), percent, printable.Size(health.ListSizeLimit))
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s", list.Call, view.Duration(list.Duration), result))
	}
	return lines
}

func callLines(found findings) []string {
	if len(found.Inspections) == 0 {
		return nil
	}
	lines := []string{"SLOWEST CALLS\tTIME\tPOD\tCONTAINER\tID\tRESULT"}
	for _, call := range found.Inspections[:min(len(found.Inspections), shownCalls)] {
		lines = append(lines, strings.Join([]string{
			string(call.Call), view.Duration(call.Duration), view.PodName(call.Pod),
			view.ContainerName(call.Container), printable.ShortID(call.Container.ID), outcome(call.Err),
		}, "\t"))
	}
	return lines
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, pleg.ErrStuck):
		return "no answer"
	default:
		return "failed"
	}
}
