package containerd

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

// subject is a runtime under contract. The clauses reach it through CRI over
// gRPC, but for the faults that CRI cannot cause, and cannot tell which it is.
type subject struct {
	*realnode.Pods
	// holdLock leaves a container as a stuck resize does.
	holdLock func(containerID string) (release func())
	// holdUpdates has the container's updates hang. Reached waits until one does.
	holdUpdates func(containerID string) (reached, release func())
	// down stops the runtime, and leaves its containers running.
	down func() (up func())
}

// TestContract runs each clause on the fake and on the containerd it imitates.
func TestContract(t *testing.T) {
	for _, clause := range []struct {
		name  string
		check func(*testing.T, subject)
		old   bool
	}{
		{name: "container lifecycle", check: containerLifecycle},
		{name: "sandbox lifecycle", check: sandboxLifecycle},
		{name: "host network", check: hostNetworkHasNoIP},
		{name: "refused steps", check: refusedSteps},
		{name: "resize", check: resizeShowsInStatus},
		{name: "ids", check: idsAndTheirErrors},
		{name: "filters", check: listFilters},
		{name: "event order", check: eventsFollowTheLifecycle},
		{name: "event backlog", check: firstSubscriberTakesTheBacklog},
		{name: "unread stream", check: unreadStreamHangsTheRuntime},
		{name: "held lock", check: heldLockBlocksListsAndEvents},
		{name: "held lock and writes", check: heldLockHangsCreateStartAndRemove},
		{name: "cancelled update", check: cancellingAnUpdateEndsItsLock},
		{name: "restart", check: restartKeepsStateAndEndsStreams},
		{name: "1.6 container lifecycle", check: containerLifecycle, old: true},
		{name: "1.6 has no streams", check: streamsAreUnimplemented, old: true},
	} {
		t.Run(clause.name, func(t *testing.T) {
			t.Parallel()
			t.Run("fake", func(t *testing.T) { clause.check(t, fakeSubject(t, clause.old)) })
			t.Run("containerd", func(t *testing.T) { clause.check(t, realSubject(t, clause.old)) })
		})
	}
}

func fakeSubject(t *testing.T, old bool) subject {
	runtime := fake.New(fake.Options{Profile: fake.Containerd, NoListStreams: old, NoEventStream: old})
	listener := bufconn.Listen(1 << 16)
	t.Cleanup(runtime.Serve(listener).Close)
	conn, err := realnode.Connect("passthrough:///fake",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	return subject{
		Pods:     realnode.NewPods(conn),
		holdLock: func(id string) func() { return runtime.Container(id).HoldLock() },
		holdUpdates: func(id string) (reached, release func()) {
			updates := fake.Match{Calls: []pleg.Call{pleg.CallUpdateContainerResources}, ID: id}
			count := runtime.Count(updates)
			reached = func() { require.Eventually(t, func() bool { return count().InFlight > 0 }, patience, tick) }
			return reached, runtime.Inject(updates, fake.Fault{Hang: true})
		},
		down: runtime.Down,
	}
}

func realSubject(t *testing.T, old bool) subject {
	node := realnode.ForTest(t, realnode.Options{OldContainerd: old})
	return subject{
		Pods: node.Pods,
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
