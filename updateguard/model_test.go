package updateguard_test

import (
	"cmp"
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/test/fakenode"
	"github.com/plegkit/plegkit/updateguard"
)

const (
	requestTimeout = 2 * time.Minute
	// stateTimeout is how long containerd waits for a busy shim.
	stateTimeout = 2 * time.Second
	// never is how long a wedged runc takes.
	never = 1000 * time.Hour

	mi = 1 << 20
)

var errDown = status.Error(codes.Unavailable, "containerd is down")

// model is what the fake leaves out of containerd: a runc that outlives its call, and a
// kernel whose limits can differ from the stored ones. test/containerd shows the same
// behaviour on the real runtime.
type model struct {
	t       *testing.T
	ctx     context.Context
	guard   *updateguard.Guard
	version string
	start   time.Time

	mu         sync.Mutex
	containers map[string]*modelContainer
	calls      map[string]int
	// locked counts the locks that are held, and lockedAt is when it last rose from zero.
	locked   int
	lockedAt time.Time
	blocked  time.Duration
	// downUntil is the end of the last outage, and crashed is closed as the next begins.
	downUntil time.Time
	crashed   chan struct{}
}

type modelContainer struct {
	id string
	// lock and shim each hold a token while they are busy.
	lock, shim chan struct{}

	// The model's mutex guards these.
	beforeLock time.Duration
	// beforeShim is how long an exec or a stop takes from the lock to the shim.
	beforeShim time.Duration
	// diskHangsUntil holds up the write that follows a runc, which no cancel or deadline ends.
	diskHangsUntil time.Time
	// runcTakes is the time of each runc in turn. The last repeats.
	runcTakes      []time.Duration
	refusal        error
	stored, kernel int64
	exited         bool
	applied        []int64
	sentAt         []time.Duration
	// killedAfter is the age of each runc that a deadline killed.
	killedAfter []time.Duration
}

// onModel runs a test in fake time, on a containerd that gives up on a busy shim and on
// one that waits for it.
func onModel(t *testing.T, options updateguard.Options, test func(t *testing.T, m *model)) {
	for _, version := range []string{"2.4.2", "1.7.32"} {
		t.Run(version, func(t *testing.T) { onVersion(t, version, options, test) })
	}
}

func onVersion(t *testing.T, version string, options updateguard.Options, test func(t *testing.T, m *model)) {
	synctest.Test(t, func(t *testing.T) {
		guard, err := updateguard.New(options)
		require.NoError(t, err)
		ctx, closeConnection := context.WithCancel(fakenode.Quiet(t))
		test(t, &model{
			t: t, ctx: ctx, guard: guard, version: version, start: time.Now(),
			containers: map[string]*modelContainer{}, calls: map[string]int{}, crashed: make(chan struct{}),
		})
		// The guard must leave nothing running once its connection has closed.
		closeConnection()
		time.Sleep(time.Hour)
	})
}

func (m *model) add(id string, runcTakes ...time.Duration) *modelContainer {
	c := &modelContainer{
		id: id, lock: make(chan struct{}, 1), shim: make(chan struct{}, 1),
		runcTakes: runcTakes, stored: 256 * mi, kernel: 256 * mi,
	}
	m.with(func() { m.containers[id] = c })
	return c
}

func (m *model) with(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *model) look(c *modelContainer) (snapshot modelContainer) {
	m.with(func() { snapshot = *c })
	return snapshot
}

func (m *model) elapsed() time.Duration { return time.Since(m.start) }

func (m *model) blockedFor() (total time.Duration) {
	m.with(func() {
		total = m.blocked
		if m.locked > 0 {
			total += time.Since(m.lockedAt)
		}
	})
	return total
}

func (m *model) call(ctx context.Context, request any) error {
	return m.guard.Intercept(ctx, "", request, nil, nil, m.invoke)
}

func resizeOf(c *modelContainer, memory int64) *runtimeapi.UpdateContainerResourcesRequest {
	return &runtimeapi.UpdateContainerResourcesRequest{ContainerId: c.id, Linux: &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: memory}}
}

// resize is the kubelet's call, whose deadline is added below the guard.
func (m *model) resize(c *modelContainer, memory int64) error {
	return m.call(m.ctx, resizeOf(c, memory))
}

// resizeWithin is the call of a client whose deadline the guard sees.
func (m *model) resizeWithin(timeout time.Duration, c *modelContainer, memory int64) error {
	ctx, cancel := context.WithTimeout(m.ctx, timeout)
	defer cancel()
	return m.call(ctx, resizeOf(c, memory))
}

// repeat calls resize, with a pause after each failure, until it succeeds.
func (m *model) repeat(pause time.Duration, resize func() error) {
	for resize() != nil && m.ctx.Err() == nil {
		time.Sleep(pause)
	}
}

func (m *model) exec(c *modelContainer) error {
	return m.call(m.ctx, &runtimeapi.ExecSyncRequest{ContainerId: c.id, Cmd: []string{"true"}})
}

// crash takes containerd down for a while. That ends the calls in flight, and kills each runc.
func (m *model) crash(lasts time.Duration) {
	m.with(func() {
		m.downUntil = time.Now().Add(lasts)
		close(m.crashed)
		m.crashed = make(chan struct{})
	})
}

func (m *model) outage() (down bool, next <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Now().Before(m.downUntil), m.crashed
}

func (m *model) invoke(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
	if m.ctx.Err() != nil {
		return status.Error(codes.Canceled, "the connection is closed")
	}
	down, crashed := m.outage()
	if down {
		return errDown
	}
	err := m.serve(ctx, method, request, reply)
	select {
	case <-crashed:
		return errDown
	default:
		return err
	}
}

