package informer

import (
	"cmp"

	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/pleg"
)

// pidClient leaves the calls, and their retries, to the generator.
func (t *tracker) pidClient(reader ProcessReader) *extras.PIDClient {
	return &extras.PIDClient{
		Reader: reader,
		Attach: func(request func(containerID string)) { t.requestProcess = request },
		Take: func(containerID string, process pleg.Process) {
			t.update(func() { t.takeProcess(containerID, process) })
		},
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
		t.requestProcess(r.id)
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
	if r.state() == pleg.StateRunning {
		r.heldStart = nil
	}
	t.publish(r)
}
