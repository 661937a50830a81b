package procwatch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/plegkit/plegkit/pleg"
)

// The tests in this file make cgroups and namespaces, so they need root.

const nobody = 65534

func tryWatch(t *testing.T, c container, pid int) (exits, error) {
	told := make(exits, 2)
	return told, newWatcher(t, Options{}).Watch(t.Context(), c.id, pleg.Process{PID: pid}, told.record)
}

func TestAnExitIsToldUnderEachKindOfCgroup(t *testing.T) {
	for version, parent := range ownCgroups(t) {
		for driver, name := range map[string]string{"cgroupfs": "%s", "systemd": "cri-containerd-%s.scope"} {
			t.Run(version+"/"+driver, func(t *testing.T) {
				c := newContainerIn(t, parent, name)
				live := c.start(t)
				told, err := tryWatch(t, c, live.pid)
				require.NoError(t, err)
				live.exit(t, 3)
				assert.Equal(t, known(3), told.next(t))

				for _, code := range []int{0, 7} {
					zombie := c.start(t)
					zombie.exit(t, code)
					told, err = tryWatch(t, c, zombie.pid)
					require.NoError(t, err, "a process that is a zombie already")
					assert.Equal(t, known(int32(code)), told.next(t))
				}
			})
		}
	}
}

func TestAWatcherInACgroupNamespaceOfItsOwnWorks(t *testing.T) {
	for version, parent := range ownCgroups(t) {
		t.Run(version, func(t *testing.T) {
			c, own := newContainerIn(t, parent, "%s"), newContainerIn(t, parent, "%s")
			process := c.start(t)
			_, next := observer{ContainerID: c.id, PIDs: []int{process.pid}, Cgroup: own.folder}.start(t)
			require.Equal(t, "watched", next())
			process.exit(t, 3)
			assert.Equal(t, "{Code:3 CodeKnown:true}", next())
		})
	}
}

// reusePID starts a process with a PID that is free again. Threads are numbered from the
// same counter, and Go's runtime starts one when it likes. If one wins, the test starts over.
func reusePID(t *testing.T, pid int) *child {
	require.NoError(t, os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(pid-1)), 0))
	c := startChild(t)
	if c.pid != pid {
		t.Skipf("the process got PID %d, not %d", c.pid, pid)
	}
	return c
}

func TestAPIDReusedBeforeTheWatchIsNotTrusted(t *testing.T) {
	inOwnPIDNamespace(t, func() {
		c := newContainer(t)
		first := c.start(t)
		first.reap()
		stranger := newContainer(t).adopt(t, reusePID(t, first.pid))
		_, err := tryWatch(t, c, stranger.pid)
		requireUnwatched(t, pleg.UnwatchedNotVisible, err)
	})
}

func TestAPIDReusedBetweenTheOpenAndTheProofIsNotTrusted(t *testing.T) {
	inOwnPIDNamespace(t, func() {
		c := newContainer(t)
		stranger := startChild(t)
		opened := hold(t, stranger.pid)
		defer opened.close()
		stranger.reap()
		c.adopt(t, reusePID(t, stranger.pid))
		requireUnwatched(t, pleg.UnwatchedNotVisible, opened.identify(c.id))
	})
}

func TestAPIDReusedAfterTheExitLendsNoCode(t *testing.T) {
	inOwnPIDNamespace(t, func() {
		c := newContainer(t)
		first := c.start(t)
		opened, err := openProcess(c.id, first.pid)
		require.NoError(t, err)
		defer opened.close()
		first.exit(t, 3)
		first.reap()
		reusePID(t, first.pid).exit(t, 5)
		assert.Contains(t, []pleg.ProcessExit{{}, known(3)}, opened.exit())
	})
}

func TestAPIDFromAnotherNamespaceIsNotTrusted(t *testing.T) {
	c := newContainer(t)
	// There, one PID is nobody's and the other is the observer's own.
	pids := []int{c.start(t).pid, 1}
	_, next := observer{ContainerID: c.id, PIDs: pids, Cloneflags: unix.CLONE_NEWPID, MountProc: "hidepid=0"}.start(t)
	assert.Regexp(t, "^NotVisible: open PID", next())
	assert.Regexp(t, "^NotVisible: .*PID 1 is not the container's first process: it is not in the cgroup", next())
}

func TestAProcOfAnotherNamespaceProvesNothing(t *testing.T) {
	inOwnPIDNamespace(t, func() {
		// PID 1 is in the container by the observer's /proc, but opens the observer itself.
		c, self := newContainer(t), &child{pid: os.Getpid()}
		outside := container{folder: c.folder + "/.."}
		c.adopt(t, self)
		defer outside.adopt(t, self)
		_, next := observer{ContainerID: c.id, PIDs: []int{1}, Cloneflags: unix.CLONE_NEWPID}.start(t)
		assert.Equal(t, "NotVisible: /proc is that of another PID namespace", next())
	})
}

