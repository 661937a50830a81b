package evidence

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/calls/sidebyside"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

// hostProcess is one row of the process table.
type hostProcess struct {
	procfs.Stat
	cgroups procfs.Cgroups
	age     time.Duration
}

type processTable struct {
	// processes is in the order of their PIDs.
	processes []hostProcess
	byPID     map[int]hostProcess
}

// scan reads every process's state and cgroups.
func (h Host) scan(ctx context.Context, timeout time.Duration) (table processTable, complete bool) {
	end := h.Clock.Now().Add(timeout)
	listed := sidebyside.Call(ctx, h.Clock, timeout, []procfs.FS{h.Proc}, listProcesses)[0]
	complete = !ranOutOfTime(listed.Err)
	table.byPID = map[int]hostProcess{}
	for _, outcome := range sidebyside.Call(ctx, h.Clock, end.Sub(h.Clock.Now()), listed.Result.pids, h.readProcess) {
		complete = complete && !ranOutOfTime(outcome.Err)
		if p := outcome.Result; outcome.Err == nil {
			p.age = max(listed.Result.uptime-time.Duration(p.StartTicks)*startTick, 0)
			table.processes = append(table.processes, p)
			table.byPID[p.PID] = p
		}
	}
	return table, complete
}

func ranOutOfTime(err error) bool {
	return errors.Is(err, pleg.ErrStuck) || errors.Is(err, sidebyside.ErrNotSent)
}

const startTick = 10 * time.Millisecond

type processList struct {
	pids   []int
	uptime time.Duration
}

func listProcesses(_ context.Context, proc procfs.FS) (list processList, err error) {
	uptime, _, _ := strings.Cut(readText(filepath.Join(string(proc), "uptime")), " ")
	list.uptime, err = time.ParseDuration(uptime + "s")
	if err != nil {
		return processList{}, err
	}
	list.pids = numberedEntries(string(proc))
	return list, nil
}

func (h Host) readProcess(_ context.Context, pid int) (p hostProcess, err error) {
	p.Stat, err = h.Proc.Stat(pid)
	if err != nil {
		return p, err
	}
	p.cgroups, err = h.Proc.Cgroups(pid)
	return p, err
}

// inPodCgroup knows the kubelet's name for a pod's cgroup, under both cgroup drivers.
func (p hostProcess) inPodCgroup(pod pleg.PodRef) bool {
	if pod.UID == "" {
		return false
	}
	plain := "/pod" + pod.UID + "/"
	slice := "-pod" + strings.ReplaceAll(pod.UID, "-", "_") + ".slice"
	return slices.ContainsFunc(p.cgroups, func(c procfs.Cgroup) bool {
		return strings.Contains(c.Path, plain) || strings.Contains(c.Path, slice)
	})
}

// readText returns nothing for a file that cannot be read: most often its process has gone.
func readText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// numberedEntries returns the PIDs or thread ids in a folder, sorted.
func numberedEntries(folder string) (numbers []int) {
	entries, _ := os.ReadDir(folder) // It fails if the process has gone.
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}
