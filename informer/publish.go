package informer

import (
	"cmp"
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
	// processWait is for a container's PID, which comes with its status unless that is slow.
	processWait = 2 * time.Second
	// streamWait is for the stream to bring the code of a container that has been removed.
	streamWait = 5 * time.Second
	// sandboxWait is for the next list to show the sandbox of a container that has exited. That
	// one may really have none, so it does not wait as long as one that runs.
	sandboxWait = 2 * time.Second
)

// hold is one piece of news that waits. More word of the same cannot put it off.
type hold struct {
	state   pleg.State
	removed bool
	until   time.Time
}

// publish passes on what is known of the container, or has it wait.
func (t *tracker) publish(r *record) {
	wanted := r.shown != nil || t.selects(r)
	if wanted && t.wantsProcesses {
		t.followProcess(r)
	}
	wait := t.waitFor(r)
	if wait == 0 || !wanted && r.presence != removed {
		t.release(r)
		return
	}
	if r.state() == pleg.StateRunning && r.status != nil && r.backlog.last == nil {
		r.heldStart = r.container(t.clock.Now())
	}
	old := t.waiting[r]
	next := hold{state: r.state(), removed: r.presence == removed, until: t.clock.Now().Add(wait)}
	if next.state != old.state || next.removed != old.removed || next.until.Before(old.until) {
		t.waiting[r] = next
		t.nextExpiry = times.Earlier(t.nextExpiry, next.until)
	}
}

func (t *tracker) selects(r *record) bool {
	return t.filter.Matches(r.pod.Namespace, r.pod.Name, r.podLabels())
}

func (t *tracker) waitFor(r *record) time.Duration {
	exitShown := r.shown != nil && r.shown.State == pleg.StateExited
	awaitsSandbox := r.listed.GetPodSandboxId() != "" && !r.sandboxRead && r.backlog.last == nil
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
	case r.exit.fromRuntime() && awaitsSandbox:
		return sandboxWait
	case r.exit.fromRuntime():
		return 0
	case r.exit.Known:
		return reasonWait
	case r.exit.seen(), r.status == nil && r.shown == nil && !r.podFailing:
		return statusWait
	case awaitsSandbox && r.state() == pleg.StateRunning && !r.podFailing:
		return statusWait
	case r.awaitsProcess:
		return processWait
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

// remove tells of the container's exit, if nothing has yet, and then of its deletion. The
// handler hears nothing of one that never ran.
func (t *tracker) remove(r *record) {
	r.presence = removed
	r.podIsReady = false
	if !r.neverRan() {
		r.exit = better(r.exit, unknownExit(pleg.ExitSeenByList))
	}
	t.show(r)
	if r.shown != nil {
		last := *r.shown
		last.Removed = true
		last.SeenAt = t.clock.Now()
		t.store.remove(r.shown, &last)
		t.nextExpiry = times.Earlier(t.nextExpiry, last.SeenAt.Add(removedFor))
		t.queue.delete(&r.backlog, &last)
	}
	delete(t.records, r.id)
	t.tombstones.add(r.id)
	t.endWait(r)
}

// show gives the container to lookups, and then to the handler.
func (t *tracker) show(r *record) {
	if r.shown == nil && !t.selects(r) {
		return
	}
	container := r.container(t.clock.Now())
	if r.shown != nil && isSame(*r.shown, *container) {
		container = r.shown
	} else {
		t.store.set(r.shown, container)
	}
	if r.heldStart != nil && container.State != pleg.StateRunning {
		t.queue.change(&r.backlog, r.heldStart, r.isInitial(r.heldStart))
	}
	t.queue.change(&r.backlog, container, r.isInitial(container))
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

// expire releases the records that have waited long enough, and forgets old removals. It returns
// how soon the next is due, or zero.
func (t *tracker) expire() time.Duration {
	now := t.clock.Now()
	if !t.nextExpiry.IsZero() && !t.nextExpiry.After(now) {
		t.releaseDue(now)
	}
	if t.nextExpiry.IsZero() {
		return 0
	}
	return t.nextExpiry.Sub(now)
}

func (t *tracker) releaseDue(now time.Time) {
	t.nextExpiry = t.store.expire(now)
	due := map[string]*record{}
	for r, held := range t.waiting {
		if held.until.After(now) {
			t.nextExpiry = times.Earlier(t.nextExpiry, held.until)
		} else {
			due[r.id] = r
		}
	}
	for _, r := range oldestFirst(due) {
		t.release(r)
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
