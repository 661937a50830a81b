package driver

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plegkit/plegkit/internal/engine"
	"github.com/plegkit/plegkit/internal/engine/pids"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

var errClientStopped = status.Error(codes.Unimplemented, "the informer that asked has stopped")

// pidClients passes informers' requests for PIDs to the machine, and its results back.
type pidClients struct {
	finder  *extras.Finder
	mailbox *mailbox

	mu sync.Mutex
	// attached is replaced and never changed, so that it can be read after the lock.
	attached []*pidClient
	lastID   step.ReaderID
}

type pidClient struct {
	*extras.PIDClient
	// ctx is that of its observer.
	ctx context.Context
	id  step.ReaderID
}

func (p *pidClients) add(ctx context.Context, client *extras.PIDClient) {
	p.mu.Lock()
	p.lastID++
	added := &pidClient{PIDClient: client, ctx: ctx, id: p.lastID}
	p.attached = append(slices.Clone(p.attached), added)
	p.mu.Unlock()
	client.Attach(func(containerID string) {
		request := pids.Request{Reader: p.readerOf(added), ContainerID: containerID}
		p.mailbox.post(func(in *engine.Inputs) { in.PIDRequests = append(in.PIDRequests, request) })
	})
}

// readerOf returns zero for a client whose reader is the generator's own runtime, as its
// PIDs can come with the statuses.
func (p *pidClients) readerOf(client *pidClient) step.ReaderID {
	if p.finder.IsClient(client.Reader) {
		return 0
	}
	return client.id
}

// live drops the clients that have stopped, and returns the rest.
func (p *pidClients) live() []*pidClient {
	p.mu.Lock()
	defer p.mu.Unlock()
	stopped := func(client *pidClient) bool { return client.ctx.Err() != nil }
	if slices.ContainsFunc(p.attached, stopped) {
		p.attached = slices.DeleteFunc(slices.Clone(p.attached), stopped)
	}
	return p.attached
}

func (p *pidClients) anyAsksRuntime() bool {
	return slices.ContainsFunc(p.live(), func(client *pidClient) bool { return p.readerOf(client) == 0 })
}

// read calls a client's own reader, for no longer than that client lasts.
func (p *pidClients) read(ctx context.Context, id step.ReaderID, containerID string) (pleg.Process, error) {
	for _, client := range p.live() {
		if client.id == id {
			return client.read(ctx, containerID)
		}
	}
	return pleg.Process{}, errClientStopped
}

func (c *pidClient) read(ctx context.Context, containerID string) (pleg.Process, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(c.ctx, cancel)
	defer stop()
	return c.Reader.ContainerProcess(ctx, containerID)
}

func (p *pidClients) tell(results []step.ProcessResult) {
	if len(results) == 0 {
		return
	}
	for _, client := range p.live() {
		reader := p.readerOf(client)
		for _, result := range results {
			if result.Reader == reader {
				client.Take(result.ContainerID, result.Process)
			}
		}
	}
}
