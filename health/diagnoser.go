package health

import (
	"context"
	"errors"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// The timeout is divided into ticks, which are 100ms by default.
const (
	timeoutTicks = 30
	// statsTick is when to stop waiting for ListContainers and take the ids from stats.
	statsTick = 5
	// aloneTicks is the longest that statuses go one at a time.
	aloneTicks = 7
	// processTick is when to check the processes with some statuses still out.
	processTick = 8
	// streamTick is when a stream that has stayed open counts as working.
	streamTick = 10
)

// diagnoser makes the calls of one diagnosis. Only the goroutine in run touches
// it: each call has a goroutine of its own and hands back a function that records
// its answer, so a call that never returns holds nothing up.
type diagnoser struct {
	runtime pleg.Runtime
	finder  *extras.Finder
	options DiagnoseOptions
	proc    procfs.FS
	answers chan func()

	result    Diagnosis
	statuses  statusCalls
	sandboxes []subject
	// pods names the pod of each sandbox id, and occupant one of its running containers.
	pods     map[string]pleg.PodRef
	occupant map[string]string
	// notReady is nil unless Status has yet to answer, has failed, or says so.
	notReady      error
	stuckShims    []pleg.Problem
	goneProcesses []pleg.Problem
	// relistFailure is of a list that was sent to confirm a status call's failure.
	relistFailure *pleg.Problem

	// traits are those of no version until the runtime has told its own.
	traits          runtimes.Traits
	awaitingVersion bool

	// Each of these steps is taken once.
	askedVersion, askedReady, listedStats, askedShims, checkedProcesses bool

	tick int
	// delayed is how long the diagnosis was kept from running.
	delayed time.Duration
	// awaited counts the calls other than statuses that have not answered yet.
	awaited int
}

func newDiagnoser(runtime pleg.Runtime, options DiagnoseOptions, proc procfs.FS) *diagnoser {
	return &diagnoser{
		runtime: runtime,
		finder:  extras.NewFinder(runtime, nil),
		options: options,
		proc:    proc,
		answers: make(chan func()),
		result: Diagnosis{
			Start:         options.Clock.Now(),
			SandboxList:   ListResult{Call: pleg.CallListPodSandbox, Err: errUnanswered},
			ContainerList: ListResult{Call: pleg.CallListContainers, Err: errUnanswered},
			Stream:        pleg.StreamOff,
			lookedAtHost:  options.Host,
		},
		statuses: newStatusCalls(options.Clock, options.Timeout/timeoutTicks),
		pods:     map[string]pleg.PodRef{},
		occupant: map[string]string{},
		traits:   runtimes.Of(nil),
	}
}

func (d *diagnoser) tickLength() time.Duration { return d.options.Timeout / timeoutTicks }

func (d *diagnoser) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tickLength := d.tickLength()
	deadline := d.options.Clock.NewTimer(d.options.Timeout)
	defer deadline.Stop()
	ticker := d.options.Clock.NewTimer(tickLength)
	defer ticker.Stop()
	pulse := d.options.Clock.NewTimer(tickLength / pulsesPerTick)
	defer pulse.Stop()

	d.askVersion(ctx)
	d.listBoth(ctx)
	if d.options.Events {
		d.openStream(ctx)
	}
	for d.awaited > 0 || d.statuses.busy() || d.tick < streamTick && d.tryingStream() {
		select {
		case record := <-d.answers:
			record()
		case fired := <-pulse.C():
			d.noteDelay(fired)
			pulse.Reset(tickLength / pulsesPerTick)
		case <-ticker.C():
			ticker.Reset(tickLength)
			d.tick++
			d.confirmFailures(ctx)
		case <-deadline.C():
			select {
			case fired := <-pulse.C():
				d.noteDelay(fired)
			default:
			}
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
		d.advance(ctx)
	}
	return ctx.Err()
}

// advance begins each step whose time has come.
func (d *diagnoser) advance(ctx context.Context) {
	d.askVersion(ctx)
	d.askReady(ctx)
	if d.doneTimingAlone() {
		d.statuses.goSideBySide()
	}
	if d.statuses.sideBySide || d.result.ContainerList.Err == nil && d.result.SandboxList.Err == nil {
		d.sendStatusCalls(ctx)
	}
	if !d.statuses.sideBySide {
		return
	}
	if d.statuses.settled() {
		d.confirmFailures(ctx)
	}

	listed := d.result.ContainerList.Err == nil
	blocked := d.tick >= statsTick && errors.Is(d.result.ContainerList.Err, errUnanswered)
	if !d.awaitingVersion && blocked {
		d.listStats(ctx)
	}
	if !d.awaitingVersion && (listed || blocked) && d.result.SandboxList.Err == nil {
		d.askShims(ctx)
	}
	if listed && !d.statuses.busy() || (listed || blocked) && d.statuses.settled() && d.tick >= processTick {
		d.checkProcesses(ctx)
	}
}

// doneTimingAlone ends the first phase, in which statuses go one at a time and nothing else is
// asked, so that their times are the ones that a kubelet would see.
func (d *diagnoser) doneTimingAlone() bool {
	sandboxes := d.result.SandboxList.Err
	containers := d.result.ContainerList.Err
	if sandboxes == nil && containers == nil {
		return d.statuses.timedEnough(d.tickLength(), aloneTicks*d.tickLength())
	}
	oneIsBack := !errors.Is(sandboxes, errUnanswered) || !errors.Is(containers, errUnanswered)
	if !oneIsBack {
		return false
	}
	// The other list is worth waiting for only if it comes soon.
	first := max(d.result.SandboxList.Duration, d.result.ContainerList.Duration)
	bothAreBack := !errors.Is(sandboxes, errUnanswered) && !errors.Is(containers, errUnanswered)
	return bothAreBack || d.options.Clock.Since(d.result.Start) >= first+d.tickLength()
}

// report hands record to the goroutine in run, unless that has left.
func (d *diagnoser) report(ctx context.Context, record func()) {
	select {
	case d.answers <- record:
	case <-ctx.Done():
	}
}

// await makes a call that the diagnosis waits for.
func (d *diagnoser) await(ctx context.Context, call func() (record func())) {
	d.awaited++
	go func() {
		record := call()
		d.report(ctx, func() {
			d.awaited--
			record()
		})
	}()
}

// askVersion asks once. Behind a wrapper, it can only after the sandbox list is sent.
func (d *diagnoser) askVersion(ctx context.Context) {
	runtime, ok := extras.Find[extras.Versioner](d.finder)
	if !ok || d.askedVersion {
		return
	}
	d.askedVersion = true
	d.awaitingVersion = true
	d.await(ctx, func() func() {
		// If it fails, the lists will say what is wrong.
		version, _ := safely.Result(func() (*runtimeapi.VersionResponse, error) { return runtime.Version(ctx) })
		return func() {
			d.awaitingVersion = false
			d.traits = runtimes.Of(version)
			d.result.RuntimeName = version.GetRuntimeName()
			d.result.RuntimeVersion = version.GetRuntimeVersion()
		}
	})
}

func (d *diagnoser) sendStatusCalls(ctx context.Context) {
	for _, call := range d.statuses.takeDue() {
		container := call.Container
		start := call.Start
		go func() {
			state := pleg.StateUnknown
			status, err := reply.ReadStatus(ctx, d.runtime, container)
			if err == nil {
				state = status.State()
			} else if reply.NotFound(err) {
				err = nil // It was removed after the list.
			}
			took := d.options.Clock.Since(start)
			d.report(ctx, func() { d.statuses.answered(call, took, state, reply.Shorten(err)) })
		}()
	}
}
