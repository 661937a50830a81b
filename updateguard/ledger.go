package updateguard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

const (
	// A container keeps its place in the queue of retries for this long after its
	// caller last asked. A kubelet asks at least every 90 s.
	keepPlaceFor = 90 * time.Second
	// A container that nobody updates any more stops being a problem, and is in
	// the end forgotten.
	reportFor   = 2 * time.Minute
	rememberFor = time.Hour
)

// ledger decides which updates may be sent. It has no lock, clock or goroutine.
type ledger struct {
	options Options
	// records holds the containers whose last update was cut.
	records map[string]*record
	cuts    uint64

	// chargedUntil is the end of the last blocked time, and paidAt when the budget
	// will have made up for all of it.
	chargedUntil, paidAt time.Time
	retryOut             bool
	// reopened lets retries skip the queue, from one's success to the next cut.
	reopened bool

	// restUntil is when first updates may go on, after a run of them was cut.
	lastFirstCut, restUntil time.Time
}

type record struct {
	// since is when the container first blocked the lists.
	since time.Time
	err   cutError
	// allowance is that of the next retry, and retryAt the end of its pause.
	allowance time.Duration
	retryAt   time.Time
	askedAt   time.Time
}

func (r *record) idleFor(now time.Time) time.Duration { return now.Sub(later(r.retryAt, r.askedAt)) }

// permit lets one update be sent.
type permit struct {
	containerID string
	allowance   time.Duration
	retry       bool
}

// admit returns a permit, or how long to wait before asking again, or a refusal.
func (l *ledger) admit(containerID string, now time.Time) (permit, time.Duration, error) {
	maps.DeleteFunc(l.records, func(_ string, r *record) bool { return r.idleFor(now) > rememberFor })
	r := l.records[containerID]
	if r == nil {
		return permit{containerID: containerID, allowance: l.options.Allowance}, max(l.restUntil.Sub(now), 0), nil
	}
	r.askedAt = now
	if l.retryOut || now.Before(r.retryAt) || now.Before(l.paidAt) || l.queuedBehindAnother(r, now) {
		refusal := r.err
		refusal.notSent = true
		return permit{}, 0, refusal
	}
	l.retryOut = true
	return permit{containerID: containerID, allowance: r.allowance, retry: true}, 0, nil
}

// queuedBehindAnother makes retries take turns, whichever caller asks most often.
func (l *ledger) queuedBehindAnother(r *record, now time.Time) bool {
	if l.reopened {
		return false
	}
	for _, other := range l.records {
		if other.retryAt.Before(r.retryAt) && now.Sub(other.askedAt) < keepPlaceFor {
			return true
		}
	}
	return false
}

// finish returns a permit, and charges the time for which its update has just
// blocked the lists. Time that two updates share is charged once.
func (l *ledger) finish(p permit, blocked time.Duration, now time.Time) {
	if p.retry {
		l.retryOut = false
	}
	if blocked == 0 {
		return
	}
	from := later(now.Add(-blocked), l.chargedUntil)
	blocked, l.chargedUntil = now.Sub(from), now
	l.paidAt = later(l.paidAt, from).Add(blocked + l.options.pauseFor(blocked))
	// A flood of first updates must not put every retry off for hours.
	if limit := now.Add(l.options.pauseFor(l.options.MaxAllowance)); l.paidAt.After(limit) {
		l.paidAt = limit
	}
}

// cut begins the container's pause.
func (l *ledger) cut(p permit, err cutError, now time.Time) record {
	l.cuts++
	l.reopened = false
	r := l.records[p.containerID]
	if r == nil {
		r = &record{since: now.Add(-err.blocked)}
		l.records[p.containerID] = r
		l.restAfterARun(now)
	}
	r.err, r.askedAt = err, now
	r.allowance = min(2*p.allowance, l.options.MaxAllowance)
	// The pause comes before the time that it pays for, so the budget holds throughout.
	r.retryAt = now.Add(l.options.pauseFor(r.allowance))
	return *r
}

// restAfterARun leaves the node free time between first updates, which cannot be
// refused because most are harmless. The CPU manager updates containers one after
// another, and wedged ones would otherwise block the lists without a break.
func (l *ledger) restAfterARun(now time.Time) {
	if now.Sub(l.lastFirstCut) < l.options.pauseFor(l.options.Allowance) {
		l.restUntil = now.Add(l.options.Allowance)
	}
	l.lastFirstCut = now
}

// clear forgets a container that no longer blocks the lists, and reports whether
// it was known.
func (l *ledger) clear(containerID string) bool {
	if l.records[containerID] == nil {
		return false
	}
	delete(l.records, containerID)
	l.reopened = true
	return true
}

// problems returns the containers that are held back, the oldest first.
func (l *ledger) problems(now time.Time) []pleg.Problem {
	var problems []pleg.Problem
	for id, r := range l.records {
		if r.idleFor(now) <= reportFor {
			problems = append(problems, pleg.Problem{
				Reason: pleg.ReasonUpdateCut, Since: r.since, Container: pleg.ContainerRef{ID: id},
				Call: pleg.CallUpdateContainerResources, Err: r.err,
			})
		}
	}
	slices.SortFunc(problems, func(a, b pleg.Problem) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Container.ID, b.Container.ID))
	})
	return problems
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
