package updateguard

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/options/defaults"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// Pauses of 4 to 8 s are ordinary, and a node rides them out.
	defaultAllowance = 10 * time.Second
	defaultBudget    = 0.1

	// Below the first a healthy call would count as hung. The others keep pauses
	// from overflowing.
	shortestAllowance = 100 * time.Millisecond
	longestAllowance  = time.Hour
	longestTimeout    = 365 * 24 * time.Hour
	smallestBudget    = 0.001
)

// Options tunes a guard. The zero value of every field is its default, and one
// that makes no sense is refused with a [*pleg.OptionError].
type Options struct {
	// Allowance is how long a container's first update may block the lists, from
	// 100ms to 1h. The default is 10s, or MaxAllowance if that is shorter.
	Allowance time.Duration

	// MaxAllowance is where the growth of retries' allowances ends. An update that
	// blocks the lists for longer never succeeds. The default is 1h, so that only
	// the call's own deadline limits it.
	MaxAllowance time.Duration

	// Budget is the share of the time for which retries of updates that never end
	// may block the lists, from 0.001 to 1. The default is 0.1.
	Budget float64

	// Timeout stands in for the deadline of a caller whose context has none. It never
	// ends an attempt. If the client adds a deadline of its own to each call, as the
	// kubelet's does, give the same here. The default is 2m.
	Timeout time.Duration

	// Stopping, if set, reports whether a container is about to be stopped. Its
	// update is then not sent again, so that the stop need not wait for it.
	Stopping func(containerID string) bool

	// Repaired, if set, is called when the guard has put a container's resources back after
	// a failed update. A status that was read in between is then out of date.
	Repaired func(containerID string)

	// Clock is the source of all times and timers, but for contexts' deadlines. The
	// default is the real one.
	Clock clock.Clock
}

func (o Options) withDefaults() (Options, error) {
	o.MaxAllowance = cmp.Or(o.MaxAllowance, longestAllowance)
	o.Allowance = cmp.Or(o.Allowance, min(defaultAllowance, max(o.MaxAllowance, shortestAllowance)))
	o.Budget = cmp.Or(o.Budget, defaultBudget)
	o.Timeout = cmp.Or(o.Timeout, defaults.CallTimeout)
	if o.Stopping == nil {
		o.Stopping = func(string) bool { return false }
	}
	if o.Repaired == nil {
		o.Repaired = func(string) {}
	}
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	return o, cmp.Or(
		checkRange("Allowance", o.Allowance, shortestAllowance, longestAllowance),
		checkRange("MaxAllowance", o.MaxAllowance, o.Allowance, longestAllowance),
		checkRange("Budget", o.Budget, smallestBudget, 1),
		checkRange("Timeout", o.Timeout, time.Millisecond, longestTimeout),
	)
}

func checkRange[T cmp.Ordered](option string, value, least, most T) error {
	if least <= value && value <= most {
		return nil
	}
	return &pleg.OptionError{Option: option, Problem: fmt.Sprintf("%v is not between %v and %v", value, least, most)}
}

// pauseFor is the free time that brings a blocked time within the budget.
func (o Options) pauseFor(blocked time.Duration) time.Duration {
	return (scale(blocked, 1/o.Budget) - blocked).Round(time.Millisecond)
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

// headStart lets the calls that waited for runc reach the shim before an update does.
func (o Options) headStart() time.Duration {
	const longest = 2 * time.Second
	return min(longest, o.Allowance)
}
