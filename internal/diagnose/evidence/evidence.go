// Package evidence looks on a Linux host for why a pod's calls hang. It reads /proc
// and the state of the cgroup freezer. It never touches a mount, and keeps nothing of
// an environment or a command line but a verb that it knows.
package evidence

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/sidebyside"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

// Host is where to look.
type Host struct {
	Proc procfs.FS
	// Cgroups is where the cgroup file systems are mounted.
	Cgroups string
	Clock   clock.Clock
}

// ThisHost returns the machine that the program runs on.
func ThisHost() Host {
	return Host{Proc: procfs.Default, Cgroups: "/sys/fs/cgroup", Clock: clock.RealClock{}}
}

// Culprit is a pod to look into.
type Culprit struct {
	Pod pleg.PodRef
	// IDs are those of its sandboxes and containers, as far as they are known.
	IDs []string
	// ShimSuspected has its shim reported even if that looks well.
	ShimSuspected bool
}

// Findings is what the host shows of one culprit. Its strings are not yet printable.
type Findings struct {
	Pod pleg.PodRef
	// Visible is false if no process of the pod could be seen, as without the host's PIDs.
	Visible bool
	// Incomplete is set if a read hung, or there was no time for it.
	Incomplete bool
	// Processes has the runtime's helpers first, and then the pod's own.
	Processes []Process
	Mounts    []Mount
}

// Role is what a process does for a pod.
type Role string

// The roles.
const (
	RoleShim       Role = "shim"
	RoleOCIRuntime Role = "ociRuntime"
	RoleCNI        Role = "cni"
	RoleWorkload   Role = "workload"
)

// State is what keeps a process from running, and empty if nothing does.
type State string

// The states.
const (
	StateDiskSleep State = "D"
	StateStopped   State = "stopped"
	StateTraced    State = "traced"
	StateFrozen    State = "frozen"
)

// Process is a process that is blocked, or a helper that should have ended by now.
type Process struct {
	PID  int
	Name string
	Role Role
	// Verb is what a helper was told to do, such as "update" or "DEL".
	Verb  string
	Age   time.Duration
	State State
	// WaitsIn is the kernel function in which a blocked process sleeps, if that is told.
	WaitsIn string
	// Freezer is the file that thaws its cgroup, if that is known to be frozen or freezing.
	Freezer string
}

// oldHelper is the age at which a call counts as hanging, and so its helper too.
const oldHelper = 2 * time.Second

// Gather returns the findings for each culprit. It returns within the timeout, though
// a read of /proc can wait for good on a process that is stuck.
func (h Host) Gather(ctx context.Context, timeout time.Duration, culprits []Culprit) []Findings {
	end := h.Clock.Now().Add(timeout)
	table, complete := h.scan(ctx, timeout*2/3)

	var reads []read
	findings := make([]Findings, len(culprits))
	for i, culprit := range culprits {
		findings[i] = Findings{Pod: culprit.Pod, Incomplete: !complete}
		reads = append(reads, h.readsFor(table, culprit, &findings[i])...)
	}
	for _, outcome := range sidebyside.Call(ctx, h.Clock, end.Sub(h.Clock.Now()), reads, func(_ context.Context, r read) (clues, error) {
		return r.do(), nil
	}) {
		found := outcome.Item.into
		clues := outcome.Result
		if outcome.Err != nil {
			found.Incomplete = true
			clues = outcome.Item.otherwise
		}
		found.Processes = append(found.Processes, clues.processes...)
		found.Mounts = appendNewMounts(found.Mounts, clues.mounts)
	}
	return findings
}

// clues is what one read adds to the findings.
type clues struct {
	processes []Process
	mounts    []Mount
}

// read is a step that may hang.
type read struct {
	into *Findings
	do   func() clues
	// otherwise is what is known already, for a read that does not end.
	otherwise clues
}

// readsFor returns the reads for one culprit, in the order of its findings.
func (h Host) readsFor(table processTable, culprit Culprit, into *Findings) []read {
	helpers := []read{{into: into, do: func() clues { return clues{mounts: h.volumesOf(culprit.Pod)} }}}
	var workloads []read
	mountsRead := map[string]bool{}
	for _, p := range table.processes {
		container := slices.IndexFunc(culprit.IDs, p.cgroups.InContainer)
		inPod := container >= 0 || p.inPodCgroup(culprit.Pod)
		into.Visible = into.Visible || inPod
		if role := table.helperRole(p); role != "" && container < 0 {
			helpers = append(helpers, read{into: into, do: func() clues { return h.helperClues(p, role, culprit) }})
			continue
		}
		if !inPod {
			continue
		}
		workloads = append(workloads, read{into: into, do: func() clues { return h.workloadClues(p) }, otherwise: p.cluesOfStat()})
		if container >= 0 && !mountsRead[culprit.IDs[container]] && !p.Exited() {
			mountsRead[culprit.IDs[container]] = true
			workloads = append(workloads, read{into: into, do: func() clues { return clues{mounts: h.mountsOf(p.PID)} }})
		}
	}
	return append(helpers, workloads...)
}
