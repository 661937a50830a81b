package informer

import (
	"maps"
	"slices"
	"strings"
)

// Get returns the container with this id, or the only one whose id has this prefix of at
// least four characters. The id may be written as in a pod's status: "containerd://…".
func (i *Informer) Get(id string) (*Container, bool) {
	if _, bare, found := strings.Cut(id, "://"); found {
		id = bare
	}
	i.store.mu.RLock()
	defer i.store.mu.RUnlock()
	match := i.store.byID[id]
	if match != nil || len(id) < prefixLength {
		return match, match != nil
	}
	for _, c := range i.store.byPrefix.containers[id[:prefixLength]] {
		if !strings.HasPrefix(c.ID, id) {
			continue
		}
		if match != nil {
			return nil, false
		}
		match = c
	}
	return match, match != nil
}

// ByPID returns the running container whose first process has this PID. It needs
// [Options.Processes]. For any other process, pass its cgroup to [Informer.ByCgroup].
func (i *Informer) ByPID(pid int) (*Container, bool) {
	i.store.mu.RLock()
	defer i.store.mu.RUnlock()
	// Two have one PID while the exit of the first is still unseen.
	var newest *Container
	for _, c := range i.store.byPID.containers[pid] {
		if newest == nil || c.StartedAt.After(newest.StartedAt) {
			newest = c
		}
	}
	return newest, newest != nil
}

// usualPod is more containers than most pods have, dead ones included.
const usualPod = 16

// ByPodUID returns a pod's containers, exited ones too, ordered as by [Informer.List]. The slice
// is the caller's. For up to 16 containers it is on the caller's stack, unless that keeps it.
func (i *Informer) ByPodUID(uid string) []*Container {
	return i.appendByPodUID(make([]*Container, 0, usualPod), uid)
}

// ByPodName is [Informer.ByPodUID] for all the pods that have had this name.
func (i *Informer) ByPodName(namespace, name string) []*Container {
	return i.appendByPodName(make([]*Container, 0, usualPod), podName{namespace, name})
}

// These two keep their callers small enough to be inlined, which their slices need.

func (i *Informer) appendByPodUID(to []*Container, uid string) []*Container {
	i.store.mu.RLock()
	defer i.store.mu.RUnlock()
	return appendOrNil(to, i.store.byPodUID.containers[uid])
}

func (i *Informer) appendByPodName(to []*Container, name podName) []*Container {
	i.store.mu.RLock()
	defer i.store.mu.RUnlock()
	return appendOrNil(to, i.store.byPodName.containers[name])
}

func appendOrNil(to, containers []*Container) []*Container {
	if len(containers) == 0 {
		return nil
	}
	return append(to, containers...)
}

// List returns every container, in any state, ordered by namespace, pod, name and attempt.
func (i *Informer) List() []*Container {
	i.store.mu.RLock()
	containers := slices.Collect(maps.Values(i.store.byID))
	i.store.mu.RUnlock()
	slices.SortFunc(containers, listOrder)
	return containers
}
