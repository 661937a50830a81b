package updateguard

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"
)

// Guard cuts the updates that block a runtime's container lists. Use one for all
// of a process's updates to one runtime. It is safe for concurrent use, and runs
// nothing between updates.
type Guard struct {
	options Options

	mu     sync.Mutex
	ledger ledger
}

// New returns a guard.
func New(options Options) (*Guard, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	return &Guard{options: options, ledger: ledger{options: options, records: map[string]*record{}}}, nil
}

// Do guards one update of a container. The update function must make the
// UpdateContainerResources call, and list a ListContainers call, best filtered to
// the container's id. Each must return when the context given to it ends, and
// either may be called more than once.
//
// Do returns the update's result, or an error that matches [ErrCut]. It logs each
// cut to the klog logger in ctx.
func (g *Guard) Do(ctx context.Context, containerID string, update, list func(context.Context) error) error {
	if update == nil || list == nil {
		return errors.New("guarding an update: the update and list functions must not be nil")
	}
	for {
		p, err := g.admit(ctx, containerID)
		if err != nil {
			return err
		}
		result := g.send(ctx, p, update, list)
		err = g.settle(ctx, p, result)
		// A retry that met its deadline while lists answered is slow and harmless, so
		// it goes again without one.
		if harmless := result.expired && result.blocked == 0; err == nil || !harmless || ctx.Err() != nil {
			return err
		}
	}
}

func (g *Guard) admit(ctx context.Context, containerID string) (permit, error) {
	for {
		g.mu.Lock()
		p, wait, err := g.ledger.admit(containerID, g.options.Clock.Now())
		g.mu.Unlock()
		if wait == 0 {
			return p, err
		}
		if !g.sleep(ctx, wait) {
			return permit{}, fmt.Errorf("waiting to update container %q: %w", containerID, ctx.Err())
		}
	}
}

// settle records an outcome, and returns the error for the caller.
func (g *Guard) settle(ctx context.Context, p permit, result outcome) error {
	logger := klog.FromContext(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.options.Clock.Now()
	g.ledger.finish(p, result.blocked, now)

	if result.err == nil || result.blocked == 0 {
		// A caller that gave up early has shown nothing about the container.
		if (result.err == nil || ctx.Err() == nil) && g.ledger.clear(p.containerID) {
			logger.Info("Container updates no longer block the lists", "containerID", p.containerID)
		}
		return result.err
	}

	err := cutError{containerID: p.containerID, blocked: result.blocked}
	if !result.expired && ctx.Err() == nil {
		err.failure = status.Convert(result.err).Message()
	}
	next := g.ledger.cut(p, err, now)
	logger.Error(err, "Cut a container update", "containerID", p.containerID, "pause", next.retryAt.Sub(now), "nextAllowance", next.allowance)
	if ctx.Err() != nil {
		return result.err
	}
	return err
}
