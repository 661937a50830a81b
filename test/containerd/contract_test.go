package containerd

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
	"github.com/plegkit/plegkit/test/realnode"
)

// subject is a runtime under contract. The clauses reach it through CRI over
// gRPC, but for the faults that CRI cannot cause, and cannot tell which it is.
type subject struct {
	*realnode.Pods
	release release
	// holdLock leaves a container as a stuck resize does.
	holdLock func(containerID string) (release func())
	// holdUpdates has the container's updates hang. Reached waits until one does.
	holdUpdates func(containerID string) (reached, release func())
	// down stops the runtime, and leaves its containers running.
	down func() (up func())
	// stopShim returns once the pod's shim has stopped.
	stopShim func(*realnode.Pod) (resume func())
	// runExitable runs a container, and gives a way to end it with no CRI call.
	runExitable func(pod *realnode.Pod, name string) (id string, exit func(code int))
}

// release is a release of containerd, and the fake that imitates it.
type release struct {
	name string
	real realnode.Options
	fake fake.Options
}

func (r release) isContainerd2() bool { return r == release24 || r == release23 }

var (
	release24 = release{name: "2.4"}
	release23 = release{name: "2.3", real: realnode.Options{Release: realnode.Containerd23}, fake: fake.Options{Version: "v2.3.4", NoListStreams: true}}
	release17 = release{name: "1.7", real: realnode.Options{Release: realnode.Containerd17}, fake: fake.Options{Profile: fake.Containerd17}}
	release16 = release{
		name: "1.6",
		real: realnode.Options{Release: realnode.Containerd16},
		fake: fake.Options{Profile: fake.Containerd17, Version: "1.6.20", NoEventStream: true},
	}
)

// TestContract runs each clause on the fake and on each containerd that it imitates.
func TestContract(t *testing.T) {
	all := []release{release24, release23, release17, release16}
	withStream := []release{release24, release23, release17}
	broadcasting := []release{release24, release23}
	for _, clause := range []struct {
		name     string
		check    func(*testing.T, subject)
		releases []release
	}{
		{"container lifecycle", containerLifecycle, all},
		{"sandbox lifecycle", sandboxLifecycle, withStream},
		{"host network", hostNetworkHasNoIP, withStream},
		{"refused steps", refusedSteps, withStream},
		{"resize", resizeShowsInStatus, withStream},
		{"ids", idsAndTheirErrors, withStream},
		{"filters", listFilters, withStream},
		{"version and streams", versionTellsTheStreams, all},
		{"verbose status", verboseStatusHasTheProcess, all},
		{"event order", eventsFollowTheLifecycle, withStream},
		{"event backlog", firstSubscriberTakesTheBacklog, broadcasting},
		{"unread stream", unreadStreamHangsTheRuntime, broadcasting},
		{"shared stream", subscribersShareTheStream, []release{release17}},
		{"full queue", fullQueueDropsEvents, []release{release17}},
		{"held lock", heldLockBlocksListsAndEvents, withStream},
		{"held lock and writes", heldLockHangsCreateStartAndRemove, withStream},
		{"cancelled update", cancellingAnUpdateEndsItsLock, withStream},
		{"stopped shim", stoppedShimHidesAnExit, all},
		{"restart", restartKeepsStateAndEndsStreams, withStream},
	} {
		for _, release := range clause.releases {
			t.Run(release.name+" "+clause.name, func(t *testing.T) {
				t.Parallel()
				t.Run("fake", func(t *testing.T) { clause.check(t, fakeSubject(t, release)) })
				t.Run("containerd", func(t *testing.T) { clause.check(t, realSubject(t, release)) })
			})
		}
	}
}

func fakeSubject(t *testing.T, release release) subject {
	runtime := fake.New(release.fake)
	conn, err := realnode.Connect(fakenode.Target, fakenode.Serve(t, runtime))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	pods := realnode.NewPods(conn)
	return subject{
		Pods:     pods,
		release:  release,
		holdLock: func(id string) func() { return runtime.Container(id).HoldLock() },
		holdUpdates: func(id string) (reached, release func()) {
			updates := fake.Match{Calls: []pleg.Call{pleg.CallUpdateContainerResources}, ID: id}
			count := runtime.Count(updates)
			reached = func() { require.Eventually(t, func() bool { return count().InFlight > 0 }, patience, tick) }
			return reached, runtime.Inject(updates, fake.Fault{Hang: true})
		},
		down:     runtime.Down,
		stopShim: func(pod *realnode.Pod) func() { return runtime.Pod(pod.UID).Sandbox().StopShim() },
		runExitable: func(pod *realnode.Pod, name string) (string, func(int)) {
			container := runtime.Container(runContainer(t, pods, pod, name))
			container.SetProcess(pleg.Process{PID: 4242, CgroupPath: "/pods/" + container.ID()})
			return container.ID(), func(code int) { container.Exit(int32(code)) }
		},
	}
}

