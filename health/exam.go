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
	examTicks = 30
	// statsTick is when the container list is late enough to get ids elsewhere.
	statsTick = 5
	// streamTick is when a stream that has stayed open counts as working.
	streamTick = 10
)

// exam makes the calls of one diagnosis. Only the goroutine in run touches it:
// each call runs apart and hands back a function that records its answer, so a
// call that never returns holds nothing up.
type exam struct {
	runtime pleg.Runtime
	options DiagnoseOptions
	answers chan func()

	result    Diagnosis
	statuses  statusCalls
	streamErr error
	// awaited counts the calls, other than status calls, that are worth waiting for.
	awaited int
}

func newExam(runtime pleg.Runtime, options DiagnoseOptions) *exam {
	return &exam{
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

func (e *exam) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tickLength := e.options.Timeout / examTicks
	deadline := e.options.Clock.NewTimer(e.options.Timeout)
	defer deadline.Stop()
	ticker := e.options.Clock.NewTimer(tickLength)
	defer ticker.Stop()

	e.askVersion(ctx)
	e.listSandboxes(ctx)
	e.listContainers(ctx)
	if e.options.Events {
		e.openStream(ctx)
	}
	for tick := 0; e.awaited > 0 || e.statuses.busy() || tick < streamTick && e.tryingStream(); {
		select {
		case record := <-e.answers:
			record()
		case <-ticker.C():
			ticker.Reset(tickLength)
			e.statuses.makeRoom(e.options.Clock.Now(), tickLength)
			if tick++; tick == statsTick && errors.Is(e.result.ContainerList.Err, errUnanswered) {
				e.listStats(ctx)
			}
		case <-deadline.C():
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
		e.sendStatusCalls(ctx)
	}
	return ctx.Err()
}

// report hands record to the goroutine in run, unless that has left.
func (e *exam) report(ctx context.Context, record func()) {
	select {
	case e.answers <- record:
	case <-ctx.Done():
	}
}

// await makes a call that the diagnosis waits for.
func (e *exam) await(ctx context.Context, call func() (record func())) {
	e.awaited++
	go func() {
		record := call()
		e.report(ctx, func() {
			e.awaited--
			record()
		})
	}()
}

func (e *exam) askVersion(ctx context.Context) {
	runtime, ok := e.runtime.(versioner)
	if !ok {
		return
	}
	e.await(ctx, func() func() {
		// If it fails, the lists will say what is wrong.
		version, _ := guard.Result(func() (*runtimeapi.VersionResponse, error) { return runtime.Version(ctx) })
		return func() {
			e.result.RuntimeName, e.result.RuntimeVersion = version.GetRuntimeName(), version.GetRuntimeVersion()
		}
	})
}

func (e *exam) listSandboxes(ctx context.Context) {
	list(ctx, e, &e.result.SandboxList, e.runtime.ListPodSandbox, func(sandbox *runtimeapi.PodSandbox) {
		e.statuses.add(reply.PodOfSandbox(sandbox), pleg.ContainerRef{ID: sandbox.GetId(), Sandbox: true})
	})
}

func (e *exam) listContainers(ctx context.Context) {
	list(ctx, e, &e.result.ContainerList, e.runtime.ListContainers, func(container *runtimeapi.Container) {
		e.addContainer(container)
	})
}

func list[Filter any, Item proto.Message](ctx context.Context, e *exam, result *ListResult,
	call func(context.Context, *Filter) ([]Item, error), found func(Item),
) {
	start := e.result.Start
	e.await(ctx, func() func() {
		items, err := guard.Result(func() ([]Item, error) { return call(ctx, nil) })
		took := e.options.Clock.Since(start)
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

func (e *exam) listStats(ctx context.Context) {
	runtime, ok := e.runtime.(statsLister)
	if !ok {
		return
	}
	go func() {
		// If it fails, the culprit goes unnamed.
		all, _ := guard.Result(func() ([]*runtimeapi.ContainerStats, error) { return runtime.ListContainerStats(ctx, nil) })
		e.report(ctx, func() {
			for _, stats := range all {
				e.addContainer(stats.GetAttributes())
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

func (e *exam) addContainer(container listedContainer) {
	pod := reply.PodOfLabels(container.GetLabels())
	e.statuses.add(pod, pleg.ContainerRef{ID: container.GetId(), Name: container.GetMetadata().GetName()})
}

func (e *exam) sendStatusCalls(ctx context.Context) {
	for call := range e.statuses.due(e.options.Clock.Now()) {
		container, start := call.Container, call.Start
		go func() {
			_, err := reply.ReadStatus(ctx, e.runtime, container)
			if reply.NotFound(err) {
				err = nil // It was removed after the list.
			}
			took := e.options.Clock.Since(start)
			e.report(ctx, func() { e.statuses.answered(call, took, err) })
		}()
	}
}

func (e *exam) tryingStream() bool {
	return e.result.Stream == pleg.StreamConnecting || e.result.Stream == pleg.StreamConnected
}

func (e *exam) openStream(ctx context.Context) {
	runtime, ok := e.runtime.(pleg.EventRuntime)
	if !ok {
		e.result.Stream = pleg.StreamUnsupported
		return
	}
	e.result.Stream = pleg.StreamConnecting
	go func() {
		state, err := drain(ctx, runtime, func() {
			e.report(ctx, func() { e.result.Stream = pleg.StreamConnected })
		})
		e.report(ctx, func() { e.result.Stream, e.streamErr = state, err })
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
