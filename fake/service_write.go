package fake

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/pleg"
)

// The calls that change things. As in containerd, an error without a code of
// its own reaches the client as Unknown.

func (s *service) RunPodSandbox(ctx context.Context, req *runtimeapi.RunPodSandboxRequest) (*runtimeapi.RunPodSandboxResponse, error) {
	r := s.runtime
	metadata := req.GetConfig().GetMetadata()
	call := request{call: "RunPodSandbox", podUID: metadata.GetUid(), announces: true}
	return serve(s.handling(ctx), r, call, func() (*runtimeapi.RunPodSandboxResponse, error) {
		if metadata == nil {
			return nil, errors.New("the sandbox's config has no metadata")
		}
		if err := r.checkNameFree(sandboxName(metadata)); err != nil {
			return nil, err
		}
		pod := r.podFor(pleg.PodRef{UID: metadata.GetUid(), Namespace: metadata.GetNamespace(), Name: metadata.GetName()})
		return &runtimeapi.RunPodSandboxResponse{PodSandboxId: pod.runSandbox(req.GetConfig(), req.GetRuntimeHandler()).id}, nil
	})
}

func (s *service) StopPodSandbox(ctx context.Context, req *runtimeapi.StopPodSandboxRequest) (*runtimeapi.StopPodSandboxResponse, error) {
	call := request{call: "StopPodSandbox", id: req.GetPodSandboxId()}
	err := ifPresent(s.handling(ctx), s.runtime, call, s.runtime.findSandbox, (*Sandbox).stop)
	return &runtimeapi.StopPodSandboxResponse{}, err
}

func (s *service) RemovePodSandbox(ctx context.Context, req *runtimeapi.RemovePodSandboxRequest) (*runtimeapi.RemovePodSandboxResponse, error) {
	call := request{call: "RemovePodSandbox", id: req.GetPodSandboxId(), announces: true}
	find := func(id string) (*Sandbox, error) {
		delete(s.runtime.checkpoints, id)
		return s.runtime.findSandbox(id)
	}
	err := ifPresent(s.handling(ctx), s.runtime, call, find, (*Sandbox).remove)
	return &runtimeapi.RemovePodSandboxResponse{}, err
}

func (s *service) CreateContainer(ctx context.Context, req *runtimeapi.CreateContainerRequest) (*runtimeapi.CreateContainerResponse, error) {
	r := s.runtime
	config := req.GetConfig()
	call := request{call: "CreateContainer", id: req.GetPodSandboxId(), announces: true}
	return serve(s.handling(ctx), r, call, func() (*runtimeapi.CreateContainerResponse, error) {
		sandbox, err := r.findSandbox(req.GetPodSandboxId())
		switch {
		case err != nil:
			return nil, err
		case sandbox.state != runtimeapi.PodSandboxState_SANDBOX_READY:
			return nil, fmt.Errorf("sandbox %q is not running", sandbox.id)
		case config.GetMetadata() == nil:
			return nil, errors.New("the container's config has no metadata")
		case config.GetImage().GetImage() == "":
			return nil, errors.New("the container's config has no image")
		}
		if err := r.checkNameFree(containerName(sandbox, config.GetMetadata())); err != nil {
			return nil, err
		}
		return &runtimeapi.CreateContainerResponse{ContainerId: sandbox.createContainer(config).id}, nil
	})
}

func (s *service) StartContainer(ctx context.Context, req *runtimeapi.StartContainerRequest) (*runtimeapi.StartContainerResponse, error) {
	call := request{call: "StartContainer", id: req.GetContainerId(), announces: true}
	return serve(s.handling(ctx), s.runtime, call, func() (*runtimeapi.StartContainerResponse, error) {
		container, err := s.runtime.findContainer(req.GetContainerId())
		switch {
		case err != nil:
			return nil, err
		case container.state != runtimeapi.ContainerState_CONTAINER_CREATED:
			return nil, fmt.Errorf("container %q cannot start from state %v", container.id, container.state)
		case container.sandbox.state != runtimeapi.PodSandboxState_SANDBOX_READY:
			err := fmt.Errorf("sandbox %q is not running", container.sandbox.id)
			container.failStart(err.Error())
			return nil, err
		}
		container.start()
		return &runtimeapi.StartContainerResponse{}, nil
	})
}

// StopContainer does not sit out the grace period: the container ends at once,
// like one that ignored SIGTERM and was killed.
func (s *service) StopContainer(ctx context.Context, req *runtimeapi.StopContainerRequest) (*runtimeapi.StopContainerResponse, error) {
	call := request{call: "StopContainer", id: req.GetContainerId()}
	err := ifPresent(s.handling(ctx), s.runtime, call, s.runtime.findContainer, (*Container).kill)
	return &runtimeapi.StopContainerResponse{}, err
}

func (s *service) RemoveContainer(ctx context.Context, req *runtimeapi.RemoveContainerRequest) (*runtimeapi.RemoveContainerResponse, error) {
	call := request{call: "RemoveContainer", id: req.GetContainerId(), announces: true}
	err := ifPresent(s.handling(ctx), s.runtime, call, s.runtime.findContainer, (*Container).remove)
	return &runtimeapi.RemoveContainerResponse{}, err
}

func (s *service) UpdateContainerResources(ctx context.Context, req *runtimeapi.UpdateContainerResourcesRequest) (*runtimeapi.UpdateContainerResourcesResponse, error) {
	call := request{call: pleg.CallUpdateContainerResources, id: req.GetContainerId(), locks: true}
	return serve(s.handling(ctx), s.runtime, call, func() (*runtimeapi.UpdateContainerResourcesResponse, error) {
		container, err := s.runtime.findContainer(req.GetContainerId())
		if err != nil {
			return nil, err
		}
		// Fields left at zero keep their values.
		resources := cmp.Or(proto.CloneOf(container.resources), &runtimeapi.LinuxContainerResources{})
		if len(req.GetLinux().GetHugepageLimits()) > 0 {
			resources.HugepageLimits = nil
		}
		proto.Merge(resources, req.GetLinux())
		container.resources = resources
		return &runtimeapi.UpdateContainerResourcesResponse{}, nil
	})
}

// ifPresent serves a stop or a removal, which succeeds on what is already gone.
func ifPresent[T any](ctx context.Context, r *Runtime, req request, find func(string) (T, error), step func(T)) error {
	_, err := serve(ctx, r, req, func() (struct{}, error) {
		found, err := find(req.id)
		if err == nil {
			step(found)
		} else if status.Code(err) == r.traits.missingIDCode {
			err = nil
		}
		return struct{}{}, err
	})
	return err
}

func (r *Runtime) checkNameFree(name string) error {
	if id, taken := r.names[name]; taken {
		return fmt.Errorf("name %q is reserved for %q", name, id)
	}
	return nil
}
