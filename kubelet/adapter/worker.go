package adapter

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/kubelet/adapter/internal/service"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// longestReconnect covers the longest pause of the kubelet's client between two dials.
	longestReconnect = 5 * time.Second
	reconnectPoll    = 250 * time.Millisecond
)

// GetForWorker is [Adapter.GetNewerThan] for a pod worker. It also returns the
// context's error when ctx ends, as the kubelet has it do when the pod is to be
// terminated.
//
// While a known container blocks the lists, a worker waits even if its pod's status is
// fresh: its sync could stop a container, but start none. It also waits while the runtime is
// down, and while the update guard holds calls about one of the pod's containers.
//
// A worker that is terminating its pod goes on in a stall, and gets the best known
// status if the pod cannot be read, unless the pod has a preStop hook or a sidecar.
// That status may be out of date, and a sync that acted on it could start a container
// twice. So terminating must be the very value that decides what the worker does next,
// and not a second look at the pod's state.
func (a *Adapter) GetForWorker(ctx context.Context, podUID types.UID, t time.Time, terminating bool) (*kubecontainer.PodStatus, error) {
	began := a.clock.Now()
	defer func() { a.workerWait.Observe(a.clock.Since(began).Seconds()) }()
	get := a.statusToSync
	if terminating {
		get = a.statusToStop
	}
	status, err := get(ctx, podUID, t)
	if err == nil {
		a.awaitKubeletClient(ctx)
	}
	return status, err
}

func (a *Adapter) statusToSync(ctx context.Context, podUID types.UID, t time.Time) (*kubecontainer.PodStatus, error) {
	if err := a.awaitRuntime(ctx, podUID); err != nil {
		return nil, err
	}
	pod, err := a.generator.Cache().GetNewerThan(ctx, string(podUID), t)
	switch {
	case errors.Is(err, pleg.ErrStuck):
		pod, err = a.waitFor(ctx, string(podUID), t, a.callTimeout)
	case status.Code(err) == codes.Unavailable && a.justHadOutage():
		// The error is the outage's, and the status is being read again.
		pod, err = a.waitFor(ctx, string(podUID), t, longestReconnect)
	}
	if err != nil {
		return nil, err
	}
	return a.convertPod(pod), nil
}

// justHadOutage counts one that goes on, as a status can be published a moment before the
// outage is known to be over.
func (a *Adapter) justHadOutage() bool {
	state := a.stall.State()
	return state.Down || a.clock.Since(state.DownUntil) <= longestReconnect
}

// awaitKubeletClient lets the kubelet's own connection catch up after an outage. Ours may
// be back first, and a sync that fails costs its pod at least 10 s.
func (a *Adapter) awaitKubeletClient(ctx context.Context) {
	client := a.kubeletClient.Load()
	if client == nil || !a.justHadOutage() {
		return
	}
	ctx, cancel := a.withTimeout(ctx, longestReconnect)
	defer cancel()
	for ctx.Err() == nil {
		if _, err := (*client).Version(ctx, ""); status.Code(err) != codes.Unavailable {
			return
		}
		times.Sleep(ctx, a.clock, reconnectPoll)
	}
}

// awaitRuntime returns once the lists are neither blocked nor down, and none of the pod's
// containers waits for the runc of an update that was cut.
func (a *Adapter) awaitRuntime(ctx context.Context, podUID types.UID) error {
	if err := a.stall.AwaitEnd(ctx); err != nil || a.guard == nil {
		return err
	}
	pod, _ := a.generator.Cache().Get(string(podUID)) // Its ids are good even with an error.
	for _, container := range pod.Containers {
		if err := service.AwaitShim(ctx, a.guard, container.ID); err != nil {
			return err
		}
	}
	return nil
}

// waitFor waits for a fresh status until ctx ends or its patience does.
func (a *Adapter) waitFor(ctx context.Context, podUID string, t time.Time, patience time.Duration) (*pleg.PodStatus, error) {
	waiting, cancel := a.withTimeout(ctx, patience)
	defer cancel()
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

// withTimeout is [context.WithTimeout] on the adapter's clock. It ends as a cancel.
func (a *Adapter) withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	timer := a.clock.NewTimer(timeout)
	go func() {
		defer timer.Stop()
		select {
		case <-timer.C():
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
