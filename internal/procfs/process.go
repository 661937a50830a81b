package procfs

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// ErrNotFirstProcess says that a PID names something other than a container's first process,
// as one from another PID namespace may.
var ErrNotFirstProcess = errors.New("not the container's first process")

// FirstProcess reads the process that a runtime has named as a container's first, and proves
// by its cgroups that it is.
func (p FS) FirstProcess(containerID string, pid int) (Stat, error) {
	stat, err := p.Stat(pid)
	if err != nil {
		return Stat{}, err
	}
	cgroups, err := p.Cgroups(pid)
	if err != nil {
		return Stat{}, err
	}
	if !cgroups.InContainer(containerID) {
		return Stat{}, fmt.Errorf("PID %d is %w: it is not in the cgroup of container %q", pid, ErrNotFirstProcess, containerID)
	}
	if parent, err := p.Cgroups(stat.ParentPID); err == nil && parent.InContainer(containerID) {
		return Stat{}, fmt.Errorf("PID %d is %w: its parent is in %q too", pid, ErrNotFirstProcess, containerID)
	}
	return stat, nil
}

// PIDs returns those of all processes, sorted.
func (p FS) PIDs() (pids []int) {
	entries, _ := os.ReadDir(string(p)) // That of a process's threads fails once it has gone.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// Tasks returns the folder in which a process's threads read as processes do.
func (p FS) Tasks(pid int) FS { return FS(p.Path(pid, "task")) }

// LiveThreads returns the threads of a process that are no zombies.
func (p FS) LiveThreads(pid int) (threads []Stat) {
	tasks := p.Tasks(pid)
	for _, id := range tasks.PIDs() {
		if stat, err := tasks.Stat(id); err == nil && stat.State != StateZombie {
			threads = append(threads, stat)
		}
	}
	return threads
}

// WaitsToExit reports whether every thread of a process has begun to exit, and sleeps. A
// container's first process does so for as long as another in its PID namespace is not reaped.
func (p FS) WaitsToExit(stat Stat) bool {
	if !stat.Exiting || stat.Exited() {
		return false
	}
	threads := p.LiveThreads(stat.PID)
	goesOn := func(thread Stat) bool { return !thread.Exiting || thread.State == StateRunning }
	return len(threads) > 0 && !slices.ContainsFunc(threads, goesOn)
}

// Text returns one of a process's files, and nothing if it cannot be read: most often the
// process has gone.
func (p FS) Text(pid int, name string) string { return ReadText(p.Path(pid, name)) }

// ReadText returns a file of the kernel's without the space around it, or nothing.
func ReadText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// Value returns the rest of the line that begins with key, in a file such as status or cpu.stat.
func Value(text, key string) string {
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, key); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Count is [Value] for a number, and zero if there is none.
func Count(text, key string) uint64 {
	count, _ := strconv.ParseUint(Value(text, key), 10, 64)
	return count
}

// IsRuntime reports whether a process is a container runtime's daemon in this mount's own PID
// namespace. One in a namespace below serves a nested node, whose PIDs are not these.
func (p FS) IsRuntime(stat Stat) bool {
	if !slices.Contains([]string{"containerd", "crio", "cri-dockerd"}, stat.Name) {
		return false
	}
	return len(strings.Fields(Value(p.Text(stat.PID, "status"), "NSpid:"))) <= 1
}

// ShowsRuntime reports whether any process is a runtime's daemon, as [FS.IsRuntime] judges.
func (p FS) ShowsRuntime() bool {
	return slices.ContainsFunc(p.PIDs(), func(pid int) bool {
		// Unlike stat, comm waits for no process.
		return p.IsRuntime(Stat{PID: pid, Name: p.Text(pid, "comm")})
	})
}
