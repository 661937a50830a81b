package health

import (
	"context"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/guard"
	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

type versioner interface {
	Version(ctx context.Context) (*runtimeapi.VersionResponse, error)
}

type statsLister interface {
	ListContainerStats(ctx context.Context, filter *runtimeapi.ContainerStatsFilter) ([]*runtimeapi.ContainerStats, error)
}

// The timeout is divided into ticks, which are 100ms by default.
const (
	timeoutTicks = 30
	// statsTick is when to stop waiting for ListContainers and take the ids from stats.
	statsTick = 5
	// streamTick is when a stream that has stayed open counts as working.
	streamTick = 10
)

// diagnoser makes the calls of one diagnosis. Only the goroutine in run touches
// it: each call has a goroutine of its own and hands back a function that records
// its answer, so a call that never returns holds nothing up.
type diagnoser struct {
	runtime pleg.Runtime
	options DiagnoseOptions
	answers chan func()

	result    Diagnosis
	statuses  statusCalls
	streamErr error
	// awaited counts the version and list calls that have not answered yet.
	awaited int
}

func newDiagnoser(runtime pleg.Runtime, options DiagnoseOptions) *diagnoser {
	return &diagnoser{
		runtime: runtime,
		options: options,
		answers: make(chan func()),
		result: Diagnosis{
			Start:         options.Clock.Now(),
			SandboxList:   ListResult{Call: pleg.CallListPodSandbox, Err: errUnanswered},
			ContainerList: ListResult{Call: pleg.CallListContainers, Err: errUnanswered},
			Stream:        pleg.StreamOff,
		},
		statuses: statusCalls{known: map[pleg.ContainerRef]bool{}},
	}
}

func (d *diagnoser) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tickLength := d.options.Timeout / timeoutTicks
	deadline := d.options.Clock.NewTimer(d.options.Timeout)
	defer deadline.Stop()
	ticker := d.options.Clock.NewTimer(tickLength)
	defer ticker.Stop()

	d.askVersion(ctx)
	d.listSandboxes(ctx)
	d.listContainers(ctx)
	if d.options.Events {
		d.openStream(ctx)
	}
	for tick := 0; d.awaited > 0 || d.statuses.busy() || tick < streamTick && d.tryingStream(); {
		select {
		case record := <-d.answers:
			record()
		case <-ticker.C():
			ticker.Reset(tickLength)
			d.statuses.makeRoom(d.options.Clock.Now(), tickLength)
			if tick++; tick == statsTick && errors.Is(d.result.ContainerList.Err, errUnanswered) {
				d.listStats(ctx)
			}
		case <-deadline.C():
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
		d.sendStatusCalls(ctx)
	}
	return ctx.Err()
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

func (d *diagnoser) askVersion(ctx context.Context) {
	runtime, ok := d.runtime.(versioner)
	if !ok {
		return
	}
	d.await(ctx, func() func() {
		// If it fails, the lists will say what is wrong.
		version, _ := guard.Result(func() (*runtimeapi.VersionResponse, error) { return runtime.Version(ctx) })
		return func() {
			d.result.RuntimeName, d.result.RuntimeVersion = version.GetRuntimeName(), version.GetRuntimeVersion()
		}
	})
}

func (d *diagnoser) listSandboxes(ctx context.Context) {
	list(ctx, d, &d.result.SandboxList, d.runtime.ListPodSandbox, func(sandbox *runtimeapi.PodSandbox) {
		d.statuses.add(reply.PodOfSandbox(sandbox), pleg.ContainerRef{ID: sandbox.GetId(), Sandbox: true})
	})
}

func (d *diagnoser) listContainers(ctx context.Context) {
	list(ctx, d, &d.result.ContainerList, d.runtime.ListContainers, func(container *runtimeapi.Container) {
		d.addContainer(container)
	})
}

func list[Filter any, Item proto.Message](ctx context.Context, d *diagnoser, result *ListResult,
	call func(context.Context, *Filter) ([]Item, error), found func(Item),
) {
	start := d.result.Start
	d.await(ctx, func() func() {
		items, err := guard.Result(func() ([]Item, error) { return call(ctx, nil) })
		took := d.options.Clock.Since(start)
		size := 0
		for _, item := range items {
			size += protowire.SizeTag(1) + protowire.SizeBytes(proto.Size(item))
		}
		return func() {
			*result = ListResult{Call: result.Call, Duration: took, Items: len(items), Bytes: size, Err: err}
			for _, item := range items {
				found(item)
			}
		}
	})
}

func (d *diagnoser) listStats(ctx context.Context) {
	runtime, ok := d.runtime.(statsLister)
	if !ok {
		return
	}
	go func() {
		// If it fails, the culprit goes unnamed.
		all, _ := guard.Result(func() ([]*runtimeapi.ContainerStats, error) { return runtime.ListContainerStats(ctx, nil) })
		d.report(ctx, func() {
			for _, stats := range all {
				d.addContainer(stats.GetAttributes())
			}
		})
	}()
}

// listedContainer is what a list of containers and a list of stats share.
type listedContainer interface {
	GetId() string
	GetMetadata() *runtimeapi.ContainerMetadata
	GetLabels() map[string]string
}

func (d *diagnoser) addContainer(container listedContainer) {
	pod := reply.PodOfLabels(container.GetLabels())
	d.statuses.add(pod, pleg.ContainerRef{ID: container.GetId(), Name: container.GetMetadata().GetName()})
}

func (d *diagnoser) sendStatusCalls(ctx context.Context) {
	for call := range d.statuses.due(d.options.Clock.Now()) {
		container, start := call.Container, call.Start
		go func() {
			_, err := reply.ReadStatus(ctx, d.runtime, container)
			if reply.NotFound(err) {
				err = nil // It was removed after the list.
			}
			took := d.options.Clock.Since(start)
			d.report(ctx, func() { d.statuses.answered(call, took, err) })
		}()
	}
}

func (d *diagnoser) tryingStream() bool {
	return d.result.Stream == pleg.StreamConnecting || d.result.Stream == pleg.StreamConnected
}

func (d *diagnoser) openStream(ctx context.Context) {
	runtime, ok := d.runtime.(pleg.EventRuntime)
	if !ok {
		d.result.Stream = pleg.StreamUnsupported
		return
	}
	d.result.Stream = pleg.StreamConnecting
	go func() {
		state, err := drain(ctx, runtime, func() {
			d.report(ctx, func() { d.result.Stream = pleg.StreamConnected })
		})
		d.report(ctx, func() { d.result.Stream, d.streamErr = state, err })
	}()
}

// drain reads the stream until it ends, since one that is left unread can hang
// containerd, and says what that end means.
func drain(ctx context.Context, runtime pleg.EventRuntime, opened func()) (pleg.StreamState, error) {
	stream, err := guard.Result(func() (pleg.EventStream, error) { return runtime.GetContainerEvents(ctx) })
	if err == nil && stream == nil {
		err = pleg.ErrInvalidReply
	}
	if err == nil {
		opened()
	}
	worked := false
	for err == nil && ctx.Err() == nil {
		_, err = guard.Result(stream.Recv)
		worked = worked || err == nil
	}
	if reply.StreamUnsupported(err, worked) {
		return pleg.StreamUnsupported, nil
	}
	return pleg.StreamLost, err
}
