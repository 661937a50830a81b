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
	// ListedNode is set if it also showed that all pods without a record are absent.
	Refreshed  []string
	ListedAt   time.Time
	ListedNode bool

	Calls []Call
	Logs  []Log

	// These are for the observers.
	Exits         []pleg.ExitNotice
	SignalAges    []time.Duration
	StreamChanges []pleg.StreamReport
	Inspected     []pleg.InspectTiming
	TimedOut      []pleg.InspectTiming
	Listed        []pleg.ListTiming
	// ProblemsChanged is set by an owner whose problems have begun or ended.
	ProblemsChanged bool
	// Health is empty unless the state has changed, or a problem has begun or ended.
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

// CallID identifies a list or a status call. Later calls have greater ids.
type CallID uint64

// CallKind says what a Call asks for.
type CallKind uint8

// The kinds of Call.
const (
	// List lists sandboxes and then containers, of the node if Pod.UID is empty.
	List CallKind = iota
	Inspect
	Cancel
	// OpenStream does not come again until that stream has ended.
	OpenStream
	// Watch reads a container's PID and has its process watched, until it is cancelled.
	Watch
	// Survey asks the shims for what no list has shown.
	Survey
)

// Call is something to ask of the runtime. The end of each list and inspection
// belongs in a later step's inputs, even if it was cancelled.
type Call struct {
	Kind      CallKind
	ID        CallID
	Pod       pleg.PodRef
	Container pleg.ContainerRef
	// Known holds the ids of the containers that a Survey leaves to the sweep.
	Known map[string]bool
}

// Log is one log record. It is an error if Err is set.
type Log struct {
	Level   int
	Err     error
	Message string
	Keys    []any
}
