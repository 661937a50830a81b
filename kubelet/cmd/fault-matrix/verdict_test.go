//go:build linux

package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	relistSide  = 1
	patchedSide = 3
)

func named(t *testing.T, name string) scenario {
	all := scenarios()
	at := slices.IndexFunc(all, func(s scenario) bool { return s.name() == name })
	require.GreaterOrEqual(t, at, 0, name)
	return all[at]
}

// judged returns the verdict on a run in which every outcome is right and takes 30 s, but
// for one cell's on one side and under stock.
func judged(t *testing.T, s scenario, cellName string, side int, ours, stock outcome) (v verdict, got grade) {
	at := slices.IndexFunc(s.cells(), func(c cell) bool { return c.name() == cellName })
	require.GreaterOrEqual(t, at, 0, cellName)
	v.scenario = s
	for range sides() {
		v.outcomes = append(v.outcomes, slices.Repeat([]outcome{{took: 30 * time.Second, doneAt: lasting}}, len(s.cells())))
	}
	for i := range sides() {
		v.outcomes[i][at] = stock
	}
	v.outcomes[side][at] = ours
	v.judge()
	return v, v.grades[side][at]
}

func TestGrades(t *testing.T) {
	took := func(seconds int) outcome {
		d := time.Duration(seconds) * time.Second
		return outcome{took: d, doneAt: d}
	}
	failed := outcome{wrong: errors.New("never gone")}
	for name, test := range map[string]struct {
		scenario, cell string
		side           int
		ours, stock    outcome
		want           grade
	}{
		"wrong where stock is right":    {"hung kill/20s/pods", "crash, bystander", relistSide, failed, took(1), wrong},
		"wrong as stock is":             {"hung kill/20s/pods", "crash, bystander", relistSide, failed, failed, asGood},
		"within the noise":              {"hung kill/20s/pods", "crash, bystander", relistSide, took(5), took(1), asGood},
		"later":                         {"hung kill/20s/pods", "crash, bystander", relistSide, took(12), took(1), late},
		"a back-off after a timeout":    {"hung kill/130s/pods", "crash, bystander", relistSide, took(16), took(1), asGood},
		"the exception":                 {"slow update/20s/pods", "resize up, culprit", relistSide, took(42), took(20), excused},
		"it excuses no wrong outcome":   {"slow update/20s/pods", "resize up, culprit", relistSide, failed, took(20), wrong},
		"nor a short update":            {"slow update/5s/pods", "resize up, culprit", relistSide, took(42), took(5), late},
		"nor a bystander":               {"slow update/20s/pods", "resize up, bystander", relistSide, took(42), took(20), late},
		"a culprit meets the retry":     {"slow update/20s/pods", "crash, culprit", relistSide, took(44), took(20), excused},
		"starved, done with the fault":  {"starved containerd/130s/pods", "crash, bystander", relistSide, took(140), took(10), asGood},
		"but not long after it":         {"starved containerd/130s/pods", "crash, bystander", relistSide, took(160), took(10), late},
		"but must not outlast it":       {"slow update/20s/pods", "crash, culprit", relistSide, took(61), took(20), late},
		"a hung update excuses nothing": {"hung update/20s/pods", "resize up, culprit", relistSide, took(42), took(20), late},
		"nor the patched containerd":    {"slow update/20s/pods", "resize up, culprit", patchedSide, took(42), took(20), late},
	} {
		t.Run(name, func(t *testing.T) {
			v, got := judged(t, named(t, test.scenario), test.cell, test.side, test.ours, test.stock)
			assert.Equal(t, test.want, got)
			assert.Equal(t, test.want != wrong && test.want != late, v.passed())

			var stdout strings.Builder
			err := report([]verdict{v}, t.TempDir(), &stdout)
			assert.Equal(t, v.passed(), err == nil)
			assert.Equal(t, !v.passed(), strings.Contains(stdout.String(), test.cell))
		})
	}
}

func TestADelayCountsOnlyIfEveryRunShowsIt(t *testing.T) {
	s := named(t, "hung kill/20s/pods")
	lateIn := func(cellName string) verdict {
		v, _ := judged(t, s, cellName, relistSide, outcome{took: time.Minute}, outcome{})
		return v
	}
	assert.False(t, lateIn("crash, culprit").confirming(lateIn("crash, culprit")).passed())
	second := lateIn("crash, culprit").confirming(lateIn("start, culprit"))
	assert.True(t, second.passed())
	assert.Equal(t, 2, second.count(unconfirmed))
	assert.True(t, lateIn("crash, culprit").confirming(second).passed())
}

func TestARunThatProvesNothingFails(t *testing.T) {
	s := named(t, "hung kill/20s/pods")
	for want, each := range map[string]outcome{
		"the fault held nothing up": {doneAt: time.Second},
		"no outcome is right":       {doneAt: time.Hour, wrong: errors.New("never Ready")},
	} {
		v := verdict{scenario: s}
		for range sides() {
			v.outcomes = append(v.outcomes, slices.Repeat([]outcome{each}, len(s.cells())))
		}
		v.judge()
		assert.ErrorContains(t, v.err, want)
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"all":           `unexpected argument "all"`,
		"-parallel 0":   "-parallel is 0",
		"-focus (":      "-focus: ",
		"-focus nohere": "matches no scenario",
	} {
		var stdout, stderr strings.Builder
		assert.Equal(t, 2, run(t.Context(), strings.Fields(args), &stdout, &stderr), args)
		assert.Contains(t, stderr.String(), want)
	}
}
