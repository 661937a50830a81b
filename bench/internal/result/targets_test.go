package result

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// medians are by key, then by side.
type medians map[string]map[string]float64

func judged(containerd bool, values medians) *Run {
	run := &Run{Pods: 250, Real: containerd, Sides: []Side{
		{Name: "generic", Baseline: true},
		{Name: "streamed", Baseline: true, Evented: true},
		{Name: "relist"},
		{Name: "evented", Evented: true},
		{Name: "minute", Evented: true, Role: MinutePeriod},
		{Name: "watcher", Evented: true, Role: Watcher},
		{Name: "nobody", Role: NoClient},
		{Name: "lists", Role: ListsOnly},
	}}
	for key, bySide := range values {
		for side, number := range bySide {
			run.Add("", Metric{Key: key, Unit: Seconds}, side, exactly(number))
		}
	}
	run.Judge()
	return run
}

// verdicts are by side, over all the targets.
func verdicts(run *Run) map[string][]Verdict {
	found := map[string][]Verdict{}
	for _, target := range run.Targets {
		for side, outcome := range target.Sides {
			if outcome.Verdict != "" {
				found[side] = append(found[side], outcome.Verdict)
			}
		}
	}
	return found
}

func TestEachTargetTurnsAtItsLimit(t *testing.T) {
	for name, test := range map[string]struct {
		containerd  bool
		others      medians
		key, side   string
		met, missed float64
	}{
		"heap":                 {false, medians{ScaleHeap + X4: {"generic": 10, "streamed": 11}}, ScaleHeap + X4, "relist", 8, 8.1},
		"CPU's growth":         {false, medians{InProcessCPU + X10: {"evented": 2}}, InProcessCPU + X100, "evented", 24, 24.1},
		"heap's growth":        {false, medians{InProcessHeap + X10: {"evented": 1}}, InProcessHeap + X100, "evented", 12, 12.1},
		"idle on the fake":     {false, medians{IdleCPU: {"generic": 30, "nobody": 1}}, IdleCPU, "evented", 2, 2.1},
		"idle":                 {true, medians{IdleCPU: {"generic": 26, "streamed": 30, "nobody": 2}}, IdleCPU, "evented", 4, 4.1},
		"idle for a minute":    {true, medians{IdleCPU: {"generic": 27, "nobody": 2}}, IdleCPU, "minute", 2.5, 2.6},
		"exit by the baseline": {true, medians{ExitMedian: {"generic": 500, "streamed": 9}, BareCall: {"evented": 1}}, ExitMedian, "evented", 3, 3.1},
		"exit by a bare call":  {true, medians{ExitMedian: {"streamed": 9}, BareCall: {"evented": 4}}, ExitMedian, "evented", 5, 5.1},
		"early notice":         {true, medians{DeathToEvent: {"generic": 500, "streamed": 30, "watcher": 20}}, DeathToNotice, "watcher", 3, 3.1},
		"no stream":            {true, medians{NoStreamDeath: {"generic": 500, "streamed": 600, "evented": 500}}, NoStreamDeath, "watcher", 100, 101},
		"held lock":            {true, medians{BlockedSlowest: {"evented": 9}, BlockedExit: {"watcher": 0.1}}, BlockedSlowest, "watcher", 0.499, 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			if test.others[test.key] == nil {
				test.others[test.key] = map[string]float64{}
			}
			for want, number := range map[Verdict]float64{Met: test.met, Missed: test.missed} {
				test.others[test.key][test.side] = number
				assert.Equal(t, map[string][]Verdict{test.side: {want}}, verdicts(judged(test.containerd, test.others)))
			}
		})
	}
}

func TestASideBelowTheFloorProvesNoRatio(t *testing.T) {
	run := judged(true, medians{IdleCPU: {"generic": 27, "nobody": 2, "minute": 1.9}})
	assert.Equal(t, map[string][]Verdict{"minute": {Missed}}, verdicts(run))
}

func TestATargetWhoseFloorWasNotMeasuredIsLeftOut(t *testing.T) {
	run := judged(true, medians{IdleCPU: {"generic": 27, "evented": 1}, RelistCPU: {"generic": 14, "evented": 1}})
	assert.Empty(t, run.Targets)
}

func TestTheSummaryNamesTheBetterBaselineAndTheWorstSide(t *testing.T) {
	run := judged(false, medians{SlowTime: {"generic": 40, "streamed": 30, "relist": 1, "evented": 2}})
	require.Len(t, run.Targets, 1)
	assert.Equal(t, &Summary{
		Measure: "Slow runtime, pods found at start", Goal: "20× less", Unit: Seconds,
		Own: SideValue{"evented", exactly(2)}, Baseline: &SideValue{"streamed", exactly(30)},
	}, run.Targets[0].Summary)
}
