package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/plegkit/plegkit/cmd/plegctl/internal/feed"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// row is time, event or state, pod, container, id and details.
type row [6]string

// maxColumn keeps one absurd name from pushing every later row off the screen.
const maxColumn = 48

// table writes rows as they come, from any goroutine.
type table struct {
	mu  sync.Mutex
	out io.Writer
	// Rows cannot wait for one another, so a column starts wide and only grows.
	widths [len(row{})]int
}

func (t *table) write(rows ...row) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, cells := range rows {
		var line strings.Builder
		for i, cell := range cells {
			t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(cell), maxColumn))
			fmt.Fprintf(&line, "%-*s  ", t.widths[i], cell)
		}
		if _, err := fmt.Fprintln(t.out, strings.TrimRight(line.String(), " ")); err != nil {
			return err
		}
	}
	return nil
}

// printTable prints events and changes of health until the generator stops.
func printTable(ctx context.Context, out io.Writer, lines *feed.Feed, reports <-chan pleg.Report) error {
	t := &table{out: out, widths: [...]int{12, 16, 20, 10, 13, 0}}
	if err := t.write(row{"TIME", "EVENT", "POD", "CONTAINER", "ID", "DETAILS"}); err != nil {
		return err
	}
	printers, ctx := errgroup.WithContext(ctx)
	printers.Go(func() error {
		return lines.Run(ctx, func(line feed.Line) error { return t.write(eventRow(line)) })
	})
	printers.Go(func() error { return t.printHealth(ctx, reports) })
	return printers.Wait()
}

func (t *table) printHealth(ctx context.Context, reports <-chan pleg.Report) error {
	last := pleg.Report{State: pleg.HealthStarting}
	for {
		select {
		case <-ctx.Done():
			return nil
		case report, open := <-reports:
			if !open || report.State == pleg.HealthStopped {
				return nil
			}
			if err := t.write(healthRows(last, report)...); err != nil {
				return err
			}
			last = report
		}
	}
}

func eventRow(line feed.Line) row {
	details := line.Details()
	if line.Initial {
		details = strings.TrimSpace(details + " [initial]")
	}
	return newRow(line.Time, string(line.Type), pleg.PodRef(line.Pod), line.ContainerRef(), details)
}

func newRow(at time.Time, what string, pod pleg.PodRef, container pleg.ContainerRef, details string) row {
	id := "-"
	if container.ID != "" {
		id = printable.ShortID(container.ID)
	}
	return row{at.Local().Format("15:04:05.000"), what, view.PodName(pod), view.ContainerName(container), id, details}
}

// healthRows has a row for each problem that ended or began, or else one for a
// change of state.
func healthRows(before, now pleg.Report) []row {
	var rows []row
	add := func(problem pleg.Problem, details string) {
		rows = append(rows, newRow(now.Time, "["+string(now.State)+"]", problem.Pod, problem.Container, details))
	}
	for _, problem := range before.Problems {
		if !slices.ContainsFunc(now.Problems, func(p pleg.Problem) bool { return goesOnAs(problem, p) }) {
			add(problem, fmt.Sprintf("%s ended after %s", problem.Reason, view.Duration(now.Time.Sub(problem.Since))))
		}
	}
	for _, problem := range now.Problems {
		if !slices.ContainsFunc(before.Problems, func(p pleg.Problem) bool { return sameProblem(p, problem) }) {
			add(problem, view.Summary(problem))
		}
	}
	if len(rows) == 0 && now.State != before.State {
		add(pleg.Problem{}, view.Cause(now.Err))
	}
	return rows
}

func sameProblem(a, b pleg.Problem) bool {
	return a.Reason == b.Reason && a.Container.ID == b.Container.ID
}

// goesOnAs reports whether the earlier problem has not ended, as the later one continues
// it. A blocked list or a stuck shim is the same problem with or without its culprit.
func goesOnAs(earlier, later pleg.Problem) bool {
	if view.OfOneContainer(earlier) && view.HasSubject(earlier) && view.HasSubject(later) {
		return sameProblem(earlier, later)
	}
	return earlier.Reason == later.Reason
}
