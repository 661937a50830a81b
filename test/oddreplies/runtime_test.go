package oddreplies

import (
	"context"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/pleg"
)

type (
	listedContainer = runtimeapi.Container
	listedSandbox   = runtimeapi.PodSandbox
	containerStatus = runtimeapi.ContainerStatus
	sandboxStatus   = runtimeapi.PodSandboxStatus
	streamEvent     = runtimeapi.ContainerEventResponse
)

// oddity rewrites what the runtime says of one container and of its sandbox. Each
// function is given a copy, and may be nil.
type oddity struct {
	name            string
	container       func(*listedContainer) []*listedContainer
	sandbox         func(*listedSandbox) []*listedSandbox
	containerStatus func(*containerStatus) *containerStatus
	sandboxStatus   func(*sandboxStatus) *sandboxStatus
	event           func(*streamEvent) *streamEvent
}

// edit makes a rewrite out of a change in place.
func edit[T any](change func(*T)) func(*T) *T {
	return func(message *T) *T {
		change(message)
		return message
	}
}

// editItem is edit for an item of a list.
func editItem[T any](change func(*T)) func(*T) []*T {
	return func(item *T) []*T { return []*T{edit(change)(item)} }
}

// oddRuntime is a fake runtime with an oddity that can be changed as it runs.
type oddRuntime struct {
	*fake.Runtime
	containerID, sandboxID string
	oddity                 atomic.Pointer[oddity]
}

type identified interface {
	proto.Message
	GetId() string
}

func rewriteList[T identified](items []T, id string, rewrite func(T) []T) []T {
	at := slices.IndexFunc(items, func(item T) bool { return item.GetId() == id })
	if at < 0 || rewrite == nil {
		return items
	}
	return slices.Concat(items[:at], rewrite(proto.CloneOf(items[at])), items[at+1:])
}

func rewriteStatus[T identified](status T, id string, rewrite func(T) T) T {
	if status.GetId() != id || rewrite == nil {
		return status
	}
	return rewrite(proto.CloneOf(status))
}

func (r *oddRuntime) ListContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) ([]*listedContainer, error) {
	items, err := r.Runtime.ListContainers(ctx, filter)
	return rewriteList(items, r.containerID, r.oddity.Load().container), err
}

func (r *oddRuntime) ListPodSandbox(ctx context.Context, filter *runtimeapi.PodSandboxFilter) ([]*listedSandbox, error) {
	items, err := r.Runtime.ListPodSandbox(ctx, filter)
	return rewriteList(items, r.sandboxID, r.oddity.Load().sandbox), err
}

func (r *oddRuntime) ContainerStatus(ctx context.Context, id string) (*containerStatus, error) {
	status, err := r.Runtime.ContainerStatus(ctx, id)
	return rewriteStatus(status, r.containerID, r.oddity.Load().containerStatus), err
}

func (r *oddRuntime) PodSandboxStatus(ctx context.Context, id string) (*sandboxStatus, error) {
	status, err := r.Runtime.PodSandboxStatus(ctx, id)
	return rewriteStatus(status, r.sandboxID, r.oddity.Load().sandboxStatus), err
}

func (r *oddRuntime) GetContainerEvents(ctx context.Context) (pleg.EventStream, error) {
	stream, err := r.Runtime.GetContainerEvents(ctx)
	if err != nil {
		return nil, err
	}
	return oddStream{r, stream}, nil
}

// oddStream rewrites every event, whichever container it is about.
type oddStream struct {
	runtime *oddRuntime
	stream  pleg.EventStream
}

func (s oddStream) Recv() (*streamEvent, error) {
	event, err := s.stream.Recv()
	if rewrite := s.runtime.oddity.Load().event; err == nil && rewrite != nil {
		event = rewrite(proto.CloneOf(event))
	}
	return event, err
}
