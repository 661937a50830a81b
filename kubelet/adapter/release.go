package adapter

// This file is all that the package knows of Kubernetes 1.37, whose interfaces an
// Adapter has as it is. Each folder in ../releases has its own.

import (
	"time"

	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/metrics"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"
)

var (
	_ kubepleg.PodLifecycleEventGenerator = (*Adapter)(nil)
	_ kubecontainer.ROCache               = (*Adapter)(nil)
)

// podSyncEvent is what the kubelet's PLEG sends after a reinspection.
const podSyncEvent = kubepleg.PodSync

func recordPodList(took time.Duration) { metrics.PLEGPodRelistDuration.Observe(took.Seconds()) }
