package engine

import (
	"cmp"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"
	netutils "k8s.io/utils/net"

	"github.com/plegkit/plegkit/pleg"
)

// This file holds the kubelet's conventions: its labels, states, order and IPs.

const (
	// PodUIDLabel ties a container to its pod, and is what a pod's list filters on.
	PodUIDLabel       = "io.kubernetes.pod.uid"
	podNameLabel      = "io.kubernetes.pod.name"
	podNamespaceLabel = "io.kubernetes.pod.namespace"

	configSourceAnnotation = "kubernetes.io/config.source"
	apiServerSource        = "api"
)

func containerState(state runtimeapi.ContainerState) pleg.State {
	switch state {
	case runtimeapi.ContainerState_CONTAINER_CREATED:
		return pleg.StateCreated
	case runtimeapi.ContainerState_CONTAINER_RUNNING:
		return pleg.StateRunning
	case runtimeapi.ContainerState_CONTAINER_EXITED:
		return pleg.StateExited
	default:
		return pleg.StateUnknown
	}
}

func sandboxState(state runtimeapi.PodSandboxState) pleg.State {
	switch state {
	case runtimeapi.PodSandboxState_SANDBOX_READY:
		return pleg.StateRunning
	case runtimeapi.PodSandboxState_SANDBOX_NOTREADY:
		return pleg.StateExited
	default:
		return pleg.StateUnknown
	}
}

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
		p.ref.Name, p.ref.Namespace = labels[podNameLabel], labels[podNamespaceLabel]
	}
}

// static reports whether the pod came from a file or a URL. Such a pod's
// priority is not resolved, so its source is the only sign of its importance.
func (p *pod) static() bool {
	sandbox := p.firstSandbox()
	if sandbox == nil {
		return false
	}
	source := sandbox.listedSandbox.GetAnnotations()[configSourceAnnotation]
	return source != "" && source != apiServerSource
}

// sandboxIPs returns the addresses of a ready sandbox. One that does not parse
// discards them all.
func sandboxIPs(status *runtimeapi.PodSandboxStatus) []string {
	network := status.GetNetwork()
	if network == nil || status.GetState() != runtimeapi.PodSandboxState_SANDBOX_READY {
		return nil
	}
	var ips []string
	if network.GetIp() != "" {
		ips = append(ips, network.GetIp())
	}
	for _, additional := range network.GetAdditionalIps() {
		ips = append(ips, additional.GetIp())
	}
	for _, ip := range ips {
		if netutils.ParseIPSloppy(ip) == nil {
			return nil
		}
	}
	return ips
}

func podLogRef(pod pleg.PodRef) klog.ObjectRef {
	return klog.KRef(pod.Namespace, pod.Name)
}
