// Package chase reads a status again and again when the kernel or the stream has told of a
// change that the status does not show yet. Otherwise that change would wait for a list.
package chase

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// Lasts is how long a runtime may take to notice a change. From then on, lists will tell.
	Lasts = 10 * time.Second

	// The pause between reads is at least the change's age divided by this.
	ageDivisor = 6
	// It is also this many times as long as the last read took, for a runtime that is slow.
	restFactor = 3

	// leastPause is for one change. Several share it, so that all their reads together come no faster.
	// Each pod that is being synced takes a share too, as a busy runtime is late to notice an exit.
	leastPause = 10 * time.Millisecond
	// A stream says when the runtime has noticed, so beside one the reads are a fallback.
	leastPauseWithStream = 100 * time.Millisecond
	longestPause         = 2 * time.Second
)

// Statuses is what a chase needs of the inspections.
type Statuses interface {
	// Lags reports whether the container is listed, and its status has yet to reach the state.
	Lags(id string, state pleg.State) bool
	// Poll reads its status, unless a call waits or is out.
	Poll(id string)
	// LastTook returns how long its last read took.
	LastTook(id string) time.Duration
	// Syncing counts the pods on which a kubelet's workers are acting.
	Syncing() int
}

// Chase holds the changes that are being looked for.
type Chase struct {
	step     *step.Step
	statuses Statuses
	// streamWorks reports whether the event stream is connected.
	streamWorks func() bool

	// latest holds each container's newest change. Older ones in reads are skipped.
	latest map[string]*change
	reads  *step.Schedule[*change]
}

type change struct {
	id     string
	state  pleg.State
	toldAt time.Time
}

// New returns a chase of nothing.
func New(s *step.Step, statuses Statuses, streamWorks func() bool) *Chase {
	return &Chase{step: s, statuses: statuses, streamWorks: streamWorks, latest: map[string]*change{}, reads: step.NewSchedule[*change](s)}
}

// Expect begins to look for a container's change to the state, unless that has been seen.
func (c *Chase) Expect(id string, state pleg.State) {
	if !c.statuses.Lags(id, state) {
		return
	}
	// A start that is told late must not end the search for an exit.
	if earlier := c.latest[id]; earlier != nil && earlier.state == pleg.StateExited {
		state = pleg.StateExited
	}
	c.latest[id] = &change{id: id, state: state, toldAt: c.step.Now}
	c.schedule(c.latest[id])
}

// Poll makes the reads that are due.
func (c *Chase) Poll() {
	for due := range c.reads.TakeDue() {
		switch {
		case c.latest[due.id] != due:
		case !c.statuses.Lags(due.id, due.state) || c.step.Reached(due.toldAt.Add(Lasts)):
			delete(c.latest, due.id)
		default:
			c.statuses.Poll(due.id)
			c.schedule(due)
		}
	}
}

func (c *Chase) schedule(next *change) {
	least := leastPause
	if c.streamWorks() {
		least = leastPauseWithStream
	}
	shares := len(c.latest) + c.statuses.Syncing()
	pause := max(c.step.Now.Sub(next.toldAt)/ageDivisor, restFactor*c.statuses.LastTook(next.id), least*time.Duration(shares))
	c.reads.Add(c.step.Now.Add(min(pause, longestPause)), next)
}
