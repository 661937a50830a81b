package informer

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/plegkit/plegkit/pleg"
)

const (
	// prefixLength hex digits make 65,536 buckets, so a bucket rarely holds two containers.
	prefixLength = 4

	// A removed container can be found by the kernel's names for it for this long, as
	// the kernel's events reach an agent late. Past maxRemoved, the oldest goes sooner.
	removedFor = time.Minute
	maxRemoved = 4096
)

// store is the table of containers, with its indexes.
type store struct {
	mu sync.RWMutex
	// These hold only the containers that the runtime has.
	byID      map[string]*Container
	byPrefix  index[string]
	byPID     index[int]
	byPodUID  index[string]
	byPodName index[podName]

	// These also hold the removed ones.
	byMountNamespace index[uint64]
	byPIDNamespace   index[uint64]
	byIP             index[netip.Addr]

	removedByID map[string]*Container
	// removed holds them in the order of their removal.
	removed []*Container
}

type podName struct{ namespace, name string }

func newStore() *store {
	return &store{
		byID:             map[string]*Container{},
		byPrefix:         newIndex(func(c *Container) []string { return []string{c.ID[:min(len(c.ID), prefixLength)]} }),
		byPID:            newIndex(livePID),
		byPodUID:         newIndex(func(c *Container) []string { return []string{c.Pod.UID} }),
		byPodName:        newIndex(func(c *Container) []podName { return []podName{{c.Pod.Namespace, c.Pod.Name}} }),
		byMountNamespace: newIndex(func(c *Container) []uint64 { return unlessZero(c.MountNamespace) }),
		byPIDNamespace:   newIndex(func(c *Container) []uint64 { return unlessZero(c.PIDNamespace) }),
		byIP:             newIndex(addresses),
		removedByID:      map[string]*Container{},
	}
}

func livePID(c *Container) []int {
	if c.State == pleg.StateExited {
		return nil
	}
	return unlessZero(c.PID)
}

func unlessZero[K int | uint64](key K) []K {
	if key <= 0 {
		return nil
	}
	return []K{key}
}

func addresses(c *Container) (parsed []netip.Addr) {
	for _, ip := range c.IPs {
		if address, err := netip.ParseAddr(ip); err == nil {
			parsed = append(parsed, address.Unmap())
		}
	}
	return parsed
}

// set replaces old, which is nil for a new container.
func (s *store) set(old, container *Container) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID[container.ID] = container
	s.reindexPresent(old, container)
	s.reindexEvenIfRemoved(old, container)
}

// remove replaces old with its last state.
func (s *store) remove(old, last *Container) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, old.ID)
	s.reindexPresent(old, nil)
	s.reindexEvenIfRemoved(old, last)
	s.removedByID[last.ID] = last
	s.removed = append(s.removed, last)
	if len(s.removed) > maxRemoved {
		s.forgetOldest()
	}
}

// expire forgets what was removed long enough ago. It returns when to call it again, or zero.
func (s *store) expire(now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.removed) > 0 {
		if until := s.removed[0].SeenAt.Add(removedFor); until.After(now) {
			return until
		}
		s.forgetOldest()
	}
	return time.Time{}
}

func (s *store) forgetOldest() {
	oldest := s.removed[0]
	s.removed[0] = nil
	s.removed = s.removed[1:]
	s.reindexEvenIfRemoved(oldest, nil)
	// Docker runs a container again under its id.
	if s.removedByID[oldest.ID] == oldest {
		delete(s.removedByID, oldest.ID)
	}
}

func (s *store) reindexPresent(old, container *Container) {
	s.byPrefix.replace(old, container)
	s.byPID.replace(old, container)
	s.byPodUID.replace(old, container)
	s.byPodName.replace(old, container)
}

func (s *store) reindexEvenIfRemoved(old, container *Container) {
	s.byMountNamespace.replace(old, container)
	s.byPIDNamespace.replace(old, container)
	s.byIP.replace(old, container)
}

// evenIfRemoved needs the lock.
func (s *store) evenIfRemoved(id string) *Container {
	if c := s.byID[id]; c != nil {
		return c
	}
	return s.removedByID[id]
}

// index finds containers by their keys, of which each may have any number.
type index[K comparable] struct {
	keysOf func(*Container) []K
	// containers holds each key's in the order of a list.
	containers map[K][]*Container
}

func newIndex[K comparable](keysOf func(*Container) []K) index[K] {
	return index[K]{keysOf: keysOf, containers: map[K][]*Container{}}
}

// replace takes nil for either.
func (i index[K]) replace(old, container *Container) {
	if old != nil {
		for _, key := range i.keysOf(old) {
			i.containers[key] = slices.DeleteFunc(i.containers[key], func(c *Container) bool { return c == old })
			if len(i.containers[key]) == 0 {
				delete(i.containers, key)
			}
		}
	}
	if container != nil {
		for _, key := range i.keysOf(container) {
			at, _ := slices.BinarySearchFunc(i.containers[key], container, listOrder)
			i.containers[key] = slices.Insert(i.containers[key], at, container)
		}
	}
}

func listOrder(a, b *Container) int {
	return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name),
		cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.ID, b.ID))
}
