package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// hostAdvice says what to do about what the host shows. It is empty if that is nothing, as
// where the host could not be seen. It speaks only of the likeliest cause: what else is
// blocked may merely wait for that.
func hostAdvice(problem pleg.Problem) string {
	evidence := problem.Evidence
	// The advice for a status that fails is in its error, and not on the host.
	if !Gathered(evidence) || problem.Reason == pleg.ReasonStatusFailing {
		return ""
	}
	var advice string
	switch {
	case len(evidence.Processes) > 0:
		advice = processAdvice(evidence.Processes[0], evidence.Mounts)
		if mayBeOrdinaryIO(evidence.Processes[0], problem.Reason) {
			advice = "this may be ordinary I/O, so look twice. " + advice
		}
	case evidence.Shortage != nil && slices.Contains([]pleg.Reason{pleg.ReasonOverloaded, pleg.ReasonBacklog, pleg.ReasonListSlow}, problem.Reason):
		advice = shortageAdvice(evidence.Shortage)
	case evidence.Visible && !evidence.Incomplete && HasSubject(problem):
		advice = "nothing on the host blocks it now. If this lasts, save the runtime's goroutine dump (SIGUSR1) and restart it."
	default:
		return ""
	}
	if HasSubject(problem) {
		advice = PodName(problem.Pod) + ": " + advice
	}
	return printable.Text(advice)
}

// mayBeOrdinaryIO reports whether a wait was seen just once, in a container that is alive.
func mayBeOrdinaryIO(p pleg.HostProcess, reason pleg.Reason) bool {
	waits := p.State == pleg.ProcessDiskSleep || p.State == pleg.ProcessWaiting
	return waits && p.Role == pleg.RoleWorkload && reason != ReasonProcessStuck && reason != pleg.ReasonProcessGone
}

func processAdvice(p pleg.HostProcess, mounts []pleg.Mount) string {
	who := processName(p)
	switch {
	case p.State == pleg.ProcessStopped:
		return fmt.Sprintf("%s is stopped. Resume it: kill -CONT %d", who, p.PID)
	case p.State == pleg.ProcessTraced:
		return fmt.Sprintf("%s is held by a debugger. Detach that: its PID is TracerPid in /proc/%d/status.", who, p.PID)
	case p.State == pleg.ProcessFrozen:
		return who + " is frozen. Unless it is being checkpointed, thaw its cgroup" + thawCommand(p.Freezer)
	case p.State == pleg.ProcessExiting && p.WaitsForPID != 0:
		return fmt.Sprintf("%s waits for PID %d to reap a child in the container. See what that is, and resume or end it: kill -KILL %[2]d", who, p.WaitsForPID)
	case p.State == pleg.ProcessExiting:
		return who + " waits for another process in its PID namespace to end."
	case p.State != "":
		return waitAdvice(p, mounts)
	default:
		return helperAdvice(p)
	}
}

func waitAdvice(p pleg.HostProcess, mounts []pleg.Mount) string {
	who := processName(p)
	on := p.WaitsOn
	switch {
	case strings.HasPrefix(on.Type, "fuse"):
		return fmt.Sprintf("%s waits for the %s. Bring its server back, or end that server, which fails the wait. A command that touches the mount hangs too.", who, mountName(on))
	case on != pleg.Mount{} && p.Role == pleg.RoleRuntime:
		return fmt.Sprintf("%s waits for the %s. Bring that back, or thaw it if a snapshot left it frozen. Do not restart the runtime: it cannot end while it waits.", who, mountName(on))
	case on != pleg.Mount{}:
		return fmt.Sprintf("%s waits for the %s. Bring that back. A command that touches it hangs too.", who, mountName(on))
	case p.Freezer != "":
		return who + " waits in the kernel, in a cgroup whose freezing does not end. Check the pod's mounts and the disks, and thaw it" + thawCommand(p.Freezer)
	case len(mounts) > 0:
		return fmt.Sprintf("%s waits in the kernel. Bring back what serves %s, or another of the pod's mounts. A command that touches a dead mount hangs too.", who, mounts[0].Source)
	default:
		return who + " waits in the kernel, where no signal or restart may reach it. Check the disks, and look for hung tasks in dmesg."
	}
}

func helperAdvice(p pleg.HostProcess) string {
	switch {
	case p.Role == pleg.RoleCNI:
		return fmt.Sprintf("%s. Check the network plugin's agent on this node. To have the call fail and be tried again: kill -KILL %d", Plight(p), p.PID)
	case p.Role == pleg.RoleShim && p.Verb == "":
		return fmt.Sprintf("%s is not blocked, yet does not do its job. End it, which restarts the pod: kill -KILL %d", processName(p), p.PID)
	case p.Verb == "update":
		return Plight(p) + ". Do not kill it, which can leave limits half applied or the container frozen. " +
			"The caller's deadline ends it, a kubelet's after 2 min. Check the container's memory use and its cgroup."
	default:
		return fmt.Sprintf("%s. End it, so that the runtime's call fails and is tried again: kill -KILL %d", Plight(p), p.PID)
	}
}

func shortageAdvice(s *pleg.Shortage) string {
	switch {
	case s.LimitedBy != "":
		return "Raise or remove the CPU limit of " + s.LimitedBy + ", which throttles the runtime."
	case len(s.TopPods) > 0:
		return fmt.Sprintf("The node is short of %s. Limit or move the pods that use the most, %s first.", s.Resource, PodName(s.TopPods[0].Pod))
	default:
		return fmt.Sprintf("The node is short of %s, and no pod uses any. Look among the host's own processes.", s.Resource)
	}
}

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
