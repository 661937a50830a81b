package reply

import (
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	netutils "k8s.io/utils/net"

	"github.com/plegkit/plegkit/pleg"
)

// This file holds the kubelet's conventions: its labels, states and IPs.

// The labels that tie a container to its pod. A pod's list filters on the UID.
const (
	PodUIDLabel       = "io.kubernetes.pod.uid"
	PodNameLabel      = "io.kubernetes.pod.name"
	PodNamespaceLabel = "io.kubernetes.pod.namespace"
)

const (
	configSourceAnnotation = "kubernetes.io/config.source"
	apiServerSource        = "api"
)

// PodOfLabels names the pod of a container with these labels.
func PodOfLabels(labels map[string]string) pleg.PodRef {
	return pleg.PodRef{UID: labels[PodUIDLabel], Namespace: labels[PodNamespaceLabel], Name: labels[PodNameLabel]}
}

// PodOfSandbox names the sandbox's pod.
func PodOfSandbox(sandbox *runtimeapi.PodSandbox) pleg.PodRef {
	metadata := sandbox.GetMetadata()
	return pleg.PodRef{UID: metadata.GetUid(), Namespace: metadata.GetNamespace(), Name: metadata.GetName()}
}

// Static reports whether the sandbox's pod came from a file or a URL. Such a
// pod's priority is not resolved, so its source is the only sign of its importance.
func Static(sandbox *runtimeapi.PodSandbox) bool {
	source := sandbox.GetAnnotations()[configSourceAnnotation]
	return source != "" && source != apiServerSource
}

// ContainerState converts CRI's state of a container.
func ContainerState(state runtimeapi.ContainerState) pleg.State {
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

// SandboxState converts CRI's state of a sandbox.
func SandboxState(state runtimeapi.PodSandboxState) pleg.State {
	switch state {
	case runtimeapi.PodSandboxState_SANDBOX_READY:
		return pleg.StateRunning
	case runtimeapi.PodSandboxState_SANDBOX_NOTREADY:
		return pleg.StateExited
	default:
		return pleg.StateUnknown
	}
}

// SandboxIPs returns the addresses of a ready sandbox. One that does not parse
// discards them all.
func SandboxIPs(status *runtimeapi.PodSandboxStatus) []string {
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
