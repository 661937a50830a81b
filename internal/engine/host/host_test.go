package host

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// examinationsIn steps a host each second, and ends each examination at the next step.
func examinationsIn(h *Host, d time.Duration, wanted, changing bool, faults ...pleg.Problem) (count int) {
	for range int(d / time.Second) {
		h.step.Begin(h.step.Now.Add(time.Second))
		if h.call != 0 {
			h.Take(&Result{ID: h.call, Findings: &blame.Findings{NodeFaults: faults}})
		}
		h.Tend(wanted, changing)
		count += len(h.step.Calls)
	}
	return count
}

func newHost() *Host { return New(&step.Step{Now: time.Unix(1000, 0)}) }

func TestNoProblemCostsNoCallAndNoStep(t *testing.T) {
	h := newHost()
	assert.Zero(t, examinationsIn(h, time.Hour, false, true))
	assert.Zero(t, h.step.Wake)

	examinationsIn(h, time.Minute, true, false, pleg.Problem{Reason: pleg.ReasonDiskStuck})
	assert.Zero(t, examinationsIn(h, time.Hour, false, false))
	assert.Zero(t, h.step.Wake)
	assert.Zero(t, *h.Findings())
	assert.False(t, h.Awaited())
}

func TestTheCostIsBounded(t *testing.T) {
	assert.Equal(t, 1, examinationsIn(newHost(), time.Second, true, false), "the first is at once")
	assert.Equal(t, 15, examinationsIn(newHost(), time.Minute, true, true), "problems that come and go")
	assert.Equal(t, 10, examinationsIn(newHost(), time.Hour, true, false), "one that lasts")
	assert.Equal(t, 117, examinationsIn(newHost(), time.Hour, true, false, pleg.Problem{}), "a fault of the node")
}
