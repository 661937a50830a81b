// Package inspections owns what is known of each container's status, and publishes each pod.
//
//	listing.go   which statuses a list calls for
//	requests.go  which ones a caller, a signal or another owner asks for
//	syncs.go     which ones wait for a kubelet's pod worker
//	states.go    how a container gets from wanting a status to a call
//	call.go      what the end of that call does
//	recheck.go   when a status is read again unasked
//	failures.go  the containers whose status cannot be read
//	publish.go   when a pod reaches the cache, and as what
//	report.go    what others may read of all this
package inspections

import (
	"time"

	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/internal/engine/dispatch"
	"github.com/plegkit/plegkit/internal/engine/records"
	"github.com/plegkit/plegkit/internal/engine/step"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

// Inspections follows the records, and reads the statuses that their changes call for.
type Inspections struct {
	step    *step.Step
	options *pleg.Options
	Owners

	// These have an entry for each record.
	pods       map[*records.Pod]*pod
	containers map[*records.Container]*container
	// reinspect holds, by pod UID, the requests that wait for the next list.
	reinspect map[string]struct{}
	attempts  *step.Schedule[*attempt]
	// awaitingList holds the containers in that state, and some that have since left it.
	awaitingList []*container
	// unpublished holds each pod whose publishBy is set.
	unpublished []*pod
	failures    failures
	// syncing holds the UIDs of the pods that a kubelet is syncing.
	syncing map[string]struct{}
	// listsAreUnwell is set while they hang or fail.
	listsAreUnwell bool
	// firstListAt is when the first good list of the node began.
	firstListAt time.Time
}

// Owners is the other owners on which the inspections rely.
type Owners struct {
	Records    *records.Records
	Dispatcher *dispatch.Dispatcher
	Lists      Lists
	PIDs       PIDs
	Traits     func() runtimes.Traits
}

// Lists is what the inspections need of package lists.
type Lists interface {
	Want(podUID string)
}

// PIDs is what the inspections need of package pids.
type PIDs interface {
	WantsVerbose() bool
	VerboseFailed()
	Learn(containerID string, process pleg.Process)
}

type pod struct {
	record *records.Pod
	// containers is in the order of the record's.
	containers []*container
	queue      dispatch.Pod
	// listedAt is the record's ListedAt, as of the last listing that was taken in.
	listedAt time.Time
	// listedBy is the last complete list that covered the pod.
	listedBy step.CallID
	// failing counts its containers of each kind that have a failure.
	failing [kinds]int32
	// differs is set only within Apply, if the listing calls for an inspection.
	differs bool
	publication
}

// New returns the inspections of an empty node.
func New(s *step.Step, options *pleg.Options, owners Owners) *Inspections {
	return &Inspections{
		step:       s,
		options:    options,
		Owners:     owners,
		pods:       map[*records.Pod]*pod{},
		containers: map[*records.Container]*container{},
		reinspect:  map[string]struct{}{},
		syncing:    map[string]struct{}{},
		attempts:   step.NewSchedule[*attempt](s),
		failures:   newFailures(),
	}
}

// Tend queues the attempts that are due, judges first errors, and publishes the pods that are ready.
// It takes the reason of the lists' problem, if they have one.
func (i *Inspections) Tend(lists pleg.Reason) {
	i.followLists(lists != "")
	i.startAttempts()
	i.judgeFirstErrors(lists == pleg.ReasonListFailing)
	i.publishReady()
}

// byTimeout returns when a call that was sent at that time is stuck. No reader waits longer for it.
func (i *Inspections) byTimeout(sentAt time.Time) time.Time {
	return sentAt.Add(i.options.InspectTimeout)
}

func (p *pod) logKeys() []any {
	return []any{"pod", klog.KRef(p.record.Ref.Namespace, p.record.Ref.Name), "podUID", p.record.Ref.UID}
}
