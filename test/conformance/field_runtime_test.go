package conformance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// Faults seen in the field, in the runtime as a whole.

// overGRPC has the generator reach the fake through the real client and server.
func (n *node) overGRPC() {
	n.t.Helper()
	client, err := cri.New(fakenode.Connect(n.t, n.Runtime), cri.Options{})
	require.NoError(n.t, err)
	n.spy.EventRuntime = client
}

// k8s#45419: the kubelet reported an age of 2562047h.
func TestFieldRuntimeDownFromTheStart(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.addPod()
		up := n.Down()
		n.start(pleg.Options{})
		for range 3 {
			n.pass(threshold)
			n.requireState(pleg.HealthStarting)
			_, err := n.gen.Healthy()
			require.ErrorContains(t, err, "pleg has yet to be successful")
			assert.Equal(t, codes.Unavailable, status.Code(err))
			assert.NotContains(t, err.Error(), "2562047")
		}
		up()
		n.pass(maxBackoff + slack)
		n.requireState(pleg.HealthHealthy)
		n.requireConverged()
	})
}

// containerd#9770.
func TestFieldOneLockBlocksEveryList(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, n *node) {
		pods := n.AddPods(10, 2)
		n.settle()
		held, app := pods[4].Container("app"), pods[7].Container("app")
		release := n.blockList(held)
		app.Exit(3)
		unseen, _, _ := n.addPod()
		assert.Equal(t, types{died}, n.after(10*time.Second).of(app))
		assert.Equal(t, held.ID(), n.problem(pleg.ReasonListBlocked).Container.ID)

		got := n.after(threshold - 25*time.Second)
		n.requireState(pleg.HealthDegraded)
		got = append(got, n.after(20*time.Second)...)
		n.requireState(pleg.HealthUnhealthy)
		assert.Empty(t, got.ofType(removed))
		assert.Empty(t, got.ofType(died))
		_, err := n.gen.Healthy()
		assert.Regexp(t, `^pleg was last seen active .* ago; threshold is 3m0s.*ListContainers.*`+held.ID(), err.Error())

		release()
		assert.Len(t, n.after(period+slack).inPod(unseen.UID()), 3)
		n.requireState(pleg.HealthHealthy)
		n.requireConverged()
	})
}

// addCrowd adds 12,000 containers, whose list passes 16 MiB.
func (n *node) addCrowd() (size int) {
	defer n.InjectStream(fake.StreamFault{Drop: 1})()
	n.AddPods(1000, 12)
	containers, err := n.ListContainers(n.t.Context(), nil)
	require.NoError(n.t, err)
	size = proto.Size(&runtimeapi.ListContainersResponse{Containers: containers})
	require.Greater(n.t, size, 16<<20)
	return size
}

// k8s#131407.
func TestFieldListPast16MiB(t *testing.T) {
	onContainerd(t, func(t *testing.T, n *node) {
		n.addCrowd()
		n.overGRPC()
		lists := n.Count(containerList)
		n.start(pleg.Options{})
		assert.Len(t, n.after(slack).ofType(started), 1000+12000)
		assert.Equal(t, lists().Total, lists().Streamed)
		n.requireState(pleg.HealthHealthy)
	})
}

// k8s#131407, on a runtime that cannot stream.
func TestFieldListPast16MiBWithoutStreams(t *testing.T) {
	onBothWith(t, fake.Options{NoListStreams: true}, func(t *testing.T, n *node) {
		size := n.addCrowd()
		n.overGRPC()
		n.start(pleg.Options{})
		assert.Empty(t, n.after(slack))

		_, err := n.gen.Healthy()
		require.ErrorIs(t, err, pleg.ErrTooLarge)
		assert.Regexp(t, fmt.Sprintf(`%d|%.1f MiB`, size, float64(size)/(1<<20)), err.Error(), "the size")
		assert.Regexp(t, `(?i)stream`, err.Error(), "the cure")
		n.problem(pleg.ReasonListTooLarge)
	})
}

