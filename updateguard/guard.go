package updateguard

import (
	"context"
	"errors"
	"sync"
	"time"
)

// pollEvery is how often a call that is held asks whether it may go on.
const pollEvery = 250 * time.Millisecond

// Guard cuts the updates that block a runtime's container lists. Use one for all
// of a process's updates to one runtime. It is safe for concurrent use, and runs
// nothing of its own unless an update has been cut.
type Guard struct {
	options Options

	mu     sync.Mutex
	ledger ledger
	// callers holds the updates in progress by container id, in order of arrival.
	callers map[string][]*caller
	// stops counts the stop and remove calls in progress, by container id.
	stops map[string]int

	handovers handovers
}

// call is one call to the runtime.
type call = func(context.Context) error

// update is one update of a container, with the other calls that guarding it takes.
type update struct {
	containerID string
	send        call
	// awaitLock returns once the container's lock is free.
	awaitLock call
	// lockBlocksLists asks whether that lock stalls the node. Nil counts as yes.
	lockBlocksLists func(context.Context) (bool, error)
	// askShim goes unanswered while "runc update" runs, and holds no lock. It may be nil.
	askShim call
	// baseline is what the runtime had stored before the update. It may be nil.
	baseline *baseline
}

// New returns a guard.
func New(options Options) (*Guard, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	return &Guard{
		options: options,
		ledger:  ledger{options: options, records: map[string]*record{}},
		callers: map[string][]*caller{},
		stops:   map[string]int{},
		handovers: handovers{
			connectedBy: map[string]time.Time{},
			lockedBy:    map[string]time.Time{},
			yieldsUntil: map[string]time.Time{},
		},
	}, nil
}

// Do guards one update of a container. The send function must make the
// UpdateContainerResources call, and list a ListContainers call, best filtered to
// the container's id. Each must return when the context given to it ends, and
// either may be called more than once.
//
// Do returns the update's result, or an error that matches [ErrCut]. It logs each
// cut to the klog logger in ctx.
//
// Prefer [Guard.Intercept]. With only these two calls the guard cannot tell a slow
// update from a wedged one, hold exec and stop calls, or repair the limits.
func (g *Guard) Do(ctx context.Context, containerID string, send, list func(context.Context) error) error {
	if send == nil || list == nil {
		return errors.New("guarding an update: the update and list functions must not be nil")
	}
	return g.hold(ctx, update{containerID: containerID, send: send, awaitLock: list})
}

// record returns a copy of the container's record, and whether it has one.
func (g *Guard) record(containerID string) (record, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r := g.ledger.records[containerID]; r != nil {
		return *r, true
	}
	return record{}, false
}
