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
	// narrowedAt keeps the calls of one full queue from each narrowing the window.
	narrowedAt     time.Time
	saturatedSince time.Time
	// lastActivity is when a call was last sent or answered.
	lastActivity time.Time
	// probesLeft is how many more calls may test this saturation.
	probesLeft int
	// One kind of call can be saturated while the other is quick.
	containers, sandboxes pace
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

func newWindow(config Config) window {
	return window{size: config.Window, full: config.Window, timeout: config.InspectTimeout}
}

func (w *window) narrowest() int { return max(1, w.full/4) }

// smallLane is the room for retries, and for the calls that test a saturation.
func (w *window) smallLane() int { return max(1, w.full/8) }

func (w *window) paceOf(call *call) *pace {
	if call.part.ref.Sandbox {
		return &w.sandboxes
	}
	return &w.containers
}

// saturatedUntil goes by either kind, as both may well share one queue.
func (w *window) saturatedUntil() time.Time {
	return later(w.containers.saturatedUntil, w.sandboxes.saturatedUntil)
}

func (w *window) saturated(now time.Time) bool { return now.Before(w.saturatedUntil()) }

// room returns how many more first calls and retries may go out.
func (w *window) room(now time.Time, calls []*call) (first, retries int) {
	first, retries = w.size, w.smallLane()
	suspected := 0
	for _, call := range calls {
		switch {
		case call.cancelled:
		case call.retry && w.paceOf(call).silent:
			retries--
		case call.stuck && (!w.saturated(now) || w.overtook(call)):
		case call.retry:
			retries--
		case call.stuck && call.sentAt.Before(w.saturatedSince):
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

// sawIdle forgets a saturation: with nothing out or waiting, there is no queue.
func (w *window) sawIdle() {
	w.containers, w.sandboxes = pace{}, pace{}
}

func (w *window) sawAnswer(now time.Time, call *call) {
	pace, took, overtaken := w.paceOf(call), now.Sub(call.sentAt), w.overtook(call)
	pace.newestAnswered, w.lastActivity = later(pace.newestAnswered, call.sentAt), now
	pace.silent = false
	if call.probe && took > w.timeout {
		w.probesLeft = 0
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
		w.saturate(pace, now, now.Sub(later(pace.lastLateAnswer, call.sentAt)))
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
		w.saturate(&w.containers, now, took)
		w.saturate(&w.sandboxes, now, took)
		// The list was a probe already.
		w.probesLeft = 0
	}
}

// sawCancel takes a call that timed out for good, with nothing newer answered,
// for a queue deeper than CallTimeout. Cancelled calls keep their place in it, so
// it drains only if few are retried.
func (w *window) sawCancel(call *call) {
	if later(w.containers.newestAnswered, w.sandboxes.newestAnswered).Sub(call.sentAt) < w.timeout/2 {
		w.paceOf(call).silent = true
	}
}

func (w *window) saturate(pace *pace, now time.Time, gap time.Duration) {
	if !w.saturated(now) {
		w.saturatedSince, w.probesLeft = now, w.smallLane()
	}
	pace.lastLateAnswer = now
	pace.saturatedUntil = later(pace.saturatedUntil, now.Add(max(w.timeout, 2*gap)))
}

func (w *window) widen() { w.size = min(w.size+1, w.full) }
