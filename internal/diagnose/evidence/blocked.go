package evidence

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

// fuseWait is where a thread sleeps while a FUSE server has its request.
const fuseWait = "request_wait_answer"

// describe says what, if anything, blocks the process or one of its threads.
func (h *Host) describe(table processTable, p *hostProcess, role pleg.ProcessRole) pleg.HostProcess {
	return h.describeThreads(table, p, role, h.Proc.LiveThreads(p.PID))
}

func (h *Host) describeThreads(table processTable, p *hostProcess, role pleg.ProcessRole, threads []procfs.Stat) pleg.HostProcess {
	found := p.outline(role)
	found.State = ""
	for _, thread := range threads {
		if found.State = h.stateOf(p.PID, thread); found.State != "" {
			found.WaitsIn = h.waitOf(p.PID, thread.PID)
			if !isStopped(thread) {
				found.WaitsOn = h.mountWaitedOn(p.PID, thread.PID, found.WaitsIn, role)
			}
			break
		}
	}
	if found.State == "" && h.Proc.WaitsToExit(p.Stat) {
		found.State = pleg.ProcessExiting
		found.WaitsIn = h.waitOf(p.PID, p.PID)
		found.WaitsForPID = h.failsToReap(table, p)
	}
	// Under cgroup v1 a frozen thread shows as D, on older kernels in the "refrigerator".
	// In a cgroup that is still freezing, any other in D may be what holds that up.
	freezer, frozen := h.freezerOf(p)
	found.Freezer = freezer
	if frozen || strings.Contains(found.WaitsIn, "refrigerator") {
		found.State = pleg.ProcessFrozen
		found.WaitsIn = ""
		found.WaitsOn = pleg.Mount{}
	}
	if line := table.lineOf(p); p.helper.role != "" && !p.helper.lasts && len(line) > 1 {
		found.WaitsForPID = line[len(line)-1].PID
		found.WaitsFor = line[len(line)-1].Name
	}
	return found
}

// outline is what the process table alone shows.
func (p *hostProcess) outline(role pleg.ProcessRole) pleg.HostProcess {
	found := pleg.HostProcess{PID: p.PID, Name: p.Name, Role: role, Verb: p.helper.verb, Age: p.age, State: stateOfLetter(p.State)}
	if p.helper.program != "" {
		found.Name = p.helper.program
	}
	return found
}

func (h *Host) stateOf(pid int, thread procfs.Stat) pleg.ProcessState {
	state := stateOfLetter(thread.State)
	if state == "" && thread.State != procfs.StateRunning && h.waitOf(pid, thread.PID) == fuseWait {
		return pleg.ProcessWaiting
	}
	return state
}

func stateOfLetter(letter procfs.State) pleg.ProcessState {
	switch letter {
	case procfs.StateDiskSleep:
		return pleg.ProcessDiskSleep
	case procfs.StateStopped:
		return pleg.ProcessStopped
	case procfs.StateTraced:
		return pleg.ProcessTraced
	default:
		return ""
	}
}

// waitOf returns the kernel function in which a thread sleeps. The kernel writes 0 where it does not tell.
func (h *Host) waitOf(pid, threadID int) string {
	return strings.TrimPrefix(h.Proc.Tasks(pid).Text(threadID, "wchan"), "0")
}

// failsToReap returns the parent of a zombie in the same PID namespace, or zero.
func (h *Host) failsToReap(table processTable, exiting *hostProcess) int {
	namespaceOf := func(p *hostProcess) string {
		link, _ := os.Readlink(h.Proc.Path(p.PID, "ns/pid")) // It fails for one that has gone.
		return link
	}
	own := namespaceOf(exiting)
	for _, p := range table.processes {
		if own != "" && p.Exited() && p.ParentPID != exiting.PID && namespaceOf(p) == own {
			return p.ParentPID
		}
	}
	return 0
}

// freezerOf returns the file that thaws the process, if its cgroup is frozen or freezing.
func (h *Host) freezerOf(p *hostProcess) (file string, frozen bool) {
	for _, cgroup := range p.cgroups {
		switch {
		case !inThisNamespace(cgroup):
		case cgroup.Controllers == "freezer":
			file := filepath.Join(h.Cgroups, "freezer", cgroup.Path, "freezer.state")
			if state := procfs.ReadText(file); state == "FROZEN" || state == "FREEZING" {
				return file, state == "FROZEN"
			}
		case cgroup.Controllers == "":
			// Beside cgroup v1, the second version is mounted as "unified".
			for _, mount := range []string{"", "unified"} {
				folder := filepath.Join(h.Cgroups, mount, cgroup.Path)
				if strings.Contains(procfs.ReadText(filepath.Join(folder, "cgroup.events")), "frozen 1") {
					return filepath.Join(folder, "cgroup.freeze"), true
				}
			}
		}
	}
	return "", false
}

func inThisNamespace(cgroup procfs.Cgroup) bool {
	return !slices.Contains(strings.Split(cgroup.Path, "/"), "..")
}
