package suite

import (
	"time"

	"github.com/plegkit/plegkit/internal/options/defaults"
)

// Plan sizes the scenarios.
type Plan struct {
	Pods int
	// Period is every side's relist period. The churn scenarios' seconds are periods.
	Period time.Duration
	// Exits and Starts are the samples of the latency scenario, and HungExits
	// those of each stage of the hung one, and of the blocked one.
	Exits, Starts, HungExits int
	// Spacing is the mean time between two samples.
	Spacing time.Duration
	// SlowCall is added to each status call of the slow runtime, and QueuedCall
	// is how long each call occupies the saturated one.
	SlowCall, QueuedCall time.Duration
	// Patience is how long to wait for an event that a fault may hold up for minutes.
	// LockPatience is the same for a held lock.
	Patience, LockPatience time.Duration
	// FloorPeriods is for how many periods the runtime is measured with no client.
	FloorPeriods int
}

// FullPlan is the plan behind the published figures.
func FullPlan() Plan {
	return Plan{
		Pods: 250, Period: defaults.Period,
		Exits: 100, Starts: 50, HungExits: 25, Spacing: 40 * time.Millisecond,
		SlowCall: 20 * time.Millisecond,
		// A window of 32 such calls outlasts plegkit's InspectTimeout of 2 s.
		QueuedCall: 80 * time.Millisecond,
		Patience:   15 * time.Second, LockPatience: 15 * time.Second,
		FloorPeriods: 3,
	}
}

// BriefPlan goes through the same steps too quickly to measure anything.
func BriefPlan() Plan {
	return Plan{
		Pods: 40, Period: 40 * time.Millisecond,
		Exits: 8, Starts: 4, HungExits: 4, Spacing: 10 * time.Millisecond,
		SlowCall: 2 * time.Millisecond, QueuedCall: 2 * time.Millisecond,
		Patience: 500 * time.Millisecond, LockPatience: 500 * time.Millisecond,
		FloorPeriods: 3,
	}
}

// ForContainerd takes fewer samples: each costs a real container's exit and start.
func (p Plan) ForContainerd() Plan {
	p.Exits, p.Starts, p.HungExits = p.Exits/2, p.Starts/2, p.HungExits/2
	p.Spacing *= 2
	p.Patience /= 5
	// The fake does nothing unasked, but containerd has work of its own.
	p.FloorPeriods *= 5
	return p
}
