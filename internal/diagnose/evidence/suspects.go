package evidence

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/procfs"
)

// neverSlow is the age past which a helper is blamed even if it is busy.
const neverSlow = time.Minute

type suspectKind int

// The kinds, in the order in which they explain each other.
const (
	blockedRuntime suspectKind = iota
	frozenContainer
	oldHelper
	stoppedShim
	// unkillable has been killed or has begun to exit.
	unkillable
	stoppedClient
)

// suspect is a process that is stuck if it stays as it is.
type suspect struct {
	kind    suspectKind
	process *hostProcess
	// containerID is that of the container or sandbox which it holds up, if just one.
	containerID string
	// line is a helper and its descendants.
	line []*hostProcess
	// marks sum up how it stands. It is cleared once none of them is left.
	marks []string
	// runnable counts the looks at which a helper was at work, or waited for a CPU.
	runnable int
}

func (s *suspect) isOnlySlow(looks int) bool {
	return s.kind == oldHelper && 2*s.runnable >= looks && s.process.age < neverSlow
}

// mayBeStuck returns the processes that are worth a closer look. Any container may be frozen,
// so it has one process of each.
func (t *processTable) mayBeStuck() (processes []*hostProcess) {
	seen := map[string]bool{}
	for _, p := range t.processes {
		standsForContainer := t.inWorkload(p) && !p.Exited() && !seen[p.containerID]
		seen[p.containerID] = seen[p.containerID] || standsForContainer
		if _, suspected := t.kindOf(p); suspected || standsForContainer {
			processes = append(processes, p)
		}
	}
	return processes
}

// kindOf says what the table alone makes of a process.
func (t *processTable) kindOf(p *hostProcess) (kind suspectKind, suspected bool) {
	switch {
	case p.isRuntime:
		return blockedRuntime, true
	case p.helper.role != "" && !p.helper.lasts:
		return oldHelper, p.age >= p.helper.lateAt()
	case p.helper.role != "":
		return stoppedShim, isShim(p.Name) && isStopped(p.Stat)
	case t.inWorkload(p) && isDying(p.Stat):
		return unkillable, !p.Exited()
	default:
		return stoppedClient, isStopped(p.Stat)
	}
}

func isStopped(stat procfs.Stat) bool {
	return stat.State == procfs.StateStopped || stat.State == procfs.StateTraced
}

func isDying(stat procfs.Stat) bool { return stat.Killed || stat.Exiting }

func (h *Host) suspectsIn(table processTable, p *hostProcess) []*suspect {
	s := &suspect{process: p, kind: frozenContainer, containerID: p.containerID}
	if table.inWorkload(p) {
		s.marks = h.marksOf(s)
	}
	if kind, suspected := table.kindOf(p); suspected && len(s.marks) == 0 {
		s = &suspect{process: p, kind: kind, containerID: p.helper.id, line: table.lineOf(p)}
		if kind == unkillable {
			s.containerID = p.containerID
		}
		s.marks = h.marksOf(s)
	}
	if len(s.marks) == 0 || s.kind == stoppedClient && !h.leavesRepliesUnread(table, p) {
		return nil
	}
	return []*suspect{s}
}

// follow returns the suspects that have not moved. One that cannot be read has not.
func (h *Host) follow(ctx context.Context, timeout time.Duration, suspects []*suspect) []*suspect {
	type look struct {
		made     bool
		marks    []string
		runnable bool
	}
	var processes []*hostProcess
	// A read may outlast this call, so it gets a copy.
	copies := map[int]suspect{}
	for _, s := range suspects {
		processes = append(processes, s.process)
		copies[s.process.PID] = *s
	}
	looks, _ := readEach(ctx, h, timeout, processes, func(p *hostProcess) look {
		s := copies[p.PID]
		return look{made: true, marks: h.marksOf(&s), runnable: s.kind == oldHelper && slices.ContainsFunc(s.line, h.isRunnable)}
	})
	for i, s := range suspects {
		if looks[i].made {
			s.marks = slices.DeleteFunc(slices.Clone(s.marks), func(mark string) bool { return !slices.Contains(looks[i].marks, mark) })
		}
		if looks[i].runnable {
			s.runnable++
		}
	}
	return slices.DeleteFunc(suspects, func(s *suspect) bool { return len(s.marks) == 0 })
}

func (h *Host) marksOf(s *suspect) []string {
	p := s.process
	stat, err := h.Proc.Stat(p.PID)
	if err != nil || stat.StartTicks != p.StartTicks || stat.Exited() {
		return nil
	}
	stays := true
	switch s.kind {
	case blockedRuntime:
		return h.blockedThreadMarks(p.PID)
	case unkillable:
		return h.dyingMarks(p.PID)
	case frozenContainer:
		file, _ := h.freezerOf(p)
		stays = file != ""
	case stoppedShim, stoppedClient:
		stays = isStopped(stat)
	}
	if !stays {
		return nil
	}
	return []string{"as before"}
}

func (h *Host) blockedThreadMarks(pid int) (marks []string) {
	for _, thread := range h.Proc.LiveThreads(pid) {
		if h.stateOf(pid, thread) != "" {
			marks = append(marks, h.threadMark(pid, thread.PID))
		}
	}
	return marks
}

// dyingMarks is one mark for all threads, as a process with any that moves is getting on.
func (h *Host) dyingMarks(pid int) []string {
	var marks []string
	for _, thread := range h.Proc.LiveThreads(pid) {
		if !isDying(thread) || thread.State == procfs.StateRunning {
			return nil
		}
		marks = append(marks, h.threadMark(pid, thread.PID))
	}
	return []string{strings.Join(marks, ", ")}
}

// threadMark changes each time that the thread runs. It begins with the thread's id.
func (h *Host) threadMark(pid, threadID int) string {
	status := h.Proc.Tasks(pid).Text(threadID, "status")
	return fmt.Sprint(threadID, " ", procfs.Count(status, "voluntary_ctxt_switches:"), " ", procfs.Count(status, "nonvoluntary_ctxt_switches:"))
}

func (h *Host) isRunnable(p *hostProcess) bool {
	return slices.ContainsFunc(h.Proc.LiveThreads(p.PID), func(thread procfs.Stat) bool { return thread.State == procfs.StateRunning })
}
