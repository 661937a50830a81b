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
	// Summary is nil if the target applies to no side that was measured.
	Summary *Summary `json:"summary,omitempty"`
}

// Summary puts a target in plain words, with the medians behind its worst outcome.
type Summary struct {
	Measure string `json:"measure"`
	Goal    string `json:"goal"`
	Unit    Unit   `json:"unit"`
	// Own is of the side that did worst of those to which the target applies.
	Own SideValue `json:"own"`
	// Baseline is of the better baseline, if any was measured.
	Baseline *SideValue `json:"baseline,omitempty"`
}

// SideValue is a figure, and whose it is.
type SideValue struct {
	Side string `json:"side"`
	Value
}

// Outcome is one side's figure for a target: a ratio of medians, or a median.
type Outcome struct {
	Value
	// LessThan says that the divisor is only a lower bound. With MoreThan too,
	// the figure is unknown.
	LessThan bool    `json:"lessThan,omitempty"`
	Verdict  Verdict `json:"verdict,omitempty"`
	// Alternative is the figure for the second way to meet a goal that has two.
	Alternative *Outcome `json:"alternative,omitempty"`
}

// Judge sets Targets to those whose measures were taken.
func (r *Run) Judge() {
	r.Targets = []Target{}
	for _, rule := range rules(r) {
		if target := rule.judge(r); target.Summary != nil || rule.role == "" && len(target.Sides) > 0 {
			r.Targets = append(r.Targets, target)
		}
	}
}

func (r rule) judge(run *Run) Target {
	target := Target{Title: r.title, Goal: r.goal, Unit: r.unit, Sides: map[string]Outcome{}}
	var worst Outcome
	for _, side := range run.Sides {
		outcome, measured := r.outcome(run, side.Name)
		if !measured || side.Role != "" && side.Role != r.role {
			continue
		}
		if r.appliesTo(side) {
			if run.Unjudged == "" {
				outcome.Verdict = r.verdict(outcome)
			}
			if target.Summary == nil || r.worse(outcome, worst) {
				worst, target.Summary = outcome, r.summary(run, side.Name)
			}
		}
		target.Sides[side.Name] = outcome
	}
	return target
}

func (r rule) appliesTo(side Side) bool {
	hasLimit := r.atLeast > 0 || r.atMost > 0
	return hasLimit && !side.Baseline && side.Role == r.role && (side.Evented || !r.eventedOnly)
}

func (r rule) outcome(run *Run, side string) (Outcome, bool) {
	dividend, hasDividend := r.dividend(run, side)
	divisor, hasDivisor := r.divisor(run, side)
	if !hasDividend || !hasDivisor {
		return Outcome{}, false
	}
	// Noise can put a side at or below the floor. That proves no ratio.
	if divisor.Number <= 0 {
		return Outcome{Value: Value{MoreThan: true}, LessThan: true}, true
	}
	outcome := Outcome{Value: Value{Number: dividend.Number / divisor.Number, MoreThan: dividend.MoreThan}, LessThan: divisor.MoreThan}
	if r.alternative != nil {
		if alternative, measured := r.alternative.outcome(run, side); measured {
			outcome.Alternative = &alternative
		}
	}
	return outcome, true
}

// A figure known only as "more than" cannot meet an upper limit, nor "less than" a lower one.
func (r rule) verdict(outcome Outcome) Verdict {
	switch {
	case r.atLeast > 0 && outcome.Number >= r.atLeast && !outcome.LessThan,
		r.atMost > 0 && outcome.Number <= r.atMost && !outcome.MoreThan:
		return Met
	case outcome.Alternative != nil:
		return r.alternative.verdict(*outcome.Alternative)
	default:
		return Missed
	}
}

func (r rule) worse(a, b Outcome) bool {
	switch {
	case r.verdict(a) != r.verdict(b):
		return r.verdict(a) == Missed
	case r.atLeast > 0:
		return a.Number < b.Number
	default:
		return a.Number > b.Number
	}
}

func (r rule) summary(run *Run, side string) *Summary {
	ours, _ := r.ours(run, side)
	summary := &Summary{Measure: r.measure, Goal: r.inWords, Unit: ours.unit, Own: SideValue{side, ours.Value}}
	if theirs, measured := baseline(r.theirs)(run, side); measured {
		summary.Baseline = &SideValue{theirs.side, theirs.Value}
	}
	return summary
}
