package adapter

// This file is all that the package knows of Kubernetes 1.35.

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"
)

// podSyncEvent is what the kubelet's PLEG sends after a reinspection.
const podSyncEvent = kubepleg.ConditionMet

// recordPodList has no metric to feed.
func recordPodList(time.Duration) {}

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

// SetPodWatchCondition reinspects the pod once. The kubelet's only condition, that
// of a resize, is always true.
func (p kubeletPLEG) SetPodWatchCondition(podUID types.UID, _ string, _ kubepleg.WatchCondition) {
	p.RequestReinspect(podUID)
}

// KubeletCache returns the adapter as this release's pod cache. It ignores writes,
// which only the kubelet's own PLEGs make.
func (a *Adapter) KubeletCache() kubecontainer.Cache { return kubeletCache{a} }

type kubeletCache struct{ *Adapter }

func (kubeletCache) Set(types.UID, *kubecontainer.PodStatus, error, time.Time) bool { return false }

func (kubeletCache) Delete(types.UID) {}

func (kubeletCache) UpdateTime(time.Time) {}
