package inspections

import (
	"slices"

	"github.com/plegkit/plegkit/internal/engine/limiter"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/pleg"
)

// doubt is a container's first error, which may not be its fault. It may have been
// removed, which not every runtime calls NotFound, or the connection may be down.
// The next list tells.
type doubt struct {
	call *call
	// listFrom is the least id of a list that began after the error.
	listFrom step.CallID
}

func (i *Inspections) becomeDoubted(call *call) {
	c := call.Value.container
	c.state, c.doubt = doubted, &doubt{call: call, listFrom: i.step.NextCallID()}
	i.doubted = append(i.doubted, c)
}

// ResolveDoubts blames each container that a list has shown since its error, or for
// which none has come within InspectTimeout. While lists fail, the fault is the node's,
// and the container is only asked again.
func (i *Inspections) ResolveDoubts(listsFail bool) {
	i.doubted = slices.DeleteFunc(i.doubted, func(c *container) bool {
		if c.state != doubted {
			return true
		}
		call := c.doubt.call
		if c.pod.listedBy < c.doubt.listFrom && !i.step.Due(call.SentAt.Add(i.options.InspectTimeout)) {
			return false
		}
		if i.becomeIdle(c); listsFail {
			i.becomeQueued(c, limiter.Routine)
		} else {
			i.markUnpublished(c.pod, call.SentAt.Add(i.options.InspectTimeout))
			i.setFailure(call, pleg.ReasonStatusFailing, c.last.err)
			i.backOff(c)
		}
		return true
	})
}
