package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	remote "k8s.io/cri-client/pkg"

	"github.com/plegkit/plegkit/updateguard"
)

// guarded puts the update guard in front of the kubelet's client, as an interceptor
// would be in front of a connection. The client adds each call's deadline, so the time
// for which the guard holds a call is not taken from it.
type guarded struct {
	internalapi.RuntimeService
	guard *updateguard.Guard
}

func (g guarded) UpdateContainerResources(ctx context.Context, containerID string, resources *runtimeapi.ContainerResources) error {
	request := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: containerID, Linux: resources.GetLinux(), Windows: resources.GetWindows()}
	return g.guard.Intercept(ctx, runtimeapi.RuntimeService_UpdateContainerResources_FullMethodName, request, nil, nil, g.invoke)
}

// invoke makes an update, or a call that the guard needs to make about one.
func (g guarded) invoke(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
	switch request := request.(type) {
	case *runtimeapi.UpdateContainerResourcesRequest:
		resources := &runtimeapi.ContainerResources{Linux: request.GetLinux(), Windows: request.GetWindows()}
		return g.RuntimeService.UpdateContainerResources(ctx, request.GetContainerId(), resources)
	case *runtimeapi.VersionRequest:
		version, err := g.Version(ctx, request.GetVersion())
		reply.(*runtimeapi.VersionResponse).RuntimeName = version.GetRuntimeName()
		reply.(*runtimeapi.VersionResponse).RuntimeVersion = version.GetRuntimeVersion()
		return err
	case *runtimeapi.ContainerStatusRequest:
		status, err := g.ContainerStatus(ctx, request.GetContainerId(), false)
		reply.(*runtimeapi.ContainerStatusResponse).Status = status.GetStatus()
		return err
	case *runtimeapi.ExecSyncRequest:
		_, _, err := g.RuntimeService.ExecSync(ctx, request.GetContainerId(), request.GetCmd(), 0)
		return withDeadlineCause(err)
	default:
		return fmt.Errorf("the kubelet's client does not pass on %s for the update guard", method)
	}
}

// withDeadlineCause gives back to a timeout the cause that the kubelet's client drops.
func withDeadlineCause(err error) error {
	if errors.Is(err, remote.ErrCommandTimedOut) {
		return errors.Join(err, context.DeadlineExceeded)
	}
	return err
}

// hold sends a call when the guard lets it. The request only tells the guard its kind
// and its container.
func (g guarded) hold(ctx context.Context, request any, send func(context.Context) error) error {
	var sendErr error
	err := g.guard.Intercept(ctx, "", request, nil, nil, func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
		sendErr = send(ctx)
		return withDeadlineCause(sendErr)
	})
	// The kubelet gets its client's error as it was.
	if sendErr != nil && errors.Is(err, remote.ErrCommandTimedOut) {
		return sendErr
	}
	return err
}

// AwaitShim returns once the guard would let a call about the container go, or with the
// context's error.
func AwaitShim(ctx context.Context, guard *updateguard.Guard, containerID string) error {
	sendNothing := func(context.Context) error { return nil }
	if (guarded{guard: guard}).hold(ctx, &runtimeapi.ExecSyncRequest{ContainerId: containerID}, sendNothing) != nil {
		return ctx.Err()
	}
	return nil
}

func (g guarded) ExecSync(ctx context.Context, containerID string, cmd []string, timeout time.Duration) (stdout, stderr []byte, err error) {
	err = g.hold(ctx, &runtimeapi.ExecSyncRequest{ContainerId: containerID}, func(ctx context.Context) (err error) {
		stdout, stderr, err = g.RuntimeService.ExecSync(ctx, containerID, cmd, timeout)
		return err
	})
	return stdout, stderr, err
}

func (g guarded) Exec(ctx context.Context, request *runtimeapi.ExecRequest) (reply *runtimeapi.ExecResponse, err error) {
	err = g.hold(ctx, request, func(ctx context.Context) (err error) {
		reply, err = g.RuntimeService.Exec(ctx, request)
		return err
	})
	return reply, err
}

func (g guarded) Attach(ctx context.Context, request *runtimeapi.AttachRequest) (reply *runtimeapi.AttachResponse, err error) {
	err = g.hold(ctx, request, func(ctx context.Context) (err error) {
		reply, err = g.RuntimeService.Attach(ctx, request)
		return err
	})
	return reply, err
}

func (g guarded) StopContainer(ctx context.Context, containerID string, timeout int64) error {
	return g.hold(ctx, &runtimeapi.StopContainerRequest{ContainerId: containerID}, func(ctx context.Context) error {
		return g.RuntimeService.StopContainer(ctx, containerID, timeout)
	})
}

func (g guarded) RemoveContainer(ctx context.Context, containerID string) error {
	return g.hold(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: containerID}, func(ctx context.Context) error {
		return g.RuntimeService.RemoveContainer(ctx, containerID)
	})
}
