package step

import (
	"iter"
	"slices"
	"time"
)

// Schedule holds items until their times, and books the steps for them. An item cannot be
// taken out early, so its owner must check that one which comes due is still wanted.
type Schedule[T any] struct {
	step *Step
	// entries is ordered by time, and then by arrival.
	entries []entry[T]
}

type entry[T any] struct {
	at   time.Time
	item T
}

// NewSchedule returns an empty schedule.
func NewSchedule[T any](s *Step) *Schedule[T] { return &Schedule[T]{step: s} }

// Add holds an item until a time.
func (s *Schedule[T]) Add(at time.Time, item T) {
	justAfter := at.Add(time.Nanosecond)
	position, _ := slices.BinarySearchFunc(s.entries, justAfter, func(e entry[T], t time.Time) int { return e.at.Compare(t) })
	s.entries = slices.Insert(s.entries, position, entry[T]{at: at, item: item})
	s.step.WakeAt(at)
}

// TakeDue removes and yields each item whose time has come. Call it in every step.
func (s *Schedule[T]) TakeDue() iter.Seq[T] {
	return func(yield func(T) bool) {
		for len(s.entries) > 0 && s.step.Reached(s.entries[0].at) {
			item := s.entries[0].item
			s.entries[0] = entry[T]{}
			s.entries = s.entries[1:]
			if !yield(item) {
				break
			}
		}
		if len(s.entries) > 0 {
			s.step.WakeAt(s.entries[0].at)
		}
	}
}
