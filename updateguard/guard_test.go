package updateguard_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

type call = func(context.Context) error

func answers(context.Context) error { return nil }

func hangs(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func takes(d time.Duration, err error) call {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func withGuard(t *testing.T, test func(t *testing.T, ctx context.Context, guard *updateguard.Guard)) {
	synctest.Test(t, func(t *testing.T) {
		guard, err := updateguard.New(updateguard.Options{})
		require.NoError(t, err)
		test(t, quiet(t), guard)
	})
}

func TestAQuickUpdateSendsNoList(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		list := func(context.Context) error { t.Error("a list was sent"); return nil }
		refused := errors.New("refused")
		require.NoError(t, guard.Do(ctx, "c", takes(400*time.Millisecond, nil), list))
		assert.Same(t, refused, guard.Do(ctx, "c", takes(0, refused), list))
		require.NoError(t, guard.Do(ctx, "c", answers, list))
	})
}

func TestACutIsLoggedAndExplained(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		var log []string
		ctx = klog.NewContext(ctx, funcr.New(func(_, line string) { log = append(log, line) }, funcr.Options{}))
		const why = `an update of container "c" blocked every container list for 3s and was cancelled`

		cut := guard.Do(ctx, "c", hangs, hangs)
		refusal := guard.Do(ctx, "c", answers, answers)

		require.EqualError(t, cut, why)
		require.EqualError(t, refusal, "not sent until a pause is over, because "+why)
		for _, err := range []error{cut, refusal} {
			require.ErrorIs(t, err, updateguard.ErrCut)
			require.NotErrorIs(t, err, context.Canceled, "a kubelet would not report it")
			assert.Equal(t, codes.Aborted, status.Code(err))
		}
		require.Len(t, log, 1)
		assert.Contains(t, log[0], `"msg"="Cut a container update"`)
		assert.Contains(t, log[0], `"containerID"="c"`)
	})
}

func TestRetriesGetADoublingDeadline(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		var sentAt, deadlines []int
		start := time.Now()
		update := func(ctx context.Context) error {
			sentAt = append(sentAt, int(time.Since(start).Seconds()))
			if deadline, ok := ctx.Deadline(); ok {
				deadlines = append(deadlines, int(time.Until(deadline).Seconds()))
			}
			return hangs(ctx)
		}
		for len(sentAt) < 5 {
			require.ErrorIs(t, guard.Do(ctx, "c", update, hangs), updateguard.ErrCut)
			time.Sleep(time.Second)
		}
		assert.Equal(t, []int{0, 57, 171, 399, 639}, sentAt)
		assert.Equal(t, []int{6, 12, 24, 24}, deadlines, "the first has none")
	})
}

// containerd 2.4 does this while an earlier "runc update" still hangs.
func TestAnUpdateThatBlocksAndThenFailsCountsAsCut(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		err := guard.Do(ctx, "c", takes(2*time.Second, status.Error(codes.Unknown, "no state")), takes(1400*time.Millisecond, nil))
		require.ErrorIs(t, err, updateguard.ErrCut)
		require.ErrorContains(t, err, "for 1.9s and failed: no state")
		assert.ErrorContains(t, guard.Do(ctx, "c", answers, answers), "not sent")
	})
}

func TestAnUpdateThatTakesTheLockLateIsCut(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		locksAt := time.Now().Add(10 * time.Second)
		err := guard.Do(ctx, "c", hangs, func(ctx context.Context) error {
			if time.Now().Before(locksAt) {
				return nil
			}
			return hangs(ctx)
		})
		require.ErrorIs(t, err, updateguard.ErrCut)
		assert.Equal(t, 3*time.Second, time.Since(locksAt))
	})
}

func TestListsThatAreSlowOrFailCutNothing(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		require.NoError(t, guard.Do(ctx, "c", takes(time.Minute, nil), takes(2*time.Second, nil)))
		require.NoError(t, guard.Do(ctx, "c", takes(time.Minute, nil), takes(0, errors.New("too large"))))
	})
}

