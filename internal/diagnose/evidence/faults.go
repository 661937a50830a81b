package evidence

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// addFaults words the stuck processes as problems: one for the runtime, and one for each container.
func (e *Examination) addFaults(findings *blame.Findings, stuck []*suspect, names names, known Known) {
	for _, s := range stuck {
		s.found = s.outline()
		if described := s.description.Load(); described != nil {
			s.found = *described
		}
	}
	// The likeliest causes go first: by kind, then those that wait on a mount, then the oldest.
	slices.SortStableFunc(stuck, func(a, b *suspect) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(rank(a.found), rank(b.found)), cmp.Compare(b.found.Age, a.found.Age))
	})
	blamed := map[string]bool{}
	for _, s := range stuck {
		switch {
		case s.kind == blockedRuntime && !known.anyHangs() && e.diskWorks(s.found):
			findings.Unchecked = append(findings.Unchecked, "a slow disk: it goes on writing, while "+e.problemOf(s).Err.Error())
		case s.kind == blockedRuntime:
			findings.NodeFaults = append(findings.NodeFaults, e.problemOf(s))
		case s.kind == stoppedClient && !known.SubscriberCanHang:
		// plegctl's stream is a lease, which the runtime has ended or soon will.
		case s.kind == stoppedClient && (!known.HalfStarted || s.process.Name == "plegctl"):
			findings.Unchecked = append(findings.Unchecked, "whether the runtime waits for a client: "+e.problemOf(s).Err.Error())
		case s.kind == stoppedClient:
			findings.NodeFaults = append(findings.NodeFaults, e.problemOf(s))
		case s.kind == frozenContainer && e.first.isBeingCheckpointed(s.containerID):
		case !blamed[s.containerID]:
			blamed[s.containerID] = true
			problem := e.problemOf(s)
			subject := names.subjectOf(s)
			problem.Pod = subject.Pod
			problem.Container = subject.Ref
			findings.PodFaults = append(findings.PodFaults, problem)
		}
	}
}

func (t *processTable) isBeingCheckpointed(containerID string) bool {
	return slices.ContainsFunc(t.processes, func(p *hostProcess) bool { return p.helper.verb == "checkpoint" && p.helper.id == containerID })
}

// outline is all that can be said of a suspect that there was no time to describe.
func (s *suspect) outline() pleg.HostProcess {
	found := s.process.outline(s.role())
	switch s.kind {
	case blockedRuntime, unkillable:
		found.State = cmp.Or(found.State, pleg.ProcessDiskSleep)
	case frozenContainer:
		found.State = pleg.ProcessFrozen
	default:
	}
	return found
}

// beginDescribing does not wait. The table of mounts is behind a lock of the whole host, and
// the suspect must be followed meanwhile.
func (h *Host) beginDescribing(table processTable, s *suspect) {
	// Its reads have a key of their own, which no PID has.
	key := -s.process.PID
	if s.describedMarks == len(s.marks) || !h.beginRead(key) {
		return
	}
	s.describedMarks = len(s.marks)
	snapshot := *s
	go func() {
		defer h.endRead(key)
		if snapshot.kind == blockedRuntime {
			h.describeRuntime(table, &snapshot)
			return
		}
		found := h.describe(table, snapshot.process, snapshot.role())
		snapshot.description.Store(&found)
	}()
}

// describeRuntime prefers a thread whose mount can be told, as others may only wait for that one's lock.
func (h *Host) describeRuntime(table processTable, s *suspect) {
	pid := s.process.PID
	for _, thread := range h.Proc.LiveThreads(pid) {
		if !s.hasMarkOf(thread.PID) {
			continue
		}
		if !isStopped(thread) {
			meanwhile := s.outline()
			meanwhile.WaitsIn = h.waitOf(pid, thread.PID)
			meanwhile.WaitsOn = fileOfCall(h.Proc.Tasks(pid), thread.PID, true).folderOnDisk()
			s.description.Store(&meanwhile)
		}
		found := h.describeThreads(table, s.process, pleg.RoleRuntime, []procfs.Stat{thread})
		s.description.Store(&found)
		if found.WaitsOn != (pleg.Mount{}) {
			return
		}
	}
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
		return s.process.roleInPod()
	}
}

// rank is lowest for the process that most likely holds up the others.
func rank(p pleg.HostProcess) int {
	switch {
	case p.Role != pleg.RoleWorkload && (p.State != "" || p.Verb != ""):
		return 0
	case p.WaitsOn != pleg.Mount{}:
		return 1
	case p.State != "" && p.State != pleg.ProcessExiting:
		return 2
	case p.State != "":
		return 3
	default:
		return 4
	}
}

func (e *Examination) problemOf(s *suspect) pleg.Problem {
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

func (s *suspect) reason() pleg.Reason {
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
