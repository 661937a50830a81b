package health

import (
	"cmp"
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/options/validate"
	"github.com/plegkit/plegkit/pleg"
)

// ListSizeLimit is the largest list, in bytes, that containerd sends and the
// kubelet receives in one message.
const ListSizeLimit = 16 << 20

const defaultDiagnoseTimeout = 3 * time.Second

// DiagnoseOptions tunes [Diagnose]. The zero value of every field is its default.
type DiagnoseOptions struct {
	// Timeout is how long the diagnosis may take, from 1ms to a year. The
	// default is 3s.
	Timeout time.Duration

	// Events also tries the event stream, of a [pleg.EventRuntime]. On
	// containerd that takes the events kept for the next subscriber. The stream
	// is a lease, as a generator's is: see [pleg.Options.DisableStreamLease].
	Events bool

	// AllowSharedStream lets Events open a stream that is otherwise left closed for
	// the node's sake: see [pleg.Options.AllowSharedStream].
	AllowSharedStream bool

	// Processes also asks Linux whether each running container still has its
	// process, at the cost of a verbose status each. It takes the host's PIDs:
	// without them it blames nobody, and [Diagnosis.Processes] says why.
	Processes bool

	// Host also looks through Linux's /proc, for every pod: at the runtime's threads, its
	// helpers and the containers' processes. It finds what hangs in calls that are not sent,
	// and fills in [pleg.Problem.Evidence]. It takes root and the host's PIDs, and may add a
	// quarter to the timeout. A read that hangs in the kernel keeps its thread until it ends.
	Host bool

	// Clock is the source of all times and timers. The default is the real one.
	Clock clock.Clock
}

// Diagnosis is what [Diagnose] found.
type Diagnosis struct {
	Start    time.Time
	Duration time.Duration

	// Problems is empty if all is well, and has the gravest first.
	Problems []pleg.Problem
	// Unchecked says what was asked for and could not be judged, and why.
	Unchecked []string

	// StockRelist is how long the kubelet's own PLEG would take over every pod, as after its
	// start, going by these calls. At 3m its node turns NotReady. It is zero if a list, or every status, did not answer.
	StockRelist time.Duration

	// RuntimeName and RuntimeVersion are empty if the runtime did not say.
	RuntimeName    string
	RuntimeVersion string

	SandboxList   ListResult
	ContainerList ListResult

	// Inspections holds every status call that was sent, the slowest first. The
	// error of one that never answered matches [pleg.ErrStuck].
	Inspections []pleg.InspectTiming
	// Backlog is how many status calls there was no time or room to send.
	Backlog int

	// Shims is how many sandboxes' shims were asked for statistics.
	Shims int
	// Processes counts as watched the containers whose process was checked.
	Processes pleg.ProcessReport

	// Stream is [pleg.StreamOff] unless [DiagnoseOptions.Events] is set.
	Stream pleg.StreamState
	// StreamErr is why the stream ended or was left closed. For one that
	// AllowSharedStream would open, it matches [pleg.ErrStreamShared].
	StreamErr error

	lookedAtHost bool
}

// ListResult describes one list call.
type ListResult struct {
	Call     pleg.Call
	Duration time.Duration
	Items    int
	// Bytes is the size of the list as one message, even if it was streamed.
	Bytes int
	// Err matches [pleg.ErrStuck] if the call never answered.
	Err error
}

// Diagnose times both lists and the status call of every container and sandbox,
// once. It returns within the timeout however much hangs, even if the runtime
// ignores its context, and has at most 128 calls of each kind out at a time.
//
// It also uses the other methods of package cri's client, if the runtime has them
// or wraps such a client. Version names the runtime, and Status says whether
// it is ready. On containerd,
// ListContainerStats takes no container's lock, so when ListContainers hangs it
// still yields the ids among which to find the culprit. It also shows which
// sandbox's shim does not answer.
//
// A broken runtime is a result. The error is for a nil runtime, an option that
// makes no sense, or a context that ended first.
func Diagnose(ctx context.Context, runtime pleg.Runtime, options DiagnoseOptions) (Diagnosis, error) {
	if err := cmp.Or(validate.Runtime(runtime), validate.Duration("Timeout", options.Timeout)); err != nil {
		return Diagnosis{}, err
	}
	options.Timeout = cmp.Or(options.Timeout, defaultDiagnoseTimeout)
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}

	host := evidence.HostOf(ctx, options.Clock)

	d := newDiagnoser(runtime, options, host.Proc)
	hostFindings := d.watchHost(ctx, host)
	if err := d.run(ctx); err != nil {
		return Diagnosis{}, err
	}
	return d.conclude(hostFindings), nil
}
