package adapter

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"

	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

// Mode says which PLEG a kubelet runs.
type Mode string

// The modes.
const (
	// ModeRelist is plegkit's relisting PLEG, and the default.
	ModeRelist Mode = "relist"
	// ModeEvented is plegkit's evented PLEG.
	ModeEvented Mode = "evented"
	// ModeOff tells a patched kubelet to keep its own PLEG. There is no Adapter
	// in this mode.
	ModeOff Mode = "off"
)

// Converter is the part of the kubelet's runtime manager that turns CRI
// statuses into the kubelet's. The patch exports the conversion.
type Converter interface {
	// Type is the runtime's name, as in "containerd://".
	Type() string
	ConvertContainerStatus(ctx context.Context, podUID types.UID, status *runtimeapi.ContainerStatus) *kubecontainer.Status
}

// LateConverter is a [Converter] that is made after the adapter, as the runtime
// manager is when it is given [Adapter.WrapRuntimeService]. It is not called
// before [Adapter.Start].
type LateConverter func() Converter

// Type is the converter's.
func (c LateConverter) Type() string { return c().Type() }

// ConvertContainerStatus is the converter's.
func (c LateConverter) ConvertContainerStatus(ctx context.Context, podUID types.UID, status *runtimeapi.ContainerStatus) *kubecontainer.Status {
	return c().ConvertContainerStatus(ctx, podUID, status)
}

// PodGetter is the part of the kubelet's pod manager that knows a pod's spec.
type PodGetter interface {
	GetPodByUID(uid types.UID) (*v1.Pod, bool)
}

// Options configures an [Adapter]. The zero value of every field is its default.
type Options struct {
	// Mode is [ModeRelist] or [ModeEvented].
	Mode Mode
	// Pods, if set, has the pods that the kubelet calls critical inspected first
	// under a backlog, beside those that PLEG.Critical marks. It also tells
	// [Adapter.GetForWorker] which pods can safely be stopped while they cannot be read.
	Pods PodGetter
	// Terminating, if set, reports whether a pod is to be terminated. The update guard
	// then sends no retry that would keep the pod's worker from that.
	Terminating func(podUID types.UID) bool
	// PLEG tunes the generator. Its StatusHook belongs to the adapter and must be
	// nil. Its CallTimeout is also how long a pod worker waits for a stuck pod.
	// On a runtime whose event stream is shared, [ModeEvented] polls unless
	// AllowSharedStream is set.
	PLEG pleg.Options
	// DisableProcessWatcher keeps the adapter from making a process watcher of
	// its own when PLEG has none.
	DisableProcessWatcher bool

	// UpdateGuard tunes the guard in [Adapter.WrapRuntimeService]. By default its
	// Clock is PLEG's, and its Timeout PLEG's CallTimeout.
	UpdateGuard updateguard.Options
	// DisableUpdateGuard lets every update through untouched.
	DisableUpdateGuard bool

	// Recorder, if set, gets a warning when a container has a problem, and another
	// event when that is over. They go on its pod, unless Pods lacks that. A pod that is
	// only the victim of a fault of the node gets none.
	Recorder record.EventRecorder
	// Node, if set, returns the node, which then gets those events too, and those of its own faults.
	Node func() *v1.ObjectReference
	// Registerer, if set, has the plegkit_ metrics while the adapter runs.
	Registerer prometheus.Registerer
	// PodRelistDuration, if set, gets the seconds that each list of one pod took. The
	// kubelet has such a histogram from 1.36 on.
	PodRelistDuration prometheus.Observer
}

func (o Options) hasPod(uid types.UID) bool {
	if o.Pods == nil {
		return true
	}
	_, ok := o.Pods.GetPodByUID(uid)
	return ok
}

func (o Options) critical(status *pleg.PodStatus) bool {
	if o.PLEG.Critical != nil && o.PLEG.Critical(status) {
		return true
	}
	if o.Pods == nil {
		return false
	}
	pod, ok := o.Pods.GetPodByUID(types.UID(status.UID))
	return ok && kubetypes.IsCriticalPod(pod)
}
