package adapter_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/test/fakenode"
)

type resizer struct {
	mustResend func(*v1.Pod, kubecontainer.ContainerID) bool
}

func (r *resizer) ResendResourcesIf(mustResend func(*v1.Pod, kubecontainer.ContainerID) bool) {
	r.mustResend = mustResend
}

func podWithCondition(kind v1.PodConditionType, since time.Time) *v1.Pod {
	condition := v1.PodCondition{Type: kind, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(since)}
	return &v1.Pod{Status: v1.PodStatus{Conditions: []v1.PodCondition{condition}}}
}

// The fault matrix shows the effect on a real kubelet, in "hung status write/130s/kubelet restart".
func TestAResizeThatARestartInterruptedIsSentAgain(t *testing.T) {
	inKubelet(t, adapter.Options{}, func(t *testing.T, k kubelet) {
		manager := &resizer{}
		k.ours.ResumeResizes(manager)
		app := kubecontainer.ContainerID{ID: k.app.ID()}
		update := func(linux *runtimeapi.LinuxContainerResources) error {
			return k.service.UpdateContainerResources(fakenode.Quiet(t), app.ID, &runtimeapi.ContainerResources{Linux: linux})
		}
		resize := &runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 1 << 30}
		beforeStart := time.Now().Add(-time.Hour)
		interrupted := podWithCondition(v1.PodResizeInProgress, beforeStart)

		assert.False(t, manager.mustResend(podWithCondition(v1.PodReady, beforeStart), app))
		assert.False(t, manager.mustResend(podWithCondition(v1.PodResizeInProgress, time.Now()), app), "this kubelet's own resize")
		assert.True(t, manager.mustResend(interrupted, app))

		require.Error(t, update(resize))
		assert.True(t, manager.mustResend(&v1.Pod{}, app), "the condition has gone, but the update failed")

		k.slow.runcTakes.Store(0)
		require.NoError(t, update(&runtimeapi.LinuxContainerResources{CpusetCpus: "0"}))
		assert.True(t, manager.mustResend(&v1.Pod{}, app), "the CPU manager sets no limit")

		require.NoError(t, update(resize))
		assert.False(t, manager.mustResend(interrupted, app), "the condition lags")
	})
}
