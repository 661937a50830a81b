package updateguard_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/updateguard"
)

func assertAbout(t *testing.T, want, got time.Duration, what string) {
	t.Helper()
	assert.InDelta(t, want.Seconds(), got.Seconds(), 0.5, what)
}

func TestAnOrdinaryPauseIsAsUnguarded(t *testing.T) {
	for _, takes := range []time.Duration{0, 4 * time.Second, 5 * time.Second, 8 * time.Second, 9900 * time.Millisecond} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", takes)
			require.NoError(t, m.resize(c, 64*mi))
			require.NoError(t, m.resize(c, 256*mi))
			assert.Equal(t, 2*takes, m.elapsed())
			assert.EqualValues(t, 256*mi, m.look(c).kernel)
			assert.Len(t, m.look(c).sentAt, 2)
		})
	}
}

func TestAQuickUpdateCostsOneStatus(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		require.NoError(t, m.resize(m.add("c", 400*time.Millisecond), 64*mi))
		assert.Equal(t, map[string]int{"": 1, runtimeapi.RuntimeService_ContainerStatus_FullMethodName: 1}, m.calls)
	})
}

func TestASlowUpdateIsCutOnceAndCompletesInOneCall(t *testing.T) {
	for _, takes := range []time.Duration{12 * time.Second, 20 * time.Second, 30 * time.Second, 90 * time.Second, 119 * time.Second} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", takes)
			require.NoError(t, m.resize(c, 64*mi))
			assertAbout(t, 2*takes+2*time.Second, m.elapsed(), "the call")
			assert.Equal(t, takes+10*time.Second, m.blockedFor())
			assert.EqualValues(t, 64*mi, m.look(c).stored)
			assert.Empty(t, m.look(c).killedAfter)
		})
	}
}

func TestWhatACallersDeadlineAllowsUnguardedCompletes(t *testing.T) {
	for takes, calls := range map[time.Duration]int{10500 * time.Millisecond: 1, 20 * time.Second: 1, 50 * time.Second: 1, 90 * time.Second: 2, 115 * time.Second: 2} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", takes)
			for range calls - 1 {
				require.ErrorIs(t, m.resizeWithin(requestTimeout, c, 64*mi), updateguard.ErrCut)
				assert.Equal(t, requestTimeout, m.elapsed(), "it fails only at the deadline")
			}
			require.NoError(t, m.resizeWithin(requestTimeout, c, 64*mi), takes)
			assert.Len(t, m.look(c).sentAt, 2, "no attempt starts that cannot finish")
		})
	}
}

func TestAnUpdateThatLocksLateCompletes(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("c", 4*time.Second)
		c.beforeLock = 7 * time.Second
		require.NoError(t, m.resize(c, 64*mi))
		assert.Equal(t, 11*time.Second, m.elapsed())
	})
}

func TestAWedgedUpdateFailsAtItsDeadlineAndRuncIsKilledNoSooner(t *testing.T) {
	for _, timeout := range []time.Duration{0, 45 * time.Second} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", never)
			resize := func() error { return m.resizeWithin(timeout, c, 64*mi) }
			want := timeout
			if timeout == 0 {
				resize = func() error { return m.resize(c, 64*mi) }
				want = requestTimeout
			}
			for m.elapsed() < 30*time.Minute {
				began := time.Now()
				err := resize()
				require.ErrorIs(t, err, updateguard.ErrCut)
				require.NotErrorIs(t, err, context.Canceled, "a kubelet would not report it")
				require.Equal(t, codes.Aborted, status.Code(err))
				require.GreaterOrEqual(t, time.Since(began), want)
			}
			assert.Less(t, m.blockedFor(), m.elapsed()*11/100)
			require.NotEmpty(t, m.look(c).killedAfter)
			for _, age := range m.look(c).killedAfter {
				assert.Equal(t, want, age)
			}
		})
	}
}

func TestTheRuntimesRefusalIsPassedOn(t *testing.T) {
	for _, takes := range []time.Duration{5 * time.Second, 20 * time.Second} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", takes)
			c.refusal = status.Error(codes.Unknown, "device or resource busy")
			assert.Equal(t, c.refusal, m.resize(c, 64*mi))
		})
	}
}

func TestNothingIsCutWhereTheLockBlocksNoList(t *testing.T) {
	onVersion(t, "2.4.2+plegkit", updateguard.Options{}, func(t *testing.T, m *model) {
		require.NoError(t, m.resize(m.add("c", time.Minute), 64*mi))
		assert.Equal(t, time.Minute, m.elapsed())
		assert.Equal(t, map[string]int{"": 1, runtimeapi.RuntimeService_ContainerStatus_FullMethodName: 1, runtimeapi.RuntimeService_Version_FullMethodName: 1}, m.calls)
	})
}

