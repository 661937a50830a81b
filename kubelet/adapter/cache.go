package adapter

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/pleg"
)

// Get returns the pod's status at once, however old. What has not been inspected
// yet, or hangs, stands in it as last known or as listed: after a restart the
// kubelet must see at first sight which pods have finished, or they count as
// active and admission rejects pods that are running. A status call that fails
// gives its error, as in the kubelet's own cache.
func (a *Adapter) Get(podUID types.UID) (*kubecontainer.PodStatus, error) {
	status, err := a.generator.Cache().Get(string(podUID))
	if err != nil && !errors.Is(err, pleg.ErrStuck) {
		return nil, err
	}
	return a.convertPod(status), nil
}

// GetNewerThan waits for a status that is newer than t and inspected in every
// part. It returns the error of a status call that fails at once, and that of one
// that hangs after CallTimeout: an error costs a pod worker at least 10 s of
// back-off, which a call that is merely slow does not deserve.
func (a *Adapter) GetNewerThan(podUID types.UID, t time.Time) (*kubecontainer.PodStatus, error) {
	status, err := a.generator.Cache().GetNewerThan(context.Background(), string(podUID), t)
	if errors.Is(err, pleg.ErrStuck) {
		status, err = a.awaitRecovery(string(podUID), t)
	}
	if err != nil {
		return nil, err
	}
	return a.convertPod(status), nil
}

func (a *Adapter) awaitRecovery(podUID string, t time.Time) (*pleg.PodStatus, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	timer := a.clock.NewTimer(a.callTimeout)
	defer timer.Stop()
	go func() {
		select {
		case <-timer.C():
			cancel()
		case <-ctx.Done():
		}
	}()

	status, err := a.generator.Cache().WaitNewerThan(ctx, podUID, t)
	if err == nil || ctx.Err() == nil {
		return status, err
	}
	// A pod worker takes context.Canceled for its own doing and does not log it.
	if inspectErr, ok := errors.AsType[*pleg.InspectError](err); ok {
		return nil, inspectErr
	}
	return nil, pleg.ErrStuck
}
