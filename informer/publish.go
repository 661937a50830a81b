package informer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// How long news is held back, in the hope of a fuller report.
const (
	// statusWait is for a status to follow a list. It is long, as a backlog of status
	// calls would otherwise turn clean exits into unknown ones.
	statusWait = 20 * time.Second
	// reasonWait is for the runtime to confirm a code from the kernel, and add its reason.
	reasonWait = 2 * time.Second
	// streamWait is for the stream to bring the code of a container that has been removed.
	streamWait = 5 * time.Second

	// expiryPeriod is how often waiting records are looked at.
	expiryPeriod = 250 * time.Millisecond
)

// hold is one piece of news that waits. More word of the same cannot put it off.
type hold struct {
	state   pleg.State
	removed bool
	until   time.Time
}

// publish passes on what is known of the container, or has it wait.
func (t *tracker) publish(r *record) {
	wanted := r.shown != nil || t.filter.matches(r)
	if wanted && t.requestProcess != nil {
		t.followProcess(r)
	}
	wait := t.waitFor(r)
	if wait == 0 || !wanted && r.presence != removed {
		t.release(r)
		return
	}
	if r.awaitsProcess {
		r.heldStart = r.container()
	}
	old := t.waiting[r]
	next := hold{state: r.state(), removed: r.presence == removed, until: t.clock.Now().Add(wait)}
	if next.state != old.state || next.removed != old.removed || next.until.Before(old.until) {
		t.waiting[r] = next
		t.deadlineSet.fire()
	}
}

func (t *tracker) waitFor(r *record) time.Duration {
	exitShown := r.shown != nil && r.shown.State == pleg.StateExited
	switch {
	case r.presence == removed:
		if r.exit.Known || t.stream == pleg.StreamOff || t.stream == pleg.StreamUnsupported {
			return 0
		}
		return streamWait
	case exitShown:
		return 0
	case !t.opened:
		// Only the first list tells whether the exit is an initial one.
		return statusWait
	case r.exit.fromRuntime():
		return 0
	case r.exit.Known:
		return reasonWait
	case r.exit.seen(), r.awaitsProcess, r.status == nil && r.shown == nil && !r.podFailing:
		return statusWait
	default:
		return 0
	}
}

// release ends the record's wait.
func (t *tracker) release(r *record) {
	if r.presence == removed {
		t.remove(r)
		return
	}
	if r.presence == listed || r.exit.seen() {
		t.show(r)
	}
	t.endWait(r)
}

// remove tells of the container's exit, if nothing has yet, and then of its deletion.
func (t *tracker) remove(r *record) {
	r.presence = removed
	r.exit = better(r.exit, unknownExit(pleg.ExitSeenByList))
	t.show(r)
	if r.shown != nil {
		t.store.delete(r.shown)
		t.queue.delete(&r.backlog, r.shown)
	}
	delete(t.records, r.id)
	t.tombstones.add(r.id)
	t.endWait(r)
}

// show gives the container to lookups, and then to the handler.
func (t *tracker) show(r *record) {
	if r.shown == nil && !t.filter.matches(r) {
		return
	}
	container := r.container()
	if r.heldStart != nil && container.State != pleg.StateRunning {
		t.queue.change(&r.backlog, r.heldStart, r.initialState == pleg.StateRunning)
	}
	t.store.set(r.shown, container)
	t.queue.change(&r.backlog, container, r.initialState == container.State)
	r.shown = container
	r.heldStart = nil
	r.awaitsProcess = false
}

func (t *tracker) endWait(r *record) {
	delete(t.waiting, r)
	if _, found := t.opening[r]; found {
		delete(t.opening, r)
		if len(t.opening) == 0 {
			t.queue.markSynced()
		}
	}
}

// expire releases the records that have waited long enough.
func (t *tracker) expire() {
	now := t.clock.Now()
	due := map[string]*record{}
	for r, held := range t.waiting {
		if !held.until.After(now) {
			due[r.id] = r
		}
	}
	for _, r := range oldestFirst(due) {
		t.release(r)
	}
}

// runExpiry calls expire for as long as anything waits, since lists may be blocked.
func (t *tracker) runExpiry(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.deadlineSet:
		}
		if !times.Sleep(ctx, t.clock, expiryPeriod) {
			return
		}
		t.update(func() {
			t.expire()
			if len(t.waiting) > 0 {
				t.deadlineSet.fire()
			}
		})
	}
}

// close tells of the exits that the agent's next run could not find. One that is listed
// and has no code yet is left to that run, which may read the code.
func (t *tracker) close() {
	t.update(func() {
		t.opening = nil // Stopping is not syncing.
		for _, r := range oldestFirst(t.records) {
			if _, waits := t.waiting[r]; waits && (r.presence == removed || r.exit.Known) {
				t.release(r)
			}
		}
		t.closed = true
	})
	t.queue.close()
}

func oldestFirst(records map[string]*record) []*record {
	return slices.SortedFunc(maps.Values(records), func(a, b *record) int {
		return cmp.Or(cmp.Compare(a.listed.GetCreatedAt(), b.listed.GetCreatedAt()), a.heardAt.Compare(b.heardAt), cmp.Compare(a.id, b.id))
	})
}
