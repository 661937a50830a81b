package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// leastStall is the share of the time that tasks must wait for a resource for it to be short.
	leastStall = 0.1
	// leastWrites is more than a disk that hangs completes while it is watched.
	leastWrites = 10
	busyPercent = 80
	// A runtime is starved if it is runnable at this share of the looks, and gets less than starvedCores.
	starvedLooks = 0.8
	starvedCores = 0.1
	// A limit holds the runtime back if it throttles it in this share of its periods.
	throttledPeriods = 0.5
	topPods          = 3
)

// load holds counters that only grow. What is short shows in the difference between two.
type load struct {
	time time.Time
	// stalled is the time for which some task has waited, from pressure stall information.
	stalled map[pleg.Resource]time.Duration
	// limits holds the runtime's CPU cgroups and those above them, by folder.
	limits map[string]cpuLimit
	// ioBytes holds what each pod's process has read from and written to disks.
	ioBytes map[int]uint64
	// writes holds how many each block device has completed, by its name.
	writes map[string]uint64
}

type cpuLimit struct{ periods, throttled uint64 }

func (h *Host) readLoad(ctx context.Context, timeout time.Duration, table processTable) *load {
	l := &load{time: h.Clock.Now(), stalled: map[pleg.Resource]time.Duration{}, limits: map[string]cpuLimit{}, ioBytes: map[int]uint64{}}
	for resource, file := range map[pleg.Resource]string{pleg.ResourceCPU: "cpu", pleg.ResourceIO: "io", pleg.ResourceMemory: "memory"} {
		if _, total, found := strings.Cut(h.pressure(file), "total="); found {
			l.stalled[resource] = time.Duration(procfs.Count(total, "")) * time.Microsecond
		}
	}
	l.writes = h.readWrites()
	for _, runtime := range table.runtimes {
		for _, folder := range h.cpuFolders(runtime) {
			stat := procfs.ReadText(filepath.Join(folder, "cpu.stat"))
			l.limits[folder] = cpuLimit{periods: procfs.Count(stat, "nr_periods "), throttled: procfs.Count(stat, "nr_throttled ")}
		}
	}
	inPods := slices.DeleteFunc(slices.Clone(table.processes), func(p *hostProcess) bool { return !table.inWorkload(p) })
	counts, _ := readEach(ctx, h, timeout, inPods, func(p *hostProcess) uint64 {
		io := h.Proc.Text(p.PID, "io")
		return procfs.Count(io, "read_bytes:") + procfs.Count(io, "write_bytes:")
	})
	for i, p := range inPods {
		l.ioBytes[p.PID] = counts[i]
	}
	return l
}

func (h *Host) readWrites() map[string]uint64 {
	const nameField, writesField = 2, 7
	writes := map[string]uint64{}
	for line := range strings.Lines(procfs.ReadText(filepath.Join(string(h.Proc), "diskstats"))) {
		if fields := strings.Fields(line); len(fields) > writesField {
			writes[fields[nameField]] = procfs.Count(fields[writesField], "")
		}
	}
	return writes
}

// diskWorks reports whether the disk for which a thread waits has gone on writing, as in a long sync.
func (e *Examination) diskWorks(waiting pleg.HostProcess) bool {
	if e.load == nil {
		return false
	}
	now := e.host.readWrites()
	goesOn := func(device string) bool { return growth(e.load.writes[device], now[device]) >= leastWrites }
	device := path.Base(waiting.WaitsOn.Source)
	if _, isDevice := now[device]; isDevice {
		return goesOn(device)
	}
	// An overlay or a mapped device does not tell its disk, so only the wait for a whole sync is excused.
	return waiting.WaitsIn == "wb_wait_for_completion" && slices.ContainsFunc(slices.Collect(maps.Keys(now)), goesOn)
}

// isBusy reports whether tasks have lately waited for CPU or for disks most of the time.
func (h *Host) isBusy() bool {
	return slices.ContainsFunc([]string{"cpu", "io"}, func(file string) bool {
		var percent float64
		_, err := fmt.Sscanf(h.pressure(file), "avg10=%f", &percent)
		return err == nil && percent >= busyPercent
	})
}

// pressure returns the figures for the time in which some task has waited.
func (h *Host) pressure(file string) string {
	return procfs.Value(procfs.ReadText(filepath.Join(string(h.Proc), "pressure", file)), "some ")
}

// cpuFolders returns a process's CPU cgroup and those above it.
func (h *Host) cpuFolders(p *hostProcess) (folders []string) {
	for _, cgroup := range p.cgroups {
		hasCPU := cgroup.Controllers == "" || slices.Contains(strings.Split(cgroup.Controllers, ","), "cpu")
		if !hasCPU || !inThisNamespace(cgroup) {
			continue
		}
		for folder := path.Join("/", cgroup.Path); folder != "/"; folder = path.Dir(folder) {
			folders = append(folders, filepath.Join(h.Cgroups, cgroup.Controllers, folder))
		}
	}
	return folders
}

