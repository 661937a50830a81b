package health

import (
	"time"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// The keys in this file are public: add to them, but never rename or drop one.

type reportJSON struct {
	Time           time.Time        `json:"time"`
	State          pleg.HealthState `json:"state"`
	Healthy        bool             `json:"healthy"`
	Error          string           `json:"error,omitempty"`
	Problems       []view.Problem   `json:"problems"`
	Incidents      []view.Incident  `json:"incidents"`
	RuntimeName    string           `json:"runtimeName,omitempty"`
	RuntimeVersion string           `json:"runtimeVersion,omitempty"`
	Census         censusJSON       `json:"census"`
	Lists          listsJSON        `json:"lists"`
	Inspections    inspectionsJSON  `json:"inspections"`
	Stream         streamJSON       `json:"stream"`
	Events         eventsJSON       `json:"events"`
	Processes      *view.Processes  `json:"processes,omitempty"`
	UpdateCuts     uint64           `json:"updateCuts,omitempty"`
}

type censusJSON struct {
	Pods              int `json:"pods"`
	RunningPods       int `json:"runningPods"`
	CreatedContainers int `json:"createdContainers"`
	RunningContainers int `json:"runningContainers"`
	ExitedContainers  int `json:"exitedContainers"`
	UnknownContainers int `json:"unknownContainers"`
}

type listsJSON struct {
	PeriodSeconds      float64       `json:"periodSeconds"`
	LastGood           time.Time     `json:"lastGood,omitzero"`
	LastGoodAgeSeconds *float64      `json:"lastGoodAgeSeconds,omitempty"`
	RunningSince       time.Time     `json:"runningSince,omitzero"`
	RunningAgeSeconds  *float64      `json:"runningAgeSeconds,omitempty"`
	RunningCall        pleg.Call     `json:"runningCall,omitempty"`
	Recent             []view.Timing `json:"recent"`
}

type inspectionsJSON struct {
	Backlog   int               `json:"backlog"`
	InFlight  int               `json:"inFlight"`
	Abandoned int               `json:"abandoned"`
	Window    int               `json:"window"`
	Timeouts  uint64            `json:"timeouts"`
	Slowest   []view.Inspection `json:"slowest"`
	Recent    []view.Inspection `json:"recent"`
}

type streamJSON struct {
	State       pleg.StreamState `json:"state"`
	Since       time.Time        `json:"since,omitzero"`
	Error       string           `json:"error,omitempty"`
	Connections uint64           `json:"connections"`
	Failures    uint64           `json:"failures"`
	Missed      uint64           `json:"missed"`
}

type eventsJSON struct {
	Folded      uint64           `json:"folded"`
	Vanished    uint64           `json:"vanished"`
	Subscribers []subscriberJSON `json:"subscribers"`
	Recent      []view.Event     `json:"recent"`
}

type subscriberJSON struct {
	Pending    int     `json:"pending"`
	FoldedPods int     `json:"foldedPods"`
	LagSeconds float64 `json:"lagSeconds"`
}

func newReportJSON(report pleg.Report) reportJSON {
	return reportJSON{
		Time:           report.Time.UTC(),
		State:          report.State,
		Healthy:        report.Err == nil,
		Error:          view.Message(report.Err),
		Problems:       view.NewProblems(report.Problems, report.Time),
		Incidents:      view.Map(report.Incidents, view.NewIncident),
		RuntimeName:    report.RuntimeName,
		RuntimeVersion: report.RuntimeVersion,
		Census:         censusJSON(report.Census),
		Lists:          newListsJSON(report.Lists, report.Time),
		Inspections: inspectionsJSON{
			Backlog:   report.Inspections.Backlog,
			InFlight:  report.Inspections.InFlight,
			Abandoned: report.Inspections.Abandoned,
			Window:    report.Inspections.Window,
			Timeouts:  report.Inspections.Timeouts,
			Slowest:   view.Map(report.Inspections.Slowest, view.NewInspection),
			Recent:    view.Map(report.Inspections.Recent, view.NewInspection),
		},
		Stream: streamJSON{
			State:       report.Stream.State,
			Since:       report.Stream.Since.UTC(),
			Error:       view.Message(report.Stream.Err),
			Connections: report.Stream.Connections,
			Failures:    report.Stream.Failures,
			Missed:      report.Stream.Missed,
		},
		Events: eventsJSON{
			Folded:   report.Events.Folded,
			Vanished: report.Events.Vanished,
			Subscribers: view.Map(report.Events.Subscribers, func(s pleg.SubscriberReport) subscriberJSON {
				return subscriberJSON{Pending: s.Pending, FoldedPods: s.FoldedPods, LagSeconds: s.Lag.Seconds()}
			}),
			Recent: view.Map(report.Events.Recent, view.NewEvent),
		},
		Processes:  view.NewProcesses(report.Processes),
		UpdateCuts: report.UpdateCuts,
	}
}

func newListsJSON(lists pleg.ListReport, now time.Time) listsJSON {
	age := func(t time.Time) *float64 {
		if t.IsZero() {
			return nil
		}
		seconds := now.Sub(t).Seconds()
		return &seconds
	}
	return listsJSON{
		PeriodSeconds:      lists.Period.Seconds(),
		LastGood:           lists.LastGood.UTC(),
		LastGoodAgeSeconds: age(lists.LastGood),
		RunningSince:       lists.RunningSince.UTC(),
		RunningAgeSeconds:  age(lists.RunningSince),
		RunningCall:        lists.RunningCall,
		Recent: view.Map(lists.Recent, func(list pleg.ListTiming) view.Timing {
			return view.NewTiming(list.Start, list.Duration, list.Err)
		}),
	}
}
