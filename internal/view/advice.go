package view

import (
	"cmp"
	"slices"

	"github.com/plegkit/plegkit/pleg"
)

// Advice says what to try first, each thing once, and nothing for a victim. docs/troubleshooting.md has
// the long form.
func Advice(problems []pleg.Problem) []string {
	lines := []string{}
	for _, problem := range problems {
		line := cmp.Or(hostAdvice(problem), adviceFor(problem))
		if line != "" && problem.Cause == "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func adviceFor(problem pleg.Problem) string {
	switch problem.Reason {
	case pleg.ReasonListFailing:
		return "Check that the runtime is running and serves CRI on this endpoint, and read its log."
	case pleg.ReasonNoStatusAnswers:
		return "The runtime as a whole is stuck. Unless it waits for a disk, save its goroutine dump and restart it."
	case pleg.ReasonDiskStuck:
		return "Bring the runtime's disk back. Do not restart the runtime: it cannot end while it waits."
	case pleg.ReasonRuntimeStuck:
		return "A kubelet takes the runtime for down. Look for a CNI plugin that does not finish, and read the runtime's log."
	case pleg.ReasonListBlocked:
		if problem.Call == pleg.CallListPodSandbox {
			return "Check that the runtime's process is not stopped or starved of CPU, and that the disk under its state answers."
		}
		return "On containerd one container's lock blocks every list. Look for a runc process that does not finish, and for a stalled disk."
	case pleg.ReasonListTooLarge:
		return "Remove exited containers and stopped sandboxes, or use a runtime and a kubelet that stream their lists (CRIListStreaming)."
	case pleg.ReasonListSlow:
		return "The runtime takes very long to list. Check its CPU and disk, and remove exited containers."
	case pleg.ReasonBacklog, pleg.ReasonOverloaded:
		return "The runtime is slow for every pod. Check its CPU and disk, and start fewer pods at once."
	case pleg.ReasonStreamLost:
		return "Polling covers for the stream. If it stays down, read the runtime's log."
	case pleg.ReasonStatusStuck:
		return "Look for a dead mount, a process in state D, or a runc or CNI process that does not finish, in the pod named."
	case pleg.ReasonStatusFailing:
		return "Search the runtime's log for the id. If the container has exited, removing it ends the errors."
	case pleg.ReasonUpdateCut:
		return "The node goes on, and the resize waits. Look for what its runc update waits for, such as a frozen cgroup. Do not kill that process."
	case pleg.ReasonProcessGone:
		return "The runtime has missed an exit, so nothing restarts the container. Check that the pod's shim runs, and search the runtime's log for the id."
	case ReasonStarved:
		return "This says nothing of the runtime. Raise the CPU limit under which the check runs to 500m, and run it again."
	case pleg.ReasonShimStuck:
		if !HasSubject(problem) {
			return "Look for a containerd-shim process that is stopped or in state D."
		}
		return "Exits in that pod go unseen. Find its shim by the sandbox's id: resume it if it is stopped, or else kill it, which restarts the pod."
	default:
		return "" // ListStale always comes with its cause, which has the advice.
	}
}
