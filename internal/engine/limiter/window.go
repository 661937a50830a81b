package limiter

import (
	"iter"
	"time"

	"github.com/plegkit/plegkit/internal/engine/step"
)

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
	// narrowedAt keeps the calls of one full queue from each narrowing the window.
	narrowedAt     time.Time
	saturatedSince time.Time
	// lastActivity is when a call was last sent or answered.
	lastActivity, lastReturn time.Time
	// canariesLeft is how many more calls may test this saturation.
	canariesLeft int
	// One kind of call can be saturated while the other is quick.
	kinds [2]pace
}

// pace is how the runtime has lately answered one kind of call.
type pace struct {
	saturatedUntil time.Time
	lastLateAnswer time.Time
	// newestAnswered is when the newest call that has answered was sent.
	newestAnswered time.Time
	// silent makes stuck retries keep their places, until the next answer.
	silent bool
	// quickest is the best answer time since no call was out, or zero.
	quickest time.Duration
}

func (w *window) narrowest() int { return max(1, w.full/4) }

// smallLane is the room for retries, and for the calls that test a saturation.
func (w *window) smallLane() int { return max(1, w.full/8) }

func (w *window) paceOf(call *call) *pace { return &w.kinds[call.Kind] }

// saturatedUntil goes by either kind, as both may well share one queue.
func (w *window) saturatedUntil() time.Time {
	return step.Later(w.kinds[0].saturatedUntil, w.kinds[1].saturatedUntil)
}

func (w *window) saturated(now time.Time) bool { return now.Before(w.saturatedUntil()) }

// room returns how many more first calls and retries may go out.
func (w *window) room(now time.Time, calls iter.Seq[*call]) (first, retries int) {
	first, retries = w.size, w.smallLane()
	suspected := 0
	for call := range calls {
		stuck := now.Sub(call.sentAt) >= w.timeout
		switch {
		case call.cancelled:
		case call.Retry && w.paceOf(call).silent:
			retries--
		case stuck && (!w.saturated(now) || w.overtook(call)):
		case call.Retry:
			retries--
		case stuck && call.sentAt.Before(w.saturatedSince):
			suspected++
		default:
			first--
		}
	}
	// Hangs that end one by one look like a queue too. Only a new call can tell,
	// so the calls that raised the suspicion never fill the whole window.
	return first - min(suspected, w.size-w.smallLane()), retries
}

// overtook reports whether a clearly newer call has answered, so that this one
// is not simply waiting its turn.
func (w *window) overtook(call *call) bool {
	return w.paceOf(call).newestAnswered.Sub(call.sentAt) >= w.timeout/2
}

func (w *window) sawAnswer(now time.Time, call *call) {
	pace, took, overtaken := w.paceOf(call), now.Sub(call.sentAt), w.overtook(call)
	pace.newestAnswered, w.lastActivity = step.Later(pace.newestAnswered, call.sentAt), now
	pace.silent = false
	if call.Canary && took > w.timeout {
		w.canariesLeft = 0
	}
	if pace.quickest == 0 || took < pace.quickest {
		pace.quickest = max(took, 1)
	}

	switch {
	case took <= w.timeout:
		if took <= w.timeout/2 {
			pace.saturatedUntil = time.Time{}
		}
		if !w.saturated(now) {
			w.widen()
		}
	case !overtaken:
		// The next answer should take about as long as this one was waited for.
		w.saturate(pace, now, now.Sub(step.Later(pace.lastLateAnswer, call.sentAt)))
		if took <= pace.quickest+pace.quickest/2 {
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
		w.saturate(&w.kinds[0], now, took)
		w.saturate(&w.kinds[1], now, took)
		// The list was a probe already.
		w.canariesLeft = 0
	}
}

// sawCancel takes a call that timed out for good, with nothing newer answered,
// for a queue deeper than CallTimeout. Cancelled calls keep their place in it, so
// it drains only if few are retried.
func (w *window) sawCancel(call *call) {
	if step.Later(w.kinds[0].newestAnswered, w.kinds[1].newestAnswered).Sub(call.sentAt) < w.timeout/2 {
		w.paceOf(call).silent = true
	}
}

func (w *window) saturate(pace *pace, now time.Time, gap time.Duration) {
	if !w.saturated(now) {
		w.saturatedSince, w.canariesLeft = now, w.smallLane()
	}
	pace.lastLateAnswer = now
	pace.saturatedUntil = step.Later(pace.saturatedUntil, now.Add(max(w.timeout, 2*gap)))
}

func (w *window) widen() { w.size = min(w.size+1, w.full) }