func TestAChildWithinTheContainerIsNotItsFirstProcess(t *testing.T) {
	c := newContainer(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	defer writer.Close()
	first := c.adopt(t, startScript(t, `read _; sh -c 'echo $$; read _'; exit`, writer))
	_, err = fmt.Fprintln(first.stdin)
	require.NoError(t, err)
	var pid int
	_, err = fmt.Fscanln(reader, &pid)
	require.NoError(t, err)

	_, err = tryWatch(t, c, pid)
	requireUnwatched(t, pleg.UnwatchedNotVisible, err)
	assert.ErrorContains(t, err, "is not the container's first process: its parent is in")
	first.exit(t, 0)
}

func TestAnUnprivilegedUserHearsOfAnExitButNoFalseZero(t *testing.T) {
	c := newContainer(t)
	process := c.start(t)
	_, next := observer{ContainerID: c.id, PIDs: []int{process.pid}, UID: nobody}.start(t)
	require.Equal(t, "watched", next())
	process.exit(t, 3)
	assert.Equal(t, "{Code:0 CodeKnown:false}", next())
}

func TestAProcessThatProcHidesIsDenied(t *testing.T) {
	// Before Linux 5.8, a mount's options change every /proc of its PID namespace.
	inOwnPIDNamespace(t, func() {
		c := newContainer(t)
		pids := []int{c.start(t).pid}
		for _, options := range []string{"hidepid=1", "hidepid=2"} {
			_, next := observer{ContainerID: c.id, PIDs: pids, UID: nobody, MountProc: options}.start(t)
			assert.Regexp(t, "^Denied: ", next(), options)
		}
	})
}

func TestHalfOfTheDescriptorsAreLeftToTheProgram(t *testing.T) {
	const limit = 64
	c := newContainer(t)
	pids := slices.Repeat([]int{c.start(t).pid}, limit)
	pid, next := observer{ContainerID: c.id, PIDs: pids, OpenFiles: limit}.start(t)
	answers := map[string]int{}
	for range pids {
		answers[next()]++
	}
	assert.Greater(t, answers["watched"], limit/4)
	assert.Equal(t, limit-answers["watched"], answers["NoDescriptors: half of the limit of 64 open files is in use"])
	assert.FileExists(t, proc.Path(pid, fmt.Sprint("fdinfo/", limit/2-1)))
	for fd := limit / 2; fd < limit; fd++ {
		assert.NoFileExists(t, proc.Path(pid, fmt.Sprint("fdinfo/", fd)))
	}
}

func TestNothingIsLeftAfterTenThousandProcesses(t *testing.T) {
	const workers, rounds, perRound = 20, 25, 20
	c, w := newContainer(t), newWatcher(t, Options{})
	before := openFiles(t)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			t.Run("worker", func(t *testing.T) {
				for range rounds {
					comeAndGo(t, c, w, perRound)
				}
			})
		})
	}
	running.Wait()
	requireNothingLeft(t, before)
}

// comeAndGo watches processes. It waits for the exits of half, and lets the
// others' race with the end of their watches.
func comeAndGo(t *testing.T, c container, w pleg.ProcessWatcher, count int) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	told := make(exits, count)
	children := make([]*child, count)
	for i := range children {
		children[i] = c.start(t)
		require.NoError(t, w.Watch(ctx, c.id, pleg.Process{PID: children[i].pid}, told.record))
	}
	for _, process := range children[:count/2] {
		process.exit(t, 9)
		require.Equal(t, known(9), told.next(t))
	}
	for _, process := range children[count/2:] {
		require.NoError(t, process.cmd.Process.Kill())
	}
	cancel()
	for _, process := range children {
		process.reap()
	}
}

func TestAnIdleWatcherNeverWakes(t *testing.T) {
	c := newContainer(t)
	process := c.start(t)
	pids := slices.Repeat([]int{process.pid}, 250)
	pid, next := observer{ContainerID: c.id, PIDs: pids}.start(t)
	for range pids {
		require.Equal(t, "watched", next())
	}
	// Go's runtime takes a moment to settle, and has a timer of its own once a minute.
	var last []string
	require.Eventually(t, func() bool {
		previous := last
		last = contextSwitches(t, pid)
		return slices.Equal(previous, last)
	}, patience, 3*time.Second, "no thread should run for 3 s")

	process.exit(t, 3)
	assert.Equal(t, "{Code:3 CodeKnown:true}", next(), "it was still watching")
}
