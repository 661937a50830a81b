package stock

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	internalapi "k8s.io/cri-api/pkg/apis"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
)

type statusKey struct{}

// ConvertContainerStatus is the runtime manager's conversion, which the patch exports. Without the
// patch it is reached through GetContainerStatus, whose one call gets the status as its answer.
func (s *Stack) ConvertContainerStatus(ctx context.Context, podUID types.UID, status *runtimeapi.ContainerStatus) *kubecontainer.Status {
	ctx = context.WithValue(ctx, statusKey{}, status)
	converted, _ := s.Runtime.GetContainerStatus(ctx, podUID, kubecontainer.ContainerID{ID: status.GetId()}) // Only a nil status fails.
	return converted
}

// Type is the runtime's name.
func (s *Stack) Type() string { return s.Runtime.Type() }

// answeringFromContext gives the status that is being converted in place of the runtime's.
type answeringFromContext struct{ internalapi.RuntimeService }

func (a answeringFromContext) ContainerStatus(ctx context.Context, id string, verbose bool) (*runtimeapi.ContainerStatusResponse, error) {
	if status, found := ctx.Value(statusKey{}).(*runtimeapi.ContainerStatus); found {
		return &runtimeapi.ContainerStatusResponse{Status: status}, nil
	}
	return a.RuntimeService.ContainerStatus(ctx, id, verbose)
}
