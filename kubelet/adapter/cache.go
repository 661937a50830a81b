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
	return a.GetForWorker(context.Background(), podUID, t, false)
}
