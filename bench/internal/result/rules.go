package result

import "math"

// rules returns the targets for a run's runtime and size. Those that only this
// runtime can judge come first.
func rules(run *Run) []rule {
	pods := func(factor int) string { return FormatCount(factor*run.Pods) + " pods" }
	growth := func(measure, key string) rule {
		return within(measure+" at "+pods(10), own(key+X10), 12, "that at "+pods(1), own(key+X1))
	}
	growthInProcess := func(measure, key string) rule {
		return within(measure+" at "+pods(100)+", in process", own(key+X100), 12, "that at "+pods(10), own(key+X10))
	}
	const relistCPU, exitMedian = "Unchanged relist, PLEG's CPU", "Exit to subscriber, median"
	bareCall := within(exitMedian, own(ExitMedian), 1.25, "a bare status call", own(BareCall))

	first := []rule{
		matches("Live heap at "+pods(4), own(ScaleHeap+X4), 0.8),
		growthInProcess("Unchanged relist's CPU", InProcessCPU),
		growthInProcess("Live heap", InProcessHeap),
		beats(relistCPU, own(RelistCPU), 4),
		beats("Idle, CPU of PLEG and runtime", own(IdleCPU), 15).evented(),
	}
	if run.Real {
		first = []rule{
			under("Another pod's exit under a held lock, slowest", own(BlockedSlowest), 0.5).only(Watcher),
			beats("Process's death to early notice", own(DeathToNotice), 10).against(own(DeathToEvent)).only(Watcher),
			beats("Process's death to subscriber, no stream", own(NoStreamDeath), 5).only(Watcher),
			beats("Idle CPU a second above the no-client floor", aboveFloor(IdleCPU), 12).evented(),
			beats("Idle CPU a second above the floor, MaxPeriod 1 min", aboveFloor(IdleCPU), 50).only(MinutePeriod),
		}
	}
	return append(first,
		beats(exitMedian, own(ExitMedian), 3).or(bareCall).evented(),
		beats("Exit to subscriber, p99", own(ExitP99), 2).evented(),
		bareCall.onlyShown(),
		beats("Start to subscriber, median", own(StartMedian), 50).evented(),
		beats("Unchanged relist, allocations", own(RelistAllocations), 100),
		within("Unchanged relist, allocations at "+pods(4), own(ScaleAllocations+X4), 1.5, "that at "+pods(1), own(ScaleAllocations+X1)),
		beats("Slow runtime, pods found at start", own(SlowTime), 20),
		beats("Slow runtime, pods that arrive later", own(SlowBurstTime), 20),
		matches("Saturated runtime, calls", own(SaturatedCalls), 1.2),
		matches("Saturated runtime, time", own(SaturatedTime), 1.2),
		within("Another pod's exit, 1 hung", own(HungOne), 2, "that with none hung", own(HungNone)),
		within("Another pod's exit, 25 hung", own(HungMany), 2, "that with none hung", own(HungNone)),
		growth("First relist", ScaleFirstRelist),
		growth("Unchanged relist's CPU", ScaleCPU),
		growth("Live heap", ScaleHeap),
	)
}

// A rule's figure is dividend / divisor. With neither limit it is only shown.
type rule struct {
	// title and goal describe that figure. measure and inWords say the same of ours.
	title, goal       string
	measure, inWords  string
	unit              Unit
	dividend, divisor operand
	atLeast, atMost   float64
	// alternative, if met, meets the rule too.
	alternative *rule
	// ours and theirs are what the summary shows of a side, and of a baseline.
	ours, theirs operand
	// The rule judges the sides of this role, and with eventedOnly not all of them.
	role        Role
	eventedOnly bool
}

// beats wants a figure so many times lower than the baseline's.
func beats(measure string, figure operand, factor float64) rule {
	times := Format(factor, Times)
	return rule{
		title: measure + ": baseline ÷ own", goal: "≥ " + times, measure: measure, inWords: times + " less", unit: Times,
		dividend: baseline(figure), divisor: figure, atLeast: factor, ours: figure, theirs: figure,
	}
}

// within wants a figure of at most so many times another.
func within(measure string, figure operand, factor float64, otherName string, other operand) rule {
	times := Format(factor, Times)
	return rule{
		title: measure + " ÷ " + otherName, goal: "≤ " + times, measure: measure, inWords: "at most " + times + " " + otherName, unit: Times,
		dividend: figure, divisor: other, atMost: factor, ours: figure, theirs: figure,
	}
}

func matches(measure string, figure operand, factor float64) rule {
	return within(measure, figure, factor, "the baseline", baseline(figure))
}

func under(measure string, figure operand, seconds float64) rule {
	limit := Format(seconds, Seconds)
	return rule{
		title: measure, goal: "< " + limit, measure: measure, inWords: "under " + limit, unit: Seconds,
		dividend: figure, divisor: one, atMost: math.Nextafter(seconds, 0), ours: figure, theirs: figure,
	}
}

func (r rule) evented() rule {
	r.eventedOnly, r.goal = true, r.goal+", evented"
	return r
}

func (r rule) only(role Role) rule {
	r.role = role
	return r
}

// against compares with another figure of the baseline's than the side's own.
func (r rule) against(figure operand) rule {
	r.dividend, r.theirs = baseline(figure), figure
	return r
}

func (r rule) or(alternative rule) rule {
	r.alternative = &alternative
	r.goal += " or " + alternative.inWords
	r.inWords += ", or " + alternative.inWords
	return r
}

func (r rule) onlyShown() rule {
	r.goal, r.atLeast, r.atMost = "none", 0, 0
	return r
}
