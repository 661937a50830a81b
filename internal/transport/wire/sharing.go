package wire

import (
	"maps"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/transport/share"
)

// StatusCodec is the codec of the status calls. A generator keeps a status and its
// listed item for as long as the container exists, so the status drops its copy of
// what that item, or another status, also has. In a codec, nobody has seen it yet.
type StatusCodec struct {
	Codec
	Sandboxes  *Cache[*runtimeapi.PodSandbox]
	Containers *Cache[*runtimeapi.Container]
}

// Unmarshal decodes a reply.
func (c *StatusCodec) Unmarshal(data mem.BufferSlice, answer any) error {
	if err := c.Codec.Unmarshal(data, answer); err != nil {
		return err
	}
	switch answer := answer.(type) {
	case *runtimeapi.PodSandboxStatusResponse:
		if status := answer.Status; status != nil {
			shareSandboxStatus(c.Sandboxes.pool, status, c.Sandboxes.Get(status.Id))
		}
	case *runtimeapi.ContainerStatusResponse:
		if status := answer.Status; status != nil {
			shareContainerStatus(c.Containers.pool, status, c.Containers.Get(status.Id))
		}
	}
	return nil
}

// A sandbox's maps have no equal: they hold its pod's UID, and when the kubelet first saw it.
func shareSandbox(pool *share.Pool, s *runtimeapi.PodSandbox) {
	pool.Entries(&s.Labels, nil)
	pool.Entries(&s.Annotations, nil)
	if s.Metadata != nil {
		shareString(&s.Metadata.Name, s.Labels[reply.PodNameLabel])
		shareString(&s.Metadata.Namespace, s.Labels[reply.PodNamespaceLabel])
		shareString(&s.Metadata.Uid, s.Labels[reply.PodUIDLabel])
	}
}

// The sandbox is nil if no list has shown it, as is the listed item of a status.
func shareContainer(pool *share.Pool, c *runtimeapi.Container, sandbox *runtimeapi.PodSandbox) {
	shareString(&c.PodSandboxId, sandbox.GetId())
	pool.Entries(&c.Labels, sandbox.GetLabels())
	pool.Map(&c.Annotations)
	pool.Strings(&c.ImageRef, &c.ImageId)
	share.Message(pool, &c.Metadata)
	share.Message(pool, &c.Image)
}

func shareSandboxStatus(pool *share.Pool, s *runtimeapi.PodSandboxStatus, listed *runtimeapi.PodSandbox) {
	shareString(&s.Id, listed.GetId())
	shareMap(&s.Labels, listed.GetLabels())
	shareMap(&s.Annotations, listed.GetAnnotations())
	if proto.Equal(s.Metadata, listed.GetMetadata()) {
		s.Metadata = listed.GetMetadata()
	}
	share.Message(pool, &s.Linux)
}

func shareContainerStatus(pool *share.Pool, s *runtimeapi.ContainerStatus, listed *runtimeapi.Container) {
	shareString(&s.Id, listed.GetId())
	shareMap(&s.Labels, listed.GetLabels())
	shareMap(&s.Annotations, listed.GetAnnotations())
	pool.Strings(&s.ImageRef, &s.ImageId)
	share.Message(pool, &s.Metadata)
	share.Message(pool, &s.Image)
	share.Message(pool, &s.Resources)
	share.Message(pool, &s.User)
	for i, mount := range s.Mounts {
		pool.Strings(&mount.ContainerPath)
		share.Message(pool, &s.Mounts[i])
	}
}

func shareMap(own *map[string]string, other map[string]string) {
	if maps.Equal(*own, other) {
		*own = other
	}
}

func shareString(own *string, other string) {
	if *own == other {
		*own = other
	}
}