func TestAnExecProbeWaitsAndNeverFails(t *testing.T) {
	for takes, longestWait := range map[time.Duration]time.Duration{30 * time.Second: 30 * time.Second, never: requestTimeout} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", takes)
			go m.repeat(time.Second, func() error { return m.resize(c, 64*mi) })
			for m.elapsed() < 10*time.Minute {
				time.Sleep(time.Second)
				took := timed(func() { require.NoError(t, m.exec(c)) })
				require.LessOrEqual(t, took, longestWait+time.Second)
			}
		})
	}
}

func TestASessionBeginsOnlyOnceTheShimIsFree(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("c", 30*time.Second)
		go func() { assert.NoError(t, m.resize(c, 64*mi)) }()
		time.Sleep(time.Second)
		require.NoError(t, m.call(m.ctx, &runtimeapi.ExecRequest{ContainerId: c.id}))
		assertAbout(t, 30*time.Second, m.elapsed(), "the URL")
		time.Sleep(time.Minute)
	})
}

func TestAStopEndsWhenItWouldUnguarded(t *testing.T) {
	for _, stopAt := range []time.Duration{time.Second, 15 * time.Second} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", 30*time.Second)
			var resizing sync.WaitGroup
			resizing.Go(func() { assert.NoError(t, m.resize(c, 64*mi)) })
			time.Sleep(stopAt)
			require.NoError(t, m.call(m.ctx, &runtimeapi.StopContainerRequest{ContainerId: c.id}))
			assertAbout(t, 30*time.Second, m.elapsed(), "the stop")
			resizing.Wait()
			assert.Equal(t, 10*time.Second, m.blockedFor())
		})
	}
}

func TestAContainerThatIsToStopGetsNoRetry(t *testing.T) {
	var stopping atomic.Bool
	onModel(t, updateguard.Options{Stopping: func(string) bool { return stopping.Load() }}, func(t *testing.T, m *model) {
		stopping.Store(false)
		time.AfterFunc(5*time.Second, func() { stopping.Store(true) })
		c := m.add("c", 30*time.Second)
		require.ErrorIs(t, m.resize(c, 64*mi), updateguard.ErrCut)
		assertAbout(t, 30*time.Second, m.elapsed(), "the hold, which lasts as long as runc")
		time.Sleep(10 * time.Minute)
		assert.Len(t, m.look(c).sentAt, 1, "nor a repair")
	})
}

func TestAFailedUpdateLeavesTheKernelNoTighter(t *testing.T) {
	for name, test := range map[string]struct {
		runcTakes []time.Duration
		timeout   time.Duration
		memory    int64
		want      int64
	}{
		"no time for the retry": {[]time.Duration{90 * time.Second}, requestTimeout, 64 * mi, 256 * mi},
		"the retry wedges":      {[]time.Duration{20 * time.Second, never, never, 0}, requestTimeout, 64 * mi, 256 * mi},
		"runc outlasts nothing": {[]time.Duration{14 * time.Second}, 15 * time.Second, 64 * mi, 256 * mi},
		"memory may be in use":  {[]time.Duration{90 * time.Second}, requestTimeout, 512 * mi, 512 * mi},
	} {
		t.Run(name, func(t *testing.T) {
			onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
				c := m.add("c", test.runcTakes...)
				require.ErrorIs(t, m.resizeWithin(test.timeout, c, test.memory), updateguard.ErrCut)
				require.Equal(t, test.memory, m.look(c).kernel, "the abandoned runc applied it")
				time.Sleep(20 * time.Minute)
				assert.Equal(t, test.want, m.look(c).kernel)
				assert.Equal(t, test.want, m.look(c).stored)
			})
		})
	}
}

func TestARepairLiftsALimitThatWasNeverStored(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("c", 90*time.Second)
		c.stored = 0
		require.ErrorIs(t, m.resizeWithin(requestTimeout, c, 64*mi), updateguard.ErrCut)
		time.Sleep(5 * time.Minute)
		assert.EqualValues(t, -1, m.look(c).kernel)
	})
}

func TestARuncThatWasKilledNeedsNoRepair(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("c", never)
		require.ErrorIs(t, m.resize(c, 64*mi), updateguard.ErrCut)
		time.Sleep(time.Hour)
		assert.Len(t, m.look(c).sentAt, 1)
	})
}

func TestARepairNeverUndoesALaterUpdate(t *testing.T) {
	for after := time.Duration(0); after < 2*time.Minute; after += 5 * time.Second {
		onVersion(t, "2.4.2", updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", 90*time.Second)
			require.ErrorIs(t, m.resizeWithin(requestTimeout, c, 512*mi), updateguard.ErrCut)
			time.Sleep(after)
			m.repeat(time.Second, func() error { return m.resize(c, 128*mi) })
			time.Sleep(10 * time.Minute)
			assert.EqualValues(t, 128*mi, m.look(c).kernel, after)
		})
	}
}