func TestARetryThatHasTurnedHarmlessIsNotCut(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		require.ErrorIs(t, guard.Do(ctx, "c", hangs, hangs), updateguard.ErrCut)
		time.Sleep(time.Minute)
		require.NoError(t, guard.Do(ctx, "c", takes(time.Minute, nil), answers))
	})
}

func TestACallerThatGivesUpGetsItsOwnError(t *testing.T) {
	for after, counts := range map[time.Duration]bool{100 * time.Millisecond: false, 2 * time.Second: true} {
		withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
			impatient, cancel := context.WithTimeout(ctx, after)
			defer cancel()
			require.ErrorIs(t, guard.Do(impatient, "c", hangs, hangs), context.DeadlineExceeded)
			assert.Equal(t, counts, errors.Is(guard.Do(ctx, "c", answers, answers), updateguard.ErrCut), after)
		})
	}
}

func TestARunOfCutsLeavesTheNodeARest(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		require.ErrorIs(t, guard.Do(ctx, "a", hangs, hangs), updateguard.ErrCut)
		require.ErrorIs(t, guard.Do(ctx, "b", hangs, hangs), updateguard.ErrCut)
		impatient, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		require.ErrorIs(t, guard.Do(impatient, "c", answers, answers), context.DeadlineExceeded)
		assert.Equal(t, 2*time.Second, timed(func() { require.NoError(t, guard.Do(ctx, "c", answers, answers)) }))
	})
}

func TestRetriesGoOneAtATime(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		go func() { assert.ErrorIs(t, guard.Do(ctx, "a", hangs, hangs), updateguard.ErrCut) }()
		require.ErrorIs(t, guard.Do(ctx, "b", hangs, hangs), updateguard.ErrCut)
		time.Sleep(time.Minute)

		go func() { assert.NoError(t, guard.Do(ctx, "a", takes(time.Second, nil), answers)) }()
		synctest.Wait()
		require.ErrorContains(t, guard.Do(ctx, "b", answers, answers), "not sent")
		time.Sleep(2 * time.Second)
		require.NoError(t, guard.Do(ctx, "b", answers, answers))
	})
}

// Wedged containers often have one cause, such as a disk, and recover together.
func TestOneSuccessLetsRetriesSkipTheQueue(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		for range 2 { // The second round, in the pause, takes places in the queue.
			for _, id := range []string{"a", "b", "c"} {
				require.ErrorIs(t, guard.Do(ctx, id, hangs, hangs), updateguard.ErrCut)
			}
			time.Sleep(42 * time.Second)
		}
		require.ErrorContains(t, guard.Do(ctx, "c", answers, answers), "not sent")
		require.NoError(t, guard.Do(ctx, "a", answers, answers))
		require.NoError(t, guard.Do(ctx, "c", answers, answers))
	})
}

func TestBadArguments(t *testing.T) {
	for _, bad := range []struct {
		option  string
		options updateguard.Options
	}{
		{"Allowance", updateguard.Options{Allowance: 3}},
		{"Allowance", updateguard.Options{Allowance: -time.Second}},
		{"MaxAllowance", updateguard.Options{MaxAllowance: time.Second}},
		{"MaxAllowance", updateguard.Options{MaxAllowance: math.MaxInt64}},
		{"Budget", updateguard.Options{Budget: 10}},
		{"Budget", updateguard.Options{Budget: math.NaN()}},
	} {
		_, err := updateguard.New(bad.options)
		var optionErr *pleg.OptionError
		require.ErrorAs(t, err, &optionErr)
		assert.Equal(t, bad.option, optionErr.Option)
	}
	guard, err := updateguard.New(updateguard.Options{Allowance: time.Minute})
	require.NoError(t, err, "MaxAllowance follows")
	assert.ErrorContains(t, guard.Do(t.Context(), "c", answers, nil), "must not be nil")
}
