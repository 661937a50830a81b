package adapter_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/metrics"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/kubelet/adapter"
	"github.com/plegkit/plegkit/kubelet/test/rig"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

// scrape reads the kubelet's registry as "name/label value". A histogram's value
// is its count.
func scrape(t *testing.T) map[string]int {
	t.Helper()
	families, err := metrics.GetGather().Gather()
	require.NoError(t, err)
	values := map[string]int{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := family.GetName()
			for _, label := range m.GetLabel() {
				name += "/" + label.GetValue()
			}
			values[name] = int(m.GetGauge().GetValue()+m.GetCounter().GetValue()) + int(m.GetHistogram().GetSampleCount())
		}
	}
	return values
}

// uncounted stands in for the tests' converter, which the kubelet counts as a call.
type uncounted struct{ adapter.Converter }

func (uncounted) ConvertContainerStatus(context.Context, types.UID, *runtimeapi.ContainerStatus) *kubecontainer.Status {
	return &kubecontainer.Status{}
}

func TestFeedsTheKubeletsMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.AddPods(3, 1)[0].Stop()
		n.pod.CreateContainer(fake.ContainerSpec{})
		n.Inject(fake.Match{ID: n.app.ID()}, fake.Fault{Err: errors.New("broken"), Times: 1})
		before := scrape(t)
		var podRelists atomic.Int64
		countPodRelist := prometheus.ObserverFunc(func(float64) { podRelists.Add(1) })
		// The fake would count the watcher's verbose statuses among the others.
		ours := rig.Start(t, n.Runtime, uncounted{n.converter}, adapter.Options{Mode: adapter.ModeEvented, DisableProcessWatcher: true, PodRelistDuration: countPodRelist})
		time.Sleep(5500 * time.Millisecond)
		ours.RequestRelist(logr.Discard(), n.uid)
		time.Sleep(time.Second)
		n.EndStreams(errors.New("gone"))
		fakenode.Pass(time.Minute)

		after := scrape(t)
		for name, want := range map[string]int{
			"kubelet_running_pods":               3,
			"kubelet_running_containers/running": 3,
			"kubelet_running_containers/exited":  1,
			"kubelet_running_containers/created": 1,
			"kubelet_pleg_last_seen_seconds":     int(ours.Generator().Health().Lists.LastGood.Unix()),
		} {
			assert.Equal(t, want, after[name], name)
		}
		lists := n.Calls(pleg.CallListContainers)
		require.Positive(t, lists.Filtered)
		for name, want := range map[string]int{
			"kubelet_pleg_relist_duration_seconds":                     lists.Total - lists.Filtered,
			"kubelet_pleg_relist_interval_seconds":                     lists.Total - lists.Filtered - 1,
			"kubelet_pleg_discard_events":                              0,
			"kubelet_evented_pleg_connection_success_count":            2,
			"kubelet_evented_pleg_connection_error_count":              1,
			"kubelet_runtime_operations_total/list_containers":         lists.Total,
			"kubelet_runtime_operations_total/list_podsandbox":         n.Calls(pleg.CallListPodSandbox).Total,
			"kubelet_runtime_operations_total/container_status":        n.Calls(pleg.CallContainerStatus).Total,
			"kubelet_runtime_operations_total/podsandbox_status":       n.Calls(pleg.CallPodSandboxStatus).Total,
			"kubelet_runtime_operations_errors_total/container_status": 1,
		} {
			assert.Equal(t, want, after[name]-before[name], name)
		}
		assert.EqualValues(t, lists.Filtered, podRelists.Load())
		const latency = "kubelet_evented_pleg_connection_latency_seconds"
		assert.Greater(t, after[latency], before[latency])
	})
}
