// Package proctest makes up a /proc in a folder, for tests of code that reads one.
package proctest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/internal/procfs"
)

const uptime = 1000 * time.Second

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
	AddThread(t, proc, pid, pid, p)
	for name, text := range p.Files {
		Write(t, proc.Path(pid, name), text)
	}
}

// AddThread adds a thread to a process.
func AddThread(t testing.TB, proc procfs.FS, pid, threadID int, p Process) {
	Write(t, proc.Path(pid, fmt.Sprintf("task/%d/stat", threadID)), p.stat(threadID))
	Write(t, proc.Path(pid, fmt.Sprintf("task/%d/wchan", threadID)), cmp.Or(p.WaitsIn, "0"))
}

func (p Process) stat(pid int) string {
	zeros := func(n int) string { return strings.Repeat("0 ", n) }
	return fmt.Sprintf("%d (%s) %c %d %s1 0 %d %s%d\n", pid, p.Name, cmp.Or(p.State, 'S'), cmp.Or(p.Parent, 1),
		zeros(15), (uptime-p.Age).Milliseconds()/10, zeros(29), p.ExitCode<<8)
}

// Write writes a file and the folders above it.
func Write(t testing.TB, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}
