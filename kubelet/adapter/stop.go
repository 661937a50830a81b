package adapter

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"
	kubelettypes "k8s.io/kubelet/pkg/types"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"

	"github.com/plegkit/plegkit/internal/runtimes"
	"github.com/plegkit/plegkit/pleg"
)

// stopPatience is how long a terminating worker waits for a fresh status before
// it settles for the best known. That leaves time for the list that it asks for.
const stopPatience = 3 * time.Second

// statusToStop returns the status for a worker that is terminating its pod.
func (a *Adapter) statusToStop(ctx context.Context, podUID types.UID, t time.Time) (*kubecontainer.PodStatus, error) {
	if a.stopsInSteps(podUID) {
		// Its grace period would run out while a step waits for the runtime. So it
		// begins no sooner than under the kubelet's own PLEG, whose call times out then.
		patient, cancel := a.withTimeout(ctx, a.callTimeout)
		defer cancel()
		// The loop below meets their errors again.
		_ = a.awaitRuntime(patient, podUID)
		_, _ = a.generator.Cache().WaitNewerThan(patient, string(podUID), t)
		a.awaitHiddenLocks(patient, podUID)
	}
	for {
		status, err := a.waitFor(ctx, string(podUID), t, stopPatience)
		if err == nil {
			return a.convertPod(status), nil
		}
		if ctx.Err() != nil || errors.Is(err, pleg.ErrStopped) {
			return nil, err
		}
		status, unreadable := a.generator.Cache().Get(string(podUID))
		if unreadable == nil {
			continue
		}
		if bestKnown := a.convertBestKnown(status); a.showsAllThatRun(ctx, bestKnown) {
			klog.FromContext(ctx).Info("Stopping a pod by its best known status",
				"pod", klog.KRef(status.Namespace, status.Name), "podUID", podUID, "cause", unreadable)
			return bestKnown, nil
		}
	}
}

// awaitHiddenLocks waits for the pod's containers on the patched containerd, where no stall
// shows that one is locked. A request to attach waits for the lock, and only gives a URL.
func (a *Adapter) awaitHiddenLocks(ctx context.Context, podUID types.UID) {
	client := a.kubeletClient.Load()
	if client == nil {
		return
	}
	if version, err := (*client).Version(ctx, ""); err != nil || !runtimes.Of(version).LockIsHidden {
		return
	}
	pod, _ := a.generator.Cache().Get(string(podUID)) // Its ids are good even with an error.
	for _, container := range pod.Containers {
		if container.State == pleg.StateRunning {
			// Any answer shows that the lock was free.
			_, _ = (*client).Attach(ctx, &runtimeapi.AttachRequest{ContainerId: container.ID, Stdout: true})
		}
	}
}

// stopsInSteps reports whether a pod may have a preStop hook or a sidecar.
func (a *Adapter) stopsInSteps(podUID types.UID) bool {
	if a.pods == nil {
		return true
	}
	pod, known := a.pods.GetPodByUID(podUID)
	hasHook := func(c v1.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PreStop != nil }
	return !known || kubetypes.HasRestartableInitContainer(pod) || slices.ContainsFunc(pod.Spec.Containers, hasHook)
}

// showsAllThatRun checks a status against a list of its own. A running container that
// it lacks would be killed with its sandbox, and get no grace period.
func (a *Adapter) showsAllThatRun(ctx context.Context, status *kubecontainer.PodStatus) bool {
	ctx, cancel := a.withTimeout(ctx, stopPatience)
	defer cancel()
	running, err := a.runtime.ListContainers(ctx, &runtimeapi.ContainerFilter{
		State:         &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING},
		LabelSelector: map[string]string{kubelettypes.KubernetesPodUIDLabel: string(status.ID)},
	})
	missing := func(listed *runtimeapi.Container) bool {
		return !slices.ContainsFunc(status.ContainerStatuses, func(known *kubecontainer.Status) bool {
			return known.ID.ID == listed.GetId() && known.State == kubecontainer.ContainerStateRunning
		})
	}
	return err == nil && !slices.ContainsFunc(running, missing)
}

// convertBestKnown shows as running each container that was listed past its
// creation but not read since. The kubelet signals only those that run, and would
// publish an exit that nobody has read as a success.
func (a *Adapter) convertBestKnown(pod *pleg.PodStatus) *kubecontainer.PodStatus {
	unread := map[string]bool{}
	for _, container := range pod.Containers {
		unread[container.ID] = container.Listed.GetState() != runtimeapi.ContainerState_CONTAINER_CREATED &&
			(container.Status == nil || container.State == pleg.StateCreated)
	}
	status := a.convertPod(pod)
	for _, container := range status.ContainerStatuses {
		if unread[container.ID.ID] {
			container.State = kubecontainer.ContainerStateRunning
		}
	}
	return status
}

// stopping tells the update guard whether a container's pod is being terminated.
func stopping(cache pleg.Cache, terminating func(types.UID) bool) func(containerID string) bool {
	return func(containerID string) bool {
		podUID, found := podOf(cache, containerID)
		return found && terminating(types.UID(podUID))
	}
}

func podOf(cache pleg.Cache, containerID string) (podUID string, found bool) {
	for _, pod := range cache.List() {
		if slices.ContainsFunc(pod.Containers, func(c pleg.Container) bool { return c.ID == containerID }) {
			return pod.UID, true
		}
	}
	return "", false
}
