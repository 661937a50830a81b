package engine

import (
	"cmp"

	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

// compareParts puts containers first, by newest and id, and then sandboxes, by
// highest attempt, newest and id.
func compareParts(a, b *part) int {
	switch {
	case a.ref.Sandbox && b.ref.Sandbox:
		return cmp.Or(
			cmp.Compare(b.listedSandbox.GetMetadata().GetAttempt(), a.listedSandbox.GetMetadata().GetAttempt()),
			cmp.Compare(b.listedSandbox.GetCreatedAt(), a.listedSandbox.GetCreatedAt()),
			cmp.Compare(a.ref.ID, b.ref.ID))
	case a.ref.Sandbox:
		return 1
	case b.ref.Sandbox:
		return -1
	default:
		return cmp.Or(
			cmp.Compare(b.listedContainer.GetCreatedAt(), a.listedContainer.GetCreatedAt()),
			cmp.Compare(a.ref.ID, b.ref.ID))
	}
}

// firstSandbox returns the only sandbox that can give the pod its IPs and its
// active containers, or nil.
func (p *pod) firstSandbox() *part {
	for _, part := range p.parts {
		if part.ref.Sandbox {
			return part
		}
	}
	return nil
}

// rename names the pod after its first sandbox or, failing that, its first
// container. A pod with neither keeps its name.
func (p *pod) rename() {
	if sandbox := p.firstSandbox(); sandbox != nil {
		metadata := sandbox.listedSandbox.GetMetadata()
		p.ref.Name, p.ref.Namespace = metadata.GetName(), metadata.GetNamespace()
	} else if len(p.parts) > 0 {
		labels := p.parts[0].listedContainer.GetLabels()
		p.ref.Name, p.ref.Namespace = labels[reply.PodNameLabel], labels[reply.PodNamespaceLabel]
	}
}

// static reports whether the pod came from a file or a URL. Such a pod's
// priority is not resolved, so its source is the only sign of its importance.
func (p *pod) static() bool {
	sandbox := p.firstSandbox()
	return sandbox != nil && reply.Static(sandbox.listedSandbox)
}

func podLogRef(pod pleg.PodRef) klog.ObjectRef {
	return klog.KRef(pod.Namespace, pod.Name)
}
