package informer

import (
	"cmp"
	"time"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// hooks leaves every call, retry and timer to the generator.
func (t *tracker) hooks(options Options) *extras.Informer {
	return &extras.Informer{
		Reader:       options.Processes,
		ResyncPeriod: options.resyncPeriod(),
		Attach:       func(engine extras.Engine) { t.engine = engine },
		TakeProcess: func(containerID string, process pleg.Process) {
			t.update(func() { t.takeProcess(containerID, process) })
		},
		Expire: func() (pause time.Duration) {
			t.update(func() { pause = t.expire() })
			return pause
		},
		Backlog: t.queue.describe,
	}
}

// followProcess asks for the process of a container whose status says that it runs.
func (t *tracker) followProcess(r *record) {
	switch {
	case r.exit.seen() || r.presence == removed:
		r.awaitsProcess = false
	case !r.processAsked && r.cached != nil && r.state() == pleg.StateRunning:
		r.processAsked = true
		r.awaitsProcess = true
		t.engine.RequestProcess(r.id)
	}
}

// takeProcess ends the start's wait. The process is zero if the call failed or is slow.
func (t *tracker) takeProcess(containerID string, process pleg.Process) {
	r := t.records[containerID]
	if r == nil || !r.processAsked {
		return
	}
	r.awaitsProcess = false
	r.process = cmp.Or(process, r.process)
	t.publish(r)
}
