package step

import (
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// CallID identifies a call. Later calls have greater ids.
type CallID uint64

// CallKind says what a Call asks for.
type CallKind uint8

// These kinds have a place of their own, or ask nothing of the runtime.
const (
	// List lists sandboxes and then containers, of the node if Pod.UID is empty.
	List CallKind = iota
	// OpenStream does not come again until that stream has ended.
	OpenStream
	// Watch has the kernel watch a container's Process, until it is cancelled.
	Watch
	// Examine looks on the host for the causes of the problems.
	Examine
	// Cancel cancels the call that has its ID.
	Cancel
)

// These kinds pass the limiter, and end in an [Answer].
const (
	// Inspect reads the status of a container or a sandbox.
	Inspect CallKind = iota + Cancel + 1
	// ReadProcess asks Reader for the process of a container, or of a sandbox.
	ReadProcess
	// ReadStats asks for the statistics of a sandbox's containers.
	ReadStats
	// ReadVersion asks for the runtime's name and version.
	ReadVersion
)

// ReaderID names an informer's own reader of processes. Zero is the runtime.
type ReaderID uint64

// Call is something to ask of the runtime. Its end belongs in a later step's inputs, even if
// it was cancelled.
type Call struct {
	Kind      CallKind
	ID        CallID
	Pod       pleg.PodRef
	Container pleg.ContainerRef
	// Verbose has an Inspect also ask for the container's process.
	Verbose bool
	// NoHook spares the status hook an Inspect whose status nobody will see.
	NoHook  bool
	Reader  ReaderID
	Process pleg.Process
}

// Answer is the end of a call that passed the limiter: an error, or what its kind asks for.
type Answer struct {
	ID  CallID
	Err error

	reply.Status
	HookResult any
	// HookFailed is set if Err is the status hook's, so that its code says nothing of the container.
	HookFailed bool

	// Process is nil after an Inspect that was not verbose, or whose Runtime did not heed that.
	Process *pleg.Process
	Stats   []*runtimeapi.ContainerStats
	Version *runtimeapi.VersionResponse
}

// NotFound reports whether the runtime has answered that it does not know the id.
func (a *Answer) NotFound() bool { return reply.NotFound(a.Err) && !a.HookFailed }

// RuntimeAnswered is false if the runtime itself failed the call.
func (a *Answer) RuntimeAnswered() bool { return a.Err == nil || a.HookFailed || a.NotFound() }
