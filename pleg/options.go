package pleg

import (
	"context"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/clock"
)

// Options tunes a generator. The zero value of every field is its default, and
// one that makes no sense is refused with an [*OptionError].
type Options struct {
	// Period is the pause between one list of the node and the next. The
	// default is 1s.
	Period time.Duration

	// MaxPeriod is how far the evented generator stretches Period while the
	// event stream proves reliable, and so how long a dropped event can go
	// unnoticed. The default is 10s, capped at a third of HealthThreshold, but
	// never less than Period.
	MaxPeriod time.Duration

	// InspectTimeout is how long a status call may take before its container
	// counts as stuck and the pod goes on without it. The call stays out, and
	// its late answer is used. The default is 2s.
	InspectTimeout time.Duration

	// CallTimeout is when a list or status call is cancelled, unless that status may
	// wait in a queue. The default is 2m, as in the kubelet.
	CallTimeout time.Duration

	// HealthThreshold is how long the runtime may fail as a whole before
	// [Generator.Healthy] turns false. The default is 3m, as in the kubelet.
	HealthThreshold time.Duration

	// Window is how many status calls are sent at once. A stuck call gives up its
	// place unless the runtime may be saturated, which also narrows the window.
	// An eighth of it goes to new changes ahead of calls that are stuck. The default is 32.
	Window int

	// MaxCalls caps the calls in flight but for the list and the stream, stuck and
	// abandoned ones included. The default is 64 times Window.
	MaxCalls int

	// SubscriberBuffer is how many events wait for a subscriber before its
	// backlog folds. An event counts once more for every 32 containers in its
	// pod. The default is 4096.
	SubscriberBuffer int

	// Critical marks the pods that are inspected first under a backlog, as
	// static pods always are. The pod may be listed only. It runs on the
	// generator's goroutine: it must be quick and must not call the generator.
	Critical func(pod *PodStatus) bool

	// StatusHook runs on each container status that is read, in the goroutine
	// of the call and under its deadlines. Its result is cached as
	// [Container.HookResult]. An error or a panic fails the call.
	StatusHook func(ctx context.Context, pod PodRef, status *runtimeapi.ContainerStatus) (any, error)

	// AllowSharedStream has the evented generator open the stream even where that
	// can harm the node. Without it, the generator polls there. On containerd 1.7
	// and CRI-O up to 1.27 each event goes to only one subscriber, so set it only if
	// nothing else subscribes. CRI-O 1.28 to 1.32 can panic when a subscriber leaves.
	AllowSharedStream bool

	// DisableStreamLease has the evented generator hold one stream for good. By
	// default, on containerd 2, each stream has a deadline of 55s and the next is
	// opened before it ends. A process that is stopped then cannot hang containerd
	// for longer, and each lease costs one error line in containerd's log. Set it
	// only where nothing makes pods while this process is stopped, as in a kubelet.
	DisableStreamLease bool

	// ProcessWatcher, if set, is asked to watch each running container's process.
	// An exit then has the status read at once, whatever the stream or the lists
	// do, and one that the runtime misses becomes a [ReasonProcessGone] problem.
	ProcessWatcher ProcessWatcher

	// DisableEvidence keeps the generator from reading /proc while a call hangs. By
	// default it does so, on Linux and with a client of package cri or criservice, to
	// fill in [Problem.Evidence]. It sees nothing there without the host's PIDs.
	DisableEvidence bool

	// Client is the client that the runtime wraps, for its calls beyond [Runtime], such
	// as Version. It is needed only if the wrapper does not pass its context on.
	Client Runtime

	// Clock is the source of all times and timers, but for the stream's lease, which
	// the runtime ends in real time. The default is the real one.
	Clock clock.Clock
}
