package driver

import (
	"context"
	"errors"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/processes"
	"github.com/plegkit/plegkit/internal/engine/signals"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// watch sets up a watch, which lasts until the machine cancels the call.
func (c *caller) watch(ctx context.Context, call step.Call) {
	id := call.Container.ID
	exited := func(exit pleg.ProcessExit) {
		notice := &pleg.ExitNotice{Source: pleg.ExitSeenByKernel, Container: pleg.ContainerRef{ID: id}, Exit: exit}
		c.mailbox.signal(signals.Signal{Source: signals.FromKernel, ContainerID: id, Kinds: signals.Stopped, Notice: notice})
	}
	err := safely.Call(func() error { return c.config.ProcessWatcher.Watch(ctx, id, call.Process, exited) })

	result := processes.Result{ID: call.ID, ContainerID: id}
	if err != nil && !errors.As(err, &result.Err) {
		result.Err = &pleg.UnwatchedError{Reason: pleg.UnwatchedUnsupported, Err: err}
	}
	c.mailbox.post(func(in *engine.Inputs) { in.Watches = append(in.Watches, result) })
}
