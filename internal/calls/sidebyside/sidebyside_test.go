package sidebyside_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/sidebyside"
	"github.com/plegkit/plegkit/pleg"
)

const timeout = 2 * time.Second

// sleep ignores its context.
func sleep(_ context.Context, d time.Duration) (time.Duration, error) {
	time.Sleep(d)
	return d, nil
}

func call(t *testing.T, items []time.Duration, f func(context.Context, time.Duration) (time.Duration, error)) (outcomes []sidebyside.Outcome[time.Duration, time.Duration]) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		outcomes = sidebyside.Call(t.Context(), clock.RealClock{}, timeout, items, f)
		assert.LessOrEqual(t, time.Since(start), timeout)
		time.Sleep(time.Hour)
	})
	return outcomes
}

func TestCallsThatHangDoNotCrowdOutTheRest(t *testing.T) {
	items := append(slices.Repeat([]time.Duration{time.Hour}, 100), slices.Repeat([]time.Duration{time.Millisecond}, 400)...)
	for _, outcome := range call(t, items, sleep) {
		assert.Equal(t, outcome.Item == time.Hour, outcome.Hung)
		if outcome.Hung {
			assert.ErrorIs(t, outcome.Err, pleg.ErrStuck)
		} else {
			assert.Equal(t, outcome.Item, outcome.Result)
		}
	}
}

func TestCallsAreBounded(t *testing.T) {
	var sent atomic.Int32
	outcomes := call(t, slices.Repeat([]time.Duration{time.Hour}, 500), func(ctx context.Context, d time.Duration) (time.Duration, error) {
		sent.Add(1)
		return sleep(ctx, d)
	})
	assert.EqualValues(t, sidebyside.MaxCalls, sent.Load())
	assert.ErrorIs(t, outcomes[499].Err, sidebyside.ErrNotSent)
	assert.False(t, outcomes[499].Hung)
}

func TestNoCallHasHungWhenAllAreSlow(t *testing.T) {
	outcomes := call(t, []time.Duration{time.Second, time.Second, time.Second, 3 * time.Second}, sleep)
	assert.ErrorIs(t, outcomes[3].Err, pleg.ErrStuck)
	assert.False(t, outcomes[3].Hung)
}

func TestOnlyALateErrorHasHung(t *testing.T) {
	outcomes := call(t, []time.Duration{0, time.Millisecond, 1500 * time.Millisecond}, func(_ context.Context, d time.Duration) (time.Duration, error) {
		if d == 0 {
			panic("broken")
		}
		time.Sleep(d)
		return 0, errors.New("timed out")
	})
	assert.ErrorContains(t, outcomes[0].Err, "panic: broken")
	assert.Equal(t, []bool{false, false, true}, []bool{outcomes[0].Hung, outcomes[1].Hung, outcomes[2].Hung})
}
