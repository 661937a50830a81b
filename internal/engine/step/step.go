// Package step is what the engine's owners share: the time of the present step,
// and the work that it has decided on.
package step

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// maxBackoff is the longest pause before a call that has failed is made again.
const maxBackoff = 30 * time.Second

// Step is the present step. Owners read its time and add to its Ready.
type Step struct {
	Now time.Time
	Ready

	lastID CallID
}

// Begin starts a step, and overwrites the last one's Ready.
func (s *Step) Begin(now time.Time) {
	s.Now = now
	s.Ready = Ready{Refreshed: s.Refreshed[:0]}
}

// Reached reports whether the time has come.
func (s *Step) Reached(t time.Time) bool { return !s.Now.Before(t) }

// WakeAt books a step, unless its time has come. A booking lasts only until the next step.
func (s *Step) WakeAt(t time.Time) {
	if t.After(s.Now) {
		s.Wake = times.Earlier(s.Wake, t)
	}
}

// NextCallID tells the calls sent from now on from earlier ones. Time cannot, as
// both may fall in one step.
func (s *Step) NextCallID() CallID { return s.lastID + 1 }

// Cancel has a call cancelled.
func (s *Step) Cancel(id CallID) { s.Calls = append(s.Calls, Call{Kind: Cancel, ID: id}) }

// Start numbers the call and has it made.
func (s *Step) Start(call Call) CallID {
	s.lastID++
	call.ID = s.lastID
	s.Calls = append(s.Calls, call)
	return call.ID
}

// Log adds a log record.
func (s *Step) Log(record Log) { s.Logs = append(s.Logs, record) }

// KeepLast appends to a slice, and drops from its front all but the last n.
func KeepLast[T any](n int, items []T, more ...T) []T {
	items = append(items, more...)
	return slices.Delete(items, 0, max(0, len(items)-n))
}

// Backoff returns the pause that follows last: twice as long, from first to 30 s.
func Backoff(first, last time.Duration) time.Duration {
	return max(first, min(2*last, maxBackoff))
}

// StuckError is the cause of a call that has not answered.
type StuckError struct{ CancelledAfter time.Duration }

func (e *StuckError) Error() string {
	if e.CancelledAfter == 0 {
		return pleg.ErrStuck.Error()
	}
	return fmt.Sprintf("%v; cancelled after %v", pleg.ErrStuck, e.CancelledAfter)
}

func (e *StuckError) Unwrap() error { return pleg.ErrStuck }

// GRPCStatus gives it the code of any other timeout.
func (e *StuckError) GRPCStatus() *status.Status {
	return status.New(codes.DeadlineExceeded, e.Error())
}