func TestOthersShortStallsDoNotPutARetryOff(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		recovered := m.add("recovered", never, 0)
		other := m.add("other", 2*time.Second)
		go func() {
			for m.resize(other, 64*mi) == nil {
				time.Sleep(15 * time.Second)
			}
		}()
		m.repeat(time.Second, func() error { return m.resize(recovered, 64*mi) })
		assert.Less(t, m.elapsed(), requestTimeout+5*time.Second)
	})
}

func TestARareCallerGetsItsTurnBesideAWedgedContainer(t *testing.T) {
	for offset := time.Duration(0); offset < 2*time.Minute; offset += 10 * time.Second {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			wedged := m.add("wedged", never)
			recovered := m.add("recovered", never, 0)
			go m.repeat(time.Second, func() error { return m.resize(wedged, 64*mi) })
			time.Sleep(offset)
			require.Error(t, m.resizeWithin(15*time.Second, recovered, 64*mi))
			time.Sleep(5 * time.Minute)
			require.NoError(t, m.resizeWithin(15*time.Second, recovered, 64*mi))
		})
	}
}

func TestACallerWithAShortDeadlineKeepsToTheBudget(t *testing.T) {
	for _, timeout := range []time.Duration{200 * time.Millisecond, 1400 * time.Millisecond, 9 * time.Second} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", never)
			for m.elapsed() < 10*time.Minute {
				require.Error(t, m.resizeWithin(timeout, c, 64*mi))
			}
			assert.Less(t, m.blockedFor(), 2*time.Minute, timeout)
			assert.Greater(t, len(m.look(c).sentAt), 3, "it is still tried")
		})
	}
}

func TestManyWedgedContainersShareOneStall(t *testing.T) {
	for _, spacing := range []time.Duration{0, 500 * time.Millisecond, 6 * time.Second, 11 * time.Second} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			var containers []*modelContainer
			for i := range 20 {
				c := m.add(fmt.Sprint(i), never)
				containers = append(containers, c)
				go m.repeat(time.Second, func() error { return m.resize(c, 64*mi) })
				time.Sleep(spacing)
			}
			time.Sleep(10 * time.Second)
			firstUpdates := m.blockedFor()
			time.Sleep(10 * time.Minute)
			assert.Less(t, m.blockedFor()-firstUpdates, 90*time.Second, spacing)
			for _, c := range containers {
				assert.GreaterOrEqual(t, len(m.look(c).sentAt), 3, "each is still tried")
			}
			assert.Zero(t, timed(func() { require.NoError(t, m.resize(m.add("healthy", 0), 64*mi)) }))
		})
	}
}

// Two calls that one stall has held go on together.
func TestASessionAndAnUpdateThatBeginTogetherDoNotMeet(t *testing.T) {
	const connects = 500 * time.Millisecond
	for sessionAt := time.Duration(0); sessionAt < 3*time.Second; sessionAt += 100 * time.Millisecond {
		onVersion(t, "2.4.2", updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", 30*time.Second)
			c.beforeLock = 200 * time.Millisecond
			time.AfterFunc(time.Second, func() { assert.NoError(t, m.resize(c, 64*mi)) })
			time.Sleep(sessionAt)
			require.NoError(t, m.call(m.ctx, &runtimeapi.ExecRequest{ContainerId: c.id}))
			time.Sleep(connects)
			assert.NoError(t, m.reachShim(m.ctx, c), sessionAt)
			time.Sleep(2 * time.Minute)
		})
	}
}

func TestARepairDoesNotKeepItsCallerFromCompleting(t *testing.T) {
	for takes, timeout := range map[time.Duration]time.Duration{90 * time.Second: requestTimeout, 20 * time.Second: 30 * time.Second} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", takes)
			for m.resizeWithin(timeout, c, 64*mi) != nil {
				require.Less(t, m.elapsed(), 3*timeout)
				time.Sleep(10 * time.Second)
			}
			assert.EqualValues(t, 64*mi, m.look(c).kernel)
		})
	}
}

func TestARepairThatIsRefusedIsSentAgain(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("c", 20*time.Second, 0)
		time.AfterFunc(21*time.Second, func() { m.with(func() { c.refusal = status.Error(codes.Unknown, "no space left") }) })
		require.ErrorContains(t, m.resize(c, 64*mi), "no space left")
		time.Sleep(5 * time.Minute)
		require.EqualValues(t, 64*mi, m.look(c).kernel)
		m.with(func() { c.refusal = nil })
		time.Sleep(time.Minute)
		assert.EqualValues(t, 256*mi, m.look(c).kernel)
	})
}

