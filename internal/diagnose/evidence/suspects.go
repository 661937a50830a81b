package evidence

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// neverSlow is the age past which a helper is blamed even if it is busy.
	neverSlow = time.Minute
	// lateOnABusyHost is the least age on a host whose tasks wait for CPU or disks most of the time.
	lateOnABusyHost = 30 * time.Second
)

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
	// atWork is set once a helper's line has been seen to run, to wait for a CPU, or to change.
	atWork bool
	// seenAt is the last look that could read it.
	seenAt time.Time
	// description is what it waits for. A goroutine of its own fills that in, as it may take long.
	description *atomic.Pointer[pleg.HostProcess]
	// describedMarks is how many marks it had when that was last begun.
	describedMarks int
	// found is the description at the end.
	found pleg.HostProcess
}

func (s *suspect) isOnlySlow(hostIsBusy bool) bool {
	if s.kind != oldHelper || s.process.age >= neverSlow {
		return false
	}
	return s.atWork || hostIsBusy && s.process.age < lateOnABusyHost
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
	s.description = &atomic.Pointer[pleg.HostProcess]{}
	return []*suspect{s}
}

// follow returns the suspects that have not been seen to move.
func (h *Host) follow(ctx context.Context, timeout time.Duration, suspects []*suspect) []*suspect {
	var processes []*hostProcess
	// A read may outlast this call, so it works on a copy.
	copies := map[int]suspect{}
	for _, s := range suspects {
		processes = append(processes, s.process)
		copies[s.process.PID] = *s
	}
	looks, _ := readEach(ctx, h, timeout, processes, func(p *hostProcess) *suspect {
		s := copies[p.PID]
		h.lookAgain(&s)
		return &s
	})
	var left []*suspect
	for i, s := range suspects {
		if latest := cmp.Or(looks[i], s); len(latest.marks) > 0 {
			left = append(left, latest)
		}
	}
	return left
}

func (h *Host) lookAgain(s *suspect) {
	s.seenAt = h.Clock.Now()
	before := s.marks
	s.marks = slices.DeleteFunc(h.marksOf(s), func(mark string) bool { return !slices.Contains(before, mark) })
	if s.kind == oldHelper && !s.atWork {
		s.atWork = slices.ContainsFunc(s.line, func(p *hostProcess) bool { return h.hasGone(p) || h.isRunnable(p) })
	}
}

// reread returns a process as it is now, unless it has exited or its PID is another's.
func (h *Host) reread(p *hostProcess) (stat procfs.Stat, alive bool) {
	stat, err := h.Proc.Stat(p.PID)
	return stat, err == nil && stat.StartTicks == p.StartTicks && !stat.Exited()
}

func (h *Host) hasGone(p *hostProcess) bool {
	_, alive := h.reread(p)
	return !alive
}

func (h *Host) marksOf(s *suspect) []string {
	p := s.process
	stat, alive := h.reread(p)
	if !alive {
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
