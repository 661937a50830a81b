// Package result holds what a run measured, and judges it against the targets.
package result

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Run is everything that one run found. It is also the JSON that is written.
type Run struct {
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Machine Machine   `json:"machine"`
	Runtime string    `json:"runtime"`
	// Real says that the runtime is containerd, and not the fake.
	Real   bool   `json:"real"`
	Pods   int    `json:"pods"`
	Rounds int    `json:"rounds"`
	Seed   uint64 `json:"seed"`
	// Unjudged says why the figures are not to be trusted, if they are not.
	Unjudged string     `json:"unjudged,omitempty"`
	Sides    []Side     `json:"sides"`
	Measures []*Measure `json:"measures"`
	Targets  []Target   `json:"targets"`
	Failures []string   `json:"failures,omitempty"`
}

// Side is one PLEG in the run.
type Side struct {
	Name     string `json:"name"`
	Baseline bool   `json:"baseline"`
	Evented  bool   `json:"evented"`
	Role     Role   `json:"role,omitempty"`
	// Generator says that the side can run on a runtime in its own process.
	Generator bool `json:"-"`
}

// Role sets apart a side that runs in only some scenarios. An ordinary PLEG has none.
type Role string

// The roles.
const (
	NoClient     Role = "no-client"
	ListsOnly    Role = "lists-only"
	MinutePeriod Role = "minute-period"
	Watcher      Role = "process-watcher"
)

// IsFloor says that the side is no PLEG, and reports no events.
func (r Role) IsFloor() bool { return r == NoClient || r == ListsOnly }

// Unit is what a measure counts.
type Unit string

// The units.
const (
	Seconds Unit = "seconds"
	Bytes   Unit = "bytes"
	Count   Unit = "count"
	Times   Unit = "times"
)

// Metric names something that is measured. Less is always better.
type Metric struct {
	Key   string `json:"key"`
	Title string `json:"title"`
	Unit  Unit   `json:"unit"`
}

// Measure is one metric on every side.
type Measure struct {
	Scenario string `json:"scenario"`
	Metric
	Sides map[string]*Series `json:"sides"`
}

// Series is one side's values of a metric, one for each round.
type Series struct {
	Median Value   `json:"median"`
	Min    Value   `json:"min"`
	Max    Value   `json:"max"`
	Rounds []Value `json:"rounds"`
}

// Value is a figure, or a bound on one.
type Value struct {
	Number float64 `json:"value"`
	// MoreThan says that the suite stopped waiting, so the true figure is higher.
	MoreThan bool `json:"moreThan,omitempty"`
}

// Add records one round's value.
func (r *Run) Add(scenario string, metric Metric, side string, value Value) {
	measure := r.Measure(metric.Key)
	if measure == nil {
		measure = &Measure{Scenario: scenario, Metric: metric, Sides: map[string]*Series{}}
		r.Measures = append(r.Measures, measure)
	}
	rounds := []Value{value}
	if earlier := measure.Sides[side]; earlier != nil {
		rounds = slices.Concat(earlier.Rounds, rounds)
	}
	measure.Sides[side] = &Series{Median: Quantile(rounds, 0.5), Min: Quantile(rounds, 0), Max: Quantile(rounds, 1), Rounds: rounds}
}

// Measure returns the measure with the key, or nil.
func (r *Run) Measure(key string) *Measure {
	for _, measure := range r.Measures {
		if measure.Key == key {
			return measure
		}
	}
	return nil
}

// Quantile interpolates between the two nearest of at least one value. The
// answer is a lower bound if either of them, or any value below them, is.
func Quantile(values []Value, q float64) Value {
	sorted := slices.SortedFunc(slices.Values(values), func(a, b Value) int { return cmp.Compare(a.Number, b.Number) })
	position := q * float64(len(sorted)-1)
	below, above := int(math.Floor(position)), int(math.Ceil(position))
	return Value{
		Number:   sorted[below].Number + (position-float64(below))*(sorted[above].Number-sorted[below].Number),
		MoreThan: slices.ContainsFunc(sorted[:above+1], func(v Value) bool { return v.MoreThan }),
	}
}
