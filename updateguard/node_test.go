package updateguard_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
	"github.com/plegkit/plegkit/test/realnode"
	"github.com/plegkit/plegkit/updateguard"
)

var hang = fake.Fault{Hang: true}

// node is a fake runtime, a guarded gRPC client of it, and a generator.
type node struct {
	*fake.Runtime
	t      *testing.T
	ctx    context.Context
	client *realnode.Pods
	guard  *updateguard.Guard
	gen    pleg.Generator
	// app is the container that most tests resize.
	app *fake.Container
}

// onNode runs a test in fake time, once with each generator.
func onNode(t *testing.T, profile fake.Profile, options updateguard.Options, test func(t *testing.T, n node)) {
	fakenode.InBothModes(t, func(t *testing.T, mode fakenode.Mode) {
		n := node{Runtime: fake.New(fake.Options{Profile: profile}), t: t, ctx: fakenode.Quiet(t)}
		// The guard's own calls end once they find the connection closed.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		n.app = n.AddPod(fake.PodSpec{Name: "web"}).RunContainer(fake.ContainerSpec{Name: "app"})
		guard, err := updateguard.New(options)
		require.NoError(t, err)
		n.guard = guard
		n.gen = guard.Wrap(mode.Generator(t, n.Runtime, pleg.Options{}))
		n.client = connect(t, n.Runtime, guard)
		fakenode.Run(t, n.ctx, n.gen.Run)
		synctest.Wait()
		test(t, n)
	})
}

func onContainerd(t *testing.T, test func(t *testing.T, n node)) {
	onNode(t, fake.Containerd, updateguard.Options{}, test)
}

func connect(t *testing.T, rt *fake.Runtime, guard *updateguard.Guard) *realnode.Pods {
	conn, err := realnode.Connect(fakenode.Target, fakenode.Serve(t, rt), grpc.WithChainUnaryInterceptor(guard.Intercept))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	return realnode.NewPods(conn)
}

func updatesOf(c *fake.Container) fake.Match {
	return fake.Match{Calls: []pleg.Call{pleg.CallUpdateContainerResources}, ID: c.ID()}
}

func (n node) addContainer() *fake.Container {
	return n.AddPod(fake.PodSpec{}).RunContainer(fake.ContainerSpec{})
}

func (n node) resize(c *fake.Container) error {
	_, err := n.client.Runtime.UpdateContainerResources(n.ctx, &runtimeapi.UpdateContainerResourcesRequest{
		ContainerId: c.ID(), Linux: &runtimeapi.LinuxContainerResources{CpuShares: 512},
	})
	return err
}

// keepResizing updates the containers in turn, pausing between rounds, until each
// has succeeded, and then closes the channel. So do a pod worker and the CPU manager.
func (n node) keepResizing(pause time.Duration, containers ...*fake.Container) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		for {
			var failed []*fake.Container
			for _, c := range containers {
				if n.resize(c) != nil {
					failed = append(failed, c)
				}
			}
			if containers = failed; len(failed) == 0 {
				close(done)
				return
			}
			if !n.sleep(pause) {
				return
			}
		}
	}()
	return done
}

func (n node) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-n.ctx.Done():
		return false
	}
}

// awaitDone fails the test if done does not close in time.
func (n node) awaitDone(done <-chan struct{}, within time.Duration) {
	n.t.Helper()
	select {
	case <-done:
	case <-time.After(within):
		require.FailNow(n.t, "the resize has not completed", "after %v", within)
	}
}

// monitor requires the generator to stay healthy, and returns a function that says
// for how long lists have been blocked, to within a tenth of a second a stall.
func (n node) monitor() (blocked func() time.Duration) {
	const step = 100 * time.Millisecond
	var total atomic.Int64
	go func() {
		for n.ctx.Err() == nil {
			ctx, cancel := context.WithTimeout(n.ctx, step)
			_, err := n.ListContainers(ctx, &runtimeapi.ContainerFilter{Id: n.app.ID()})
			<-ctx.Done()
			cancel()
			if err != nil {
				total.Add(int64(step))
			}
		}
	}()
	go func() {
		for n.sleep(time.Second) {
			if _, err := n.gen.Healthy(); n.ctx.Err() == nil && !assert.NoError(n.t, err) {
				return
			}
		}
	}()
	return func() time.Duration { return time.Duration(total.Load()) }
}

// fresh is what a pod worker does before each step.
func (n node) fresh(podUID string) *pleg.PodStatus {
	status, err := n.gen.Cache().GetNewerThan(n.ctx, podUID, time.Now())
	assert.NoError(n.t, err)
	return status
}

// runPod returns once the generator shows the new pod running.
func (n node) runPod(name string) {
	n.fresh(name)
	pod, err := n.client.RunPod(n.ctx, realnode.PodSpec{Name: name})
	if assert.NoError(n.t, err) {
		n.runContainer(pod, "app")
	}
}

func (n node) runContainer(pod *realnode.Pod, name string) {
	id, err := n.client.RunContainer(n.ctx, pod, realnode.ContainerSpec{Name: name})
	assert.NoError(n.t, err)
	states := map[string]pleg.State{}
	for _, container := range n.fresh(pod.UID).Containers {
		states[container.ID] = container.State
	}
	assert.Equal(n.t, pleg.StateRunning, states[id])
}

// held returns the problems that the guard reports.
func (n node) held() (problems []pleg.Problem) {
	for _, problem := range n.gen.Health().Problems {
		if problem.Reason == pleg.ReasonUpdateCut {
			problems = append(problems, problem)
		}
	}
	return problems
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}