func (m *model) serve(ctx context.Context, method string, request, reply any) error {
	timeout := requestTimeout
	if _, isExec := request.(*runtimeapi.ExecSyncRequest); isExec {
		timeout += time.Second // The kubelet adds a probe's own.
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var c *modelContainer
	m.with(func() {
		m.calls[method]++
		if named, ok := request.(interface{ GetContainerId() string }); ok {
			c = m.containers[named.GetContainerId()]
		}
	})

	switch request := request.(type) {
	case *runtimeapi.VersionRequest:
		reply.(*runtimeapi.VersionResponse).RuntimeName = "containerd"
		reply.(*runtimeapi.VersionResponse).RuntimeVersion = m.version
		return nil
	case *runtimeapi.UpdateContainerResourcesRequest:
		return m.update(ctx, c, request.GetLinux().GetMemoryLimitInBytes())
	case *runtimeapi.ContainerStatusRequest:
		err := pass(ctx, c.lock)
		reply.(*runtimeapi.ContainerStatusResponse).Status = m.status(c)
		return err
	case *runtimeapi.ExecRequest:
		return pass(ctx, c.lock)
	case *runtimeapi.ExecSyncRequest:
		if err := m.reachShim(ctx, c); err != nil {
			return err
		}
		if timeout := time.Duration(request.GetTimeout()) * time.Second; timeout > 0 {
			time.Sleep(timeout)
			return status.Error(codes.DeadlineExceeded, "the command timed out")
		}
		if len(request.GetCmd()) > 0 {
			return nil
		}
		return status.Error(codes.Unknown, "args must not be empty")
	case *runtimeapi.StopContainerRequest:
		err := m.reachShim(ctx, c)
		m.with(func() { c.exited = err == nil })
		return err
	default:
		return status.Error(codes.Unimplemented, method)
	}
}

func (m *model) status(c *modelContainer) *runtimeapi.ContainerStatus {
	state := runtimeapi.ContainerState_CONTAINER_RUNNING
	if m.look(c).exited {
		state = runtimeapi.ContainerState_CONTAINER_EXITED
	}
	stored := &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: m.look(c).stored}
	return &runtimeapi.ContainerStatus{State: state, Resources: &runtimeapi.ContainerResources{Linux: stored}}
}

func take(ctx context.Context, token chan struct{}) error {
	select {
	case token <- struct{}{}:
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

// pass waits until the token is free.
func pass(ctx context.Context, token chan struct{}) error {
	err := take(ctx, token)
	if err == nil {
		<-token
	}
	return err
}

func (m *model) reachShim(ctx context.Context, c *modelContainer) error {
	if err := pass(ctx, c.lock); err != nil {
		return err
	}
	time.Sleep(m.look(c).beforeShim)
	return m.awaitShim(ctx, c)
}

func (m *model) awaitShim(ctx context.Context, c *modelContainer) error {
	if m.version == "1.7.32" {
		return pass(ctx, c.shim)
	}
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	return pass(ctx, c.shim)
}

func (m *model) update(ctx context.Context, c *modelContainer, memory int64) error {
	m.with(func() { c.sentAt = append(c.sentAt, m.elapsed()) })
	time.Sleep(m.look(c).beforeLock)
	if err := take(ctx, c.lock); err != nil {
		return err
	}
	unblock := m.blockLists()
	ended := make(chan error, 1)
	go func() {
		err := m.updateLocked(ctx, c, memory)
		unblock()
		<-c.lock
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

func (m *model) updateLocked(ctx context.Context, c *modelContainer, memory int64) error {
	if m.look(c).exited {
		return nil
	}
	if err := m.awaitShim(ctx, c); err != nil {
		return err
	}

	memory = cmp.Or(memory, m.look(c).stored)
	deadline, _ := ctx.Deadline()
	ended := make(chan error, 1)
	c.shim <- struct{}{}
	go func() {
		defer func() { <-c.shim }()
		ended <- m.runc(c, memory, deadline)
	}()
	select {
	case err := <-ended:
		if err == nil {
			time.Sleep(time.Until(m.look(c).diskHangsUntil))
			m.with(func() { c.stored = memory })
		}
		return err
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

func (m *model) blockLists() (unblock func()) {
	m.with(func() {
		if m.locked == 0 {
			m.lockedAt = time.Now()
		}
		m.locked++
	})
	return func() {
		m.with(func() {
			m.locked--
			if m.locked == 0 {
				m.blocked += time.Since(m.lockedAt)
			}
		})
	}
}

// runc heeds a deadline and a crash, but no cancel.
func (m *model) runc(c *modelContainer, memory int64, deadline time.Time) error {
	var takes time.Duration
	m.with(func() {
		takes = c.runcTakes[0]
		if len(c.runcTakes) > 1 {
			c.runcTakes = c.runcTakes[1:]
		}
	})
	_, crashed := m.outage()
	left := time.Until(deadline)
	// A timer that is due at once can crash the race detector: see times.Sleep.
	if runs := min(takes, left); runs > 0 {
		select {
		case <-time.After(runs):
		case <-crashed:
			return errDown
		}
	}
	if takes > left {
		m.with(func() { c.killedAfter = append(c.killedAfter, left) })
		return status.Error(codes.DeadlineExceeded, "runc was killed")
	}
	refusal := m.look(c).refusal
	if refusal == nil {
		m.with(func() {
			c.kernel = memory
			c.applied = append(c.applied, memory)
		})
	}
	return refusal
}
