// Package sidebyside makes many calls of which any may hang for good, and returns
// on time with what has answered.
package sidebyside

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/limiter"
	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// MaxCalls is the most that are ever out, and so the most that are left behind.
	MaxCalls = 128
	window   = 16
	// A call is stuck, and may give up its place, after this share of the timeout.
	stuckShare = 20

	// outlierFactor is how many times the usual time a call must take to have hung.
	outlierFactor = 4
	// enoughForMedian is how many answers it takes to know the usual time.
	enoughForMedian = 3
)

// ErrNotSent is the error of a call that there was no time or room to send.
var ErrNotSent = errors.New("there was no time to ask")

// Outcome is how one item's call went.
type Outcome[Item, Result any] struct {
	Item   Item
	Result Result
	// Err is [pleg.ErrStuck] for a call that was still out at the end.
	Err   error
	Start time.Time
	Took  time.Duration
	// Hung is set if the call had not succeeded after half the timeout, and took
	// far longer than those that did.
	Hung bool
}

// NewLimiter returns a limiter for calls that are made once, within seconds. There is no time
// to wait for a queue's first answer, so a stuck call keeps its place only while others answer slowly.
func NewLimiter[T any](window int, stuckAfter time.Duration) *limiter.Limiter[T] {
	return limiter.New[T](limiter.Limits{Window: window, MaxCalls: MaxCalls, StuckAfter: stuckAfter, Patience: stuckAfter})
}

// Call calls call for each item, and returns the outcomes in the items' order. It
// returns within the timeout, or when ctx ends, even if call ignores its context. A
// panic is that call's error.
func Call[Item, Result any](ctx context.Context, clk clock.Clock, timeout time.Duration, items []Item,
	call func(context.Context, Item) (Result, error),
) []Outcome[Item, Result] {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &round[Item, Result]{
		clock:    clk,
		call:     call,
		limiter:  NewLimiter[int](window, timeout/stuckShare),
		outcomes: make([]Outcome[Item, Result], len(items)),
		answers:  make(chan answer[Result], min(len(items), MaxCalls)),
	}
	now := clk.Now()
	for i, item := range items {
		r.outcomes[i] = Outcome[Item, Result]{Item: item, Err: ErrNotSent}
		r.tickets = append(r.tickets, r.limiter.Add(&limiter.Pod[int]{}, i, limiter.Routine, now))
	}
	if timeout > 0 {
		r.run(ctx, timeout)
	}
	r.giveUp()
	if ctx.Err() == nil {
		markHung(r.outcomes, timeout)
	}
	return r.outcomes
}

// round is the state of one Call. Only that call's goroutine touches it.
type round[Item, Result any] struct {
	clock   clock.Clock
	call    func(context.Context, Item) (Result, error)
	limiter *limiter.Limiter[int]
	// These are in the items' order, and each ticket holds its index.
	tickets  []*limiter.Ticket[int]
	outcomes []Outcome[Item, Result]
	// answers has room for every call that is out, so that none waits for a reader.
	answers chan answer[Result]
}

type answer[Result any] struct {
	index  int
	result Result
	err    error
	at     time.Time
}

func (r *round[Item, Result]) run(ctx context.Context, timeout time.Duration) {
	deadline := r.clock.NewTimer(timeout)
	defer deadline.Stop()
	change := r.clock.NewTimer(timeout)
	defer change.Stop()
	for unanswered := len(r.tickets); unanswered > 0 && ctx.Err() == nil; {
		now := r.clock.Now()
		r.send(ctx, now)
		if next := r.limiter.NextChange(now); !next.IsZero() {
			change.Reset(next.Sub(now))
		}
		select {
		case answer := <-r.answers:
			r.take(answer)
			unanswered--
		case <-change.C():
		case <-deadline.C():
			return
		case <-ctx.Done():
		}
	}
}

func (r *round[Item, Result]) send(ctx context.Context, now time.Time) {
	r.limiter.Expire(now)
	for ticket := r.limiter.Send(now); ticket != nil; ticket = r.limiter.Send(now) {
		index := ticket.Value
		item := r.outcomes[index].Item
		r.outcomes[index].Start = now
		go func() {
			result, err := safely.Result(func() (Result, error) { return r.call(ctx, item) })
			r.answers <- answer[Result]{index: index, result: result, err: err, at: r.clock.Now()}
		}()
	}
}

func (r *round[Item, Result]) take(answer answer[Result]) {
	r.limiter.Done(r.tickets[answer.index], answer.at, answer.err == nil)
	outcome := &r.outcomes[answer.index]
	outcome.Result = answer.result
	outcome.Err = answer.err
	outcome.Took = answer.at.Sub(outcome.Start)
}

// giveUp ends the calls that are still out.
func (r *round[Item, Result]) giveUp() {
	for i, ticket := range r.tickets {
		if ticket.State == limiter.Pending || ticket.State == limiter.Stuck {
			r.outcomes[i].Err = pleg.ErrStuck
			r.outcomes[i].Took = r.clock.Since(ticket.SentAt)
		}
	}
}

func markHung[Item, Result any](outcomes []Outcome[Item, Result], timeout time.Duration) {
	var succeeded []time.Duration
	for _, outcome := range outcomes {
		if outcome.Err == nil {
			succeeded = append(succeeded, outcome.Took)
		}
	}
	threshold := max(timeout/2, time.Nanosecond)
	if len(succeeded) >= enoughForMedian {
		slices.Sort(succeeded)
		threshold = max(threshold, outlierFactor*succeeded[len(succeeded)/2])
	}
	for i := range outcomes {
		outcomes[i].Hung = outcomes[i].Err != nil && outcomes[i].Took >= threshold
	}
}