func realSubject(t *testing.T, release release) subject {
	node := realnode.ForTest(t, release.real)
	return subject{
		Pods:    node.Pods,
		release: release,
		holdLock: func(id string) func() {
			release, err := node.HoldUpdate(patient(t), id)
			require.NoError(t, err)
			return func() { assert.NoError(t, release()) }
		},
		holdUpdates: func(id string) (reached, release func()) {
			wedge, err := node.WedgeUpdates(id)
			require.NoError(t, err)
			return func() { require.NoError(t, wedge.Reached(patient(t))) }, func() { assert.NoError(t, wedge.Release()) }
		},
		down: func() func() {
			node.KillContainerd()
			return func() { require.NoError(t, node.StartContainerd(patient(t))) }
		},
		stopShim: func(pod *realnode.Pod) func() {
			resume, err := node.StopShim(patient(t), pod)
			require.NoError(t, err)
			return func() { require.NoError(t, resume()) }
		},
		runExitable: func(pod *realnode.Pod, name string) (string, func(int)) {
			container := runExitable(t, node, pod, name)
			return container.ID, func(code int) { require.NoError(t, container.Exit(patient(t), code)) }
		},
	}
}

func (s subject) tryContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	reply, err := s.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
	return reply.GetStatus(), err
}

func (s subject) containerStatus(t *testing.T, id string) *runtimeapi.ContainerStatus {
	t.Helper()
	status, err := s.tryContainerStatus(patient(t), id)
	require.NoError(t, err)
	return status
}

func (s subject) trySandboxStatus(ctx context.Context, id string) (*runtimeapi.PodSandboxStatusResponse, error) {
	return s.Runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: id})
}

func (s subject) sandboxStatus(t *testing.T, id string) *runtimeapi.PodSandboxStatus {
	t.Helper()
	reply, err := s.trySandboxStatus(patient(t), id)
	require.NoError(t, err)
	return reply.GetStatus()
}

func (s subject) containers(t *testing.T, filter *runtimeapi.ContainerFilter) []*runtimeapi.Container {
	t.Helper()
	reply, err := s.Runtime.ListContainers(patient(t), &runtimeapi.ListContainersRequest{Filter: filter})
	require.NoError(t, err)
	return reply.GetContainers()
}

func (s subject) sandboxes(t *testing.T, filter *runtimeapi.PodSandboxFilter) []*runtimeapi.PodSandbox {
	t.Helper()
	reply, err := s.Runtime.ListPodSandbox(patient(t), &runtimeapi.ListPodSandboxRequest{Filter: filter})
	require.NoError(t, err)
	return reply.GetItems()
}

// stopPod waits for the list too, which on containerd can trail the call.
func (s subject) stopPod(t *testing.T, pod *realnode.Pod) {
	t.Helper()
	require.NoError(t, s.StopPod(patient(t), pod))
	stopped := &runtimeapi.PodSandboxFilter{Id: pod.SandboxID, State: &runtimeapi.PodSandboxStateValue{State: notReady}}
	require.Eventually(t, func() bool {
		reply, _ := s.Runtime.ListPodSandbox(t.Context(), &runtimeapi.ListPodSandboxRequest{Filter: stopped})
		return len(reply.GetItems()) == 1
	}, patience, tick)
}

func ids[T interface{ GetId() string }](items []T) []string {
	var all []string
	for _, item := range items {
		all = append(all, item.GetId())
	}
	return all
}

const (
	created  = runtimeapi.ContainerState_CONTAINER_CREATED
	running  = runtimeapi.ContainerState_CONTAINER_RUNNING
	exited   = runtimeapi.ContainerState_CONTAINER_EXITED
	ready    = runtimeapi.PodSandboxState_SANDBOX_READY
	notReady = runtimeapi.PodSandboxState_SANDBOX_NOTREADY
)
