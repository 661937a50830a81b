package records

import (
	"cmp"
	"slices"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// arrange sorts the pod, and names it after its first sandbox or, failing that,
// its first container. A pod with neither keeps its name.
func (p *Pod) arrange() {
	slices.SortFunc(p.Containers, kubeletOrder)
	p.putLatestAttemptsFirst()
	named := p.Ref
	if sandbox := p.FirstSandbox(); sandbox != nil {
		named = reply.PodOfSandbox(sandbox.ListedSandbox)
	} else if len(p.Containers) > 0 {
		named = reply.PodOfLabels(p.Containers[0].ListedContainer.GetLabels())
	}
	p.Mixed = p.Mixed || p.holdsOthersThan(named)
	if p.Mixed {
		named = pleg.PodRef{}
	}
	p.Ref.Name = named.Name
	p.Ref.Namespace = named.Namespace
}

// holdsOthersThan reports whether any part of the record belongs to another pod.
func (p *Pod) holdsOthersThan(pod pleg.PodRef) bool {
	// With no UID to go by, the old name's last events may be on their way.
	if pod.UID == "" && p.Ref.Name != "" && p.Ref != pod {
		return true
	}
	return slices.ContainsFunc(p.Containers, func(c *Container) bool {
		if c.Ref.Sandbox {
			return reply.PodOfSandbox(c.ListedSandbox) != pod
		}
		// Only its sandbox says where an unlabelled container belongs.
		inOwnSandbox := func(sandbox *Container) bool { return sandbox.Ref.ID == c.ListedContainer.GetPodSandboxId() }
		return pod.UID == "" && !slices.ContainsFunc(p.Containers, inOwnSandbox)
	})
}

// putLatestAttemptsFirst reorders the containers of each name among their own places.
// Their times mislead after the clock has gone back, and the kubelet takes the first
// of a name for the current one.
func (p *Pod) putLatestAttemptsFirst() {
	byName := map[string][]*Container{}
	for _, c := range p.Containers {
		if !c.Ref.Sandbox {
			byName[c.Ref.Name] = append(byName[c.Ref.Name], c)
		}
	}
	for _, attempts := range byName {
		slices.SortStableFunc(attempts, func(a, b *Container) int {
			return cmp.Compare(b.ListedContainer.GetMetadata().GetAttempt(), a.ListedContainer.GetMetadata().GetAttempt())
		})
	}
	for n, c := range p.Containers {
		if name := c.Ref.Name; !c.Ref.Sandbox {
			p.Containers[n] = byName[name][0]
			byName[name] = byName[name][1:]
		}
	}
}

// kubeletOrder puts containers first, by newest and id, and then sandboxes, by
// highest attempt, newest and id.
func kubeletOrder(a, b *Container) int {
	switch {
	case a.Ref.Sandbox == b.Ref.Sandbox:
		return cmp.Or(
			cmp.Compare(b.ListedSandbox.GetMetadata().GetAttempt(), a.ListedSandbox.GetMetadata().GetAttempt()),
			cmp.Compare(b.ListedSandbox.GetCreatedAt(), a.ListedSandbox.GetCreatedAt()),
			cmp.Compare(b.ListedContainer.GetCreatedAt(), a.ListedContainer.GetCreatedAt()),
			cmp.Compare(a.Ref.ID, b.Ref.ID))
	case a.Ref.Sandbox:
		return 1
	default:
		return -1
	}
}
