package adapter

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/klog/v2"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/kubelet/internal/service"
	"github.com/plegkit/plegkit/pleg"
)

// stopPatience is how long a terminating worker waits for a fresh status before
// it settles for the best known. That leaves time for the list that it asks for.
const stopPatience = 3 * time.Second

// GetForWorker is [Adapter.GetNewerThan] for a pod worker. It also returns the
// context's error when ctx ends, as the kubelet has it do when the pod is to be
// terminated.
//
// A worker that is terminating its pod gets the best known status, and no error,
// if the pod cannot be read or a known container blocks the lists. That status
// may be out of date, and a sync that acted on it could start a container twice.
// So terminating must be the very value that decides what the worker does next,
// and not a second look at the pod's state.
func (a *Adapter) GetForWorker(ctx context.Context, podUID types.UID, t time.Time, terminating bool) (*kubecontainer.PodStatus, error) {
	if terminating {
		return a.statusToStop(ctx, string(podUID), t)
	}
	status, err := a.generator.Cache().GetNewerThan(ctx, string(podUID), t)
	if errors.Is(err, pleg.ErrStuck) {
		status, err = a.waitFor(ctx, string(podUID), t, a.callTimeout)
	}
	if err != nil {
		return nil, err
	}
	return a.convertPod(status), nil
}

// statusToStop waits on while the runtime is only slow: a container that the
// status lacks is killed with its sandbox, and gets no grace period.
func (a *Adapter) statusToStop(ctx context.Context, podUID string, t time.Time) (*kubecontainer.PodStatus, error) {
	for {
		status, err := a.waitFor(ctx, podUID, t, stopPatience)
		if err == nil {
			return a.convertPod(status), nil
		}
		if ctx.Err() != nil || errors.Is(err, pleg.ErrStopped) {
			return nil, err
		}
		status, err = a.generator.Cache().Get(podUID)
		if err == nil {
			err = service.Blocked(a.brief)
		}
		if err != nil {
			klog.FromContext(ctx).Info("Stopping a pod by its best known status",
				"pod", klog.KRef(status.Namespace, status.Name), "podUID", podUID, "cause", err)
			return a.convertBestKnown(status), nil
		}
	}
}

// waitFor waits for a fresh status until ctx ends or its patience does.
func (a *Adapter) waitFor(ctx context.Context, podUID string, t time.Time, patience time.Duration) (*pleg.PodStatus, error) {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := a.clock.NewTimer(patience)
	defer timer.Stop()
	go func() {
		select {
		case <-timer.C():
			cancel()
		case <-waiting.Done():
		}
	}()

	status, err := a.generator.Cache().WaitNewerThan(waiting, podUID, t)
	if err == nil || waiting.Err() == nil || ctx.Err() != nil {
		return status, err
	}
	// A pod worker takes context.Canceled for its own doing and does not log it.
	var inspectErr *pleg.InspectError
	if errors.As(err, &inspectErr) {
		return nil, inspectErr
	}
	return nil, pleg.ErrStuck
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
