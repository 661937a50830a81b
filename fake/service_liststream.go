package fake

import (
	"slices"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/transport/liststream"
)

// describe returns RuntimeService with our streamed lists, whether or not the
// cri-api in use has its own.
func (s *service) describe() *grpc.ServiceDesc {
	desc := runtimeapi.RuntimeService_ServiceDesc
	desc.Streams = slices.DeleteFunc(slices.Clone(desc.Streams), func(stream grpc.StreamDesc) bool {
		return stream.StreamName == liststream.Sandboxes || stream.StreamName == liststream.Containers
	})
	desc.Streams = append(desc.Streams,
		grpc.StreamDesc{StreamName: liststream.Sandboxes, Handler: s.streamSandboxes, ServerStreams: true},
		grpc.StreamDesc{StreamName: liststream.Containers, Handler: s.streamContainers, ServerStreams: true},
	)
	return &desc
}

func (s *service) streamSandboxes(_ any, stream grpc.ServerStream) error {
	req := new(runtimeapi.ListPodSandboxRequest)
	if err := stream.RecvMsg(req); err != nil {
		return err
	}
	size := s.runtime.listBatch()
	if size == 0 {
		return unimplemented(liststream.Sandboxes)
	}
	items, err := s.runtime.listSandboxes(s.handling(stream.Context()), req.GetFilter(), true)
	if err != nil {
		return err
	}
	return sendBatches(items, size, func(batch []*runtimeapi.PodSandbox) error {
		return stream.SendMsg(&runtimeapi.ListPodSandboxResponse{Items: batch})
	})
}

func (s *service) streamContainers(_ any, stream grpc.ServerStream) error {
	req := new(runtimeapi.ListContainersRequest)
	if err := stream.RecvMsg(req); err != nil {
		return err
	}
	size := s.runtime.listBatch()
	if size == 0 {
		return unimplemented(liststream.Containers)
	}
	items, err := s.runtime.listContainers(s.handling(stream.Context()), req.GetFilter(), true)
	if err != nil {
		return err
	}
	return sendBatches(items, size, func(batch []*runtimeapi.Container) error {
		return stream.SendMsg(&runtimeapi.ListContainersResponse{Containers: batch})
	})
}

func (r *Runtime) listBatch() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.traits.listBatch
}

func sendBatches[T any](items []T, size int, send func([]T) error) error {
	for batch := range slices.Chunk(items, size) {
		if err := send(batch); err != nil {
			return err
		}
	}
	return nil
}
