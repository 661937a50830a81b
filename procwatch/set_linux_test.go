package procwatch

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/plegkit/plegkit/pleg"
)

// The tests in this file need no privilege, so their processes are in no container.

const patience = time.Minute

// child is a process that exits when it is told to. It stays a zombie, as behind
// a stopped shim, until it is reaped.
type child struct {
	cmd   *exec.Cmd
	stdin io.WriteCloser
	pid   int
}

func startChild(t *testing.T) *child {
	return startScript(t, `read code; exit "$code"`, nil)
}

func startScript(t *testing.T, script string, stdout *os.File) *child {
	c := &child{cmd: exec.Command("sh", "-c", script)}
	if stdout != nil {
		c.cmd.Stdout = stdout
	}
	var err error
	c.stdin, err = c.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, c.cmd.Start())
	c.pid = c.cmd.Process.Pid
	t.Cleanup(c.reap)
	return c
}

// exit returns once the process is a zombie.
func (c *child) exit(t *testing.T, code int) {
	_, err := fmt.Fprintln(c.stdin, code)
	require.NoError(t, err)
	for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // An Errno is never wrapped here.
		err = unix.Waitid(unix.P_PID, c.pid, &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT, nil)
	}
	require.NoError(t, err)
}

func (c *child) reap() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// hold opens a process without asking whose it is.
func hold(t *testing.T, pid int) *process {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil && os.Getenv("PLEGKIT_REAL_NODE") != "1" {
		t.Skipf("needs pidfd_open, of Linux 5.3: %v", err)
	}
	require.NoError(t, err)
	stat, err := proc.Stat(pid)
	require.NoError(t, err)
	return &process{pidfd: pidfd, pid: pid, startTicks: stat.StartTicks}
}

type exits chan pleg.ProcessExit

func (e exits) record(exit pleg.ProcessExit) { e <- exit }

func (e exits) next(t *testing.T) pleg.ProcessExit {
	t.Helper()
	select {
	case exit := <-e:
		return exit
	case <-time.After(patience):
		require.FailNow(t, "no exit was reported")
		return pleg.ProcessExit{}
	}
}

func add(ctx context.Context, t *testing.T, set *processSet, c *child) exits {
	told := make(exits, 2)
	require.NoError(t, set.add(&watch{ctx: ctx, process: hold(t, c.pid), exited: told.record}))
	return told
}

func known(code int32) pleg.ProcessExit { return pleg.ProcessExit{Code: code, CodeKnown: true} }

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

// ownGoroutines counts those that this package's code, but for its tests, started.
func ownGoroutines() int {
	stacks := make([]byte, 1<<20)
	text := string(stacks[:runtime.Stack(stacks, true)])
	const createdBy = "created by github.com/plegkit/plegkit/procwatch."
	return strings.Count(text, createdBy+"startPoller") + strings.Count(text, createdBy+"(*")
}

// requireNothingLeft fails unless every descriptor and goroutine is given back.
func requireNothingLeft(t *testing.T, filesBefore int) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, filesBefore, openFiles(t), "descriptors")
		assert.Zero(c, ownGoroutines(), "goroutines")
	}, patience, time.Millisecond)
}

func TestEachExitIsToldOnceWithItsCode(t *testing.T) {
	var set processSet
	before := openFiles(t)
	// More than the poller takes in one call.
	children, told := make([]*child, 100), make([]exits, 100)
	for i := range children {
		children[i] = startChild(t)
		told[i] = add(t.Context(), t, &set, children[i])
	}
	assert.Equal(t, 1, ownGoroutines())
	for code, c := range children {
		require.Empty(t, told[code])
		c.exit(t, code)
	}
	for code, c := range children {
		assert.Equal(t, known(int32(code)), told[code].next(t))
		c.reap()
	}
	requireNothingLeft(t, before)
	for _, again := range told {
		assert.Empty(t, again)
	}
}

func TestAStopIsNoExitAndAKillIs137(t *testing.T) {
	var set processSet
	c := startChild(t)
	told := add(t.Context(), t, &set, c)
	require.NoError(t, c.cmd.Process.Signal(syscall.SIGSTOP))
	require.Never(t, func() bool { return len(told) > 0 }, 50*time.Millisecond, time.Millisecond)
	require.NoError(t, c.cmd.Process.Kill())
	assert.Equal(t, known(137), told.next(t))
}

