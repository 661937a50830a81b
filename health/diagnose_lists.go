package health

import (
	"context"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// listing is the answer to one list call.
type listing struct {
	ListResult
	subjects []subject
}

// listSandboxes sends an empty filter, as the kubelet does. For a nil one,
// cri-dockerd adds leftover sandboxes that have no status.
func (d *diagnoser) listSandboxes(ctx context.Context) listing {
	start := d.options.Clock.Now()
	sandboxes, err := safely.Result(func() ([]*runtimeapi.PodSandbox, error) {
		return d.runtime.ListPodSandbox(d.finder.Context(ctx), &runtimeapi.PodSandboxFilter{})
	})
	return newListing(pleg.CallListPodSandbox, d.options.Clock.Since(start), sandboxes, err, func(sandbox *runtimeapi.PodSandbox) subject {
		return subject{
			pod:       reply.PodOfSandbox(sandbox),
			ref:       pleg.ContainerRef{ID: sandbox.GetId(), Sandbox: true},
			running:   reply.SandboxState(sandbox.GetState()) == pleg.StateRunning,
			createdAt: time.Unix(0, sandbox.GetCreatedAt()),
			handler:   sandbox.GetRuntimeHandler(),
		}
	})
}

func (d *diagnoser) listContainers(ctx context.Context) listing {
	start := d.options.Clock.Now()
	containers, err := safely.Result(func() ([]*runtimeapi.Container, error) {
		return d.runtime.ListContainers(ctx, &runtimeapi.ContainerFilter{})
	})
	return newListing(pleg.CallListContainers, d.options.Clock.Since(start), containers, err, func(container *runtimeapi.Container) subject {
		listed := containerSubject(container)
		listed.sandboxID = container.GetPodSandboxId()
		listed.running = reply.ContainerState(container.GetState()) == pleg.StateRunning
		listed.created = reply.ContainerState(container.GetState()) == pleg.StateCreated
		listed.createdAt = time.Unix(0, container.GetCreatedAt())
		return listed
	})
}

func newListing[Item proto.Message](call pleg.Call, took time.Duration, items []Item, err error, describe func(Item) subject) listing {
	answer := listing{ListResult: ListResult{Call: call, Duration: took, Items: len(items), Err: reply.Shorten(err)}}
	for _, item := range items {
		answer.Bytes += protowire.SizeTag(1) + protowire.SizeBytes(proto.Size(item))
		answer.subjects = append(answer.subjects, describe(item))
	}
	return answer
}

// listedContainer is what a list of containers and a list of stats share.
type listedContainer interface {
	GetId() string
	GetMetadata() *runtimeapi.ContainerMetadata
	GetLabels() map[string]string
}

func containerSubject(container listedContainer) subject {
	return subject{
		pod: reply.PodOfLabels(container.GetLabels()),
		ref: pleg.ContainerRef{ID: container.GetId(), Name: container.GetMetadata().GetName()},
	}
}

func (d *diagnoser) listBoth(ctx context.Context) {
	d.await(ctx, func() func() {
		answer := d.listSandboxes(ctx)
		return func() {
			d.result.SandboxList = answer.ListResult
			for _, sandbox := range answer.subjects {
				d.statuses.add(sandbox)
				if sandbox.ref.ID != "" {
					d.sandboxes = append(d.sandboxes, sandbox)
					d.pods[sandbox.ref.ID] = sandbox.pod
				}
			}
		}
	})
	d.await(ctx, func() func() {
		answer := d.listContainers(ctx)
		return func() {
			d.result.ContainerList = answer.ListResult
			for _, container := range answer.subjects {
				d.statuses.add(container)
				if container.running {
					d.occupant[container.sandboxID] = container.ref.ID
				}
			}
		}
	})
}

// confirmFailures lists again, to learn whether what failed has been removed.
func (d *diagnoser) confirmFailures(ctx context.Context) {
	d.confirm(ctx, pleg.CallPodSandboxStatus, d.result.SandboxList, d.listSandboxes)
	d.confirm(ctx, pleg.CallContainerStatus, d.result.ContainerList, d.listContainers)
}

func (d *diagnoser) confirm(ctx context.Context, kind pleg.Call, first ListResult, list func(context.Context) listing) {
	calls := d.statuses.failed(kind, failureUnconfirmed)
	if len(calls) == 0 || len(d.statuses.failed(kind, failureConfirming)) > 0 {
		return
	}
	if first.Err != nil {
		// The list is blocked, and a second would only join it.
		setFailure(calls, failureConfirmed)
		return
	}
	setFailure(calls, failureConfirming)
	start := d.options.Clock.Now()
	d.await(ctx, func() func() {
		answer := list(ctx)
		return func() {
			if answer.Err != nil {
				setFailure(calls, failureOfNode)
				d.relistFailure = &pleg.Problem{Reason: pleg.ReasonListFailing, Since: start, Call: answer.Call, Err: answer.Err}
				return
			}
			listed := map[string]bool{}
			for _, item := range answer.subjects {
				listed[item.ref.ID] = true
			}
			for _, call := range calls {
				call.failure = failureConfirmed
				if !listed[call.Container.ID] {
					call.failure = noFailure
					call.Err = nil
				}
			}
		}
	})
}

func setFailure(calls []*statusCall, stage failure) {
	for _, call := range calls {
		call.failure = stage
	}
}
