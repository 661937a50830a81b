package health

import (
	"context"
	"sync"

	"github.com/plegkit/plegkit/pleg"
)

// watchBuffer is how many reports wait for a reader before the oldest go.
const watchBuffer = 16

// Watch returns a channel that holds the present report, and gets another each
// time the state changes or a problem begins or ends. It closes when ctx ends,
// or after a report that says Stopped.
//
// A slow reader delays nothing. It misses old reports, never the latest.
func (c *Checker) Watch(ctx context.Context) <-chan pleg.Report {
	ctx, cancel := context.WithCancel(ctx)
	w := &watcher{reports: make(chan pleg.Report, watchBuffer), finish: cancel}
	context.AfterFunc(ctx, w.close)

	// Observing comes first, so that no change falls between the two.
	c.gen.Observe(ctx, pleg.Observer{
		HealthChanged: func(pleg.HealthState) { w.send(c.gen.Health(), false) },
	})
	w.send(c.gen.Health(), true)
	return w.reports
}

type watcher struct {
	reports chan pleg.Report
	finish  context.CancelFunc

	mu     sync.Mutex
	sent   bool
	closed bool
}

func (w *watcher) send(report pleg.Report, opening bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// An opening report that a change has overtaken may be the older of the two.
	if w.closed || opening && w.sent {
		return
	}
	w.sent = true
	if len(w.reports) == cap(w.reports) {
		select {
		case <-w.reports:
		default:
		}
	}
	w.reports <- report
	if report.State == pleg.HealthStopped {
		w.finish()
	}
}

func (w *watcher) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	close(w.reports)
}
