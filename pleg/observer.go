package pleg

import "time"

// Observer is told what a generator does, for metrics and traces. Any field may
// be nil. The functions run one at a time on the generator's goroutine, so they
// must not block, and a panic in one is not recovered. They may call the
// generator's methods.
type Observer struct {
	// ListDone follows every list of the node or of one pod, failed or not.
	ListDone func(ListTiming)
	// InspectDone follows every status call, failed, late or cancelled.
	InspectDone func(InspectTiming)
	// InspectTimedOut is called when a status call passes InspectTimeout.
	InspectTimedOut func(InspectTiming)
	// EventPublished follows every event, once for all subscribers. The delay
	// runs from the start of the list, or the arrival of the stream event, that
	// led to it.
	EventPublished func(event Event, delay time.Duration)
	// HintReceived follows a stream event, with its age on arrival by the
	// runtime's wall clock. Events that were coalesced count once.
	HintReceived func(age time.Duration)
	// ExitSeen gives early notice of a container's exit, each time that the kernel,
	// the stream or a list shows one. It comes before the events of the same step.
	ExitSeen func(ExitNotice)
	// StreamChanged is called when the event stream connects, and each time it
	// ends or fails to open.
	StreamChanged func(StreamReport)
	// HealthChanged is called when the state changes or a problem begins or ends,
	// and when the host has been looked at for them.
	// With many containers failing, their changes are gathered for about a
	// millisecond per container.
	HealthChanged func(state HealthState)
}

// ListTiming describes one finished list: ListPodSandbox, then ListContainers.
type ListTiming struct {
	// PodUID is the pod that the list was filtered to, and empty for the node.
	PodUID   string
	Start    time.Time
	Duration time.Duration
	// Interval is the time from the start of the last good list of the node to
	// Start. It is zero for a pod's list, and until a list has succeeded.
	Interval time.Duration
	// Census is set after a good list of the node.
	Census Census
	Err    error
}

// InspectTiming describes one status call.
type InspectTiming struct {
	Pod       PodRef
	Container ContainerRef
	Call      Call
	Start     time.Time
	Duration  time.Duration
	// Err is nil for an answer, NotFound included.
	Err error
}

// Census counts what a list of the node showed.
type Census struct {
	Pods int
	// RunningPods are those with a ready sandbox.
	RunningPods int

	// Containers by listed state, without sandboxes.
	CreatedContainers int
	RunningContainers int
	ExitedContainers  int
	UnknownContainers int
}
