package driver

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/pids"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

var errInformerStopped = status.Error(codes.Unimplemented, "the informer that asked has stopped")

// informers passes the informers' requests to the machine, and its results back.
type informers struct {
	finder  *extras.Finder
	mailbox *mailbox

	mu sync.Mutex
	// attached is replaced and never changed, so that it can be read after the lock.
	attached []*informer
	lastID   step.ReaderID
}

type informer struct {
	*extras.Informer
	// ctx is that of its observer.
	ctx context.Context
	id  step.ReaderID
}

func (all *informers) add(ctx context.Context, hooks *extras.Informer, traits func() runtimes.Traits) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.lastID++
	added := &informer{Informer: hooks, ctx: ctx, id: all.lastID}
	requestProcess := func(containerID string) {
		request := pids.Request{Reader: all.readerOf(added), ContainerID: containerID}
		all.mailbox.post(func(in *engine.Inputs) { in.PIDRequests = append(in.PIDRequests, request) })
	}
	hooks.Attach(extras.Engine{RequestProcess: requestProcess, Traits: traits})
	all.attached = append(slices.Clone(all.attached), added)
}

// readerOf returns zero for an informer whose reader is the generator's own runtime, as its
// PIDs can come with the statuses.
func (all *informers) readerOf(one *informer) step.ReaderID {
	if one.Reader != nil && all.finder.IsClient(one.Reader) {
		return 0
	}
	return one.id
}

// live drops the informers that have stopped, and returns the rest.
func (all *informers) live() []*informer {
	all.mu.Lock()
	defer all.mu.Unlock()
	stopped := func(one *informer) bool { return one.ctx.Err() != nil }
	if slices.ContainsFunc(all.attached, stopped) {
		all.attached = slices.DeleteFunc(slices.Clone(all.attached), stopped)
	}
	return all.attached
}

// addWishes adds what they want of every container to a step's inputs.
func (all *informers) addWishes(in *engine.Inputs) {
	for _, one := range all.live() {
		in.InformerWantsPIDs = in.InformerWantsPIDs || all.readerOf(one) == 0
		if one.ResyncPeriod > 0 && (in.ResyncPeriod == 0 || one.ResyncPeriod < in.ResyncPeriod) {
			in.ResyncPeriod = one.ResyncPeriod
		}
	}
}

// read calls an informer's own reader, for no longer than that informer lasts.
func (all *informers) read(ctx context.Context, id step.ReaderID, containerID string) (pleg.Process, error) {
	for _, one := range all.live() {
		if one.id == id {
			return one.read(ctx, containerID)
		}
	}
	return pleg.Process{}, errInformerStopped
}

func (one *informer) read(ctx context.Context, containerID string) (pleg.Process, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(one.ctx, cancel)
	defer stop()
	return one.Reader.ContainerProcess(ctx, containerID)
}

// tell ends a step. It returns when the first of them needs another, or zero.
func (all *informers) tell(results []step.ProcessResult, now func() time.Time) (wake time.Time) {
	for _, one := range all.live() {
		for _, result := range results {
			if result.Reader == all.readerOf(one) {
				one.TakeProcess(result.ContainerID, result.Process)
			}
		}
		if pause := one.Expire(); pause > 0 {
			wake = times.Earlier(wake, now().Add(pause))
		}
	}
	return wake
}

// describe adds each informer's handler to the report, as one more subscriber.
func (all *informers) describe(report *pleg.EventReport) {
	for _, one := range all.live() {
		report.Subscribers = append(report.Subscribers, one.Backlog())
	}
}
