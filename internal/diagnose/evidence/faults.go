package evidence

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// stuckProcess is a suspect that has not moved, and what it waits for.
type stuckProcess struct {
	*suspect
	found pleg.HostProcess
}

// addFaults words the stuck processes as problems: one for the runtime, and one for each container.
func (e *Examination) addFaults(ctx context.Context, timeout time.Duration, findings *blame.Findings, suspects []*suspect, names names, known Known) {
	blamed := map[string]bool{}
	for _, s := range e.describe(ctx, timeout, suspects) {
		switch {
		case s.kind == blockedRuntime:
			findings.NodeFaults = append(findings.NodeFaults, e.problemOf(s))
		case s.kind == stoppedClient && !known.SubscriberCanHang:
		case s.kind == stoppedClient && !known.HalfStarted:
			findings.Unchecked = append(findings.Unchecked, "whether the runtime waits for a client: "+e.problemOf(s).Err.Error())
		case s.kind == stoppedClient:
			findings.NodeFaults = append(findings.NodeFaults, e.problemOf(s))
		case !blamed[s.containerID]:
			blamed[s.containerID] = true
			problem := e.problemOf(s)
			subject := names.subjectOf(s.suspect)
			problem.Pod = subject.Pod
			problem.Container = subject.Ref
			findings.PodFaults = append(findings.PodFaults, problem)
		}
	}
}

// describe puts the likeliest causes first: by kind, then those that wait on a mount, then the oldest.
func (e *Examination) describe(ctx context.Context, timeout time.Duration, suspects []*suspect) (stuck []stuckProcess) {
	var processes []*hostProcess
	byPID := map[int]*suspect{}
	for _, s := range suspects {
		processes = append(processes, s.process)
		byPID[s.process.PID] = s
	}
	described, _ := readEach(ctx, e.host, timeout, processes, func(p *hostProcess) pleg.HostProcess {
		s := byPID[p.PID]
		threads := e.host.Proc.LiveThreads(p.PID)
		if s.kind == blockedRuntime {
			threads = slices.DeleteFunc(threads, func(thread procfs.Stat) bool { return !s.hasMarkOf(thread.PID) })
			return e.host.describeRuntime(e.first, p, threads)
		}
		return e.host.describeThreads(e.first, p, s.role(), threads)
	})
	for i, s := range suspects {
		stuck = append(stuck, stuckProcess{suspect: s, found: cmp.Or(described[i], s.process.outline(s.role()))})
	}
	slices.SortStableFunc(stuck, func(a, b stuckProcess) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(rank(a.found), rank(b.found)), cmp.Compare(b.found.Age, a.found.Age))
	})
	return stuck
}

// describeRuntime prefers a thread whose mount can be told, as others may only wait for that one's lock.
func (h *Host) describeRuntime(table processTable, p *hostProcess, threads []procfs.Stat) (found pleg.HostProcess) {
	for i := range threads {
		found = h.describeThreads(table, p, pleg.RoleRuntime, threads[i:i+1])
		if found.WaitsOn != (pleg.Mount{}) {
			break
		}
	}
	return found
}

func (s *suspect) hasMarkOf(threadID int) bool {
	return slices.ContainsFunc(s.marks, func(mark string) bool { return strings.HasPrefix(mark, strconv.Itoa(threadID)+" ") })
}

func (s *suspect) role() pleg.ProcessRole {
	switch s.kind {
	case blockedRuntime:
		return pleg.RoleRuntime
	case stoppedClient:
		return pleg.RoleClient
	default:
		return cmp.Or(s.process.helper.role, pleg.RoleWorkload)
	}
}

// rank is lowest for the process that most likely holds up the others.
func rank(p pleg.HostProcess) int {
	switch {
	case p.WaitsOn != pleg.Mount{}:
		return 0
	case p.Role != pleg.RoleWorkload && (p.State != "" || p.Verb != ""):
		return 1
	case p.State != "" && p.State != pleg.ProcessExiting:
		return 2
	case p.State != "":
		return 3
	default:
		return 4
	}
}

func (e *Examination) problemOf(s stuckProcess) pleg.Problem {
	problem := pleg.Problem{
		Reason:   s.reason(),
		Since:    e.first.time,
		Err:      errors.New(view.Plight(s.found)),
		Evidence: &pleg.Evidence{Time: e.followedTo, Visible: true, Processes: []pleg.HostProcess{s.found}},
	}
	if s.kind == oldHelper {
		problem.Since = e.first.time.Add(-s.process.age)
	}
	return problem
}

func (s stuckProcess) reason() pleg.Reason {
	switch s.kind {
	case blockedRuntime:
		if s.found.WaitsOn != (pleg.Mount{}) || waitsForStorage(s.found.WaitsIn) {
			return pleg.ReasonDiskStuck
		}
		return pleg.ReasonRuntimeStuck
	case frozenContainer:
		return view.ReasonFrozen
	case oldHelper:
		return view.ReasonHelperStuck
	case stoppedShim:
		return pleg.ReasonShimStuck
	case stoppedClient:
		return view.ReasonClientStopped
	default:
		return view.ReasonProcessStuck
	}
}

// waitsForStorage knows the kernel's waits for a page, a journal or a block device.
func waitsForStorage(waitsIn string) bool {
	parts := []string{"folio", "page", "io_schedule", "jbd2", "ext4", "xfs", "xlog", "btrfs", "blk_", "bio", "rq_qos", "wb_", "sb_", "buffer"}
	return familyOfWait(waitsIn) != "" || slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(waitsIn, part) })
}
