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
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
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
		if !times.Sleep(ctx, clock.RealClock{}, d) {
			return ctx.Err()
		}
		return err
	}
}

func withGuard(t *testing.T, test func(t *testing.T, ctx context.Context, guard *updateguard.Guard)) {
	synctest.Test(t, func(t *testing.T) {
		guard, err := updateguard.New(updateguard.Options{})
		require.NoError(t, err)
		test(t, fakenode.Quiet(t), guard)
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
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()

		err := guard.Do(ctx, "c", hangs, hangs)

		require.EqualError(t, err, `an update of container "c" blocked every container list and has not completed`)
		require.Len(t, log, 1)
		assert.Contains(t, log[0], `"msg"="Cut a container update"`)
		assert.Contains(t, log[0], `"containerID"="c" "blocked"="10s"`)
	})
}

func TestWithoutTheShimAllowancesGrowWithinTheBudget(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		var sentAt, lasted []int
		start := time.Now()
		update := func(ctx context.Context) error {
			sentAt = append(sentAt, int(time.Since(start).Seconds()))
			lasted = append(lasted, int(timed(func() { <-ctx.Done() }).Seconds()))
			return ctx.Err()
		}
		for len(sentAt) < 4 {
			require.ErrorIs(t, guard.Do(ctx, "c", update, hangs), updateguard.ErrCut)
		}
		assert.Equal(t, []int{0, 20, 270, 895}, sentAt)
		assert.Equal(t, []int{10, 25, 62, 156}, lasted)
	})
}

func TestMaxAllowanceEndsTheGrowth(t *testing.T) {
	onModel(t, updateguard.Options{MaxAllowance: 6 * time.Second}, func(t *testing.T, m *model) {
		c := m.add("c", 20*time.Second)
		for m.elapsed() < 10*time.Minute {
			require.ErrorIs(t, m.resize(c, 64*mi), updateguard.ErrCut)
		}
		assert.Less(t, m.blockedFor(), m.elapsed()*12/100)
	})
}

// containerd 2.4 does this while an earlier "runc update" still runs.
func TestAShimThatACutLeftBusyIsNoRefusal(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		start := time.Now()
		update := func(ctx context.Context) error {
			switch elapsed := time.Since(start); {
			case elapsed == 0:
				return hangs(ctx)
			case elapsed < time.Minute:
				return takes(2*time.Second, status.Error(codes.DeadlineExceeded, "failed to get task"))(ctx)
			default:
				return nil
			}
		}
		require.NoError(t, guard.Do(ctx, "c", update, hangs))
	})
}

func TestAnUpdateThatTakesTheLockLateIsCut(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		locksAt := time.Now().Add(10 * time.Second)
		var cutAt []time.Time
		update := func(ctx context.Context) error {
			<-ctx.Done()
			cutAt = append(cutAt, time.Now())
			return ctx.Err()
		}
		err := guard.Do(ctx, "c", update, func(ctx context.Context) error {
			if time.Now().Before(locksAt) {
				return nil
			}
			return hangs(ctx)
		})
		require.ErrorIs(t, err, updateguard.ErrCut)
		assert.Equal(t, 10*time.Second, cutAt[0].Sub(locksAt))
	})
}

func TestListsThatAreSlowOrFailCutNothing(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		for _, list := range []call{takes(2*time.Second, nil), takes(0, errors.New("too large"))} {
			assert.Equal(t, 5*time.Minute, timed(func() { require.NoError(t, guard.Do(ctx, "c", takes(5*time.Minute, nil), list)) }))
		}
	})
}

func TestACallerThatGivesUpGetsItsOwnError(t *testing.T) {
	for _, after := range []time.Duration{100 * time.Millisecond, 2 * time.Second, 15 * time.Second, 30 * time.Second} {
		withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
			impatient, cancel := context.WithCancel(ctx)
			time.AfterFunc(after, cancel)
			assert.Equal(t, after, timed(func() { require.ErrorIs(t, guard.Do(impatient, "c", hangs, hangs), context.Canceled) }))
		})
	}
}

func TestAPanicInARetryHoldsNobodyUp(t *testing.T) {
	withGuard(t, func(t *testing.T, ctx context.Context, guard *updateguard.Guard) {
		attempts := 0
		panicsOnRetry := func(ctx context.Context) error {
			attempts++
			if attempts > 1 {
				panic("an inner interceptor")
			}
			return hangs(ctx)
		}
		require.Panics(t, func() { _ = guard.Do(ctx, "a", panicsOnRetry, hangs) })
		assert.Zero(t, timed(func() { require.NoError(t, guard.Do(ctx, "a", answers, answers)) }))
		require.NoError(t, guard.Do(ctx, "b", takes(20*time.Second, nil), hangs))
	})
}

func TestBadArguments(t *testing.T) {
	for _, bad := range []struct {
		option  string
		options updateguard.Options
	}{
		{"Allowance", updateguard.Options{Allowance: 3}},
		{"Allowance", updateguard.Options{Allowance: -time.Second}},
		{"MaxAllowance", updateguard.Options{Allowance: 2 * time.Second, MaxAllowance: time.Second}},
		{"Timeout", updateguard.Options{Timeout: -time.Second}},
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
