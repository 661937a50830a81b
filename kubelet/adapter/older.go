package adapter

// An Adapter has the methods of Kubernetes 1.37's interfaces. This file has those of the older
// releases. It names none of the interfaces, so that it compiles with every release.

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
)

// OlderPLEG is the PLEG of a 1.35 or 1.36 kubelet.
type OlderPLEG struct {
	*Adapter
	ctx context.Context
}

// KubeletPLEG returns the adapter as the PLEG of a 1.35 or 1.36 kubelet, whose Start takes
// no context. Once started, it runs until ctx ends.
func (a *Adapter) KubeletPLEG(ctx context.Context) OlderPLEG { return OlderPLEG{Adapter: a, ctx: ctx} }

// Start is [Adapter.Start].
func (p OlderPLEG) Start() { p.Adapter.Start(p.ctx) }

// RequestRelist is [Adapter.RequestRelist].
func (p OlderPLEG) RequestRelist(podUID types.UID) {
	p.Adapter.RequestRelist(klog.FromContext(p.ctx), podUID)
}

// SetPodWatchCondition reinspects the pod once. 1.35's only condition, that of a resize,
// is always true.
func (p OlderPLEG) SetPodWatchCondition(podUID types.UID, _ string, _ func(*kubecontainer.PodStatus) bool) {
	p.RequestReinspect(podUID)
}

// OlderCache is the pod cache of a 1.35 kubelet. It ignores writes, which only the
// kubelet's own PLEGs make.
type OlderCache struct{ *Adapter }

// KubeletCache returns the adapter as the pod cache of a 1.35 kubelet.
func (a *Adapter) KubeletCache() OlderCache { return OlderCache{a} }

// Set does nothing.
func (OlderCache) Set(types.UID, *kubecontainer.PodStatus, error, time.Time) bool { return false }

// Delete does nothing.
func (OlderCache) Delete(types.UID) {}

// UpdateTime does nothing.
func (OlderCache) UpdateTime(time.Time) {}
