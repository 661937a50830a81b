package side

import (
	"encoding/gob"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plegkit/plegkit/bench/internal/cputime"
	"github.com/plegkit/plegkit/pleg"
)

// Events are stamped at once and sent in batches, which keeps writes to the
// pipe out of the time that is being measured.
const batchDelay = 10 * time.Millisecond

// Host is the child's end, to which its PLEG reports.
type Host struct {
	Config
	// InProcess is nil unless there are InProcessPods.
	InProcess pleg.EventRuntime

	healthy atomic.Pointer[func() (bool, error)]
	watched atomic.Pointer[func() int]

	eventsMu sync.Mutex
	events   []event

	sendMu   sync.Mutex
	encoder  *gob.Encoder
	memStats runtime.MemStats
}

// Event records that the PLEG's subscriber has just received an event.
func (h *Host) Event(eventType pleg.EventType, id string) {
	now := time.Now().UnixNano()
	h.eventsMu.Lock()
	defer h.eventsMu.Unlock()
	if len(h.events) == 0 {
		time.AfterFunc(batchDelay, h.flushEvents)
	}
	h.events = append(h.events, event{Type: eventType, ID: id, UnixNano: now})
}

// Listed records that the PLEG has just listed the node.
func (h *Host) Listed() { h.send(message{Listed: true, Usage: h.usage()}) }

// SetHealthCheck sets the function that the suite polls.
func (h *Host) SetHealthCheck(healthy func() (bool, error)) { h.healthy.Store(&healthy) }

// SetWatchedCount sets the function that tells how many processes are watched.
func (h *Host) SetWatchedCount(watched func() int) { h.watched.Store(&watched) }

func (h *Host) watchedCount() int {
	if count := h.watched.Load(); count != nil {
		return (*count)()
	}
	return 0
}

func (h *Host) isHealthy() bool {
	check := h.healthy.Load()
	if check == nil || *check == nil {
		return false
	}
	healthy, _ := (*check)()
	return healthy
}

func (h *Host) flushEvents() {
	h.eventsMu.Lock()
	events := h.events
	h.events = nil
	h.eventsMu.Unlock()
	h.send(message{Events: events})
}

func (h *Host) send(m message) {
	h.sendMu.Lock()
	defer h.sendMu.Unlock()
	// A write fails only when the suite has gone, and then stdin ends the child.
	_ = h.encoder.Encode(&m)
}

func (h *Host) usage() Usage {
	h.sendMu.Lock()
	defer h.sendMu.Unlock()
	runtime.ReadMemStats(&h.memStats)
	cpu, _ := cputime.Self() // Launch has checked that the clock works.
	return Usage{CPU: cpu, Allocations: h.memStats.Mallocs, Bytes: h.memStats.TotalAlloc}
}
