// Package side runs one PLEG in a process of its own, so that its CPU time,
// allocations and heap are nobody else's. The suite starts its own executable
// again as the child, and the two talk gob over the child's stdin and stdout.
package side

import (
	"time"

	"github.com/plegkit/plegkit/pleg"
)

// childVariable holds the name of the PLEG that a child is to run.
const childVariable = "PLEGBENCH_SIDE"

// ExitNotice is reported as an event is, for a generator's first word of an exit.
const ExitNotice pleg.EventType = "ExitNotice"

// Config is what a child is told first.
type Config struct {
	Endpoint string
	Period   time.Duration
	TempDir  string
	// FixedPeriod keeps a generator from stretching the period.
	FixedPeriod bool
	// WatchesProcesses has a generator report its exit notices and watched processes.
	WatchesProcesses bool
	// InProcessPods, if set, is the size of a fake in the child, which replaces the endpoint.
	InProcessPods int
	// Profile, if set, is the path to which ".cpu.pprof" and ".heap.pprof" are added.
	Profile string
}

// Usage is what a child has used since it was started.
type Usage struct {
	CPU         time.Duration
	Allocations uint64
	Bytes       uint64
}

type operation int

const (
	opTimeStatuses operation = iota + 1
	opStart
	opUsage
	opHeap
	opHealth
	opWatched
	opInProcessIDs
	opFinish
)

type request struct {
	Op operation
	// IDs and Pause belong to opTimeStatuses.
	IDs   []string
	Pause time.Duration
}

type reply struct {
	Time      time.Time
	Usage     Usage
	Heap      int64
	Healthy   bool
	Watched   int
	IDs       []string
	Durations []time.Duration
	Err       string
}

type event struct {
	Type pleg.EventType
	ID   string
	// UnixNano is by the wall clock, the only one that child, suite and runtime share.
	UnixNano int64
}

// message is what a child sends: a reply, events, or the end of a list.
type message struct {
	Reply  *reply
	Events []event
	Listed bool
	Usage  Usage
}
