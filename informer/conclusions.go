package informer

// This file says what a record adds up to. record.go takes the news in.

import (
	"cmp"
	"time"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/selector"
	"github.com/plegkit/plegkit/pleg"
)

func (r *record) sandboxID() string {
	if r.listed == nil && r.sandbox != nil {
		return r.sandbox.GetId()
	}
	return r.listed.GetPodSandboxId()
}

// podLabels is nil only while the sandbox is unknown.
func (r *record) podLabels() map[string]string {
	if r.sandbox == nil {
		return nil
	}
	return selector.Known(r.sandbox.GetLabels())
}

func (r *record) state() pleg.State {
	switch {
	case r.exit.seen():
		return pleg.StateExited
	case r.status != nil:
		return reply.ContainerState(r.status.GetState())
	case r.listed != nil:
		return reply.ContainerState(r.listed.GetState())
	default:
		return pleg.StateUnknown
	}
}

// neverRan is true for a container that was last seen as created, and of whose exit nothing has told.
func (r *record) neverRan() bool {
	return r.state() == pleg.StateCreated && listedAs(r.listed, pleg.StateCreated) && !r.exitNoticed && r.backlog.last == nil
}

// isInitial reports whether the container was already in this state at the first list.
func (r *record) isInitial(c *Container) bool {
	shownByStatus := reply.ContainerState(c.Status.GetState()) == c.State && reply.ReachedBefore(c.Status, r.openedAt)
	isFirstCall := r.initialState != "" && r.backlog.last == nil
	return r.initialState == c.State || isFirstCall && shownByStatus
}

// container returns what is known now.
func (r *record) container(now time.Time) *Container {
	r.stampTimes(now)
	status := r.status
	item := r.listed
	c := &Container{
		ID:      r.id,
		Name:    cmp.Or(r.name, status.GetMetadata().GetName()),
		Attempt: cmp.Or(item.GetMetadata().GetAttempt(), status.GetMetadata().GetAttempt()),
		Image: cmp.Or(status.GetImage().GetUserSpecifiedImage(), item.GetImage().GetUserSpecifiedImage(),
			status.GetImage().GetImage(), item.GetImage().GetImage()),
		ImageRef:       cmp.Or(status.GetImageRef(), item.GetImageRef()),
		Pod:            r.pod,
		SandboxID:      r.sandboxID(),
		PodLabels:      r.podLabels(),
		IPs:            r.ips,
		State:          r.state(),
		CreatedAt:      timeOf(cmp.Or(status.GetCreatedAt(), item.GetCreatedAt())),
		StartedAt:      timeOf(status.GetStartedAt()),
		FinishedAt:     timeOf(status.GetFinishedAt()),
		Exit:           r.exit,
		LogPath:        status.GetLogPath(),
		PID:            r.process.PID,
		CgroupPath:     r.process.CgroupPath,
		MountNamespace: r.process.MountNamespace,
		PIDNamespace:   r.process.PIDNamespace,
		Resources:      status.GetResources(),
		Status:         status,
		SeenAt:         now,
		ipsReleasedAt:  r.ipsReleasedAt,
	}
	c.endedAt = cmp.Or(c.FinishedAt, r.exitSeenAt)
	if r.sandbox != nil {
		c.PodAnnotations = r.sandbox.GetAnnotations()
	}
	if r.oomKilled && r.exit.seen() {
		c.Exit.Reason = ReasonOOMKilled
	}
	return c
}

func (r *record) stampTimes(now time.Time) {
	if r.exit.seen() && r.exitSeenAt.IsZero() {
		r.exitSeenAt = now
	}
	switch {
	case r.podIsReady:
		r.ipsReleasedAt = time.Time{}
	case r.ipsReleasedAt.IsZero():
		r.ipsReleasedAt = now
	}
}
