package feed

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/selector"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

func TestOpeningEventsAreMarked(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node, pod, crashed := nodeWithApp()
		crashed.Exit(1)
		running := crashed.Restart()
		w := s.settled(t, node)
		running.Exit(2)
		fakenode.Pass(time.Minute)

		assert.Equal(t, "initial Died exit 1 (Error)", w.summary(crashed))
		assert.Equal(t, "initial Started, Died exit 2 (Error)", w.summary(running))
		assert.True(t, w.linesOf(pod.Sandbox().ID())[0].Initial)
	})
}

func TestALineHasTheImageAttemptAndPID(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node := fake.New(fake.Options{})
		pod := node.AddPod(fake.PodSpec{Containers: []fake.ContainerSpec{{Image: "web:1"}}})
		node.Inject(fake.Match{}, fake.Fault{Delay: 10 * time.Millisecond})
		s.feed.Processes = node
		w := s.settled(t, node)
		pod.Container("app").Exit(1)
		second := pod.Container("app").Restart()
		second.SetProcess(pleg.Process{PID: 4242})
		fakenode.Pass(time.Minute)
		second.Exit(1)
		fakenode.Pass(time.Minute)
		second.Remove()
		fakenode.Pass(time.Minute)

		lines := w.linesOf(second.ID())
		require.Len(t, lines, 3)
		for _, line := range lines {
			assert.Equal(t, "web:1", line.Image, line.Type)
			assert.EqualValues(t, 1, *line.Attempt, line.Type)
			assert.Equal(t, 4242, line.PID, line.Type)
		}
	})
}

type hungProcesses struct{}

func (hungProcesses) ContainerProcess(ctx context.Context, _ string) (pleg.Process, error) {
	<-ctx.Done()
	return pleg.Process{}, ctx.Err()
}

func TestPIDsThatNeverComeDelayTheLinesByTwoSecondsInAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := fake.New(fake.Options{})
		pods := node.AddPods(50, 1)
		w := setup{mode: fakenode.Evented, feed: Options{Processes: hungProcesses{}}}.start(t, node)
		fakenode.Pass(2 * time.Second)

		require.Len(t, w.all(), 100)
		line := w.linesOf(pods[0].Container("app").ID())[0]
		assert.Zero(t, line.PID)
		assert.NotEmpty(t, line.Image)
		assert.NotNil(t, line.Attempt)
	})
}

func TestReadinessWaitsForEveryOpeningLine(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node := fake.New(fake.Options{})
		node.AddPods(250, 2)
		node.Inject(fake.Match{}, fake.Fault{Delay: 50 * time.Millisecond})
		w := s.start(t, node)
		for start := time.Now(); w.Check(nil) != nil; fakenode.Pass(time.Millisecond) {
			require.Less(t, time.Since(start), 10*time.Second)
		}
		assert.Len(t, w.all(), 750)

		w.stop()
		assert.ErrorIs(t, w.Check(nil), pleg.ErrStopped)
	})
}

func TestReadinessWaitsForBlockedOutputButNotForAStuckPod(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		node := fake.New(fake.Options{})
		node.AddPods(3, 1)[0].Container("app").Hang()
		node.Inject(fake.Match{}, fake.Fault{Delay: time.Millisecond})
		w := s.start(t, node)
		unblock := w.blockOutput()
		fakenode.Pass(time.Minute)
		assert.Error(t, w.Check(nil))
		unblock()
		fakenode.Pass(time.Second)
		assert.NoError(t, w.Check(nil))
	})
}

func TestAFilterKeepsAllTheLinesOfItsPodsAndNoOthers(t *testing.T) {
	labels := func(text string) selector.Selector {
		parsed, err := selector.Parse(text)
		require.NoError(t, err)
		return parsed
	}
	for name, test := range map[string]struct {
		filter selector.Pods
		want   []string
	}{
		"none":      {selector.Pods{}, []string{"bank/web", "shop/db", "shop/web"}},
		"namespace": {selector.Pods{Namespace: "shop"}, []string{"shop/db", "shop/web"}},
		"name":      {selector.Pods{Name: "web"}, []string{"bank/web", "shop/web"}},
		"label":     {selector.Pods{Labels: labels("app=db")}, []string{"shop/db"}},
		"negation":  {selector.Pods{Labels: labels("app!=db")}, []string{"bank/web", "shop/web"}},
		"all three": {selector.Pods{Namespace: "bank", Name: "web", Labels: labels("app")}, []string{"bank/web"}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s setup) {
				node := fake.New(fake.Options{})
				for _, ref := range [][2]string{{"shop", "web"}, {"shop", "db"}, {"bank", "web"}} {
					node.AddPod(fake.PodSpec{Namespace: ref[0], Name: ref[1], Labels: map[string]string{"app": ref[1]}, Containers: []fake.ContainerSpec{{}}})
				}
				s.feed.Filter = test.filter
				w := s.settled(t, node)
				for _, pod := range node.Pods() {
					w.gen.RequestReinspect(pod.UID())
					fakenode.Pass(5 * time.Second)
					pod.Remove()
				}
				fakenode.Pass(time.Minute)

				counts, want := map[string]int{}, map[string]int{}
				for _, line := range w.all() {
					counts[line.Namespace+"/"+line.Name]++
				}
				for _, pod := range test.want {
					want[pod] = 7 // A PodSync, and three each for the sandbox and the container.
				}
				assert.Equal(t, want, counts)
			})
		})
	}
}
