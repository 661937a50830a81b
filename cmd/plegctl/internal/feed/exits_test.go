package feed

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

func TestAnOrdinaryLifeHasThreeLines(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node, pod, _ := nodeWithApp()
		w := s.settled(t, node)
		job := pod.RunContainer(fake.ContainerSpec{Name: "job"})
		fakenode.Pass(time.Minute)
		job.Exit(3)
		fakenode.Pass(time.Minute)
		job.Remove()
		fakenode.Pass(time.Minute)
		assert.Equal(t, "Started, Died exit 3 (Error), Removed", w.summary(job))
	})
}

func TestAContainerThatHasGoneGetsTheStreamsExitCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, _, app := nodeWithApp()
		w := setup{mode: fakenode.Evented}.settled(t, node)
		node.Inject(fake.Match{}, fake.Fault{Delay: 10 * time.Millisecond})
		app.Exit(42)
		app.Remove()
		fakenode.Pass(time.Minute)
		assert.Equal(t, "initial Started, Died exit 42 (Error), Removed", w.summary(app))
	})
}

func TestAnExitThatNothingCarriedIsUnknown(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node, _, app := nodeWithApp()
		w := s.settled(t, node)
		node.InjectStream(fake.StreamFault{Drop: 1})
		app.Exit(42)
		app.Remove()
		fakenode.Pass(time.Minute)
		require.Equal(t, "initial Started, Died exit unknown, Removed", w.summary(app))
		assert.Nil(t, w.linesOf(app.ID())[1].ExitCode)
	})
}

func TestAStreamThatTrailsTheListStillGivesTheCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, _, app := nodeWithApp()
		w := setup{mode: fakenode.Evented}.settled(t, node)
		release := node.InjectStream(fake.StreamFault{Hold: true})
		app.Exit(42)
		app.Remove()
		for w.gen.Health().Census.RunningContainers > 0 {
			fakenode.Pass(100 * time.Millisecond)
		}
		release()
		fakenode.Pass(time.Minute)
		assert.Equal(t, "initial Started, Died exit 42 (Error), Removed", w.summary(app))
	})
}

func TestALateOOMReasonIsPrintedWithItsContainer(t *testing.T) {
	for _, restartsFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("restarts first: ", restartsFirst), func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s setup) {
				node, _, app := nodeWithApp()
				w := s.settled(t, node)
				app.Exit(137)
				for len(w.linesOf(app.ID())) < 2 {
					fakenode.Pass(10 * time.Millisecond)
				}
				app.SetReason("OOMKilled")
				if restartsFirst {
					app.Restart()
				}
				fakenode.Pass(time.Minute)
				assert.Equal(t, "initial Started, Died exit 137 (Error), PodSync exit 137 (OOMKilled)", w.summary(app))
			})
		})
	}
}

func TestAContainerThatCameAndWentWhileWatchWasDownIsReported(t *testing.T) {
	// The runtime tells of it only once, so even a watch that is soon stopped must.
	for _, runsFor := range []time.Duration{100 * time.Millisecond, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			node, pod, _ := nodeWithApp()
			job := pod.RunContainer(fake.ContainerSpec{Name: "job", Image: "jobs:1"})
			job.Exit(42)
			job.Remove()

			w := setup{mode: fakenode.Evented}.start(t, node)
			fakenode.Pass(runsFor)
			w.stop()
			require.Regexp(t, `^Died exit 42 \(Error\)(, Removed)?$`, w.summary(job), runsFor)
			died := w.linesOf(job.ID())[0]
			assert.Equal(t, []string{"pod-1", "job", "jobs:1"}, []string{died.Name, died.ContainerName, died.Image})
			if runsFor == time.Minute {
				assert.Len(t, w.linesOf(job.ID()), 2)
			}
		})
	}
}

func TestAnExitIsToldWithin30SecondsAndOnceThoughItsStatusFails(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node, _, app := nodeWithApp()
		w := s.settled(t, node)
		lift := node.Inject(fake.Match{ID: app.ID()}, fake.Fault{Err: errors.New("unreadable")})
		app.Exit(42)
		fakenode.Pass(30 * time.Second)
		told, later := "initial Started, Died exit 42 (Error)", ""
		if s.mode == fakenode.Relist {
			told, later = "initial Started, Died exit unknown", ", PodSync exit 42 (Error)"
		}
		assert.Equal(t, told, w.summary(app))

		lift()
		fakenode.Pass(time.Minute)
		app.Remove()
		fakenode.Pass(time.Minute)
		assert.Equal(t, told+later+", Removed", w.summary(app))
	})
}

// kernel is a process watcher whose one process exits when the channel is closed.
type kernel chan struct{}

func (k kernel) Watch(ctx context.Context, _ string, _ pleg.Process, exited func(pleg.ProcessExit)) error {
	go func() {
		select {
		case <-k:
			exited(pleg.ProcessExit{Code: 42, CodeKnown: true})
		case <-ctx.Done():
		}
	}()
	return nil
}

func TestAnExitThatOnlyTheKernelSawIsPrintedOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node, pod, app := nodeWithApp()
		app.SetProcess(pleg.Process{PID: 4242})
		exits := make(kernel)
		s.generator.ProcessWatcher = exits
		w := s.settled(t, node)
		resume := pod.Sandbox().StopShim()
		app.Exit(42)
		close(exits)
		fakenode.Pass(5 * time.Minute)
		require.NotEmpty(t, w.gen.Health().Problems, "the kernel was heard")
		assert.Equal(t, "initial Started, Died exit 42", w.summary(app))

		resume()
		fakenode.Pass(time.Minute)
		assert.Equal(t, "initial Started, Died exit 42, PodSync exit 42 (Error)", w.summary(app))
	})
}

func TestBlockedOutputLosesAndRepeatsNoExit(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node, pod, _ := nodeWithApp()
		s.generator.SubscriberBuffer = 16
		w := s.settled(t, node)
		unblock := w.blockOutput()
		jobs := make([]*fake.Container, 40)
		for i := range jobs {
			jobs[i] = pod.RunContainer(fake.ContainerSpec{Name: fmt.Sprint("job-", i)})
			fakenode.Pass(2 * time.Second)
			jobs[i].Exit(int32(i + 1))
			fakenode.Pass(2 * time.Second)
			jobs[i].Remove()
		}
		fakenode.Pass(time.Minute)
		require.ErrorContains(t, w.Check(nil), "behind")
		unblock()
		fakenode.Pass(time.Minute)
		for i, job := range jobs {
			assert.Regexp(t, fmt.Sprintf(`^(Started, )?Died exit %d \(Error\), Removed$`, i+1), w.summary(job))
		}
	})
}
