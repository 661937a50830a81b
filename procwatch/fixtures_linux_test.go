package procwatch

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/realnode"
)

const (
	observerEnv    = "PROCWATCH_TEST_OBSERVER"
	inNamespaceEnv = "PROCWATCH_TEST_IN_NAMESPACE"
)

func TestMain(m *testing.M) {
	// Go's runtime opens its own poller on first use, which would count as a leak.
	time.Sleep(time.Nanosecond)
	if spec := os.Getenv(observerEnv); spec != "" {
		if err := runObserver(spec); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// ownCgroups returns the folders of this process's cgroups, by version: the
// cpuset of v1, and v2, as far as they are mounted.
func ownCgroups(t *testing.T) map[string]string {
	realnode.SkipUnlessOptedIn(t)
	cgroups, err := proc.Cgroups(os.Getpid())
	require.NoError(t, err)
	folders := map[string]string{}
	for _, cgroup := range cgroups {
		if cgroup.Controllers == "cpuset" {
			folders["v1"] = "/sys/fs/cgroup/cpuset" + cgroup.Path
		}
		for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
			var fs unix.Statfs_t
			if cgroup.Controllers == "" && unix.Statfs(mount, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
				folders["v2"] = mount + cgroup.Path
			}
		}
	}
	require.NotEmpty(t, folders, "no cgroups are mounted")
	return folders
}

// container is a cgroup that is named as a runtime would name it.
type container struct {
	id, folder string
}

func newContainer(t *testing.T) container {
	folders := ownCgroups(t)
	if folder, found := folders["v2"]; found {
		return newContainerIn(t, folder, "%s")
	}
	return newContainerIn(t, folders["v1"], "%s")
}

func newContainerIn(t *testing.T, parent, nameFormat string) container {
	id := "plegkit" + strings.ToLower(rand.Text())
	folder := filepath.Join(parent, fmt.Sprintf(nameFormat, id))
	require.NoError(t, os.Mkdir(folder, 0o755))
	t.Cleanup(func() {
		assert.Eventually(t, func() bool { return os.Remove(folder) == nil }, patience, 10*time.Millisecond, "remove %s", folder)
	})
	if strings.HasPrefix(parent, "/sys/fs/cgroup/cpuset") {
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(parent, name))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), value, 0))
		}
	}
	return container{id: id, folder: folder}
}

func (c container) adopt(t *testing.T, process *child) *child {
	require.NoError(t, os.WriteFile(filepath.Join(c.folder, "cgroup.procs"), []byte(strconv.Itoa(process.pid)), 0))
	return process
}

func (c container) start(t *testing.T) *child { return c.adopt(t, startChild(t)) }

// inOwnPIDNamespace runs a test in a new process, the first of a PID namespace.
// A test that skips there could not set its scene, and gets another. A failure is final.
func inOwnPIDNamespace(t *testing.T, test func()) {
	realnode.SkipUnlessOptedIn(t)
	if os.Getenv(inNamespaceEnv) != "" {
		require.NoError(t, unix.Mount("proc", "/proc", "proc", 0, ""))
		test()
		return
	}
	const attempts = 20
	var output []byte
	for range attempts {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inNamespaceEnv+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS}
		var err error
		output, err = cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		if !strings.Contains(string(output), "--- SKIP: "+t.Name()) {
			break
		}
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name())
}

// observer is a watcher in a process of its own, which may have other
// namespaces, another user or other limits.
type observer struct {
	ContainerID string
	PIDs        []int
	Cloneflags  uintptr
	// MountProc, if set, holds the options of a new /proc.
	MountProc string
	// Cgroup, if set, is joined and made the root of a new cgroup namespace.
	Cgroup    string
	UID       int
	OpenFiles uint64
}

// start returns the observer's PID, and a function that waits for its next
// line: what each Watch returned, and then each exit.
func (o observer) start(t *testing.T) (pid int, nextLine func() string) {
	spec, err := json.Marshal(o)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	cmd := exec.CommandContext(ctx, os.Args[0])
	if o.Cgroup != "" {
		cmd = exec.CommandContext(ctx, "sh", "-c", `echo 0 >"$1/cgroup.procs" && exec unshare --cgroup "$0"`, os.Args[0], o.Cgroup)
	}
	cmd.Env = append(os.Environ(), observerEnv+"="+string(spec))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: o.Cloneflags, Unshareflags: unix.CLONE_NEWNS}
	cmd.Stderr = os.Stderr
	_, err = cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(stdout)
	return cmd.Process.Pid, func() string {
		require.True(t, lines.Scan(), "the observer ended")
		return lines.Text()
	}
}

func runObserver(spec string) error {
	var o observer
	if err := json.Unmarshal([]byte(spec), &o); err != nil {
		return err
	}
	if err := o.confine(); err != nil {
		return err
	}
	w, err := New(Options{})
	if err != nil {
		return err
	}
	told := make(exits, len(o.PIDs))
	for _, pid := range o.PIDs {
		if err := w.Watch(context.Background(), o.ContainerID, pleg.Process{PID: pid}, told.record); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("watched")
		}
	}
	go func() {
		for exit := range told {
			fmt.Printf("%+v\n", exit)
		}
	}()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func (o observer) confine() error {
	var errs []error
	if o.MountProc != "" {
		errs = append(errs, unix.Mount("proc", "/proc", "proc", 0, o.MountProc))
	}
	if o.OpenFiles != 0 {
		errs = append(errs, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: o.OpenFiles, Max: o.OpenFiles}))
	}
	if o.UID != 0 {
		errs = append(errs, syscall.Setgroups(nil), syscall.Setgid(o.UID), syscall.Setuid(o.UID))
	}
	return errors.Join(errs...)
}

// contextSwitches returns the counters of each of a process's threads.
func contextSwitches(t *testing.T, pid int) []string {
	files, err := filepath.Glob(proc.Path(pid, "task/*/status"))
	require.NoError(t, err)
	var counters []string
	for _, file := range files {
		status, err := os.ReadFile(file)
		require.NoError(t, err)
		counters = append(counters, slices.DeleteFunc(strings.Split(string(status), "\n"), func(line string) bool {
			return !strings.Contains(line, "ctxt_switches")
		})...)
	}
	require.NotEmpty(t, counters)
	return counters
}
