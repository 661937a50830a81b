package engine

import (
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/pleg"
)

// Outputs is where a machine's decisions go. None of them may block.
type Outputs struct {
	Calls    Caller
	Cache    CacheWriter
	Hub      Hub
	Observer pleg.Observer
}

// CacheWriter is what the machine needs of a [cache.Writer].
type CacheWriter interface {
	Set(podUID string, entry cache.Entry)
	Delete(podUID string)
	Refresh(podUIDs []string, t time.Time)
	RefreshAbsent(t time.Time)
}

// Hub is what the machine needs of a [fanout.Hub].
type Hub interface {
	Publish(update fanout.Update, events []pleg.Event)
	Describe(now time.Time, report *pleg.EventReport)
}

// CallID identifies a list or a status call. Later calls have greater ids.
type CallID uint64

// Caller makes the machine's calls. Each one that it starts must come back in a
// later step's Inputs, even if cancelled, unless it never returns.
type Caller interface {
	// StartList lists sandboxes and then containers, of one pod or, if podUID is
	// empty, of the node.
	StartList(id CallID, podUID string)
	StartInspection(id CallID, pod pleg.PodRef, container pleg.ContainerRef)
	Cancel(id CallID)
	// OpenStream is not called again until that stream has ended.
	OpenStream()
}

// Inputs is all that has happened since the last step.
type Inputs struct {
	Requests []Request
	Stream   StreamNews
	Answers  []Answer
	// SandboxesListed holds the lists that have gone on to their second call.
	SandboxesListed []CallID
	Lists           []ListResult
}

// Request is what users have asked of one pod.
type Request struct {
	PodUID    string
	Relist    bool
	Reinspect bool
	// ReaderWaits is set when a reader needs a list that begins after NewerThan.
	ReaderWaits bool
	NewerThan   time.Time
}

// ListResult is the end of a list.
type ListResult struct {
	ID         CallID
	Sandboxes  []*runtimeapi.PodSandbox
	Containers []*runtimeapi.Container
	Err        error
}

// Answer is the end of a status call: one status, or an error.
type Answer struct {
	ID         CallID
	Sandbox    *runtimeapi.PodSandboxStatus
	Container  *runtimeapi.ContainerStatus
	HookResult any
	Err        error
	// HookFailed is set if Err is the status hook's, so that its code says nothing
	// of the container.
	HookFailed bool
}

// StreamNews is what the event stream has done, in the order of the fields.
type StreamNews struct {
	Opened bool
	Hints  []Hint
	// Overflowed is set when there were more hints than are kept.
	Overflowed bool
	// Ended is why the stream ended or did not open.
	Ended error
}

// Hint is the stream's events about one container or sandbox.
type Hint struct {
	ContainerID string
	// PodUID is empty if no event had a sandbox status.
	PodUID string
	Kinds  HintKinds
	// Age is how old the event was on arrival, by the runtime's wall clock.
	Age time.Duration
}

// HintKinds is a set of stream event types.
type HintKinds uint8

// The members of a HintKinds.
const (
	HintCreated HintKinds = 1 << iota
	HintStarted
	HintStopped
	HintDeleted
	// HintOther is a type that CRI did not have when this was written.
	HintOther
)
