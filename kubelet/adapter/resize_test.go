package adapter_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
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
func TestAResizeThatARestartInterruptedIsSentAgainOnce(t *testing.T) {
	rig.EachMode(t, func(t *testing.T, mode adapter.Mode) {
		before := time.Now().Add(-time.Minute)
		kubelet := &resizer{}
		newNode(t).start(t, mode).ResumeResizes(kubelet)
		app := kubecontainer.ContainerID{ID: "app"}

		assert.False(t, kubelet.mustResend(podWithCondition(v1.PodReady, before), app))
		assert.False(t, kubelet.mustResend(podWithCondition(v1.PodResizeInProgress, time.Now()), app), "this kubelet's own resize")

		interrupted := podWithCondition(v1.PodResizeInProgress, before)
		assert.True(t, kubelet.mustResend(interrupted, app))
		assert.False(t, kubelet.mustResend(interrupted, app))
		assert.True(t, kubelet.mustResend(interrupted, kubecontainer.ContainerID{ID: "sidecar"}))
	})
}
