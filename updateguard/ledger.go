package updateguard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// allowanceGrowth is how much longer a retry may block than the attempt before it.
	allowanceGrowth = 2.5
	// slowMargin is the room that a retry gets beyond the time that its runc took.
	slowMargin = 1.5
	// longestWait is how long other containers' retries can put one container's off.
	longestWait = 4 * time.Minute

	// A container that nobody updates any more stops being a problem, and is in
	// the end forgotten.
	reportFor   = 2 * time.Minute
	rememberFor = time.Hour
)

// ledger decides when updates may be sent. It has no lock, clock or goroutine.
// There is no queue: retries that are due go together, and so share one stall.
type ledger struct {
	options Options
	// records holds the containers whose last update did not complete.
	records map[string]*record
	cuts    uint64

	// chargedUntil is the end of the last blocked time that the budget has counted.
	chargedUntil time.Time
	// paidAt is when enough free time will have passed to make up for all of it.
	paidAt time.Time
}

// record lasts from a container's first cut to the next update that the runtime
// completes or refuses.
type record struct {
	// since is when the container first blocked the lists.
	since time.Time
	// cutAt is when its last attempt was cut.
	cutAt time.Time
	// askedAt is when a caller last waited for its turn.
	askedAt time.Time

	// retryAt is the end of the container's own pause.
	retryAt time.Time
	// allowance is how long the next attempt may block the lists.
	allowance time.Duration
	// needs is the least time that the update has been seen to take.
	needs time.Duration
	// slow is set if the last runc ended by itself, so that the next is likely to.
	slow bool

	// runcEndsBy is when the runc of a cancelled attempt will have been killed. It is zero
	// once that is known to have ended.
	runcEndsBy time.Time
	// shimBusy is set while the guard waits for the shim to answer again.
	shimBusy bool
	// sending is set while a retry is out.
	sending bool
	// mayHaveApplied is set if the kernel may have limits that the runtime has not stored.
	mayHaveApplied bool
	// repair is set while one is in progress.
	repair *repair
	// repaired is set from a repair to the next cut. The record is then no problem, and stays
	// only so that the caller's next attempt gets the time that it needs.
	repaired bool
}

// permit lets one attempt be sent.
type permit struct {
	allowance time.Duration
	// record is nil for a container's first attempt.
	record *record
	// slow is the record's, as it was when the attempt began.
	slow bool
}

// admit returns a permit if an attempt may be sent now, by a caller that has time
// for an update of the given length.
func (l *ledger) admit(containerID string, hasTimeFor time.Duration, now time.Time) (permit, bool) {
	r := l.records[containerID]
	if r == nil {
		return permit{allowance: l.options.Allowance}, true
	}
	r.askedAt = now
	if r.shimBusy || r.sending || r.needs > hasTimeFor || now.Before(l.dueAt(r)) {
		return permit{}, false
	}
	r.sending = true
	if !r.slow {
		// One that has waited longest takes the others along, or each would have a stall of its own.
		l.paidAt = earlier(l.paidAt, now)
	}
	return permit{allowance: r.allowance, record: r, slow: r.slow}, true
}

// dueAt lets a slow update ignore the budget: unguarded, it would block as long.
func (l *ledger) dueAt(r *record) time.Time {
	if r.slow {
		return r.retryAt
	}
	return times.Later(r.retryAt, earlier(l.paidAt, r.cutAt.Add(longestWait)))
}

// cut records an attempt that did not complete, after it blocked the lists for a time.
func (l *ledger) cut(containerID string, p permit, blocked time.Duration, now time.Time) *record {
	r := l.records[containerID]
	if r == nil {
		r = &record{since: now.Add(-blocked), allowance: p.allowance}
		l.records[containerID] = r
	}
	if blocked > 0 {
		l.cuts++
	}
	if blocked >= p.allowance {
		r.allowance = l.capped(scale(p.allowance, allowanceGrowth))
	}
	r.cutAt = now
	r.askedAt = now
	r.needs = blocked
	r.slow = false
	r.repaired = false

	// The budget has room for one honest slow resize, so only repeats are charged.
	pause := min(blocked, l.options.Allowance)
	if p.record != nil && !p.slow {
		pause = l.options.pauseFor(blocked)
		l.charge(blocked, now)
	}
	r.retryAt = now.Add(max(pause, l.options.headStart()))
	return r
}

// charge counts blocked time that has just ended. What two updates share counts once.
func (l *ledger) charge(blocked time.Duration, now time.Time) {
	from := times.Later(now.Add(-blocked), l.chargedUntil)
	uncounted := now.Sub(from)
	l.chargedUntil = now
	l.paidAt = times.Later(l.paidAt, from).Add(uncounted + l.options.pauseFor(uncounted))
}

// runcEnd is how the runc of a cut attempt ended, as far as its shim shows.
type runcEnd int

const (
	// runcUnseen: the shim was not busy, so runc had ended or the shim does not wait for it.
	runcUnseen runcEnd = iota
	// runcFinished: it ended by itself.
	runcFinished
	// runcKilled: it lasted until the call's deadline, and would have failed unguarded too.
	runcKilled
	// runcOutlasted: it is still there after that, as it had no deadline or cannot be killed.
	runcOutlasted
)

// shimAnswered ends the wait for the runc of the last attempt, after the given time.
func (l *ledger) shimAnswered(r *record, end runcEnd, took time.Duration, now time.Time) {
	r.shimBusy = false
	r.runcEndsBy = time.Time{}
	switch end {
	case runcUnseen, runcOutlasted:
		r.mayHaveApplied = true
	case runcFinished:
		r.mayHaveApplied = true
		r.needs = took
		r.allowance = l.capped(max(r.allowance, scale(took, slowMargin)))
		// Past MaxAllowance it will be cut again, and so has to keep to the budget.
		r.slow = took < r.allowance
		if r.slow {
			r.retryAt = now
		}
	case runcKilled:
		r.needs = 0
		r.allowance = l.options.Allowance
	}
	r.retryAt = times.Later(r.retryAt, now.Add(l.options.headStart()))
}

func (l *ledger) capped(allowance time.Duration) time.Duration {
	return min(allowance, l.options.MaxAllowance)
}

// forgetIdle drops the records of containers that nobody has updated for a long time.
func (l *ledger) forgetIdle(now time.Time) {
	maps.DeleteFunc(l.records, func(_ string, r *record) bool { return r.idleFor(now) > rememberFor })
}

func (r *record) idleFor(now time.Time) time.Duration {
	if r.shimBusy || r.sending {
		return 0
	}
	return now.Sub(times.Later(r.retryAt, r.askedAt))
}

// cutProblem is the problem of a container that is held back.
type cutProblem struct {
	pleg.Problem
	// cutAt is when its last attempt was cut.
	cutAt time.Time
}

// problems returns the containers that are held back, the oldest first.
func (l *ledger) problems(now time.Time) []cutProblem {
	var problems []cutProblem
	for id, r := range l.records {
		if !r.repaired && r.idleFor(now) <= reportFor {
			problem := pleg.Problem{
				Reason: pleg.ReasonUpdateCut, Since: r.since, Container: pleg.ContainerRef{ID: id},
				Call: pleg.CallUpdateContainerResources, Err: cutError{containerID: id},
			}
			problems = append(problems, cutProblem{Problem: problem, cutAt: r.cutAt})
		}
	}
	slices.SortFunc(problems, func(a, b cutProblem) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Container.ID, b.Container.ID))
	})
	return problems
}

// earlier, unlike [times.Earlier], takes a zero time for the earliest.
func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
