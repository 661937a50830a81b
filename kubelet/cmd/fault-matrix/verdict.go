//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// machineNoise covers nodes that share the CPUs.
	machineNoise = 10 * time.Second
	// backOffNoise is a pod worker's longest back-off after an error. Whether a side meets
	// one depends on where a timeout or a restart finds it.
	backOffNoise = 15 * time.Second
)

// grade is how one of our outcomes compares with stock's.
type grade int

const (
	asGood grade = iota
	// excused is the one exception: an update that was cut completes later.
	excused
	// unconfirmed failed in only some runs.
	unconfirmed
	late
	wrong
)

func (g grade) fails() bool { return g == late || g == wrong }

// verdict is how a scenario went.
type verdict struct {
	scenario
	// err says that the run broke down, and so shows nothing.
	err error
	// outcomes and grades are by side and then by cell.
	outcomes [][]outcome
	grades   [][]grade
	// diagnoses is by side.
	diagnoses []diagnosis
}

// noise is how much later than stock's an outcome may be.
func (s scenario) noise(c cell) time.Duration {
	noise := machineNoise + c.activity.period
	if s.lasts > requestTimeout || s.isChancy() {
		noise += backOffNoise
	}
	return noise
}

func (s scenario) grade(c cell, side side, ours, stock outcome) grade {
	switch {
	case stock.wrong != nil:
		return asGood
	case ours.wrong != nil:
		return wrong
	case ours.took <= stock.took+s.noise(c):
		return asGood
	case s.fault.rationsCPU && ours.doneAt <= s.lasts+s.noise(c):
		return asGood
	case !side.patched && s.waitsForARetry(c, ours):
		return excused
	default:
		return late
	}
}

// waitsForARetry reports whether an outcome is late only because a slow update was cut
// and sent again. A hung one that is released is done at once, and excuses nothing.
func (s scenario) waitsForARetry(c cell, ours outcome) bool {
	if !s.fault.slowsEachUpdate || s.lasts <= allowance {
		return false
	}
	if c.activity.updatesAll || c.activity.resize != "" && c.role == culprit {
		return true
	}
	// A retry blocks the lists as the update would have. A bystander that acts at once is
	// done before it, but a culprit is not, nor is what waits for a timer.
	canMeetIt := c.role == culprit || c.activity.period > 0 || c.activity.laterStep
	// A container's next update follows its retry at once, and blocks the lists until it is cut.
	retryEnds := 2*s.lasts + allowance
	return canMeetIt && ours.doneAt <= retryEnds+s.noise(c)
}

func (v *verdict) judge() {
	stock := v.outcomes[0]
	for i, side := range sides() {
		grades := make([]grade, len(stock))
		for j, c := range v.cells() {
			grades[j] = v.grade(c, side, v.outcomes[i][j], stock[j])
		}
		v.grades = append(v.grades, grades)
	}
	// A comparison with a stock kubelet that met no fault, or got nothing right, proves nothing.
	heldUp := func(o outcome) bool { return o.doneAt >= v.lasts }
	right := func(o outcome) bool { return o.wrong == nil }
	if v.round.meetsEveryFault && !slices.ContainsFunc(stock, heldUp) {
		v.err = errors.New("the fault held nothing up under stock")
	}
	if !slices.ContainsFunc(stock, right) {
		v.err = errors.New("no outcome is right under stock")
	}
}

// confirming returns a later run's verdict, in which what may be chance counts only if the
// earlier runs had it too.
func (v verdict) confirming(earlier verdict) verdict {
	if earlier.err != nil {
		return v
	}
	for i := range v.grades {
		for j, latest := range v.grades[i] {
			before := earlier.grades[i][j]
			certain := latest == wrong && !v.isChancy()
			if !certain && (latest.fails() != before.fails() || before == unconfirmed) {
				v.grades[i][j] = unconfirmed
			}
		}
	}
	return v
}

func (v verdict) count(g grade) (count int) {
	for _, got := range slices.Concat(v.grades...) {
		if got == g {
			count++
		}
	}
	return count
}

func (v verdict) hasWrong() bool { return v.count(wrong) > 0 }

func (v verdict) misdiagnosed() bool {
	return slices.ContainsFunc(v.diagnoses, func(d diagnosis) bool { return len(d.wrong) > 0 })
}

func (v verdict) passed() bool {
	return v.err == nil && v.count(late)+v.count(wrong) == 0 && !v.misdiagnosed()
}

// summary has a line for each failure.
func (v verdict) summary() string {
	if v.passed() {
		return "passed"
	}
	lines := []string{"FAILED"}
	if v.err != nil {
		lines = append(lines, v.err.Error())
	}
	for i, d := range v.diagnoses {
		for _, fault := range d.wrong {
			lines = append(lines, sides()[i].name+": "+fault)
		}
	}
	for i, grades := range v.grades {
		for j, c := range v.cells() {
			ours, stock := v.outcomes[i][j], v.outcomes[0][j]
			if grades[j] == wrong {
				lines = append(lines, fmt.Sprintf("%s: %s: %v", sides()[i].name, c.name(), ours.wrong))
			}
			if grades[j] == late {
				lines = append(lines, fmt.Sprintf("%s: %s: took %.1f s, and stock %.1f s", sides()[i].name, c.name(), ours.took.Seconds(), stock.took.Seconds()))
			}
		}
	}
	return strings.Join(lines, "\n    ")
}
