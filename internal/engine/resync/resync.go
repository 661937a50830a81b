// Package resync reads each running container's status now and then, for an informer. No
// list or event shows a resize. Nothing waits for these reads, so they go one at a time,
// and only to a runtime that has time for them.
package resync

import (
	"time"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/engine/inspections"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// restFactor times a call's own time passes before the next, which leaves a slow runtime
// nine tenths of its time.
const restFactor = 9

// Statuses is what a resync needs of the inspections.
type Statuses interface {
	Progress(record *records.Container) inspections.Progress
	Ask(record *records.Container, priority limiter.Priority)
}

// Resync is the round that is under way, or the wait for the next.
type Resync struct {
	step     *step.Step
	records  *records.Records
	statuses Statuses

	// beganAt is when the last round began, or when the first was wanted. It is zero while none is.
	beganAt time.Time
	// left holds the containers that the round has yet to read.
	left []*records.Container
	// asked is the one whose answer it waits for, since askedAt.
	asked   *records.Container
	askedAt time.Time
	// restsUntil is when the next may be asked.
	restsUntil time.Time
}

// New returns a resync that nobody wants yet.
func New(s *step.Step, known *records.Records, statuses Statuses) *Resync {
	return &Resync{step: s, records: known, statuses: statuses}
}

// Tend begins a round each period, which is zero for never, and takes it one call further.
func (r *Resync) Tend(period time.Duration, runtimeIsBusy bool) {
	now := r.step.Now
	if period == 0 {
		r.beganAt = time.Time{}
		r.left = nil
		return
	}
	if r.beganAt.IsZero() {
		r.beganAt = now
	}
	if r.asked != nil {
		if r.statuses.Progress(r.asked).Awaited {
			return
		}
		r.asked = nil
		r.restsUntil = now.Add(restFactor * now.Sub(r.askedAt))
	}
	if len(r.left) == 0 && r.step.Reached(r.beganAt.Add(period)) {
		r.beginRound()
	}
	if len(r.left) > 0 && r.step.Reached(r.restsUntil) && !runtimeIsBusy {
		r.askNext()
	}
	r.step.WakeAt(r.beganAt.Add(period))
	r.step.WakeAt(r.restsUntil)
}

func (r *Resync) beginRound() {
	r.beganAt = r.step.Now
	for _, pod := range r.records.Pods() {
		for _, record := range pod.Containers {
			if !record.Ref.Sandbox && record.State == pleg.StateRunning {
				r.left = append(r.left, record)
			}
		}
	}
}

func (r *Resync) askNext() {
	for len(r.left) > 0 && r.asked == nil {
		next := r.left[0]
		r.left = r.left[1:]
		if progress := r.statuses.Progress(next); progress.CanBeAsked && !progress.Failing && !progress.Exited {
			r.statuses.Ask(next, limiter.Optional)
			r.asked = next
			r.askedAt = r.step.Now
		}
	}
}
