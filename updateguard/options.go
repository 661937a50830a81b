package updateguard

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/pleg"
)

const (
	defaultAllowance    = 3 * time.Second
	defaultMaxAllowance = 24 * time.Second
	defaultBudget       = 0.1

	// Below the first a healthy list would count as hung. The others keep pauses
	// from overflowing.
	shortestAllowance = 100 * time.Millisecond
	longestAllowance  = time.Hour
	smallestBudget    = 0.001
)

// Options tunes a guard. The zero value of every field is its default, and one
// that makes no sense is refused with a [*pleg.OptionError].
type Options struct {
	// Allowance is how long a container's first update may block the lists, from
	// 100ms to 1h. The default is 3s.
	Allowance time.Duration

	// MaxAllowance is where the doubling of retries' allowances ends. An update
	// that blocks the lists for longer never succeeds. The default is 24s, or
	// Allowance if that is longer.
	MaxAllowance time.Duration

	// Budget is the share of the time for which retries may block the lists, from
	// 0.001 to 1. The default is 0.1: a retry waits nine times its allowance.
	Budget float64

	// Clock is the source of all times and timers, but for the deadline that a
	// retry carries to the runtime. The default is the real one.
	Clock clock.Clock
}

func (o Options) withDefaults() (Options, error) {
	o.Allowance = cmp.Or(o.Allowance, defaultAllowance)
	o.MaxAllowance = cmp.Or(o.MaxAllowance, max(defaultMaxAllowance, o.Allowance))
	o.Budget = cmp.Or(o.Budget, defaultBudget)
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	return o, cmp.Or(
		checkRange("Allowance", o.Allowance, shortestAllowance, longestAllowance),
		checkRange("MaxAllowance", o.MaxAllowance, o.Allowance, longestAllowance),
		checkRange("Budget", o.Budget, smallestBudget, 1),
	)
}

func checkRange[T cmp.Ordered](option string, value, least, most T) error {
	if least <= value && value <= most {
		return nil
	}
	return &pleg.OptionError{Option: option, Problem: fmt.Sprintf("%v is not between %v and %v", value, least, most)}
}

// listAfter is how long an update is out before each list is sent.
func (o Options) listAfter() time.Duration { return min(500*time.Millisecond, o.Allowance/6) }

// hungAfter is how long a list must take to count as blocked. It has to catch
// containerd 2.4, which holds the lock for 2 s and then fails the update.
func (o Options) hungAfter() time.Duration { return 2 * o.listAfter() }

// pauseFor is the free time that brings a blocked time within the budget.
func (o Options) pauseFor(blocked time.Duration) time.Duration {
	return (time.Duration(float64(blocked)/o.Budget) - blocked).Round(time.Millisecond)
}
