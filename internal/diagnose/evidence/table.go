package evidence

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/procfs"
)

// tick is the unit of the times in a stat file.
const tick = 10 * time.Millisecond

// hostProcess is one row of the process table. It does not change once scan has returned.
type hostProcess struct {
	procfs.Stat
	age     time.Duration
	cgroups procfs.Cgroups
	// containerID and podUID are from its cgroups, and empty outside a container or a pod.
	containerID string
	podUID      string
	isRuntime   bool
	// helper is zero unless it works for the runtime.
	helper helper
}

type processTable struct {
	time time.Time
	// processes is in the order of their PIDs.
	processes []*hostProcess
	byPID     map[int]*hostProcess
	// lastChild holds each parent's youngest child.
	lastChild map[int]*hostProcess
	runtimes  []*hostProcess
	// complete is false if a read hung, or there was no time for it.
	complete bool
	// denied is set if this user may not look into the runtime's process.
	denied bool
}

// scan reads every process's state and cgroups, and what the runtime's helpers were told to do.
func (h *Host) scan(ctx context.Context, timeout time.Duration) processTable {
	table := processTable{time: h.Clock.Now(), byPID: map[int]*hostProcess{}, lastChild: map[int]*hostProcess{}}
	uptimeText, _, _ := strings.Cut(procfs.ReadText(filepath.Join(string(h.Proc), "uptime")), " ")
	uptime, err := time.ParseDuration(uptimeText + "s")
	if err != nil {
		table.complete = true // There is no /proc.
		return table
	}
	var listed []*hostProcess
	for _, pid := range h.Proc.PIDs() {
		listed = append(listed, &hostProcess{Stat: procfs.Stat{PID: pid}})
	}
	rows, complete := readEach(ctx, h, timeout*2/3, listed, func(p *hostProcess) *hostProcess { return h.readProcess(p.PID, uptime) })
	for _, p := range rows {
		if p != nil {
			table.add(p)
		}
	}

	candidates := slices.DeleteFunc(slices.Clone(table.processes), func(p *hostProcess) bool { return !table.mayBeHelper(p) })
	helpers, allHelpers := readEach(ctx, h, table.time.Add(timeout).Sub(h.Clock.Now()), candidates, func(p *hostProcess) helper {
		return h.readHelper(p.Stat, table.isChildOfRuntime(p))
	})
	for i, p := range candidates {
		p.helper = helpers[i]
	}
	table.complete = complete && allHelpers
	if len(table.runtimes) > 0 {
		_, err := os.Readlink(h.Proc.Path(table.runtimes[0].PID, "ns/pid"))
		table.denied = errors.Is(err, fs.ErrPermission)
	}
	return table
}

// readProcess returns nil for one that has gone.
func (h *Host) readProcess(pid int, uptime time.Duration) *hostProcess {
	stat, err := h.Proc.Stat(pid)
	if err != nil {
		return nil
	}
	cgroups, err := h.Proc.Cgroups(pid)
	if err != nil {
		return nil
	}
	return &hostProcess{
		Stat:        stat,
		age:         max(uptime-time.Duration(stat.StartTicks)*tick, 0),
		cgroups:     cgroups,
		containerID: cgroups.Container(),
		podUID:      cgroups.PodUID(),
		isRuntime:   !stat.Exited() && cgroups.PodUID() == "" && h.Proc.IsRuntime(stat),
	}
}

func (t *processTable) add(p *hostProcess) {
	t.processes = append(t.processes, p)
	t.byPID[p.PID] = p
	if last := t.lastChild[p.ParentPID]; !p.Exited() && (last == nil || p.StartTicks >= last.StartTicks) {
		t.lastChild[p.ParentPID] = p
	}
	if p.isRuntime {
		t.runtimes = append(t.runtimes, p)
	}
}

// inWorkload reports whether a process is in a container. Where the whole node is one, as
// under kind, the runtime is in the same.
func (t *processTable) inWorkload(p *hostProcess) bool {
	return p.containerID != "" && !slices.ContainsFunc(t.runtimes, func(runtime *hostProcess) bool { return runtime.containerID == p.containerID })
}

// deepestCall bounds a walk among parents or children, which a PID's reuse could make a loop.
const deepestCall = 6

// lineOf returns a process and its youngest descendant in each generation.
func (t *processTable) lineOf(p *hostProcess) (line []*hostProcess) {
	for ; p != nil && len(line) < deepestCall; p = t.lastChild[p.PID] {
		line = append(line, p)
	}
	return line
}
