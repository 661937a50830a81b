package simulation

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	firstSeed = flag.Uint64("sim.first", 1, "the first seed to simulate")
	seeds     = flag.Uint64("sim.seeds", 1000, "how many seeds to simulate")
)

func TestGuaranteesHold(t *testing.T) {
	tally := Tally{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		require.NoError(t, Run(seed, tally), "repeat it with: go test ./test/simulation -sim.first %d -sim.seeds 1", seed)
	}
	t.Log(tally)
	if *seeds < 1000 {
		return
	}
	for _, hardCase := range []string{
		"cancelled calls", "deadlines checked", "dropped events", "folded events", "late answers", "missed changes",
		"not found", "pod lists", "PodSync", "reads with an error", "reordered events", "repeated events",
		"replayed events", "restarts", "unhealthy steps", "vanished containers", "waiting readers", "worker starts",
		"deletions during a wait", "stuck pods stopped",
		"early kernel signals", "late kernel signals", "missing kernel signals", "missed exits checked",
		"culprits checked", "partial recoveries checked", "storm deadlines checked", "storms on 100 pods or more",
		"informers", "verbose statuses", "calls for a PID", "PIDs checked", "survey calls", "cold starts checked", "guarded updates",
		"early events", "idle streams", "silent streams ended", "changes after the faults", "bursts after a storm",
		"starts among slow calls checked", "storms of uneven lists",
	} {
		assert.Positive(t, tally[hardCase], "no run had %s", hardCase)
	}
}

func TestASeedAlwaysGivesTheSameRun(t *testing.T) {
	for seed := range uint64(20) {
		first, second := newSim(seed, Tally{}, true), newSim(seed, Tally{}, true)
		require.Nil(t, first.run())
		require.Nil(t, second.run())
		require.NotEmpty(t, first.trace)
		require.Equal(t, first.trace, second.trace, "seed %d", seed)
	}
}

func TestAViolationGivesItsSeedAndAShortTrace(t *testing.T) {
	s := newSim(7, Tally{}, true)
	s.after(activeFor, func() { s.machine.Stop(s.now) })

	violation := s.run()

	require.NotNil(t, violation)
	assert.Contains(t, violation.Error(), "seed 7 breaks")
	assert.NotEmpty(t, violation.Trace)
	assert.LessOrEqual(t, len(violation.Trace), traceLength)
}
