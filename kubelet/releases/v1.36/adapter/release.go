package adapter

// This file is all that the package knows of Kubernetes 1.36.

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/metrics"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"
)

var _ kubecontainer.ROCache = (*Adapter)(nil)

// podSyncEvent is what the kubelet's PLEG sends after a reinspection.
const podSyncEvent = kubepleg.PodSync

func recordPodList(took time.Duration) { metrics.PLEGPodRelistDuration.Observe(took.Seconds()) }

// KubeletPLEG returns the adapter as this release's PLEG, whose Start takes no
// context. Once started, it runs until ctx ends.
func (a *Adapter) KubeletPLEG(ctx context.Context) kubepleg.PodLifecycleEventGenerator {
	return kubeletPLEG{Adapter: a, ctx: ctx}
}

type kubeletPLEG struct {
	*Adapter
	ctx context.Context
}

func (p kubeletPLEG) Start() { p.Adapter.Start(p.ctx) }

func (p kubeletPLEG) RequestRelist(podUID types.UID) {
	p.Adapter.RequestRelist(klog.FromContext(p.ctx), podUID)
}
