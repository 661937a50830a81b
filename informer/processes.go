package informer

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// processWindow is how many calls are out and not yet slow.
	processWindow = 8
	// A slow call gives up its place, and its container's start goes on without it.
	// It stays out, as a retry would only join it behind the runtime's lock.
	slowProcessCall = 2 * time.Second

	firstProcessRetry = time.Second
	lastProcessRetry  = time.Minute
)

// processes reads the PID and cgroup of running containers, with one call at a time for
// each. It uses a record only for its id and as a key.
type processes struct {
	reader ProcessReader
	clock  clock.Clock
	take   func(*record, pleg.Process)
	window chan struct{}
	wanted signal

	mu sync.Mutex
	// unstarted holds the reads that wait for run, and started ends those that it has begun.
	unstarted map[*record]struct{}
	started   map[*record]context.CancelFunc
}

func newProcesses(reader ProcessReader, clock clock.Clock, take func(*record, pleg.Process)) *processes {
	return &processes{
		reader: reader, clock: clock, take: take, window: make(chan struct{}, processWindow), wanted: newSignal(),
		unstarted: map[*record]struct{}{}, started: map[*record]context.CancelFunc{},
	}
}

func (p *processes) want(r *record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unstarted[r] = struct{}{}
	p.wanted.fire()
}

func (p *processes) forget(r *record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cancel := p.started[r]; cancel != nil {
		cancel()
	}
	delete(p.started, r)
	delete(p.unstarted, r)
}

func (p *processes) run(ctx context.Context) {
	var reads sync.WaitGroup
	defer reads.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wanted:
		}
		p.mu.Lock()
		for r := range p.unstarted {
			readCtx, cancel := context.WithCancel(ctx)
			p.started[r] = cancel
			reads.Go(func() {
				defer p.forget(r)
				p.read(readCtx, r)
			})
		}
		clear(p.unstarted)
		p.mu.Unlock()
	}
}

// read tries until the runtime has answered, or never will.
func (p *processes) read(ctx context.Context, r *record) {
	for pause := firstProcessRetry; ; pause = min(2*pause, lastProcessRetry) {
		process, err := p.call(ctx, r)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			p.take(r, process)
			return
		}
		p.take(r, pleg.Process{})
		klog.FromContext(ctx).V(2).Info("Cannot read the container's process", "containerID", r.id, "err", err)
		if status.Code(err) == codes.Unimplemented || errors.Is(err, pleg.ErrInvalidReply) || !sleep(ctx, p.clock, pause) {
			return
		}
	}
}

func (p *processes) call(ctx context.Context, r *record) (pleg.Process, error) {
	select {
	case p.window <- struct{}{}:
	case <-ctx.Done():
		return pleg.Process{}, ctx.Err()
	}
	leaveWindow := sync.OnceFunc(func() { <-p.window })
	defer leaveWindow()

	type answer struct {
		process pleg.Process
		err     error
	}
	answered := make(chan answer, 1)
	go func() {
		process, err := safely.Result(func() (pleg.Process, error) { return p.reader.ContainerProcess(ctx, r.id) })
		answered <- answer{process, err}
	}()
	slow := p.clock.NewTimer(slowProcessCall)
	defer slow.Stop()
	for {
		select {
		case a := <-answered:
			return a.process, a.err
		case <-slow.C():
			leaveWindow()
			p.take(r, pleg.Process{})
		case <-ctx.Done():
			return pleg.Process{}, ctx.Err()
		}
	}
}
