package engine

import (
	"cmp"
	"container/list"
	"time"
)

// urgentRun is how many urgent calls may pass an ordinary one, so that nobody starves.
const urgentRun = 3

// backlog is the parts that wait for a status call, in three lanes.
type backlog struct {
	urgent, ordinary list.List // of queuedPart
	// retries are parts that hang. They have a lane of their own so that they
	// cannot crowd out the rest.
	retries list.List
	passed  int
}

type queuedPart struct {
	part  *part
	lane  *list.List
	since time.Time
}

func (b *backlog) add(part *part, urgent bool, now time.Time) {
	lane := &b.ordinary
	switch {
	case part.hangs():
		lane = &b.retries
	case urgent:
		lane = &b.urgent
	}
	part.queued = lane.PushBack(queuedPart{part: part, lane: lane, since: now})
}

// remove takes the part out of whichever lane it is in.
func (*backlog) remove(part *part) {
	if part.queued != nil {
		part.queued.Value.(queuedPart).lane.Remove(part.queued)
		part.queued = nil
	}
}

// len leaves out retries, which hold nobody up.
func (b *backlog) len() int { return b.urgent.Len() + b.ordinary.Len() }

// take removes the next part. The backlog must not be empty.
func (b *backlog) take() *part {
	if b.ordinary.Len() == 0 {
		return b.takeFrom(&b.urgent)
	}
	if b.urgent.Len() > 0 && b.passed < urgentRun {
		b.passed++
		return b.takeFrom(&b.urgent)
	}
	b.passed = 0
	return b.takeFrom(&b.ordinary)
}

func (b *backlog) takeFrom(lane *list.List) *part {
	part := lane.Front().Value.(queuedPart).part
	b.remove(part)
	return part
}

// newest returns the last part of the first lane that has any. The backlog must not be empty.
func (b *backlog) newest() *part {
	return cmp.Or(b.urgent.Back(), b.ordinary.Back()).Value.(queuedPart).part
}

// oldest returns when the longest wait began, or zero.
func (b *backlog) oldest() time.Time {
	var oldest time.Time
	for _, lane := range []*list.List{&b.urgent, &b.ordinary} {
		if front := lane.Front(); front != nil {
			oldest = earlier(oldest, front.Value.(queuedPart).since)
		}
	}
	return oldest
}
