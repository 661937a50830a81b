package stock

// This file is all that the package knows of Kubernetes 1.36.

import (
	"context"
	"path/filepath"
	"time"

	"go.opentelemetry.io/otel/trace/noop"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/record"
	internalapi "k8s.io/cri-api/pkg/apis"
	remote "k8s.io/cri-client/pkg"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/kubelet/allocation/state"
	kubeletconfig "k8s.io/kubernetes/pkg/kubelet/apis/config"
	"k8s.io/kubernetes/pkg/kubelet/cm"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/kuberuntime"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"
	"k8s.io/utils/clock"
)

const (
	// PodSync is the event that follows a reinspection.
	PodSync = kubepleg.PodSync
	// ListsByLabel says that the PLEG lists a pod again, by its UID label, to inspect it.
	ListsByLabel = false
)

func dial(ctx context.Context, endpoint string, timeout time.Duration) (internalapi.RuntimeService, error) {
	streaming := utilfeature.DefaultFeatureGate.Enabled(features.CRIListStreaming)
	return remote.NewRemoteRuntimeService(ctx, endpoint, timeout, noop.NewTracerProvider(), streaming)
}

func hangUp(service internalapi.RuntimeService) error { return service.Close(context.Background()) }

func newGeneric(ctx context.Context, runtime kubecontainer.Runtime, events chan *kubepleg.PodLifecycleEvent,
	durations *kubepleg.RelistDuration, cache kubecontainer.Cache,
) kubepleg.PodLifecycleEventGenerator {
	return kubepleg.NewGenericPLEG(klog.FromContext(ctx), runtime, events, durations, cache, clock.RealClock{})
}

// newEvented returns nil, as only the benchmarks run the EventedPLEG, on the newest release.
func newEvented(internalapi.RuntimeService, PLEG) (start func(context.Context)) { return nil }

// WriteActuated writes the checkpoint of a container's resources that a runtime
// manager reads from its [Options.Dir].
func WriteActuated(dir string, uid types.UID, container string, resources v1.ResourceRequirements) error {
	actuated, err := state.NewStateCheckpoint(dir, actuatedFile)
	if err != nil {
		return err
	}
	return actuated.SetContainerResources(uid, container, resources)
}

// newRuntimeManager leaves out what only starting and stopping pods needs.
func newRuntimeManager(ctx context.Context, service internalapi.RuntimeService, dir string) (kubecontainer.Runtime, error) {
	runtime, _, err := kuberuntime.NewKubeGenericRuntimeManager(
		ctx,
		&record.FakeRecorder{},
		nil, nil, nil, // probe results
		dir,
		filepath.Join(dir, "logs"),
		nil, // machine info
		nil, // pod state
		defaultMaxPods,
		kubecontainer.RealOS{},
		nil,                   // runtime helper
		nil,                   // HTTP client of lifecycle hooks
		nil, false, nil, 0, 0, // image pulls
		string(kubeletconfig.NeverVerify), nil, "", "", // image credentials
		nil, false, metav1.Duration{}, // OOM kills, CPU quota
		service,
		nil, // image service
		cm.NewStubContainerManager(),
		nil, nil, false, // logs, runtime classes, seccomp
		"", nil, 0, "", // memory
		nil, // pull times
		noop.NewTracerProvider(),
		nil, nil, // service account tokens
		nil, // init container times
	)
	return runtime, err
}
