package step

import (
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// Ready is what a step leaves its caller to do. It is valid until the next step.
type Ready struct {
	Pods []PodWrite
	// Refreshed holds the pods that a list, begun at ListedAt, found unchanged.
	Refreshed []string
	ListedAt  time.Time
	// ListedNode is set if that list also showed that all pods without a record are absent.
	ListedNode bool

	Calls []Call
	Logs  []Log
	// Ranks holds the pods to put to the Critical option, each with its last answer. A new
	// answer belongs in the next step's inputs.
	Ranks []Rank
	// Processes is for whoever has asked for them.
	Processes []ProcessResult
	// Restarted holds the ids of the running containers that have a new process.
	Restarted []string

	// These are for the observers.
	Exits         []pleg.ExitNotice
	SignalAges    []time.Duration
	StreamChanges []pleg.StreamReport
	Inspected     []pleg.InspectTiming
	TimedOut      []pleg.InspectTiming
	Listed        []pleg.ListTiming
	// ProblemsChanged is set by an owner whose problems have begun or ended.
	ProblemsChanged bool
	// EvidenceChanged is set when an examination of the host has ended.
	EvidenceChanged bool
	// Health is empty unless the state has changed, or a problem has begun, ended or gained evidence.
	Health pleg.HealthState

	// Wake is when to step again if nothing else happens. Zero means never.
	Wake time.Time
}

// PodWrite is one publication of a pod.
type PodWrite struct {
	Entry  cache.Entry
	Update fanout.Update
	Events []pleg.Event
	// Delay runs from the list or signal that led to the events.
	Delay time.Duration
}

// Rank says whether the Critical option marks a pod.
type Rank struct {
	Pod      *pleg.PodStatus
	Critical bool
}

// ProcessResult is a container's PID and cgroup, or why they are not known yet.
type ProcessResult struct {
	Reader      ReaderID
	ContainerID string
	Process     pleg.Process
	Err         error
}

// Log is one log record. It is an error if Err is set.
type Log struct {
	Level   int
	Err     error
	Message string
	Keys    []any
}
