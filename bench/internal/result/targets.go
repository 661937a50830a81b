package result

// Verdict says whether a side meets a target. It is empty where the target
// does not apply to the side, or the run is not judged.
type Verdict string

// The verdicts.
const (
	Met    Verdict = "met"
	Missed Verdict = "missed"
)

// Target is one goal, and how each side did.
type Target struct {
	Title string             `json:"title"`
	Goal  string             `json:"goal"`
	Unit  Unit               `json:"unit"`
	Sides map[string]Outcome `json:"sides"`
}

// Outcome is one side's figure for a target: a ratio of medians, or a median.
type Outcome struct {
	Value
	// LessThan says that the divisor is only a lower bound.
	LessThan bool    `json:"lessThan,omitempty"`
	Verdict  Verdict `json:"verdict,omitempty"`
}

// operand finds a side's figure in a run, if it was measured.
type operand func(run *Run, side string) (Value, bool)

// own is the side's own median.
func own(key string) operand {
	return func(run *Run, side string) (Value, bool) {
		measure := run.Measure(key)
		if measure == nil || measure.Sides[side] == nil {
			return Value{}, false
		}
		return measure.Sides[side].Median, true
	}
}

// baseline is the lowest median among the baselines.
func baseline(key string) operand {
	return func(run *Run, _ string) (best Value, found bool) {
		for _, side := range run.Sides {
			if value, ok := own(key)(run, side.Name); ok && side.Baseline && (!found || value.Number < best.Number) {
				best, found = value, true
			}
		}
		return best, found
	}
}

func one(*Run, string) (Value, bool) { return Value{Number: 1}, true }

// A rule's figure is dividend / divisor. With neither limit it is only shown.
type rule struct {
	title, goal       string
	unit              Unit
	dividend, divisor operand
	atLeast, atMost   float64
	eventedOnly       bool
}

func beats(title, key string, factor float64) rule {
	return rule{title: title + ": baseline ÷ own", goal: "≥ " + Format(factor, Times), unit: Times, dividend: baseline(key), divisor: own(key), atLeast: factor}
}

func within(title string, dividend, divisor operand, factor float64) rule {
	return rule{title: title, goal: "≤ " + Format(factor, Times), unit: Times, dividend: dividend, divisor: divisor, atMost: factor}
}

func (r rule) evented() rule {
	r.eventedOnly, r.goal = true, r.goal+", evented"
	return r
}

func rules(pods int) []rule {
	const heapLimit = 20e6
	x1, x4, x10 := FormatCount(pods), FormatCount(4*pods), FormatCount(10*pods)
	growth := func(title, key string) rule {
		return within(title+": "+x10+" pods ÷ "+x1, own(key+X10), own(key+X1), 12)
	}
	return []rule{
		beats("Unchanged relist, CPU", RelistCPU, 4),
		beats("Unchanged relist, allocations", RelistAllocations, 100),
		within("Unchanged relist, allocations: "+x4+" pods ÷ "+x1, own(ScaleAllocations+X4), own(ScaleAllocations+X1), 1.5),
		beats("Idle, CPU of PLEG and runtime", IdleCPU, 15).evented(),
		beats("Exit to subscriber, median", ExitMedian, 2).evented(),
		beats("Exit to subscriber, p99", ExitP99, 2).evented(),
		{title: "Exit to subscriber, median ÷ one bare status call", goal: "none", unit: Times, dividend: own(ExitMedian), divisor: own(BareCall)},
		beats("Start to subscriber, median", StartMedian, 50).evented(),
		beats("Slow runtime, pods found at start", SlowTime, 20),
		beats("Slow runtime, pods that arrive later", SlowBurstTime, 20),
		within("Saturated runtime, calls: own ÷ baseline", own(SaturatedCalls), baseline(SaturatedCalls), 1.2),
		within("Saturated runtime, time: own ÷ baseline", own(SaturatedTime), baseline(SaturatedTime), 1.2),
		within("Another pod's exit: 1 hung ÷ none", own(HungOne), own(HungNone), 2),
		within("Another pod's exit: 25 hung ÷ none", own(HungMany), own(HungNone), 2),
		{title: "Live heap at " + x4 + " pods", goal: "≤ " + Format(heapLimit, Bytes), unit: Bytes, dividend: own(ScaleHeap + X4), divisor: one, atMost: heapLimit},
		growth("First relist, time", ScaleFirstRelist),
		growth("Unchanged relist, CPU", ScaleCPU),
		growth("Live heap", ScaleHeap),
	}
}

// Judge sets Targets to those whose measures were taken.
func (r *Run) Judge() {
	r.Targets = []Target{}
	for _, rule := range rules(r.Pods) {
		target := Target{Title: rule.title, Goal: rule.goal, Unit: rule.unit, Sides: map[string]Outcome{}}
		for _, side := range r.Sides {
			if outcome, ok := rule.outcome(r, side); ok {
				target.Sides[side.Name] = outcome
			}
		}
		if len(target.Sides) > 0 {
			r.Targets = append(r.Targets, target)
		}
	}
}

func (r rule) outcome(run *Run, side Side) (Outcome, bool) {
	dividend, hasDividend := r.dividend(run, side.Name)
	divisor, hasDivisor := r.divisor(run, side.Name)
	if !hasDividend || !hasDivisor || divisor.Number <= 0 {
		return Outcome{}, false
	}
	outcome := Outcome{Value: Value{Number: dividend.Number / divisor.Number, MoreThan: dividend.MoreThan}, LessThan: divisor.MoreThan}
	if side.Baseline || run.Unjudged != "" || r.eventedOnly && !side.Evented {
		return outcome, true
	}

	// A figure known only as "more than" cannot meet an upper limit, nor "less than" a lower one.
	switch {
	case r.atLeast > 0 && outcome.Number >= r.atLeast && !outcome.LessThan,
		r.atMost > 0 && outcome.Number <= r.atMost && !outcome.MoreThan:
		outcome.Verdict = Met
	case r.atLeast > 0 || r.atMost > 0:
		outcome.Verdict = Missed
	}
	return outcome, true
}
