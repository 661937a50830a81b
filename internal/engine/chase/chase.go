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

	// Even a busy runtime mostly notices within this time, so until then reads are dense.
	usuallyNoticed = time.Second
	// The pause between reads is the change's age divided by one of these.
	denseDivisor  = 16
	sparseDivisor = 4

	leastPause = 10 * time.Millisecond
	// A stream says when the runtime has noticed, so beside one the reads are a fallback.
	leastPauseWithStream = 100 * time.Millisecond
)

// Statuses is what a chase needs of the inspections.
type Statuses interface {
	// Lags reports whether the container is listed, and its status has yet to reach the state.
	Lags(id string, state pleg.State) bool
	// Poll reads its status, unless a call waits or is out.
	Poll(id string)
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
	age := c.step.Now.Sub(next.toldAt)
	pause := age / sparseDivisor
	if age < usuallyNoticed {
		pause = age / denseDivisor
	}
	if c.streamWorks() {
		pause = max(pause, leastPauseWithStream)
	}
	c.reads.Add(c.step.Now.Add(max(pause, leastPause)), next)
}