// addShortage says what is short, and makes that a fault of the node if the runtime hardly gets to run.
func (e *Examination) addShortage(ctx context.Context, timeout time.Duration, findings *blame.Findings, last processTable, names names) {
	if e.load == nil {
		return
	}
	before := e.load
	after := e.host.readLoad(ctx, timeout, last)
	shortage := mostStalled(before, after)
	limitedBy := throttlingLimit(before, after)
	starved := e.runtimeIsStarved(last)
	if starved || limitedBy != "" {
		shortage = pleg.Shortage{Resource: pleg.ResourceCPU, Stalled: stalledShare(before, after, pleg.ResourceCPU), LimitedBy: limitedBy}
	}
	if shortage.Resource == "" {
		return
	}
	if limitedBy == "" {
		shortage.TopPods = heaviestPods(last, names, func(p *hostProcess) float64 { return e.usage(shortage.Resource, p, last, after) })
	}
	findings.Node.Shortage = &shortage
	if starved {
		err := errors.New(e.first.runtimes[0].Name + " is " + view.Short(&shortage))
		findings.NodeFaults = append(findings.NodeFaults, pleg.Problem{Reason: pleg.ReasonOverloaded, Since: e.first.time, Err: err, Evidence: findings.Node})
	}
}

func stalledShare(before, after *load, resource pleg.Resource) float64 {
	waited := after.stalled[resource] - before.stalled[resource]
	return min(1, waited.Seconds()/max(after.time.Sub(before.time), time.Millisecond).Seconds())
}

// mostStalled prefers memory among equals, as reclaim makes tasks wait for the others too.
func mostStalled(before, after *load) (most pleg.Shortage) {
	for _, resource := range []pleg.Resource{pleg.ResourceMemory, pleg.ResourceIO, pleg.ResourceCPU} {
		if share := stalledShare(before, after, resource); share >= most.Stalled+leastStall {
			most = pleg.Shortage{Resource: resource, Stalled: share}
		}
	}
	return most
}

// throttlingLimit returns the folder of a cgroup that has throttled the runtime, or "".
func throttlingLimit(before, after *load) string {
	for _, folder := range slices.Sorted(maps.Keys(before.limits)) {
		periods := growth(before.limits[folder].periods, after.limits[folder].periods)
		if periods > 0 && growth(before.limits[folder].throttled, after.limits[folder].throttled) >= throttledPeriods*periods {
			return folder
		}
	}
	return ""
}

// growth is zero for a counter that has been reset.
func growth(before, after uint64) float64 { return float64(max(before, after) - before) }

func (e *Examination) runtimeIsStarved(last processTable) bool {
	if !e.held() || len(e.first.runtimes) == 0 || len(last.runtimes) == 0 || float64(e.runtimeRunnable) < starvedLooks*float64(e.looks) {
		return false
	}
	var cores float64
	for _, runtime := range last.runtimes {
		cores += e.coresOf(runtime, last)
	}
	return cores < starvedCores
}

func (e *Examination) coresOf(p *hostProcess, last processTable) float64 {
	var before uint64
	if earlier := e.first.byPID[p.PID]; earlier != nil && earlier.StartTicks == p.StartTicks {
		before = earlier.CPUTicks
	}
	return growth(before, p.CPUTicks) * tick.Seconds() / max(last.time.Sub(e.first.time), tick).Seconds()
}

func (e *Examination) usage(resource pleg.Resource, p *hostProcess, last processTable, after *load) float64 {
	switch resource {
	case pleg.ResourceCPU:
		return e.coresOf(p, last)
	case pleg.ResourceIO:
		return growth(e.load.ioBytes[p.PID], after.ioBytes[p.PID]) / max(after.time.Sub(e.load.time), tick).Seconds()
	default:
		return float64(p.ResidentPages) * float64(os.Getpagesize())
	}
}

func heaviestPods(table processTable, names names, usage func(*hostProcess) float64) (heaviest []pleg.PodUsage) {
	totals := map[pleg.PodRef]float64{}
	for _, p := range table.processes {
		if pod := names.podOf(p); table.inWorkload(p) && pod != (pleg.PodRef{}) {
			totals[pod] += usage(p)
		}
	}
	for pod, amount := range totals {
		if amount > 0 {
			heaviest = append(heaviest, pleg.PodUsage{Pod: pod, Amount: amount})
		}
	}
	slices.SortFunc(heaviest, func(a, b pleg.PodUsage) int {
		return cmp.Or(cmp.Compare(b.Amount, a.Amount), cmp.Compare(fmt.Sprint(a.Pod), fmt.Sprint(b.Pod)))
	})
	return slices.Clone(heaviest[:min(len(heaviest), topPods)])
}
