package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/pleg"
)

// troubles is the parts whose status cannot be read.
type troubles struct {
	parts map[*part]struct{}
	// since is when parts last stopped being empty.
	since time.Time
	// pods counts the pods that have a container in trouble, which has been at
	// least one ever since podsSince.
	pods      int
	podsSince time.Time
	// lastContainerAnswer is when a ContainerStatus call last succeeded.
	lastContainerAnswer time.Time
}

// trouble lasts from a part's first stuck or failed call to its next answer.
type trouble struct {
	reason pleg.Reason
	since  time.Time
	// first is the call that began it, and orders troubles of the same age.
	first CallID
	err   error
	// slow is set if the last call passed InspectTimeout, however it then ended.
	slow bool
}

// hangs reports whether the part's next call is likely to be stuck too.
func (p *part) hangs() bool { return p.trouble != nil && p.trouble.slow }

// stuckError is the cause of a call that has not answered.
type stuckError struct {
	cancelledAfter time.Duration
}

func (e *stuckError) Error() string {
	if e.cancelledAfter == 0 {
		return pleg.ErrStuck.Error()
	}
	return fmt.Sprintf("%v; cancelled after %v", pleg.ErrStuck, e.cancelledAfter)
}

func (e *stuckError) Unwrap() error { return pleg.ErrStuck }

func (e *stuckError) GRPCStatus() *status.Status {
	return status.New(codes.DeadlineExceeded, e.Error())
}

func (m *Machine) setTrouble(call *call, reason pleg.Reason, err error) {
	part := call.part
	if part.trouble == nil {
		part.trouble = &trouble{since: call.sentAt, first: call.id}
		part.backoff = 0
		m.troubles.add(part)
		m.health.partsChanged = true
		m.logger.Error(err, "Status cannot be read", append(part.logKeys(), "reason", reason, "call", part.statusCall())...)
	}
	part.trouble.reason, part.trouble.err, part.trouble.slow = reason, err, call.stuck
	part.updateAwaited()
	m.markUnpublished(part.pod)
	if reason == pleg.ReasonStatusStuck {
		// Its readers have waited long enough, whatever its siblings are doing.
		part.pod.publishBy = m.now
	}
}

func (m *Machine) endTrouble(part *part) {
	if part.trouble == nil {
		return
	}
	m.logger.Info("Status is no longer a problem",
		append(part.logKeys(), "reason", part.trouble.reason, "duration", m.now.Sub(part.trouble.since), "removed", part.removed)...)
	m.troubles.remove(part)
	part.trouble = nil
	part.forgetBackoff()
	// A reader that was given the error waits for an event before it tries again.
	part.pod.wake = true
	m.health.partsChanged = true
}

func (m *Machine) retryTroubledParts() {
	for _, part := range m.troubles.oldestFirst() {
		part.forgetBackoff()
		m.enqueue(part, m.critical(part.pod))
	}
}

func (t *troubles) add(part *part) {
	if len(t.parts) == 0 {
		t.since = part.trouble.since
	}
	t.parts[part] = struct{}{}
	if part.ref.Sandbox {
		return
	}
	if part.pod.troubledContainers++; part.pod.troubledContainers == 1 {
		if t.pods++; t.pods == 1 {
			t.podsSince = part.trouble.since
		}
	}
}

func (t *troubles) remove(part *part) {
	delete(t.parts, part)
	if part.ref.Sandbox {
		return
	}
	if part.pod.troubledContainers--; part.pod.troubledContainers == 0 {
		t.pods--
	}
}

func (t *troubles) oldestFirst() []*part {
	return slices.SortedFunc(maps.Keys(t.parts), compareTroubles)
}

func compareTroubles(a, b *part) int {
	return cmp.Compare(a.trouble.first, b.trouble.first)
}

func (p *part) inspectError(now time.Time) *pleg.InspectError {
	return &pleg.InspectError{
		Pod: p.pod.ref, Container: p.ref, Call: p.statusCall(),
		Age: now.Sub(p.trouble.since), Err: p.trouble.err,
	}
}
