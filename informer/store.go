package informer

import (
	"slices"
	"sync"

	"github.com/plegkit/plegkit/pleg"
)

// prefixLength hex digits make 65,536 buckets, so a bucket rarely holds two containers.
const prefixLength = 4

// store is the table of containers, with its indexes.
type store struct {
	mu        sync.RWMutex
	byID      map[string]*Container
	byPrefix  index[string]
	byPID     index[int]
	byPodUID  index[string]
	byPodName index[podName]
}

type podName struct{ namespace, name string }

func newStore() *store {
	return &store{
		byID:      map[string]*Container{},
		byPrefix:  newIndex(func(c *Container) (string, bool) { return c.ID[:min(len(c.ID), prefixLength)], true }),
		byPID:     newIndex(func(c *Container) (int, bool) { return c.PID, c.PID > 0 && c.State != pleg.StateExited }),
		byPodUID:  newIndex(func(c *Container) (string, bool) { return c.Pod.UID, true }),
		byPodName: newIndex(func(c *Container) (podName, bool) { return podName{c.Pod.Namespace, c.Pod.Name}, true }),
	}
}

// set replaces old, which is nil for a new container.
func (s *store) set(old, container *Container) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID[container.ID] = container
	s.reindex(old, container)
}

func (s *store) delete(container *Container) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, container.ID)
	s.reindex(container, nil)
}

func (s *store) reindex(old, container *Container) {
	s.byPrefix.replace(old, container)
	s.byPID.replace(old, container)
	s.byPodUID.replace(old, container)
	s.byPodName.replace(old, container)
}

// index finds containers by a key, which some may lack.
type index[K comparable] struct {
	keyOf      func(*Container) (K, bool)
	containers map[K][]*Container
}

func newIndex[K comparable](keyOf func(*Container) (K, bool)) index[K] {
	return index[K]{keyOf: keyOf, containers: map[K][]*Container{}}
}

// replace takes nil for either.
func (i index[K]) replace(old, container *Container) {
	if old != nil {
		key, _ := i.keyOf(old)
		i.containers[key] = slices.DeleteFunc(i.containers[key], func(c *Container) bool { return c == old })
		if len(i.containers[key]) == 0 {
			delete(i.containers, key)
		}
	}
	if container != nil {
		if key, ok := i.keyOf(container); ok {
			i.containers[key] = append(i.containers[key], container)
		}
	}
}
