package pleg

import "time"

// HealthState is a generator's verdict on itself and its runtime.
type HealthState string

// The health states. [Generator.Healthy] is true in Healthy and Degraded.
const (
	// HealthStarting lasts until a list of the node has succeeded.
	HealthStarting HealthState = "Starting"
	// HealthHealthy means that there is no problem.
	HealthHealthy HealthState = "Healthy"
	// HealthDegraded means that there are problems, but not with the whole
	// runtime for as long as [Options.HealthThreshold].
	HealthDegraded HealthState = "Degraded"
	// HealthUnhealthy comes with [ReasonListStale] or [ReasonNoStatusAnswers].
	HealthUnhealthy HealthState = "Unhealthy"
	// HealthStopped means that Run has returned.
	HealthStopped HealthState = "Stopped"
)

// Reason is the stable code of a problem.
type Reason string

// The reason codes.
const (
	// ReasonListStale: no list of the node has succeeded for the threshold.
	ReasonListStale Reason = "ListStale"
	// ReasonNoStatusAnswers: for the threshold, no ContainerStatus call or no
	// PodSandboxStatus call has succeeded, though at least three pods were tried;
	// or no call could be sent, as [Options.MaxCalls] never returned.
	ReasonNoStatusAnswers Reason = "NoStatusAnswers"
	// ReasonListBlocked: a list call hangs.
	ReasonListBlocked Reason = "ListBlocked"
	// ReasonListFailing: the last list ended in an error.
	ReasonListFailing Reason = "ListFailing"
	// ReasonListTooLarge: the last list was past a limit on its size.
	ReasonListTooLarge Reason = "ListTooLarge"
	// ReasonListSlow: the last list of the node succeeded, but took over 30s, or
	// a sixth of the threshold, and no container was to blame.
	ReasonListSlow Reason = "ListSlow"
	// ReasonStatusStuck: the status call of one container or sandbox hangs.
	ReasonStatusStuck Reason = "StatusStuck"
	// ReasonStatusFailing: the status call of one container or sandbox ends in
	// an error, or goes on saying NotFound of what is listed.
	ReasonStatusFailing Reason = "StatusFailing"
	// ReasonBacklog: status calls wait longer than InspectTimeout to be sent.
	ReasonBacklog Reason = "Backlog"
	// ReasonStreamLost: an event stream that worked is down.
	ReasonStreamLost Reason = "StreamLost"
	// ReasonUpdateCut: an update of one container blocked the lists, and package
	// updateguard holds that container's updates back.
	ReasonUpdateCut Reason = "UpdateCut"
	// ReasonProcessGone: a container's process has exited, and the runtime goes on
	// saying that it runs. The error is a [*ProcessGoneError].
	ReasonProcessGone Reason = "ProcessGone"
	// ReasonShimStuck: the statistics of one sandbox hang, so its shim does not answer.
	ReasonShimStuck Reason = "ShimStuck"
	// ReasonDiskStuck: a thread of the runtime waits for a disk or a mount.
	ReasonDiskStuck Reason = "DiskStuck"
	// ReasonRuntimeStuck: the runtime's process is stopped, or waits in the kernel for
	// something other than a disk. In a diagnosis, also: its Status call hangs or fails.
	ReasonRuntimeStuck Reason = "RuntimeStuck"
	// ReasonOverloaded: the runtime is slow for want of CPU. In a diagnosis, also: it is
	// so slow that the kubelet's own PLEG would take half of its threshold for a relist.
	ReasonOverloaded Reason = "Overloaded"
)

// Report is a snapshot of a generator's health. The caller owns its slices.
//
// Base decisions on State and Problems. The rest is for diagnosis: its meaning
// stays, but its values follow the engine's tuning.
type Report struct {
	// Time is when the report was made. Ages are measured from it.
	Time  time.Time
	State HealthState
	// Err is what [Generator.Healthy] returns, and nil when that is true.
	Err error
	// Problems holds those of the whole node first, the gravest leading, and
	// then those of single containers, the oldest leading.
	Problems []Problem
	// Incidents holds the latest problems that have ended, the oldest first.
	Incidents []Incident

	// RuntimeName and RuntimeVersion are empty until the runtime has told them.
	RuntimeName    string
	RuntimeVersion string

	// Census is from the last good list of the node.
	Census      Census
	Lists       ListReport
	Inspections InspectReport
	Stream      StreamReport
	Events      EventReport
	Processes   ProcessReport
	// UpdateCuts counts the updates that were cut, if an update guard wraps the
	// generator.
	UpdateCuts uint64
}

