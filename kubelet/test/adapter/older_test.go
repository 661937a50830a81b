package adapter_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	kubepleg "k8s.io/kubernetes/pkg/kubelet/pleg"

	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

func TestThePLEGOfAnOlderRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		ours, err := adapter.New(n.Runtime, n.converter, adapter.Options{})
		require.NoError(t, err)
		ctx, stop := context.WithCancel(fakenode.Quiet(t))
		generator := ours.KubeletPLEG(ctx)
		generator.Start()
		events := rig.Record(t, generator)
		assert.Len(t, events.Take(), 2, "the sandbox and the container")

		n.app.Exit(0)
		generator.RequestRelist(n.uid)
		time.Sleep(500 * time.Millisecond)
		assert.Equal(t, []kubepleg.PodLifecycleEvent{{ID: n.uid, Type: kubepleg.ContainerDied, Data: n.app.ID()}}, events.Take())

		generator.RequestReinspect(n.uid)
		time.Sleep(time.Minute)
		assert.Equal(t, []kubepleg.PodLifecycleEvent{{ID: n.uid, Type: kubepleg.PodSync}}, events.Take())

		generator.SetPodWatchCondition(n.uid, "resize", func(*kubecontainer.PodStatus) bool { return true })
		time.Sleep(time.Minute)
		assert.Equal(t, []kubepleg.PodLifecycleEvent{{ID: n.uid, Type: kubepleg.PodSync}}, events.Take())

		stop()
		synctest.Wait()
		assert.Equal(t, pleg.HealthStopped, ours.Generator().Health().State)
	})
}
