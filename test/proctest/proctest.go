// Package proctest makes up a /proc in a folder, for tests of code that reads one.
package proctest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/procfs"
)

const (
	uptime = 1000 * time.Second
	tick   = 10 * time.Millisecond
)

// Process is a process with one thread. Its zero value sleeps, and is a child of PID 1.
type Process struct {
	Name   string
	State  procfs.State
	Parent int
	Age    time.Duration
	// Cgroup is its path under cgroup v2.
	Cgroup string
	// ExitCode is that of a zombie.
	ExitCode int
	WaitsIn  string
	// Killed has a SIGKILL pending, and Exiting has begun to exit.
	Killed  bool
	Exiting bool
	CPU     time.Duration
	// Pages is its resident memory.
	Pages int
	// Switches is how often it has stopped running.
	Switches int
	// Files holds further files by name, such as cmdline.
	Files map[string]string
}

// New returns a /proc that holds only PID 1.
func New(t testing.TB) procfs.FS {
	proc := procfs.FS(t.TempDir())
	Write(t, filepath.Join(string(proc), "uptime"), fmt.Sprintf("%.2f 0.00\n", uptime.Seconds()))
	Add(t, proc, 1, Process{Name: "init"})
	return proc
}

// Add adds a process, or replaces one.
func Add(t testing.TB, proc procfs.FS, pid int, p Process) {
	Write(t, proc.Path(pid, "stat"), p.stat(pid))
	Write(t, proc.Path(pid, "cgroup"), "0::"+cmp.Or(p.Cgroup, "/")+"\n")
	Write(t, proc.Path(pid, "comm"), p.Name+"\n")
	AddThread(t, proc, pid, pid, p)
	for name, text := range p.Files {
		Write(t, proc.Path(pid, name), text)
		Write(t, proc.Tasks(pid).Path(pid, name), text)
	}
}

// AddThread adds a thread to a process.
func AddThread(t testing.TB, proc procfs.FS, pid, threadID int, p Process) {
	Write(t, proc.Path(pid, fmt.Sprintf("task/%d/stat", threadID)), p.stat(threadID))
	Write(t, proc.Path(pid, fmt.Sprintf("task/%d/wchan", threadID)), cmp.Or(p.WaitsIn, "0"))
	Write(t, proc.Path(pid, fmt.Sprintf("task/%d/status", threadID)), fmt.Sprintf("voluntary_ctxt_switches:\t%d\n", p.Switches))
}

func (p Process) stat(pid int) string {
	// The keys are the fields' numbers in proc_pid_stat(5).
	values := map[int]int{
		4:  cmp.Or(p.Parent, 1),
		14: int(p.CPU / tick),
		20: 1,
		22: int((uptime - p.Age) / tick),
		24: p.Pages,
		52: p.ExitCode << 8,
	}
	if p.Exiting {
		values[9] = 0x4
	}
	if p.Killed {
		values[31] = 1 << 8
	}
	fields := slices.Repeat([]string{"0"}, 53)
	for number, value := range values {
		fields[number] = strconv.Itoa(value)
	}
	return fmt.Sprintf("%d (%s) %c %s\n", pid, p.Name, cmp.Or(p.State, 'S'), strings.Join(fields[4:], " "))
}

// Remove ends a process.
func Remove(t testing.TB, proc procfs.FS, pid int) {
	require.NoError(t, os.RemoveAll(proc.Path(pid, "")))
}

// Write writes a file and the folders above it.
func Write(t testing.TB, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}
