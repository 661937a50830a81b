// Package procwatch hears from the Linux kernel when a container's first process
// exits, whether or not the runtime notices. Give a watcher to a generator as
// [pleg.Options.ProcessWatcher].
//
// It needs Linux 5.3 and the runtime's PID namespace, which for a pod means
// hostPID. Without them every container goes unwatched, the generator's report
// says why, and nothing else changes.
package procwatch

import (
	"context"
	"errors"
	"fmt"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Options configures a watcher. The zero value works.
type Options struct {
	// MaxProcesses caps the processes watched at once, each of which takes a file
	// descriptor. Zero sets no cap. Whatever the cap, the upper half of the
	// program's limit on open files is left to the program.
	MaxProcesses int
}

// New returns a watcher. It fails only on bad options: what the system lacks is
// told by each Watch, as a [*pleg.UnwatchedError]. The watcher needs no closing,
// as it holds no goroutine or descriptor while it watches nothing.
func New(opts Options) (pleg.ProcessWatcher, error) {
	if opts.MaxProcesses < 0 {
		return nil, fmt.Errorf("procwatch: MaxProcesses is %d, and must not be negative", opts.MaxProcesses)
	}
	return &watcher{processes: processSet{limit: opts.MaxProcesses}}, nil
}

type watcher struct {
	processes processSet
}

// Watch implements [pleg.ProcessWatcher].
func (w *watcher) Watch(ctx context.Context, containerID string, process pleg.Process, exited func(pleg.ProcessExit)) error {
	if exited == nil {
		return errors.New("procwatch: the function to call on an exit is nil")
	}
	if reply.UnderAnotherShim(process) {
		return unwatched(pleg.UnwatchedNotVisible, "its PID is told by %q, which may run a VM", process.RuntimeType)
	}
	return w.processes.watch(ctx, containerID, process, exited)
}

func unwatched(reason pleg.UnwatchedReason, format string, args ...any) error {
	return &pleg.UnwatchedError{Reason: reason, Err: fmt.Errorf(format, args...)}
}
