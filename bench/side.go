package bench

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/side"
	"github.com/plegkit/plegkit/pleg"
)

// Side is one PLEG in a comparison.
type Side struct {
	// Name labels the side in flags, tables and file names. It is made of
	// letters, digits, '.', '_' and '-'.
	Name string
	// Baseline marks a side that the others are measured against. Where there
	// are several, each ratio is to the one that did best.
	Baseline bool
	// Evented says that the PLEG reads the CRI event stream. Targets that no
	// polling PLEG can reach are judged only on such a side.
	Evented bool
	// Run runs the PLEG on the host's endpoint and reports to the host, until
	// ctx ends. It is called once, in a new process that is killed after the
	// trial. If it returns, the trial fails.
	Run func(ctx context.Context, host *Host) error

	role      result.Role
	generator bool
}

// Host is the suite as a running [Side] sees it. Its methods are safe for
// concurrent use.
type Host struct{ child *side.Host }

// Endpoint is the runtime's CRI endpoint, such as "unix:///tmp/cri.sock".
func (h *Host) Endpoint() string { return h.child.Endpoint }

// Period is the pause that the PLEG is to leave between relists: 1 s, or less
// in a scenario that wants many of them.
func (h *Host) Period() time.Duration { return h.child.Period }

// TempDir is an empty folder that the suite removes after the trial.
func (h *Host) TempDir() string { return h.child.TempDir }

// ReportEvent is to be called as soon as the PLEG's subscriber has an event,
// with the runtime's whole id of the container or sandbox. Whatever runs when
// the PLEG starts must get a [pleg.ContainerStarted].
func (h *Host) ReportEvent(eventType pleg.EventType, id string) { h.child.Event(eventType, id) }

// ReportList is to be called after each good list of the whole node. The suite
// counts relists by it, and measures from one call to a later one.
func (h *Host) ReportList() { h.child.Listed() }

// SetHealthCheck gives the suite the PLEG's health check. Until then, the side
// counts as unhealthy.
func (h *Host) SetHealthCheck(healthy func() (bool, error)) { h.child.SetHealthCheck(healthy) }
