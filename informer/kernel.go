package informer

// This file has the lookups by what the kernel's events carry. Those come late, so
// each also finds a container that was removed within the last minute.

import (
	"net/netip"
	"strings"
	"time"

	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/pleg"
)

// ByCgroup returns the container that has this cgroup, or one above it. The path may be
// from /proc/PID/cgroup, from /sys/fs/cgroup or from [Container.CgroupPath], under either
// cgroup driver. Runtimes name a cgroup after its container's id, so this needs no
// [Options.Processes]. It finds a removed container for a minute.
func (i *Informer) ByCgroup(path string) (*Container, bool) {
	i.store.mu.RLock()
	defer i.store.mu.RUnlock()
	// From the root down, as a container may name its own child cgroups as it likes.
	for name := range strings.SplitSeq(procfs.WithoutDeletedMark(strings.TrimSpace(path)), "/") {
		// The name is ID, crio-ID, cri-containerd-ID.scope or slice:cri-containerd:ID.
		id := strings.TrimSuffix(name[strings.LastIndexAny(name, "-:")+1:], ".scope")
		if c := i.store.evenIfRemoved(id); c != nil && procfs.NamesContainer(name, id) {
			return c, true
		}
	}
	return nil, false
}

// ByCgroupID is [Informer.ByCgroup] for the id that bpf_get_current_cgroup_id gives. It
// needs [Options.Cgroups].
func (i *Informer) ByCgroupID(id uint64) (*Container, bool) {
	if i.cgroups == nil {
		return nil, false
	}
	path, found := i.cgroups.Path(id)
	if !found {
		return nil, false
	}
	return i.ByCgroup(path)
}

// ByMountNamespace returns the container that had the mount namespace of this inode number at
// a time, as the kernel soon gives a number out again. The zero time means now. It needs
// [Options.Processes] to tell the namespaces, and finds a removed container for a minute.
func (i *Informer) ByMountNamespace(inode uint64, at time.Time) (*Container, bool) {
	return i.byNamespace(&i.store.byMountNamespace, inode, at)
}

// ByPIDNamespace is [Informer.ByMountNamespace] for a PID namespace. If a pod's containers
// share one, it returns one of them. The host's belongs to none.
func (i *Informer) ByPIDNamespace(inode uint64, at time.Time) (*Container, bool) {
	return i.byNamespace(&i.store.byPIDNamespace, inode, at)
}

func (i *Informer) byNamespace(namespaces *index[uint64], inode uint64, at time.Time) (*Container, bool) {
	at = i.orNow(at)
	i.store.mu.RLock()
	defer i.store.mu.RUnlock()
	var owner *Container
	for _, c := range namespaces.containers[inode] {
		ended := c.State == pleg.StateExited && c.endedAt.Before(at)
		if !ended && !c.CreatedAt.After(at) && (owner == nil || ownedFirst(c, owner)) {
			owner = c
		}
	}
	return owner, owner != nil
}

// ownedFirst chooses between two containers of one namespace number, which both existed at
// the time. The number was not free until the first had ended. If neither is known to have
// ended, the older one's exit is still unseen.
func ownedFirst(a, b *Container) bool {
	aEnded := a.State == pleg.StateExited
	bEnded := b.State == pleg.StateExited
	switch {
	case aEnded && bEnded:
		return a.endedAt.Before(b.endedAt)
	case aEnded != bEnded:
		return aEnded
	default:
		return a.CreatedAt.After(b.CreatedAt)
	}
}

// ByIP returns the newest container of the pod that had this address at a time. The zero time
// means now. A pod has its addresses until its sandbox stops, and none on the host's network.
// It finds a removed container for a minute.
func (i *Informer) ByIP(ip netip.Addr, at time.Time) (*Container, bool) {
	at = i.orNow(at)
	i.store.mu.RLock()
	defer i.store.mu.RUnlock()
	var newest *Container
	for _, c := range i.store.byIP.containers[ip.Unmap()] {
		released := !c.ipsReleasedAt.IsZero() && c.ipsReleasedAt.Before(at)
		if !released && !c.CreatedAt.After(at) && (newest == nil || c.CreatedAt.After(newest.CreatedAt)) {
			newest = c
		}
	}
	return newest, newest != nil
}

func (i *Informer) orNow(at time.Time) time.Time {
	if at.IsZero() {
		return i.clock.Now()
	}
	return at
}
