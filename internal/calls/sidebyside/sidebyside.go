// Package sidebyside makes many calls of which any may hang for good, and returns
// on time with what has answered.
package sidebyside

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// window is how many calls are out at first. At each tick it grows by as many
	// as have been out for the whole tick, so that those do not crowd out the rest.
	window = 16
	// MaxCalls is the most that are ever out, and so the most that are left behind.
	MaxCalls     = 128
	timeoutTicks = 20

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

// Call calls call for each item, and returns the outcomes in the items' order. It
// returns within the timeout, or when ctx ends, even if call ignores its context. A
// panic is that call's error.
func Call[Item, Result any](ctx context.Context, clk clock.Clock, timeout time.Duration, items []Item,
	call func(context.Context, Item) (Result, error),
) []Outcome[Item, Result] {
	return CallSpaced(ctx, clk, timeout, 0, items, call)
}

// CallSpaced is [Call] with a pause between the calls' starts, for calls that would keep
// every core busy. If there is a pause, the timeout counts from the end of the last one.
func CallSpaced[Item, Result any](ctx context.Context, clk clock.Clock, timeout, spacing time.Duration, items []Item,
	call func(context.Context, Item) (Result, error),
) []Outcome[Item, Result] {
	outcomes := make([]Outcome[Item, Result], len(items))
	for i, item := range items {
		outcomes[i] = Outcome[Item, Result]{Item: item, Err: ErrNotSent}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tickLength := timeout / timeoutTicks
	deadline, ticker := clk.NewTimer(timeout), clk.NewTimer(tickLength)
	defer deadline.Stop()
	defer ticker.Stop()

	type answer struct {
		index  int
		result Result
		err    error
		at     time.Time
	}
	answers := make(chan answer, min(len(items), MaxCalls))
	out := map[int]bool{}
	next, limit := 0, window
	var pause <-chan time.Time
	for expired := timeout <= 0; !expired && ctx.Err() == nil && (next < len(items) || len(out) > 0); {
		for ; next < len(items) && len(out) < limit && pause == nil; next++ {
			index := next
			out[index], outcomes[index].Start = true, clk.Now()
			go func() {
				result, err := safely.Result(func() (Result, error) { return call(ctx, items[index]) })
				answers <- answer{index, result, err, clk.Now()}
			}()
			if spacing > 0 {
				pause = clk.After(spacing)
				deadline.Reset(spacing + timeout)
			}
		}
		select {
		case <-pause:
			pause = nil
		case a := <-answers:
			outcome := &outcomes[a.index]
			outcome.Result, outcome.Err, outcome.Took = a.result, a.err, a.at.Sub(outcome.Start)
			delete(out, a.index)
		case <-ticker.C():
			ticker.Reset(tickLength)
			limit = window
			for index := range out {
				if clk.Since(outcomes[index].Start) >= tickLength {
					limit = min(limit+1, MaxCalls)
				}
			}
		case <-deadline.C():
			expired = true
		case <-ctx.Done():
		}
	}
	for index := range out {
		outcomes[index].Err, outcomes[index].Took = pleg.ErrStuck, clk.Since(outcomes[index].Start)
	}
	if ctx.Err() == nil {
		markHung(outcomes, timeout)
	}
	return outcomes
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
