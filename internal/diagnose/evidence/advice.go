package evidence

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
)

// Advice says, in printable lines, what to do about the processes that were found. It
// speaks of the first of each role and state only, and is empty if it could not look.
func (f Findings) Advice() (lines []string) {
	if len(f.Processes) == 0 && f.Visible && !f.Incomplete {
		suspects := "the disk under the runtime's state"
		if len(f.Mounts) > 0 {
			suspects = "what serves the pod's mounts, and " + suspects
		}
		return []string{view.PodName(f.Pod) + ": nothing on the host blocks it now. If this lasts, check " + suspects +
			". Then save the runtime's goroutine dump (SIGUSR1) and restart it."}
	}
	var advised []Process
	for _, p := range f.Processes {
		if !slices.ContainsFunc(advised, func(q Process) bool { return q.Role == p.Role && q.State == p.State }) {
			advised = append(advised, p)
			lines = append(lines, printable.Text(view.PodName(f.Pod)+": "+f.adviceFor(p)))
		}
	}
	return lines
}

func (f Findings) adviceFor(p Process) string {
	who := fmt.Sprintf("%s (PID %d)", p.Command(), p.PID)
	switch {
	case p.State == StateStopped:
		return fmt.Sprintf("%s is stopped. Resume it: kill -CONT %d", who, p.PID)
	case p.State == StateTraced:
		return fmt.Sprintf("%s is held by a debugger. Detach that: its PID is TracerPid in /proc/%d/status.", who, p.PID)
	case p.State == StateFrozen:
		return who + " is frozen. Unless it is being checkpointed, thaw its cgroup" + thawCommand(p.Freezer)
	case p.State == StateDiskSleep && p.Freezer != "":
		return who + " waits in the kernel, in a cgroup whose freezing does not end. Check the pod's mounts and the disks, and thaw it" + thawCommand(p.Freezer)
	case p.State == StateDiskSleep && len(f.Mounts) > 0:
		return fmt.Sprintf("%s waits in the kernel. Bring back what serves %s, or another of the pod's mounts. A command that touches a dead mount hangs too.",
			who, f.Mounts[0].Source)
	case p.State == StateDiskSleep:
		return who + " waits in the kernel, where a signal may not reach it. Check the disks, and look for hung tasks in dmesg."
	case p.Role == RoleCNI:
		return fmt.Sprintf("%s has run for %s. Check the network plugin's agent on this node. If you kill %d, the kubelet tries again.", who, view.Duration(p.Age), p.PID)
	case p.Role == RoleShim && p.Verb == "":
		return fmt.Sprintf("%s is not blocked, yet does not do its job. If nothing else was found, end it, which restarts the pod: kill -KILL %d", who, p.PID)
	case p.Verb == "update":
		return fmt.Sprintf("%s has run for %s. Do not kill it, which can leave limits half applied or the container frozen. "+
			"The caller's deadline ends it, a kubelet's after 2 min. Check the container's memory use and its cgroup.", who, view.Duration(p.Age))
	default:
		return fmt.Sprintf("%s has run for %s. End it, so that the runtime's call fails and is tried again: kill %d", who, view.Duration(p.Age), p.PID)
	}
}

// Command returns the name and the verb.
func (p Process) Command() string { return strings.TrimSuffix(p.Name+" "+p.Verb, " ") }

// thawCommand names the file but gives no command to paste, as a workload can name
// the cgroups below its own.
func thawCommand(freezer string) string {
	switch {
	case freezer == "":
		return "."
	case strings.HasSuffix(freezer, "freezer.state"):
		return ": write THAWED to " + freezer
	default:
		return ": write 0 to " + freezer
	}
}
