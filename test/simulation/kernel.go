package simulation

import (
	"errors"
	"time"

	"github.com/plegkit/plegkit/internal/engine/processes"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// goneAfter is how long a runtime may take to notice an exit.
const goneAfter = 10 * time.Second

// kernel is the process watcher. Its word of an exit comes early, late or never.
type kernel struct {
	// The engine only asks whether the option is set.
	pleg.ProcessWatcher
	watches map[step.CallID]*item
}

// kernelView is what the kernel knows of a container.
type kernelView struct {
	// watch is set from a watch's call to its cancellation, and watched once it works.
	watch   step.CallID
	watched bool
	// refused is set if the watcher has turned it down for good.
	refused bool
	pid     int
	// exitedAt is when it exited, and signalledAt when the engine was told.
	exitedAt, signalledAt time.Time
}

func (s *sim) configureKernel() {
	s.kernel.watches = map[step.CallID]*item{}
	if s.chance(0.5) {
		s.config.ProcessWatcher = s.kernel
	}
}

func (s *sim) startWatch(request step.Call) {
	item := s.node.byID[request.Container.ID]
	if item.watch != 0 || item.sandbox || s.config.ProcessWatcher == nil || request.Process.PID != item.pid {
		s.fail(doNoHarm, item.pod.uid, "%s is watched twice, for no reason, or by another's PID", item.id)
	}
	item.watch = request.ID
	s.kernel.watches[request.ID] = item
	s.after(s.upTo(usualLatency), func() {
		result := processes.Result{ID: request.ID, ContainerID: item.id}
		switch {
		case item.watch != request.ID:
		case item.stage > running || s.chance(0.05):
			item.refused = true
			result.Err = &pleg.UnwatchedError{Reason: pleg.UnwatchedNotVisible, Err: errors.New("no such process")}
		case s.active() && s.chance(0.1):
			result.Err = &pleg.UnwatchedError{Reason: pleg.UnwatchedNoDescriptors, Err: errors.New("too many")}
		default:
			item.watched = true
			s.signalExit(item)
		}
		s.inputs.Watches = append(s.inputs.Watches, result)
		s.poke()
	})
}

func (s *sim) cancelWatch(id step.CallID) {
	item := s.kernel.watches[id]
	item.watch = 0
	item.watched = false
	delete(s.kernel.watches, id)
}

// exitProcess ends a container's process, which the runtime notices only after a while.
func (s *sim) exitProcess(item *item) {
	if !item.exitedAt.IsZero() {
		return
	}
	item.exitedAt = s.now
	s.log(item.pod.uid, "%s's process exits", item.id)
	s.signalExit(item)
	lag := s.upTo(pick(s, []time.Duration{50 * time.Millisecond, time.Second, 2 * goneAfter}))
	s.after(min(lag, s.activeUntil.Sub(s.now)), func() {
		if item.stage == running {
			s.advance(item, exited)
		}
	})
}

func (s *sim) signalExit(item *item) {
	// Storms count calls, so there the watches are only set up.
	if !item.watched || item.exitedAt.IsZero() || s.storm != nil {
		return
	}
	if s.chance(0.1) {
		s.tally["missing kernel signals"]++
		return
	}
	watch := item.watch
	s.after(s.upTo(pick(s, []time.Duration{time.Millisecond, time.Millisecond, 3 * time.Second})), func() {
		if item.stage == running {
			s.tally["early kernel signals"]++
		} else {
			s.tally["late kernel signals"]++
		}
		s.allowCalls(item.pod, chaseCalls)
		s.log(item.pod.uid, "the kernel signals %s's exit", item.id)
		notice := &pleg.ExitNotice{Source: pleg.ExitSeenByKernel, Container: pleg.ContainerRef{ID: item.id}}
		s.inputs.News.Signals = append(s.inputs.News.Signals, signals.Signal{Source: signals.FromKernel, ContainerID: item.id, Kinds: signals.Stopped, Notice: notice})
		s.poke()
		item.signalledAt = s.now
		if item.watch == watch {
			s.expectMissedExitNamed(item)
		}
	})
}

// chasedWithin is how soon after the runtime the engine must know of an exit that
// the kernel has signalled. It is zero if the engine is not chasing it.
func (s *sim) chasedWithin(item *item) time.Duration {
	ranUntilNow := item.stage == exited && item.cachedRunning && !item.hasBeen(unknown)
	if since := s.now.Sub(item.signalledAt); ranUntilNow && since < goneAfter {
		return since/4 + slack
	}
	return 0
}

func (s *sim) expectMissedExitNamed(item *item) {
	if !s.calm || item.pod.prone {
		return
	}
	s.after(goneAfter+slack, func() {
		if item.stage != running {
			return
		}
		s.tally["missed exits checked"]++
		for _, problem := range s.machine.Report(s.now).Problems {
			if problem.Reason == pleg.ReasonProcessGone && problem.Container.ID == item.id {
				return
			}
		}
		s.fail(healthRules, item.pod.uid, "the runtime has missed %s's exit, and no problem says so", item.id)
	})
}

// checkMissedExits follows each change of the problems.
func (s *sim) checkMissedExits() {
	for _, problem := range s.machine.Report(s.now).Problems {
		if problem.Reason != pleg.ReasonProcessGone {
			continue
		}
		item := s.node.byID[problem.Container.ID]
		if item.exitedAt.IsZero() || item.stageAt(item.exitedAt.Add(goneAfter-1)) != running {
			s.fail(healthRules, item.pod.uid, "the runtime is blamed for %s's exit, which it did not miss", item.id)
		}
	}
}
