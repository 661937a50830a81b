package engine

import "time"

// window is how many status calls may be out, not counting stuck ones.
//
// A call that times out is taken for a hang and leaves the window, so that the
// other pods go on. That would bury a runtime that is merely saturated, where
// every call waits in one queue. The two differ in that a queue still answers,
// late and in order. So while late answers come in that no newer call has
// overtaken, stuck calls keep their places; and if they are later than the
// runtime's best, the window narrows as well.
type window struct {
	size, full int
	timeout    time.Duration

	saturatedUntil time.Time
	lastLateAnswer time.Time
	// newestAnswered is when the newest call that has answered was sent.
	newestAnswered time.Time
	// narrowedAt keeps the calls of one full queue from each narrowing the window.
	narrowedAt time.Time
	// quickest is the best answer time since no call was out, or -1.
	quickest time.Duration
}

func newWindow(config Config) window {
	return window{size: config.Window, full: config.Window, timeout: config.InspectTimeout}
}

func (w *window) narrowest() int { return max(1, w.full/4) }
func (w *window) retryLane() int { return max(1, w.full/8) }

func (w *window) beginSpell() { w.quickest = -1 }

// overtook reports whether a clearly newer call has answered, so that this one
// is not simply waiting its turn.
func (w *window) overtook(call *call) bool {
	return w.newestAnswered.Sub(call.sentAt) >= w.timeout/2
}

func (w *window) sawAnswer(now time.Time, call *call) {
	took := now.Sub(call.sentAt)
	overtaken := w.overtook(call)
	w.newestAnswered = later(w.newestAnswered, call.sentAt)
	if w.quickest < 0 || took < w.quickest {
		w.quickest = took
	}

	switch {
	case took <= w.timeout/2:
		w.saturatedUntil = time.Time{}
		w.widen()
	case took <= w.timeout:
		w.widen()
	case !overtaken:
		// The next answer is due about as long after this one as this was after the last.
		var gap time.Duration
		if !w.lastLateAnswer.Before(call.sentAt) {
			gap = now.Sub(w.lastLateAnswer)
		}
		w.saturate(now, gap)
		if took <= w.quickest+w.quickest/2 {
			w.widen()
		} else if call.sentAt.After(w.narrowedAt) {
			w.size, w.narrowedAt = max(w.size/2, w.narrowest()), now
		}
	}
}

// sawLoneList takes a slow sandbox list, with no call of ours ahead of it, as a
// warning that comes before the first window is sent.
func (w *window) sawLoneList(now time.Time, took time.Duration) {
	if took > w.timeout/2 {
		w.size = w.narrowest()
		w.saturate(now, took)
	}
}

func (w *window) saturate(now time.Time, gap time.Duration) {
	w.lastLateAnswer = now
	w.saturatedUntil = later(w.saturatedUntil, now.Add(max(w.timeout, 2*gap)))
}

func (w *window) widen() { w.size = min(w.size+1, w.full) }
