package pleg

import (
	"context"
	"time"
)

// Generator watches a container runtime, keeps a cache of pod statuses and
// says when containers start, die and go. Its methods are safe for concurrent
// use, before, during and after Run, and none but Run waits on the runtime.
type Generator interface {
	// Run watches the runtime until ctx ends, and then returns nil: a runtime
	// that is down shows in Health and is retried forever. By then
	// subscriptions are closed and waiting readers are released. A second call
	// returns [ErrAlreadyStarted]. Run logs to the klog logger in ctx.
	Run(ctx context.Context) error

	// Subscribe returns a channel of events that closes when ctx ends or Run
	// returns. It opens with the transitions from nothing to the present state.
	// When the reader falls more than [Options.SubscriberBuffer] events behind,
	// its backlog folds, per container, into the transitions from the state
	// last delivered to the current one.
	Subscribe(ctx context.Context) <-chan Event

	// Cache returns the pod statuses. When an event arrives, the cache holds
	// the event's state or a later one.
	Cache() Cache

	// Healthy is the kubelet's check: true when Health's state is
	// [HealthHealthy] or [HealthDegraded], and otherwise false with the cause.
	Healthy() (bool, error)

	// Health returns the state of the generator and each of its problems.
	Health() Report

	// Observe calls the observer's functions until ctx ends.
	Observe(ctx context.Context, observer Observer)

	// RequestRelist asks for the pod to be listed ahead of the next period.
	// Requests are coalesced and paced, never dropped.
	RequestRelist(podUID string)

	// RequestReinspect is RequestRelist, and also has the pod's statuses read
	// again even if the list shows no change. If no transition comes of it, the
	// pod gets a [PodSync].
	RequestReinspect(podUID string)
}

// Cache reads pod statuses. The status it returns is never nil: a pod that the
// runtime does not have has only its UID set, and beside an error stands the
// best status known.
type Cache interface {
	// Get returns the pod's status at once, however old. While one of the pod's
	// status calls is stuck or failing, it also returns an [*InspectError].
	Get(podUID string) (*PodStatus, error)

	// GetNewerThan waits for a status that is fresh as of a time after t: a list
	// that covers the pod began after t, and every difference that it showed
	// has been inspected, as has any reinspection requested before t. Waiting
	// asks for such a list.
	//
	// It returns early with an [*InspectError] when one of the pod's status
	// calls is stuck or failing, with the context's error when ctx ends, and
	// with [ErrStopped] once Run has returned.
	GetNewerThan(ctx context.Context, podUID string, t time.Time) (*PodStatus, error)

	// WaitNewerThan is GetNewerThan for a reader that would rather wait for a
	// stuck or failing pod to recover. If ctx ends first, the error matches
	// both the context's error and the pod's [*InspectError].
	WaitNewerThan(ctx context.Context, podUID string, t time.Time) (*PodStatus, error)

	// List returns every pod's status at once, ordered by UID.
	List() []*PodStatus
}
