package procwatch

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// checkEvery is how often the processes are read, for the exits that no pidfd tells.
const checkEvery = 15 * time.Second

// processSet owns the watched processes, and a poller for as long as there are any.
type processSet struct {
	limit int

	mu      sync.Mutex
	poller  *poller
	watches map[token]*watch
	// nextCheck runs checkExiting, for as long as there is a poller.
	nextCheck *time.Timer
	// lastToken only grows. A descriptor's number would not do, as news of it may
	// arrive after it has been closed and reused.
	lastToken token
}

type watch struct {
	ctx     context.Context
	process *process
	exited  func(pleg.ProcessExit)
	// detach stops waiting for the end of ctx.
	detach func() bool
}

func (s *processSet) watch(ctx context.Context, containerID string, told pleg.Process, exited func(pleg.ProcessExit)) error {
	process, err := openProcess(containerID, told.PID)
	if errors.Is(err, unix.ESRCH) && s.sharesRuntimePIDs(told) {
		go func() {
			if ctx.Err() == nil {
				exited(pleg.ProcessExit{})
			}
		}()
		return nil
	}
	if err != nil {
		return err
	}
	if err := s.add(&watch{ctx: ctx, process: process, exited: exited}); err != nil {
		process.close()
		return err
	}
	return nil
}

// sharesRuntimePIDs reports whether a PID that is free here has been reaped, and is not just
// of another namespace.
func (s *processSet) sharesRuntimePIDs(told pleg.Process) bool {
	s.mu.Lock()
	proven := s.lastToken > 0
	s.mu.Unlock()
	return proven || reply.UnderRunc(told) && proc.ShowsRuntime()
}

func (s *processSet) add(w *watch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limit > 0 && len(s.watches) >= s.limit {
		return unwatched(pleg.UnwatchedNoDescriptors, "%d processes are watched, which is MaxProcesses", s.limit)
	}
	if s.poller == nil {
		poller, err := startPoller(s.report)
		if err != nil {
			return failed("start a poller", err)
		}
		s.poller = poller
		s.watches = map[token]*watch{}
		s.nextCheck = time.AfterFunc(checkEvery, func() { s.checkExiting(poller) })
	}
	s.lastToken++
	key := s.lastToken
	if err := s.poller.add(w.process.pidfd, key); err != nil {
		s.stopIfEmpty()
		return failed("poll a pidfd", err)
	}
	s.watches[key] = w
	w.detach = context.AfterFunc(w.ctx, func() { s.cancel(key) })
	return nil
}

// take removes a watch. Of an exit and a cancellation, only the first gets it.
func (s *processSet) take(key token) (*watch, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, found := s.watches[key]
	if !found {
		return nil, false
	}
	delete(s.watches, key)
	w.detach()
	s.poller.remove(w.process.pidfd)
	s.stopIfEmpty()
	return w, true
}

func (s *processSet) stopIfEmpty() {
	if len(s.watches) == 0 {
		s.poller.stop()
		s.nextCheck.Stop()
		s.poller = nil
		s.watches = nil
	}
}

// checkExiting reports each process that waits to exit. A read can wait on a process, so the
// next check is booked only at the end of this one.
func (s *processSet) checkExiting(during *poller) {
	s.mu.Lock()
	watches := maps.Clone(s.watches)
	s.mu.Unlock()
	for key, w := range watches {
		if w.process.waitsToExit() {
			go s.report(key)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.poller == during {
		s.nextCheck.Reset(checkEvery)
	}
}

func (s *processSet) cancel(key token) {
	if w, found := s.take(key); found {
		w.process.close()
	}
}

func (s *processSet) report(key token) {
	w, found := s.take(key)
	if !found {
		return
	}
	exit := w.process.exit()
	w.process.close()
	if w.ctx.Err() == nil {
		w.exited(exit)
	}
}
