package informer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/plegkit/plegkit/internal/procfs"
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

// ByCgroup returns the container that has this cgroup, or one above it. The path may be
// from /proc/PID/cgroup, from /sys/fs/cgroup or from [Container.CgroupPath], under either
// cgroup driver. Runtimes name a cgroup after its container's id, so this needs no
// [Options.Processes].
func (i *Informer) ByCgroup(path string) (*Container, bool) {
	i.store.mu.RLock()
	defer i.store.mu.RUnlock()
	// From the root down, as a container may name its own child cgroups as it likes.
	for name := range strings.SplitSeq(procfs.WithoutDeletedMark(strings.TrimSpace(path)), "/") {
		// The name is ID, crio-ID, cri-containerd-ID.scope or slice:cri-containerd:ID.
		id := strings.TrimSuffix(name[strings.LastIndexAny(name, "-:")+1:], ".scope")
		if c := i.store.byID[id]; c != nil && procfs.NamesContainer(name, id) {
			return c, true
		}
	}
	return nil, false
}

// ByPodUID returns a pod's containers, exited ones too, ordered as by [Informer.List].
func (i *Informer) ByPodUID(uid string) []*Container {
	return i.sorted(func() []*Container { return slices.Clone(i.store.byPodUID.containers[uid]) })
}

// ByPodName is [Informer.ByPodUID] for all the pods that have had this name.
func (i *Informer) ByPodName(namespace, name string) []*Container {
	return i.sorted(func() []*Container { return slices.Clone(i.store.byPodName.containers[podName{namespace, name}]) })
}

// List returns every container, in any state, ordered by namespace, pod, name and attempt.
func (i *Informer) List() []*Container {
	return i.sorted(func() []*Container { return slices.Collect(maps.Values(i.store.byID)) })
}

// sorted collects under the lock and sorts outside it.
func (i *Informer) sorted(collect func() []*Container) []*Container {
	i.store.mu.RLock()
	containers := collect()
	i.store.mu.RUnlock()
	slices.SortFunc(containers, func(a, b *Container) int {
		return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.ID, b.ID))
	})
	return containers
}
