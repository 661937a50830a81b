package updateguard

import (
	"context"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes"
)

// Intercept is a [grpc.UnaryClientInterceptor] that guards the connection's
// UpdateContainerResources calls. While the runc of a cut update runs, it also holds
// that container's exec, attach, stop and remove calls. It passes all others on.
//
// The guard makes its own calls through invoke, some after Intercept has returned.
// They end when the connection is closed.
func (g *Guard) Intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	send := func(ctx context.Context) error { return invoke(ctx, method, req, reply, conn, opts...) }
	switch req := req.(type) {
	case *runtimeapi.UpdateContainerResourcesRequest:
		runtime := runtimeCalls{conn: conn, invoke: invoke}
		u := runtime.update(req.GetContainerId(), send)
		u.baseline = &baseline{runtime: runtime, containerID: u.containerID}
		err := g.hold(ctx, u)
		if err != nil {
			g.planRepair(ctx, runtime, req, u.baseline.resources)
		}
		return err
	case *runtimeapi.ExecSyncRequest:
		return g.afterRunc(ctx, req.GetContainerId(), send, isUnanswered)
	case *runtimeapi.ExecRequest:
		return g.session(ctx, req.GetContainerId(), send)
	case *runtimeapi.AttachRequest:
		return g.session(ctx, req.GetContainerId(), send)
	case *runtimeapi.StopContainerRequest:
		return g.stop(ctx, req.GetContainerId(), send)
	case *runtimeapi.RemoveContainerRequest:
		return g.stop(ctx, req.GetContainerId(), send)
	default:
		return send(ctx)
	}
}

func (g *Guard) stop(ctx context.Context, containerID string, send call) error {
	g.countStop(containerID, 1)
	defer g.countStop(containerID, -1)
	return g.afterRunc(ctx, containerID, send, isUnanswered)
}

func (g *Guard) countStop(containerID string, change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stops[containerID] += change
	if g.stops[containerID] == 0 {
		delete(g.stops, containerID)
	}
}

// runtimeCalls makes the guard's own calls, past the guard.
type runtimeCalls struct {
	conn   *grpc.ClientConn
	invoke grpc.UnaryInvoker
}

func (r runtimeCalls) update(containerID string, send call) update {
	return update{
		containerID: containerID,
		send:        send,
		// Unlike a list, a status waits for no other container's lock.
		awaitLock: func(ctx context.Context) error {
			_, err := r.status(ctx, containerID)
			return err
		},
		lockBlocksLists: r.lockBlocksLists,
		// An exec with no command is the one call that waits for the shim, holds no lock and
		// changes nothing: runc refuses it before it enters the container.
		askShim: func(ctx context.Context) error {
			request := &runtimeapi.ExecSyncRequest{ContainerId: containerID}
			return r.invoke(ctx, runtimeapi.RuntimeService_ExecSync_FullMethodName, request, &runtimeapi.ExecSyncResponse{}, r.conn)
		},
	}
}

func (r runtimeCalls) lockBlocksLists(ctx context.Context) (bool, error) {
	reply := &runtimeapi.VersionResponse{}
	err := r.invoke(ctx, runtimeapi.RuntimeService_Version_FullMethodName, &runtimeapi.VersionRequest{}, reply, r.conn)
	return err == nil && runtimes.Of(reply).LockBlocksLists, err
}

func (r runtimeCalls) status(ctx context.Context, containerID string) (*runtimeapi.ContainerStatus, error) {
	request := &runtimeapi.ContainerStatusRequest{ContainerId: containerID}
	reply := &runtimeapi.ContainerStatusResponse{}
	err := r.invoke(ctx, runtimeapi.RuntimeService_ContainerStatus_FullMethodName, request, reply, r.conn)
	return reply.GetStatus(), err
}

// restore has the runtime apply the resources that it had before the failed updates.
func (r runtimeCalls) restore(ctx context.Context, containerID string, planned repair) error {
	status, err := r.status(ctx, containerID)
	if err != nil || status.GetState() != runtimeapi.ContainerState_CONTAINER_RUNNING {
		return err
	}
	request := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: containerID, Linux: planned.resources(status.GetResources().GetLinux())}
	return r.invoke(ctx, runtimeapi.RuntimeService_UpdateContainerResources_FullMethodName, request, &runtimeapi.UpdateContainerResourcesResponse{}, r.conn)
}