// Problem is one thing that is wrong.
type Problem struct {
	Reason Reason
	Since  time.Time
	// Pod and Container are the subject of a status problem, and the likely
	// culprit, if one is known, of a blocked or stale list. Otherwise they are zero.
	Pod       PodRef
	Container ContainerRef
	// Call is the call at fault, if there is one.
	Call Call
	// Err is the last error. It is never nil.
	Err error
	// Cause is set if this only follows from a fault of the node, and is that fault's
	// reason. Pod is then a victim, and not to blame.
	Cause Reason
	// Evidence is nil unless the host has been looked at for this problem.
	Evidence *Evidence
}

// ListReport describes the lists.
type ListReport struct {
	// Period is the present pause between lists of the node.
	Period time.Duration
	// LastGood is when the last good list of the node began, or zero.
	LastGood time.Time
	// RunningSince is when the list that is out now began, or zero.
	RunningSince time.Time
	// RunningCall is the call that this list waits for.
	RunningCall Call
	// Recent holds the latest lists of the node, the oldest first.
	Recent []ListTiming
}

// InspectReport describes the status calls.
type InspectReport struct {
	// Backlog is how many calls wait to be sent.
	Backlog int
	// InFlight is how many are out, stuck and abandoned ones included.
	InFlight int
	// Abandoned is how many calls, lists too, were cancelled and have not returned.
	Abandoned int
	// Window is [Options.Window], or less while the runtime is saturated.
	Window int
	// Timeouts counts the calls that have passed InspectTimeout.
	Timeouts uint64
	// Recent holds the latest finished calls, the oldest first.
	Recent []InspectTiming
	// Slowest holds the slowest call of each of the slowest containers and
	// sandboxes on the node, the slowest first. It weighs each one's last
	// finished call and the one that is out.
	Slowest []InspectTiming
}

// StreamState is the state of the CRI event stream.
type StreamState string

// The stream's states. In all but Connected the generator polls at Period.
const (
	// StreamOff is the state of a relisting generator, and of a stopped one. On
	// containerd 2 it is also that of an evented one after hours with no event, until
	// a list finds a change.
	StreamOff StreamState = "Off"
	// StreamConnecting means that the stream has not worked yet.
	StreamConnecting StreamState = "Connecting"
	// StreamConnected means that it has sent an event or has stayed open.
	StreamConnected StreamState = "Connected"
	// StreamUnsupported means that the runtime has none, or one that is left closed,
	// for which the error matches [ErrStreamShared]. It is still retried.
	StreamUnsupported StreamState = "Unsupported"
	// StreamLost means that it worked and is down.
	StreamLost StreamState = "Lost"
)

// StreamReport describes the event stream.
type StreamReport struct {
	State StreamState
	// Since is when State began, and zero before Run.
	Since time.Time
	// Err is why the stream last ended, and nil while it is connected.
	Err error
	// Connections counts the times that the stream has connected.
	Connections uint64
	// Failures counts the times that it has ended or failed to open, except for
	// want of support and the planned end of a lease.
	Failures uint64
	// Missed counts the changes that only a list found.
	Missed uint64
}

// EventReport describes the events and who reads them.
type EventReport struct {
	// Recent holds the latest events, the oldest first.
	Recent []Event
	// Subscribers holds the open subscriptions, the oldest first, and then the handler of
	// each informer.
	Subscribers []SubscriberReport
	// Folded counts the events that went into a fold, over all subscribers.
	Folded uint64
	// Vanished counts the containers that came and went inside a fold, and of
	// which that subscriber therefore never heard.
	Vanished uint64
}

// SubscriberReport describes one subscription.
type SubscriberReport struct {
	// Pending is how many events wait in its buffer.
	Pending int
	// FoldedPods is how many pods have folded changes that wait behind those.
	FoldedPods int
	// Lag is how long the oldest of all these has waited.
	Lag time.Duration
}
