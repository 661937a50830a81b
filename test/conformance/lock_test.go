package conformance

import (
	"context"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

// sharedLock has the statuses of some containers wait in one queue, where a cancelled
// call keeps its place.
type sharedLock struct {
	pleg.EventRuntime
	perCall time.Duration

	mu     sync.Mutex
	ids    map[string]bool
	freeAt time.Time
	served int
}

func (l *sharedLock) add(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids[id] = true
}

func (l *sharedLock) calls() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.served
}

func (l *sharedLock) ContainerStatus(ctx context.Context, id string) (*runtimeapi.ContainerStatus, error) {
	var wait time.Duration
	l.mu.Lock()
	if l.ids[id] {
		wait = max(0, time.Until(l.freeAt)) + l.perCall
		l.freeAt = time.Now().Add(wait)
		l.served++
	}
	l.mu.Unlock()
	if !times.Sleep(ctx, clock.RealClock{}, wait) {
		return nil, ctx.Err()
	}
	return l.EventRuntime.ContainerStatus(ctx, id)
}