func TestAShimThatNeverAnswersHoldsNothingPastTheDeadline(t *testing.T) {
	onVersion(t, "2.4.2", updateguard.Options{}, func(t *testing.T, m *model) {
		stuck := m.add("stuck", 0)
		stuck.shim <- struct{}{}
		assert.Equal(t, codes.DeadlineExceeded, status.Code(m.resize(stuck, 64*mi)))
		assert.Equal(t, codes.DeadlineExceeded, status.Code(m.exec(stuck)))
		assert.Equal(t, 2*stateTimeout, m.elapsed(), "as unguarded")

		unkillable := m.add("unkillable", never)
		// This takes the shim when the deadline has killed runc.
		time.AfterFunc(time.Second, func() { unkillable.shim <- struct{}{} })
		require.ErrorIs(t, m.resize(unkillable, 64*mi), updateguard.ErrCut)
		assert.Less(t, timed(func() { require.Error(t, m.exec(unkillable)) }), 10*time.Second)
		assert.Less(t, timed(func() { require.Error(t, m.resize(unkillable, 64*mi)) }), 10*time.Second)
	})
}

// The CPU manager's update names no memory limit, and so applies the stored one.
func TestNoUpdateOvertakesOneThatWasCut(t *testing.T) {
	for _, after := range []time.Duration{time.Second, 15100 * time.Millisecond, 31 * time.Second} {
		onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
			c := m.add("c", 30*time.Second, 5*time.Second)
			time.AfterFunc(after, func() { assert.NoError(t, m.resize(c, 0)) })
			require.NoError(t, m.resize(c, 512*mi))
			time.Sleep(time.Minute)
			assert.Equal(t, []int64{512 * mi, 512 * mi, 512 * mi}, m.look(c).applied)
		})
	}
}

func TestACommandThatRanIsNotRunAgain(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("c", 25*time.Second)
		time.AfterFunc(time.Second, func() { assert.NoError(t, m.resize(c, 64*mi)) })
		require.Error(t, m.call(m.ctx, &runtimeapi.ExecSyncRequest{ContainerId: c.id, Cmd: []string{"hang"}, Timeout: 30}))
		assert.Equal(t, 30*time.Second, m.elapsed())
		time.Sleep(time.Minute)
	})
}

func TestARestartEndsAHoldAsItWouldTheCall(t *testing.T) {
	const restartAt = 30 * time.Second
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("wedged", never)
		time.AfterFunc(restartAt, func() { m.crash(time.Second) })

		require.ErrorIs(t, m.resize(c, 64*mi), errDown)

		assert.InDelta(t, restartAt, m.elapsed(), float64(time.Second))
		time.Sleep(time.Second)
		assert.NoError(t, m.exec(c))
		time.Sleep(10 * time.Minute)
		assert.Len(t, m.look(c).sentAt, 1, "neither a retry nor a repair")
	})
}

func TestAFailedUpdateThatIsStoredLateIsTakenBack(t *testing.T) {
	for _, hangsFor := range []time.Duration{requestTimeout + 2*time.Second, 10 * time.Minute} {
		var repaired atomic.Int32
		options := updateguard.Options{Repaired: func(string) { repaired.Add(1) }}
		onVersion(t, "2.4.2", options, func(t *testing.T, m *model) {
			c := m.add("app", time.Millisecond)
			m.with(func() { c.diskHangsUntil = time.Now().Add(hangsFor) })

			require.ErrorIs(t, m.resize(c, 64*mi), updateguard.ErrCut)

			time.Sleep(hangsFor + 5*time.Minute)
			assert.Equal(t, []int64{64 * mi, 256 * mi}, m.look(c).applied)
			assert.EqualValues(t, 256*mi, m.look(c).stored)
			assert.EqualValues(t, 1, repaired.Load())
		})
	}
}

func TestARestartDoesNotEndTheHoldOfAnUpdateThatWasApplied(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("app", time.Millisecond)
		m.with(func() { c.diskHangsUntil = time.Now().Add(30 * time.Second) })
		time.AfterFunc(29*time.Second, func() { m.crash(5 * time.Second) })

		assert.NoError(t, m.resize(c, 64*mi))
	})
}

func TestAProbeThatWaitedForARetryGoesBeforeTheNextUpdate(t *testing.T) {
	onModel(t, updateguard.Options{}, func(t *testing.T, m *model) {
		c := m.add("app", 90*time.Second)
		c.beforeShim = 100 * time.Millisecond
		go func() {
			assert.NoError(t, m.resize(c, 128*mi))
			assert.NoError(t, m.resize(c, 64*mi))
		}()
		time.Sleep(95 * time.Second)
		require.Len(t, m.look(c).sentAt, 2, "the retry is out")
		assert.NoError(t, m.exec(c))
		time.Sleep(5 * time.Minute)
		assert.EqualValues(t, 64*mi, m.look(c).kernel)
	})
}
