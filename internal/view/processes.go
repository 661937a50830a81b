package view

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// The keys in this file are public: add to them, but never rename or drop one.

// Processes is a [pleg.ProcessReport].
type Processes struct {
	Watched   int                  `json:"watched"`
	Unwatched []UnwatchedProcesses `json:"unwatched"`
}

// UnwatchedProcesses is a [pleg.UnwatchedReport].
type UnwatchedProcesses struct {
	Reason pleg.UnwatchedReason `json:"reason"`
	Count  int                  `json:"count"`
	Error  string               `json:"error,omitempty"`
}

// NewProcesses converts the report, and returns nil if it is not enabled.
func NewProcesses(report pleg.ProcessReport) *Processes {
	if !report.Enabled {
		return nil
	}
	return &Processes{
		Watched: report.Watched,
		Unwatched: Map(report.Unwatched, func(group pleg.UnwatchedReport) UnwatchedProcesses {
			return UnwatchedProcesses{Reason: group.Reason, Count: group.Count, Error: Message(group.Err)}
		}),
	}
}

// Unwatched returns a printable count and cause, to follow the count of those watched.
func Unwatched(group pleg.UnwatchedReport) string {
	reason := string(group.Reason)
	why := cmp.Or(Message(group.Err), reason)
	if !strings.HasPrefix(why, reason) {
		why = reason + ": " + why
	}
	return printable.Text(fmt.Sprintf("%d not (%s)", group.Count, why))
}
