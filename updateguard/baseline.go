package updateguard

import (
	"context"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
)

// baseline is a container's resources before an update, and so what its caller believes in if
// the update fails. The runtime cannot be asked afterwards: if only its write hung, it stores
// the update in the end. A nil baseline knows nothing.
type baseline struct {
	runtime     runtimeCalls
	containerID string
	// resources is nil if the runtime did not tell in time. Only read sets it.
	resources *runtimeapi.LinuxContainerResources
}

func (b *baseline) read(ctx context.Context, timeout time.Duration) {
	if b != nil {
		b.resources = b.stored(ctx, timeout)
	}
}

// holdsLockStill reports whether a lock that was free before the update outlasts its cut.
func (b *baseline) holdsLockStill(ctx context.Context) bool {
	return b != nil && b.resources != nil && b.stored(ctx, promptAnswer) == nil
}

func (b *baseline) stored(ctx context.Context, timeout time.Duration) *runtimeapi.LinuxContainerResources {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	status, err := safely.Result(func() (*runtimeapi.ContainerStatus, error) { return b.runtime.status(ctx, b.containerID) })
	if err != nil {
		return nil
	}
	return status.GetResources().GetLinux()
}