func TestACancelledWatchIsSilentAndFreed(t *testing.T) {
	var set processSet
	before := openFiles(t)
	for range 50 {
		ctx, cancel := context.WithCancel(t.Context())
		c := startChild(t)
		told := add(ctx, t, &set, c)
		cancel()
		c.exit(t, 1)
		c.reap()
		requireNothingLeft(t, before)
		require.Empty(t, told)
	}
}

func TestCancellingFreesAProcessThatStillRuns(t *testing.T) {
	var set processSet
	c := startChild(t)
	before := openFiles(t)
	ctx, cancel := context.WithCancel(t.Context())
	add(ctx, t, &set, c)
	require.Equal(t, before+2, openFiles(t))
	cancel()
	requireNothingLeft(t, before)
}

func TestACallbackThatBlocksDelaysNoOther(t *testing.T) {
	var set processSet
	first, second := startChild(t), startChild(t)
	blocked := make(exits)
	require.NoError(t, set.add(&watch{ctx: t.Context(), process: hold(t, first.pid), exited: blocked.record}))
	told := add(t.Context(), t, &set, second)
	first.exit(t, 1)
	second.exit(t, 2)
	assert.Equal(t, known(2), told.next(t))
	assert.Equal(t, known(1), blocked.next(t))
}

func TestMaxProcessesCountsOnlyLiveWatches(t *testing.T) {
	set := processSet{limit: 1}
	first, second := startChild(t), startChild(t)
	told := add(t.Context(), t, &set, first)
	refused := hold(t, second.pid)
	requireUnwatched(t, pleg.UnwatchedNoDescriptors, set.add(&watch{ctx: t.Context(), process: refused}))
	refused.close()

	first.exit(t, 0)
	told.next(t)
	told = add(t.Context(), t, &set, second)
	second.exit(t, 4)
	assert.Equal(t, known(4), told.next(t))
}

func TestTheCodeOfAReapedProcessNeedsLinux615(t *testing.T) {
	c := startChild(t)
	p := hold(t, c.pid)
	defer p.close()
	c.exit(t, 3)
	c.reap()

	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	require.NoError(t, err)
	var major, minor int
	_, err = fmt.Sscanf(string(release), "%d.%d", &major, &minor)
	require.NoError(t, err)
	if major > 6 || major == 6 && minor >= 15 {
		assert.Equal(t, known(3), p.exit())
	} else {
		assert.Contains(t, []pleg.ProcessExit{{}, known(3)}, p.exit(), "an older kernel may have it as a backport")
	}
}

func TestAProcessOutsideTheContainerIsNotVisible(t *testing.T) {
	c := startChild(t)
	hold(t, c.pid).close()
	before := openFiles(t)
	w := newWatcher(t, Options{})
	err := w.Watch(t.Context(), "4f1c9a", pleg.Process{PID: c.pid}, func(pleg.ProcessExit) {})
	requireUnwatched(t, pleg.UnwatchedNotVisible, err)
	assert.ErrorContains(t, err, `not in the cgroup of container "4f1c9a"`)
	requireNothingLeft(t, before)

	c.reap()
	requireUnwatched(t, pleg.UnwatchedNotVisible, w.Watch(t.Context(), "4f1c9a", pleg.Process{PID: c.pid}, func(pleg.ProcessExit) {}))
}

func TestEachErrnoHasItsReason(t *testing.T) {
	for errno, reason := range map[unix.Errno]pleg.UnwatchedReason{
		unix.ESRCH:  pleg.UnwatchedNotVisible,
		unix.EINVAL: pleg.UnwatchedNotVisible, // The PID is a thread's.
		unix.EPERM:  pleg.UnwatchedDenied,
		unix.EACCES: pleg.UnwatchedDenied,
		unix.ENOSYS: pleg.UnwatchedUnsupported,
		unix.EMFILE: pleg.UnwatchedNoDescriptors,
		unix.ENOSPC: pleg.UnwatchedNoDescriptors, // fs.epoll.max_user_watches
	} {
		err := failed("open", &os.PathError{Err: errno})
		requireUnwatched(t, reason, err)
		assert.ErrorIs(t, err, errno)
	}
}