// k8s#95727, k8s#129827.
func TestFieldRuntimeRestarts(t *testing.T) {
	onBothForEach(t, map[string]time.Duration{"at once": 0, "after 5s": 5 * time.Second, "after 100s": 100 * time.Second},
		func(t *testing.T, n *node, outage time.Duration) {
			n.AddPods(5, 2)
			n.settle()
			n.earnMaxPeriod()
			// The kubelet gives up on the stream after five failures.
			for range 7 {
				pod, app, sibling := n.addPod()
				n.after(n.prompt())
				calls, attempts := n.Count(fake.Match{}), n.Count(only(pleg.CallGetContainerEvents))
				up := n.Down()
				sibling.Exit(1)
				require.Empty(t, n.after(outage))
				assert.LessOrEqual(t, calls().Total+attempts().Total, 8+2*int(outage.Seconds()), "no busy loop")

				up()
				got := n.after(5 * time.Second)
				require.Equal(t, types{died}, got.of(sibling))
				require.Len(t, got, 1, "no made-up events")
				assert.Empty(t, got.of(app))
				n.requireStream(pleg.StreamConnected)
				n.requireState(pleg.HealthHealthy)
				n.requireOnTime(pod)
			}
		})
}

// k8s#134153: the runtime's clock is never trusted.
func TestFieldWallClockStepsBack(t *testing.T) {
	onBothForEach(t, map[string]time.Duration{"back 40s": -40 * time.Second, "back a day": -24 * time.Hour, "forward a day": 24 * time.Hour},
		func(t *testing.T, n *node, step time.Duration) {
			pods := n.AddPods(2, 2)
			n.settle()
			n.StepClock(step)
			n.requireOnTime(pods[0])

			n.InjectStream(fake.StreamFault{Drop: 1})
			app := pods[0].Container("app-2")
			app.Exit(1)
			assert.Equal(t, pleg.StateExited, n.in(n.fresh(pods[0].UID()), app).State)
			n.pass(threshold)
			n.requireState(pleg.HealthHealthy)
			assert.NotContains(t, n.statesSeen(), pleg.HealthDegraded)
			n.requireNeverUnhealthy()
		})
}

// k8s#134153. A test cannot step the host's clock, but times that keep their
// monotonic reading ignore a step. Those in a bubble have none, so this runs outside.
func TestFieldOwnTimesAreMonotonic(t *testing.T) {
	for name, n := range map[string]*node{"relist": {}, "evented": {evented: true}} {
		t.Run(name, func(t *testing.T) {
			runtime := fake.New(fake.Options{})
			pods := runtime.AddPods(2, 1)
			runtime.Inject(fake.Match{ID: pods[1].Container("app").ID()}, fake.Fault{Err: errors.New("broken")})
			gen, err := n.newGenerator(runtime, pleg.Options{})
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(klog.NewContext(t.Context(), logr.Discard()), time.Minute)
			var running sync.WaitGroup
			defer running.Wait()
			defer cancel()
			began := time.Now()
			running.Go(func() { assert.NoError(t, gen.Run(ctx)) })

			pod, err := gen.Cache().GetNewerThan(ctx, pods[0].UID(), began)
			require.NoError(t, err)
			_, err = gen.Cache().GetNewerThan(ctx, pods[1].UID(), began)
			require.ErrorContains(t, err, "broken")
			report := gen.Health()
			require.Len(t, report.Problems, 1)
			for field, stamp := range map[string]time.Time{
				"ListedAt": pod.ListedAt, "LastGood": report.Lists.LastGood, "Since": report.Problems[0].Since,
			} {
				assert.Contains(t, stamp.String(), " m=", "%s has no monotonic reading", field)
			}
		})
	}
}

// k8s#88779.
func TestFieldStartedTwice(t *testing.T) {
	onBoth(t, func(t *testing.T, n *node) {
		n.settleWith(pleg.Options{MaxPeriod: period})
		require.ErrorIs(t, n.gen.Run(t.Context()), pleg.ErrAlreadyStarted)
		lists := n.Count(sandboxLists)
		n.pass(time.Minute)
		assert.Equal(t, 60, lists().Total)
		assert.LessOrEqual(t, n.streams().InFlight, 1)
		n.requireState(pleg.HealthHealthy)

		n.stop()
		assert.ErrorIs(t, n.gen.Run(t.Context()), pleg.ErrAlreadyStarted)
	})
}
