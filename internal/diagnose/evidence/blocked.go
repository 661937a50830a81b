package evidence

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/plegkit/plegkit/internal/procfs"
)

// describe says what, if anything, blocks the process or one of its threads.
func (h Host) describe(p hostProcess, role Role) Process {
	found := Process{PID: p.PID, Name: p.Name, Role: role, Age: p.age}
	threads := h.Proc.Path(p.PID, "task")
	for _, id := range numberedEntries(threads) {
		thread := filepath.Join(threads, strconv.Itoa(id))
		stat, err := procfs.ParseStat(readText(filepath.Join(thread, "stat")))
		if state := stateOf(stat); err == nil && state != "" {
			// The kernel writes 0 where it does not tell.
			found.State = state
			found.WaitsIn = strings.TrimPrefix(readText(filepath.Join(thread, "wchan")), "0")
			break
		}
	}
	// Under cgroup v1 a frozen thread shows as D, on older kernels in the "refrigerator".
	// In a cgroup that is still freezing, any other in D may be what holds that up.
	freezer, frozen := h.freezerOf(p)
	found.Freezer = freezer
	if frozen || strings.Contains(found.WaitsIn, "refrigerator") {
		found.State = StateFrozen
		found.WaitsIn = ""
	}
	return found
}

func stateOf(stat procfs.Stat) State {
	switch stat.State {
	case procfs.StateDiskSleep:
		return StateDiskSleep
	case procfs.StateStopped:
		return StateStopped
	case procfs.StateTraced:
		return StateTraced
	default:
		return ""
	}
}

// freezerOf returns the file that thaws the process, if its cgroup is frozen or freezing.
func (h Host) freezerOf(p hostProcess) (file string, frozen bool) {
	for _, cgroup := range p.cgroups {
		if slices.Contains(strings.Split(cgroup.Path, "/"), "..") {
			continue // It is outside this cgroup namespace.
		}
		switch cgroup.Controllers {
		case "freezer":
			file := filepath.Join(h.Cgroups, "freezer", cgroup.Path, "freezer.state")
			if state := readText(file); state == "FROZEN" || state == "FREEZING" {
				return file, state == "FROZEN"
			}
		case "":
			// Beside cgroup v1, the second version is mounted as "unified".
			for _, mount := range []string{"", "unified"} {
				folder := filepath.Join(h.Cgroups, mount, cgroup.Path)
				if strings.Contains(readText(filepath.Join(folder, "cgroup.events")), "frozen 1") {
					return filepath.Join(folder, "cgroup.freeze"), true
				}
			}
		}
	}
	return "", false
}

func (h Host) workloadClues(p hostProcess) clues {
	found := h.describe(p, RoleWorkload)
	// runc's child waits in the container's cgroup from the creation to the start.
	if strings.HasPrefix(p.Name, "runc:[") && p.age >= oldHelper {
		found.Role = RoleOCIRuntime
		found.Verb = "init"
	} else if found.State == "" {
		return clues{}
	}
	return clues{processes: []Process{found}}
}

// cluesOfStat is what the process table alone shows of a workload.
func (p hostProcess) cluesOfStat() clues {
	state := stateOf(p.Stat)
	if state == "" {
		return clues{}
	}
	return clues{processes: []Process{{PID: p.PID, Name: p.Name, Role: RoleWorkload, Age: p.age, State: state}}}
}
