package server

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// fixturePatience bounds each wait for something that must happen.
	fixturePatience = 5 * time.Second
	fixtureTick     = 5 * time.Millisecond

	fixturePod = "pod"

	shownCreated = runtime.ContainerState_CONTAINER_CREATED
	shownRunning = runtime.ContainerState_CONTAINER_RUNNING
	shownExited  = runtime.ContainerState_CONTAINER_EXITED
)

// fixture is a CRI service with one pod. Its containers have real status files and
// stand-ins for their tasks.
type fixture struct {
	t   *testing.T
	cri *criService
}

// fixtureContainer is one of a fixture's containers.
type fixtureContainer struct {
	stored storedContainer
	task   *stubTask
	// dir holds the status file.
	dir string
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	cri := newFixtureService(t)
	onHostNetwork := &runtime.PodSandboxConfig{Linux: &runtime.LinuxPodSandboxConfig{
		SecurityContext: &runtime.LinuxSandboxSecurityContext{
			NamespaceOptions: &runtime.NamespaceOption{Network: runtime.NamespaceMode_NODE},
		},
	}}
	require.NoError(t, addReadySandbox(cri, fixturePod, onHostNetwork))
	return fixture{t: t, cri: cri}
}

func (f fixture) created(id string) fixtureContainer {
	return f.add(id, storedStatus{CreatedAt: 1})
}

func (f fixture) running(id string) fixtureContainer {
	return f.add(id, storedStatus{CreatedAt: 1, StartedAt: 2, Pid: stubPID})
}

func (f fixture) add(id string, status storedStatus) fixtureContainer {
	f.t.Helper()
	c := fixtureContainer{task: newStubTask(), dir: f.t.TempDir()}
	var err error
	c.stored, err = newStoredContainer(id, fixturePod, status, c.dir, stubContainer{id: id, task: c.task})
	require.NoError(f.t, err)
	require.NoError(f.t, f.cri.containerStore.Add(c.stored))
	return c
}

// hold takes the container's status as a hung resize or a hung write does. The
// update changes nothing, and is published at release.
func (f fixture) hold(c fixtureContainer) (release func()) {
	held := make(chan struct{})
	released := make(chan struct{})
	done := inGoroutine(func() error {
		return c.stored.Status.UpdateSync(func(status storedStatus) (storedStatus, error) {
			close(held)
			<-released
			return status, nil
		})
	})
	<-held
	release = sync.OnceFunc(func() {
		close(released)
		assert.NoError(f.t, <-done)
	})
	f.t.Cleanup(release)
	return release
}

// breakDisk makes each write of the container's status fail.
func (f fixture) breakDisk(c fixtureContainer) {
	require.NoError(f.t, os.RemoveAll(c.dir))
}

func (f fixture) start(c fixtureContainer) <-chan error {
	return inGoroutine(func() error {
		_, err := f.cri.StartContainer(context.Background(), &runtime.StartContainerRequest{ContainerId: c.stored.ID})
		return err
	})
}

// status returns what ContainerStatus says of the container.
func (f fixture) status(c fixtureContainer) *runtime.ContainerStatus {
	f.t.Helper()
	var reply *runtime.ContainerStatusResponse
	answered := inGoroutine(func() (err error) {
		reply, err = f.cri.ContainerStatus(context.Background(), &runtime.ContainerStatusRequest{ContainerId: c.stored.ID})
		return err
	})
	require.NoError(f.t, receive(f.t, answered, "ContainerStatus"))
	return reply.GetStatus()
}

// awaitStatus returns the container's status once it meets the condition.
func (f fixture) awaitStatus(c fixtureContainer, condition func(*runtime.ContainerStatus) bool) *runtime.ContainerStatus {
	f.t.Helper()
	ticker := time.NewTicker(fixtureTick)
	defer ticker.Stop()
	deadline := time.Now().Add(fixturePatience)
	for {
		status := f.status(c)
		if condition(status) {
			return status
		}
		require.True(f.t, time.Now().Before(deadline), "the status stays %v", status)
		<-ticker.C
	}
}

func (f fixture) awaitState(c fixtureContainer, want runtime.ContainerState) *runtime.ContainerStatus {
	f.t.Helper()
	return f.awaitStatus(c, func(status *runtime.ContainerStatus) bool { return status.GetState() == want })
}

func inGoroutine(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// receive returns the next value of c, and fails the test if none comes.
func receive[T any](t *testing.T, c <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(fixturePatience):
		require.FailNow(t, "still waiting for "+what)
	}
	return value
}
