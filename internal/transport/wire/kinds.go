package wire

import (
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/transport/share"
)

// Item is something that CRI lists.
type Item interface {
	*runtimeapi.PodSandbox | *runtimeapi.Container
	proto.Message
	GetId() string
}

// kind is all that differs between sandboxes and containers.
type kind[T Item] struct {
	layout  layout
	newItem func() T
	// mapKeys counts the keys of the maps that the layout names.
	mapKeys func(T) int
	// share is for an item that nobody else has seen yet.
	share func(*share.Pool, T)
}

// NewSandboxCache returns an empty cache for lists of sandboxes.
func NewSandboxCache() *Cache[*runtimeapi.PodSandbox] {
	const labels, annotations = 5, 6
	return newCache(share.NewPool(), kind[*runtimeapi.PodSandbox]{
		layout:  layout{maps: 1<<labels | 1<<annotations},
		newItem: func() *runtimeapi.PodSandbox { return new(runtimeapi.PodSandbox) },
		mapKeys: func(s *runtimeapi.PodSandbox) int { return len(s.Labels) + len(s.Annotations) },
		share:   shareSandbox,
	})
}

// NewContainerCache returns an empty cache for lists of containers, which share
// what they can with their sandboxes.
func NewContainerCache(sandboxes *Cache[*runtimeapi.PodSandbox]) *Cache[*runtimeapi.Container] {
	const image, labels, annotations, imageAnnotations = 4, 8, 9, 2
	return newCache(sandboxes.pool, kind[*runtimeapi.Container]{
		layout: layout{
			maps:        1<<labels | 1<<annotations,
			nestedField: image,
			nested:      &layout{maps: 1 << imageAnnotations},
		},
		newItem: func() *runtimeapi.Container { return new(runtimeapi.Container) },
		mapKeys: func(c *runtimeapi.Container) int {
			return len(c.Labels) + len(c.Annotations) + len(c.Image.GetAnnotations())
		},
		share: func(pool *share.Pool, c *runtimeapi.Container) {
			shareContainer(pool, c, sandboxes.Get(c.PodSandboxId))
		},
	})
}

// itemsOf points to the items of a list reply. It is nil for any other value.
func itemsOf[T Item](reply any) *[]T {
	var field any
	switch reply := reply.(type) {
	case *runtimeapi.ListPodSandboxResponse:
		field = &reply.Items
	case *runtimeapi.ListContainersResponse:
		field = &reply.Containers
	}
	items, _ := field.(*[]T)
	return items
}
