package runtimes

import (
	"cmp"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// KubeletAPIVersion is what the kubelet sends in a VersionRequest.
const KubeletAPIVersion = "0.1.0"

// SandboxFilter returns the filter to send, which is never nil. For no filter at all,
// cri-dockerd adds leftover sandboxes that it cannot inspect.
func SandboxFilter(filter *runtimeapi.PodSandboxFilter) *runtimeapi.PodSandboxFilter {
	return cmp.Or(filter, &runtimeapi.PodSandboxFilter{})
}
