// Package testwithfake stands for your own code. Its test is the example: it
// meets hangs and restarts on package fake, in fake time. It exports nothing.
package testwithfake

import (
	"context"
	"errors"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// errUnknownExit says that a container went before its exit code could be read.
var errUnknownExit = errors.New("the container is gone, and its exit code with it")

// waitForExit returns a container's exit code, even if it has exited already.
func waitForExit(ctx context.Context, gen pleg.Generator, containerID string) (int32, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for event := range gen.Subscribe(ctx) {
		if event.Type != pleg.ContainerDied || event.Container.ID != containerID {
			continue
		}
		if event.Status.GetState() != runtimeapi.ContainerState_CONTAINER_EXITED {
			return 0, errUnknownExit
		}
		return event.Status.GetExitCode(), nil
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return 0, pleg.ErrStopped
}
