package chase

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// lagging is a status that shows the change after a number of polls.
type lagging struct {
	step    *step.Step
	after   int
	took    time.Duration
	syncing int
	polls   []time.Time
}

func (l *lagging) Lags(string, pleg.State) bool { return len(l.polls) < l.after }

func (l *lagging) Poll(string) { l.polls = append(l.polls, l.step.Now) }

func (l *lagging) LastTook(string) time.Duration { return l.took }

func (l *lagging) Syncing() int { return l.syncing }

// polls returns when a status is read, from the time that its change is told.
func polls(t *testing.T, after int, streamWorks bool) (times []time.Duration) {
	start := time.Unix(1000, 0)
	statuses := &lagging{step: &step.Step{Now: start}, after: after}
	c := New(statuses.step, statuses, func() bool { return streamWorks })
	c.Expect("c", pleg.StateExited)
	for !c.step.Wake.IsZero() {
		c.step.Begin(c.step.Wake)
		c.Poll()
	}
	assert.Empty(t, c.latest)
	for _, at := range statuses.polls {
		times = append(times, at.Sub(start))
	}
	return times
}

func TestThePausesBetweenReadsGrowAndEnd(t *testing.T) {
	for streamWorks, first := range map[bool]time.Duration{false: leastPause, true: leastPauseWithStream} {
		times := polls(t, 1000, streamWorks)

		require.NotEmpty(t, times)
		assert.Equal(t, first, times[0])
		assert.InDelta(t, Lasts, times[len(times)-1], float64(longestPause))
		assert.Less(t, len(times), 64)
	}
}

func TestReadsEndWhenTheStatusShowsTheChange(t *testing.T) {
	assert.Empty(t, polls(t, 0, false))
	assert.Len(t, polls(t, 2, false), 2)
}

func TestReadsBackOffOnASlowOrBusyRuntime(t *testing.T) {
	readsInASecond := func(changes, syncing int, took time.Duration) int {
		start := time.Unix(1000, 0)
		statuses := &lagging{step: &step.Step{Now: start}, after: 1 << 20, took: took, syncing: syncing}
		c := New(statuses.step, statuses, func() bool { return false })
		for i := range changes {
			c.Expect(strconv.Itoa(i), pleg.StateExited)
		}
		for c.step.Wake.Sub(start) <= time.Second {
			c.step.Begin(c.step.Wake)
			c.Poll()
		}
		return len(statuses.polls)
	}
	assert.Greater(t, readsInASecond(1, 0, 0), 20)
	assert.Equal(t, 3, readsInASecond(1, 0, 100*time.Millisecond))
	assert.LessOrEqual(t, readsInASecond(100, 0, 0), 100)
	assert.Equal(t, 2, readsInASecond(1, 49, 0))
}
