package result

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func exactly(number float64) Value  { return Value{Number: number} }
func moreThan(number float64) Value { return Value{Number: number, MoreThan: true} }

func TestQuantile(t *testing.T) {
	assert.Equal(t, exactly(2), Quantile([]Value{exactly(3), exactly(1), exactly(2)}, 0.5))
	assert.Equal(t, exactly(2.5), Quantile([]Value{exactly(4), exactly(1)}, 0.5))
	assert.Equal(t, exactly(7), Quantile([]Value{exactly(7)}, 0.99))
	assert.Equal(t, exactly(2), Quantile([]Value{moreThan(9), exactly(1), exactly(2)}, 0.5), "a bound above the median leaves it exact")
	assert.Equal(t, moreThan(2), Quantile([]Value{moreThan(1), exactly(2), exactly(3)}, 0.5), "a bound below it might be anywhere")
}

func TestAddSummarisesRounds(t *testing.T) {
	var run Run
	for _, number := range []float64{5, 1, 3} {
		run.Add("idle", Metric{Key: RelistCPU}, "a", exactly(number))
	}
	assert.Equal(t, &Series{Median: exactly(3), Min: exactly(1), Max: exactly(5), Rounds: []Value{exactly(5), exactly(1), exactly(3)}},
		run.Measure(RelistCPU).Sides["a"])
}

// judge gives each key's values to the sides in order, and returns the one target that results.
func judge(t *testing.T, values map[string][4]Value) map[string]Outcome {
	t.Helper()
	run := Run{Pods: 250, Sides: []Side{{Name: "old", Baseline: true}, {Name: "older", Baseline: true}, {Name: "polling"}, {Name: "evented", Evented: true}}}
	for key, bySide := range values {
		for i, side := range run.Sides {
			run.Add("", Metric{Key: key}, side.Name, bySide[i])
		}
	}
	run.Judge()
	require.Len(t, run.Targets, 1)
	return run.Targets[0].Sides
}

func TestRatiosAreToTheBetterBaseline(t *testing.T) {
	sides := judge(t, map[string][4]Value{RelistCPU: {exactly(40), exactly(12), exactly(4), exactly(3)}})
	assert.Equal(t, Outcome{Value: exactly(1)}, sides["older"], "a baseline is not judged")
	assert.Equal(t, Outcome{Value: exactly(3), Verdict: Missed}, sides["polling"])
	assert.Equal(t, Outcome{Value: exactly(4), Verdict: Met}, sides["evented"])
}

func TestAnEventedTargetIsNotJudgedOnAPollingSide(t *testing.T) {
	sides := judge(t, map[string][4]Value{StartMedian: {exactly(500), exactly(500), exactly(500), exactly(20)}})
	assert.Equal(t, Outcome{Value: exactly(1)}, sides["polling"])
	assert.Equal(t, Missed, sides["evented"].Verdict)
}

func TestABoundMeetsATargetOnlyFromItsSafeSide(t *testing.T) {
	sides := judge(t, map[string][4]Value{SlowTime: {moreThan(100), moreThan(100), moreThan(1), exactly(1)}})
	assert.Equal(t, Missed, sides["polling"].Verdict)
	assert.Equal(t, Outcome{Value: moreThan(100), Verdict: Met}, sides["evented"])

	sides = judge(t, map[string][4]Value{
		HungNone: {exactly(1), exactly(1), exactly(1), exactly(1)},
		HungOne:  {exactly(1), exactly(1), moreThan(1.5), exactly(1.5)},
	})
	assert.Equal(t, Missed, sides["polling"].Verdict)
	assert.Equal(t, Met, sides["evented"].Verdict)
}

func TestFormat(t *testing.T) {
	for want, got := range map[string]string{
		"0.256 ms": Format(0.0002561, Seconds),
		"470 ms":   Format(0.47, Seconds),
		"15.2 s":   Format(15.24, Seconds),
		"20 MB":    Format(20e6, Bytes),
		"-1.5 kB":  Format(-1500, Bytes),
		"51,000":   Format(51000.2, Count),
		"0":        Format(0, Count),
		"10×":      Format(9.999, Times),
	} {
		assert.Equal(t, want, got)
	}
}
