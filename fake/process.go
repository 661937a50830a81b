package fake

import (
	"context"
	"encoding/json"
	"fmt"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// SetProcess sets the PID and cgroup path that the container's verbose status
// gives. Without it there are none, as the fake runs no process. The PID shows
// only while the container runs, and on cri-dockerd the path never does. To have
// them there from the first status on, set them before [Container.Start].
func (c *Container) SetProcess(process pleg.Process) {
	c.runtime.mu.Lock()
	defer c.runtime.mu.Unlock()
	c.process = process
}

// ContainerProcess returns what a verbose status says of the container's process.
// To faults and counts it is a ContainerStatus call.
func (r *Runtime) ContainerProcess(ctx context.Context, containerID string) (pleg.Process, error) {
	response, err := r.containerStatus(ctx, containerID, true)
	if err != nil {
		return pleg.Process{}, err
	}
	return reply.ProcessOf(response.GetInfo())
}

// verboseInfo is the part of a verbose status that the fake gives.
type verboseInfo struct {
	SandboxID   string   `json:"sandboxID"`
	PID         int      `json:"pid"`
	RuntimeType string   `json:"runtimeType,omitempty"`
	RuntimeSpec *ociSpec `json:"runtimeSpec,omitempty"`
}

type ociSpec struct {
	Linux ociLinux `json:"linux"`
}

type ociLinux struct {
	CgroupsPath string `json:"cgroupsPath,omitempty"`
}

func (c *Container) info() (map[string]string, error) {
	info := verboseInfo{SandboxID: c.sandbox.id, RuntimeType: c.process.RuntimeType}
	if c.state == runtimeapi.ContainerState_CONTAINER_RUNNING {
		info.PID = c.process.PID
	}
	if c.runtime.traits.showsSpec {
		info.RuntimeSpec = &ociSpec{Linux: ociLinux{CgroupsPath: c.process.CgroupPath}}
	}
	text, err := json.Marshal(info)
	if err != nil {
		return nil, fmt.Errorf("encoding the verbose status: %w", err)
	}
	return map[string]string{"info": string(text)}, nil
}
