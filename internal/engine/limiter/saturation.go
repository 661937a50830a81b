package limiter

import (
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// saturation measures a runtime whose calls wait in a queue, which more calls would
// only bury. Unlike a hang, a queue answers: late, and in order. What is measured
// here lapses soon after the last late answer, and never holds the reserve back.
type saturation struct {
	options *pleg.Options
	// newest is, for each kind, when the newest call that has answered was sent.
	newest, newestLate        [2]time.Time
	lastLate, lastCall, until time.Time
	// pace is the recent gap between late answers.
	pace time.Duration
	// drainedAt is when the runtime should be through the cancelled calls, which keep
	// their places in its queue and will never be heard of.
	drainedAt time.Time
	// fromList is set while a slow list is all the evidence.
	fromList bool
}

func (s *saturation) holds(now time.Time) bool { return now.Before(s.until) }

func (s *saturation) patience() time.Duration {
	return max(s.options.InspectTimeout, s.options.CallTimeout/8)
}

// window is what the runtime answers in an InspectTimeout, and at least a quarter of Window.
func (s *saturation) window() int {
	full := s.options.Window
	return max(1, full/4, int(min(s.options.InspectTimeout/max(s.pace, 1), time.Duration(full))))
}

// nextCallAt spaces calls at half the runtime's pace, until its queue has drained.
func (s *saturation) nextCallAt() time.Time {
	return step.Earlier(s.lastCall.Add(2*s.pace), s.drainedAt.Add(1))
}

// overtook reports whether a clearly newer call has answered. While there is a queue,
// a prompt answer does not count: it came from a pod that is not in it.
func (s *saturation) overtook(now time.Time, kind int, sentAt time.Time) bool {
	newest := s.newest[kind]
	if s.holds(now) {
		newest = s.newestLate[kind]
	}
	return newest.Sub(sentAt) >= s.options.InspectTimeout/2
}

func (s *saturation) sawAnswer(now time.Time, want Want, sentAt time.Time) {
	s.newest[want.Kind] = step.Later(s.newest[want.Kind], sentAt)
	if now.Sub(sentAt) <= s.options.InspectTimeout {
		// What was stuck before is quick now, so the rest may be too.
		if want.Need == Retry || s.fromList {
			s.until = time.Time{}
		}
		return
	}
	if s.holds(now) {
		s.pace += (min(now.Sub(s.lastLate), s.patience()) - s.pace) / 4
	} else {
		s.pace, s.drainedAt = 0, time.Time{}
	}
	s.newestLate[want.Kind] = step.Later(s.newestLate[want.Kind], sentAt)
	s.lastLate, s.until, s.fromList = now, step.Later(s.until, now.Add(s.patience())), false
}

// SawList takes a slow sandbox list, with no status call near it, as a warning that
// comes before a whole window is sent.
func (l *Limiter[T]) SawList(start time.Time, sandboxesTook time.Duration) {
	if s, now := &l.saturation, l.step.Now; sandboxesTook > l.options.InspectTimeout && len(l.out) == 0 && !l.lastActivity.After(start) && !s.holds(now) {
		s.pace, s.lastLate, s.until, s.fromList = min(sandboxesTook, s.patience()), now, now.Add(s.patience()), true
	}
}

func (s *saturation) sawCancel(now time.Time, kind int, sentAt time.Time) {
	if s.holds(now) && !s.overtook(now, kind, sentAt) {
		s.drainedAt = step.Later(s.drainedAt, now).Add(s.pace)
		s.until = s.until.Add(s.pace)
	}
}
