package engine

import (
	"container/heap"
	"time"
)

// timers runs functions at set times. None is ever removed, so each function
// checks that it is still wanted.
type timers struct {
	pending timerHeap
}

type timer struct {
	at  time.Time
	run func()
}

func (t *timers) at(at time.Time, run func()) {
	heap.Push(&t.pending, timer{at: at, run: run})
}

func (t *timers) fire(now time.Time) {
	for len(t.pending) > 0 && !t.pending[0].at.After(now) {
		heap.Pop(&t.pending).(timer).run()
	}
}

func (t *timers) next() (time.Time, bool) {
	if len(t.pending) == 0 {
		return time.Time{}, false
	}
	return t.pending[0].at, true
}

type timerHeap []timer

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].at.Before((*h)[j].at) }
func (h *timerHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *timerHeap) Push(x any)         { *h = append(*h, x.(timer)) }

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	popped := (*h)[last]
	(*h)[last] = timer{}
	*h = (*h)[:last]
	return popped
}
