package driver

import (
	"context"
	"errors"
	"fmt"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/processes"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// startWatch sets up a watch, which lasts until the machine cancels the call.
func (c *caller) startWatch(id step.CallID, containerID string) {
	ctx := c.callContext(id)
	c.spawn(func() {
		result := processes.Result{ID: id}
		result.Err, result.Transient = c.watch(ctx, containerID)
		c.mailbox.post(func(in *engine.Inputs) { in.Watches = append(in.Watches, result) })
	})
}

func (c *caller) watch(ctx context.Context, containerID string) (unwatched *pleg.UnwatchedError, transient bool) {
	reader, ok := extras.Find[extras.ProcessReader](c.finder)
	if !ok {
		return &pleg.UnwatchedError{Reason: pleg.UnwatchedNoPID, Err: errors.New("the Runtime has no ContainerProcess method")}, false
	}
	process, err := safely.Result(func() (pleg.Process, error) { return reader.ContainerProcess(ctx, containerID) })
	if err != nil {
		return &pleg.UnwatchedError{Reason: pleg.UnwatchedNoPID, Err: fmt.Errorf("verbose status: %w", err)}, true
	}
	if process.PID <= 0 {
		return &pleg.UnwatchedError{Reason: pleg.UnwatchedNoPID, Err: errors.New("the verbose status has no PID")}, false
	}

	exited := func(exit pleg.ProcessExit) {
		notice := &pleg.ExitNotice{Source: pleg.ExitSeenByKernel, Container: pleg.ContainerRef{ID: containerID}, Exit: exit}
		c.mailbox.signal(signals.Signal{Source: signals.FromKernel, ContainerID: containerID, Kinds: signals.Stopped, Notice: notice})
	}
	err = safely.Call(func() error { return c.config.ProcessWatcher.Watch(ctx, containerID, process, exited) })
	if err != nil && !errors.As(err, &unwatched) {
		unwatched = &pleg.UnwatchedError{Reason: pleg.UnwatchedUnsupported, Err: err}
	}
	return unwatched, unwatched != nil && unwatched.Reason == pleg.UnwatchedNoDescriptors
}
