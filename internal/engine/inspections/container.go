package inspections

import (
	"cmp"
	"time"

	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
)

// container is a container or a sandbox.
type container struct {
	record *records.Container
	pod    *pod

	activity
	phases
	lastAnswer
	demand

	// failure is set while its status cannot be read.
	failure *failure
	// backoff is the last pause before a retry, and zero after any progress.
	backoff time.Duration
	// last is the latest call that has ended.
	last finishedCall
}

// phases is the container's state, by each source.
type phases struct {
	// listed is the record's.
	listed phase
	// known is that of the last good status.
	known phase
	// reported is the last one published.
	reported phase
	// initial is the one that it was in at the first list of the node.
	initial phase
	// unconfirmed is set from a change of listed until a call sent after it has answered.
	unconfirmed bool
}

// lastAnswer is what the runtime has said. An error changes none of it.
type lastAnswer struct {
	status     reply.Status
	hookResult any
	// knownSince is when a status first showed the known phase.
	knownSince time.Time
	// notFoundSince is set while the runtime lists the container but does not find it.
	notFoundSince *time.Time
}

// demand is who needs a new answer. An answer satisfies only the requests that were made
// before its call was sent, so each request is kept as the least id of a call that will do.
type demand struct {
	// wantedFrom is for any request, and zero if there is none.
	wantedFrom step.CallID
	// requiredFrom is for those that the pod's freshness waits for, and zero if there is none.
	requiredFrom step.CallID
	// freshAsOf is the start of the latest list that the container is known to agree
	// with. It matters only while requiredFrom is set.
	freshAsOf time.Time
	// noticedAt is when a list or a signal showed a change that is still unread.
	noticedAt time.Time
}

type finishedCall struct {
	start time.Time
	took  time.Duration
	err   error
}

// kind tells a container from a sandbox, as their calls can fail apart.
type kind uint8

const (
	containerKind kind = iota
	sandboxKind
	kinds
)

func (c *container) kind() kind {
	if c.record.Ref.Sandbox {
		return sandboxKind
	}
	return containerKind
}

// bestPhase is the state of the last good status or, failing that, of the list.
func (c *container) bestPhase() phase { return cmp.Or(c.known, c.listed) }

func (c *container) notFound() bool { return c.notFoundSince != nil }

func (c *container) disagrees() bool { return c.notFound() || c.known != c.listed }

// finished reports whether list and status agree on an exit, and nothing more is expected.
func (c *container) finished() bool {
	// A dead sandbox loses its IP only once it has been stopped.
	hasIP := c.status.Sandbox.GetNetwork().GetIp() != ""
	return c.state == idle && c.known == exited && !c.disagrees() && c.noticedAt.IsZero() && !hasIP
}

// uninspected is false for a container that was not found, as that is an answer.
func (c *container) uninspected() bool { return c.known == absent && !c.notFound() }

// hidden containers are left out of the pod's status. One that is new in a known pod
// is, until it answers or fails, so that the pod stays as fresh as the list before.
func (c *container) hidden() bool {
	newInKnownPod := c.uninspected() && !c.freshAsOf.IsZero()
	return c.notFound() || newInKnownPod && c.failure == nil
}

// awaited is false for a container that fails, which isolates its siblings from it.
func (c *container) awaited() bool { return c.wantedFrom != 0 && c.failure == nil }
