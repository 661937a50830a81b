package health

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

//go:embed page.html
var pageSource string

// The page caps its rows to stay readable. The JSON has them all.
const (
	pageProblems = 50
	pageSlowest  = 5
	pageEvents   = 12
)

type page struct {
	pleg.Report
	ShownProblems   []pleg.Problem
	MoreProblems    int
	Advice          []string
	LatestIncidents []pleg.Incident
	Plot            plot
	Slowest         []pleg.InspectTiming
	LatestEvents    []pleg.Event
	Lag             time.Duration
}

func writePage(w io.Writer, report pleg.Report) error {
	tmpl, err := template.New("page").Funcs(template.FuncMap{
		"age":       func(t time.Time) string { return view.Duration(report.Time.Sub(t)) },
		"clock":     func(t time.Time) string { return t.UTC().Format("15:04:05.000") },
		"duration":  view.Duration,
		"pod":       view.PodName,
		"container": view.ContainerName,
		"cause":     view.Cause,
		"details":   view.EventDetails,
		"runtime":   view.RuntimeName,
		"unwatched": view.Unwatched,
		"clues":     view.Clues,
		"date":      func(t time.Time) string { return t.UTC().Format(time.DateTime) },
		"text":      printable.Text,
		"short":     printable.ShortID,
	}).Parse(pageSource)
	if err != nil {
		return fmt.Errorf("parse the page: %w", err)
	}
	return tmpl.Execute(w, newPage(report))
}

func newPage(report pleg.Report) page {
	newestFirst := slices.Clone(report.Events.Recent)
	slices.Reverse(newestFirst)
	incidents := slices.Clone(report.Incidents)
	slices.Reverse(incidents)
	return page{
		LatestIncidents: incidents,
		Report:          report,
		ShownProblems:   head(report.Problems, pageProblems),
		MoreProblems:    max(len(report.Problems)-pageProblems, 0),
		Advice:          view.Advice(report.Problems),
		Plot:            newPlot(report.Lists, report.Time),
		Slowest:         head(report.Inspections.Slowest, pageSlowest),
		LatestEvents:    head(newestFirst, pageEvents),
		Lag:             view.LongestLag(report.Events),
	}
}

func head[T any](items []T, n int) []T {
	return items[:min(len(items), n)]
}
