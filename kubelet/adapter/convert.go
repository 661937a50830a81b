package adapter

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/pleg"
)

// convertContainer is the generator's status hook. The kubelet's conversion may read a
// termination message from disk, which is why it runs under the call's deadlines.
func (a *Adapter) convertContainer(ctx context.Context, pod pleg.PodRef, status *runtimeapi.ContainerStatus) (any, error) {
	converted := a.converter.ConvertContainerStatus(ctx, types.UID(pod.UID), status)
	if converted == nil {
		return nil, fmt.Errorf("the kubelet did not convert the status of container %q", status.GetId())
	}
	return converted, nil
}

// convertPod builds a status of the caller's own, because the kubelet's SyncPod
// writes to the one it is given. What the container and sandbox statuses point to
// is shared between readers, as in the kubelet's own cache.
func (a *Adapter) convertPod(pod *pleg.PodStatus) *kubecontainer.PodStatus {
	if pod.ListedAt.IsZero() {
		return &kubecontainer.PodStatus{ID: types.UID(pod.UID)}
	}
	status := &kubecontainer.PodStatus{
		ID:                      types.UID(pod.UID),
		Name:                    pod.Name,
		Namespace:               pod.Namespace,
		IPs:                     append([]string(nil), pod.IPs...),
		SandboxStatuses:         make([]*runtimeapi.PodSandboxStatus, 0, len(pod.Sandboxes)),
		ContainerStatuses:       make([]*kubecontainer.Status, 0, len(pod.Containers)),
		ActiveContainerStatuses: make([]*kubecontainer.Status, 0, len(pod.Containers)),
		TimeStamp:               pod.ListedAt,
	}
	for _, sandbox := range pod.Sandboxes {
		status.SandboxStatuses = append(status.SandboxStatuses, sandboxStatus(sandbox))
	}
	for _, container := range a.convertContainers(pod.Containers) {
		status.ContainerStatuses = append(status.ContainerStatuses, container.status)
		if container.active {
			status.ActiveContainerStatuses = append(status.ActiveContainerStatuses, container.status)
		}
	}
	return status
}

type convertedContainer struct {
	status *kubecontainer.Status
	active bool
}

// convertContainers orders as the kubelet does, by the time in the status and not
// the one in the list. But those of one name keep the generator's order, highest
// attempt first: the kubelet takes the first for the current one, and their times
// mislead after the clock has gone back.
func (a *Adapter) convertContainers(containers []pleg.Container) []convertedContainer {
	statuses := make([]kubecontainer.Status, len(containers))
	all := make([]convertedContainer, len(containers))
	for i := range containers {
		statuses[i] = a.containerStatus(&containers[i])
		all[i] = convertedContainer{status: &statuses[i], active: containers[i].Active}
	}
	newestFirst := func(a, b convertedContainer) int { return b.status.CreatedAt.Compare(a.status.CreatedAt) }
	if slices.IsSortedFunc(all, newestFirst) {
		return all
	}

	byName := map[string][]convertedContainer{}
	for _, converted := range all {
		byName[converted.status.Name] = append(byName[converted.status.Name], converted)
	}
	slices.SortStableFunc(all, newestFirst)
	for i := range all {
		// To the kubelet, a container without its labels has no name.
		if name := all[i].status.Name; name != "" {
			all[i] = byName[name][0]
			byName[name] = byName[name][1:]
		}
	}
	return all
}

func sandboxStatus(sandbox pleg.Sandbox) *runtimeapi.PodSandboxStatus {
	if sandbox.Status != nil {
		return sandbox.Status
	}
	listed := sandbox.Listed
	return &runtimeapi.PodSandboxStatus{
		Id:             listed.GetId(),
		Metadata:       listed.GetMetadata(),
		State:          listed.GetState(),
		CreatedAt:      listed.GetCreatedAt(),
		Labels:         listed.GetLabels(),
		Annotations:    listed.GetAnnotations(),
		RuntimeHandler: listed.GetRuntimeHandler(),
	}
}

func (a *Adapter) containerStatus(container *pleg.Container) kubecontainer.Status {
	if converted, ok := container.HookResult.(*kubecontainer.Status); ok {
		return *converted
	}
	// The kubelet's conversion is no use here: it may read files, and Get must not block.
	return kubecontainer.Status{
		ID:        kubecontainer.ContainerID{Type: a.converter.Type(), ID: container.ID},
		Name:      container.Name,
		State:     kubecontainer.State(container.State),
		CreatedAt: time.Unix(0, container.Listed.GetCreatedAt()),
		Image:     container.Listed.GetImage().GetImage(),
		ImageRef:  container.Listed.GetImageRef(),
	}
}
