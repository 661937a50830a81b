package lease

import (
	"context"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
)

// chain is an unbroken run of leases, numbered from 1. Each has a goroutine that reads
// it and reports on the channels. All other state belongs to run.
type chain struct {
	holder  *Holder
	handler Handler
	opener  *extras.Opener

	opened chan opened
	events chan received
	ended  chan ended

	// current is the newest lease that has opened, and zero before the first.
	current opened
	// renewal fires when current needs a successor. It is nil if it never will.
	renewal <-chan time.Time
	copies  copies
}

type opened struct {
	lease    int
	deadline time.Time
}

type received struct {
	lease int
	event *runtimeapi.ContainerEventResponse
}

type ended struct {
	lease int
	err   error
}

func (c *chain) run(ctx context.Context) error {
	c.openNext(ctx)
	for {
		var err error
		select {
		case lease := <-c.opened:
			err = c.takeOpened(lease)
		case event := <-c.events:
			c.takeEvent(event)
		case end := <-c.ended:
			err = c.takeEnd(end)
		case <-c.renewal:
			err = c.renew(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

func (c *chain) takeOpened(lease opened) error {
	if c.endsWithin(0) {
		return errLapsed
	}
	if c.current.lease == 0 {
		c.handler.Opened()
	}
	c.current = lease
	if !lease.deadline.IsZero() {
		c.holder.quiet++
		c.renewal = time.After(time.Until(lease.deadline) - overlap)
	}
	return nil
}

func (c *chain) takeEvent(r received) {
	c.holder.quiet = 0
	if c.copies.isCopy(r) {
		return
	}
	c.copies.note(r)
	c.handler.Event(r.event)
}

// takeEnd returns nil for a lease that has a successor, and otherwise why the chain broke.
func (c *chain) takeEnd(end ended) error {
	switch {
	case end.lease < c.current.lease:
		c.copies.endOverlap()
		return nil
	case c.endsWithin(0):
		return errLapsed
	default:
		return end.err
	}
}

func (c *chain) renew(ctx context.Context) error {
	if c.holder.quiet >= maxQuiet {
		c.holder.quiet = 0
		return ErrIdle
	}
	if c.endsWithin(minOverlap) {
		return errLapsed
	}
	c.copies.beginOverlap()
	c.openNext(ctx)
	return nil
}

// endsWithin reports whether the current lease has a deadline, and at most d is left of it.
func (c *chain) endsWithin(d time.Duration) bool {
	return !c.current.deadline.IsZero() && time.Until(c.current.deadline) <= d
}

func (c *chain) openNext(ctx context.Context) {
	lease := c.current.lease + 1
	c.holder.spawn(func() {
		err := safely.Call(func() error { return c.read(ctx, lease) })
		send(ctx, c.ended, ended{lease: lease, err: err})
	})
}

// read opens one lease and reads it to its end. Its error is never nil.
func (c *chain) read(ctx context.Context, lease int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.opener.Open(ctx)
	if err != nil {
		return err
	}
	send(ctx, c.opened, opened{lease: lease, deadline: stream.Deadline})
	for ctx.Err() == nil {
		event, err := stream.Recv()
		if err != nil {
			return err
		}
		send(ctx, c.events, received{lease: lease, event: event})
	}
	return ctx.Err()
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
