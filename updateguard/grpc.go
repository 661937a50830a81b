package updateguard

import (
	"context"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Intercept is a [grpc.UnaryClientInterceptor] that guards the connection's
// UpdateContainerResources calls, and passes all others on.
func (g *Guard) Intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	call := func(ctx context.Context) error { return invoke(ctx, method, req, reply, conn, opts...) }
	update, ok := req.(*runtimeapi.UpdateContainerResourcesRequest)
	if !ok {
		return call(ctx)
	}
	id := update.GetContainerId()
	return g.Do(ctx, id, call, func(ctx context.Context) error {
		_, err := runtimeapi.NewRuntimeServiceClient(conn).ListContainers(ctx,
			&runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{Id: id}})
		return err
	})
}
