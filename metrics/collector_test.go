package metrics_test

import (
	"errors"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/plegkit/plegkit/fake"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/metrics"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/test/fakenode"
)

type rig struct {
	*fake.Runtime
	t        *testing.T
	gen      pleg.Generator
	registry *prometheus.Registry
}

func newRig(t *testing.T) rig {
	return newRigWith(t, fake.Options{}, pleg.Options{SubscriberBuffer: 8})
}

func newRigWith(t *testing.T, runtime fake.Options, options pleg.Options) rig {
	r := rig{Runtime: fake.New(runtime), t: t, registry: prometheus.NewPedanticRegistry()}
	r.gen = fakenode.Evented.Generator(t, r.Runtime, options)
	require.NoError(t, r.registry.Register(metrics.NewCollector(t.Context(), r.gen, metrics.Options{})))
	return r
}

func (r rig) start() {
	fakenode.Run(r.t, fakenode.Quiet(r.t), r.gen.Run)
	fakenode.Pass(5 * time.Second)
}

func (r rig) families() map[string]*dto.MetricFamily {
	gathered, err := r.registry.Gather()
	require.NoError(r.t, err)
	families := map[string]*dto.MetricFamily{}
	for _, family := range gathered {
		families[family.GetName()] = family
	}
	return families
}

// scrape returns each series by "name" or "name/label value". That of a
// histogram is its count.
func (r rig) scrape() map[string]float64 {
	series := map[string]float64{}
	for name, family := range r.families() {
		for _, metric := range family.GetMetric() {
			key := strings.Join(append([]string{name}, view.Map(metric.GetLabel(), (*dto.LabelPair).GetValue)...), "/")
			series[key] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
		}
	}
	return series
}

func assertSeries(t *testing.T, got, want map[string]float64) {
	t.Helper()
	named := maps.Clone(got)
	maps.DeleteFunc(named, func(key string, _ float64) bool { _, wanted := want[key]; return !wanted })
	assert.Equal(t, want, named)
}

func TestKubeletNamesTypesAndBuckets(t *testing.T) {
	families := newRig(t).families()
	for name, kind := range map[string]dto.MetricType{
		"kubelet_pleg_relist_duration_seconds":            dto.MetricType_HISTOGRAM,
		"kubelet_pleg_relist_interval_seconds":            dto.MetricType_HISTOGRAM,
		"kubelet_pleg_pod_relist_duration_seconds":        dto.MetricType_HISTOGRAM,
		"kubelet_pleg_discard_events":                     dto.MetricType_COUNTER,
		"kubelet_pleg_last_seen_seconds":                  dto.MetricType_GAUGE,
		"kubelet_evented_pleg_connection_error_count":     dto.MetricType_COUNTER,
		"kubelet_evented_pleg_connection_success_count":   dto.MetricType_COUNTER,
		"kubelet_evented_pleg_connection_latency_seconds": dto.MetricType_HISTOGRAM,
		"kubelet_running_pods":                            dto.MetricType_GAUGE,
		"kubelet_running_containers":                      dto.MetricType_GAUGE,
	} {
		require.Contains(t, families, name)
		assert.Equal(t, kind, families[name].GetType(), name)
		if histogram := families[name].GetMetric()[0].GetHistogram(); histogram != nil {
			assert.Equal(t, []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}, view.Map(histogram.GetBucket(), (*dto.Bucket).GetUpperBound), name)
		}
	}
	assert.Equal(t, "container_state", families["kubelet_running_containers"].GetMetric()[0].GetLabel()[0].GetName())
}

func TestFollowsAHealthyNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		before := r.scrape()
		assertSeries(t, before, map[string]float64{"plegkit_health_state/Starting": 1, "kubelet_pleg_last_seen_seconds": 0})

		pods := r.AddPods(50, 2)
		r.Inject(fake.Match{}, fake.Fault{Delay: time.Millisecond})
		r.start()
		pods[0].Container("app").Exit(1)
		fakenode.Pass(time.Minute)
		r.gen.RequestRelist(pods[1].UID())
		fakenode.Pass(time.Second)

		lists := r.Calls(pleg.CallListContainers)
		after := r.scrape()
		assertSeries(t, after, map[string]float64{
			"plegkit_health_state/Starting":                     0,
			"plegkit_health_state/Healthy":                      1,
			"plegkit_stream_state/Connected":                    1,
			"kubelet_evented_pleg_connection_success_count":     1,
			"kubelet_running_pods":                              50,
			"kubelet_running_containers/running":                99,
			"kubelet_running_containers/exited":                 1,
			"kubelet_pleg_last_seen_seconds":                    float64(r.gen.Health().Lists.LastGood.Unix()),
			"kubelet_pleg_relist_duration_seconds":              float64(lists.Total - lists.Filtered),
			"kubelet_pleg_relist_interval_seconds":              float64(lists.Total - lists.Filtered - 1),
			"kubelet_pleg_pod_relist_duration_seconds":          float64(lists.Filtered),
			"plegkit_inspect_duration_seconds/ContainerStatus":  float64(r.Calls(pleg.CallContainerStatus).Total),
			"plegkit_inspect_duration_seconds/PodSandboxStatus": float64(r.Calls(pleg.CallPodSandboxStatus).Total),
			"plegkit_events_total/ContainerStarted":             150,
			"plegkit_events_total/ContainerDied":                1,
			"plegkit_event_delay_seconds":                       151,
			"plegkit_relist_period_seconds":                     10,
			"plegkit_inspect_window":                            32,
		})
		assert.Positive(t, lists.Filtered)
		assert.Positive(t, after["kubelet_evented_pleg_connection_latency_seconds"])
		assert.Len(t, after, len(before)+1, "plegkit_runtime_info appears, and no label grows with pods")
	})
}

func TestFollowsFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		pods := r.AddPods(10, 1)
		r.gen.Subscribe(t.Context())
		r.start()

		pods[0].Container("app").Hang()
		r.Inject(fake.Match{ID: pods[1].Container("app").ID()}, fake.Fault{Err: errors.New("broken"), Times: 1})
		lift := r.InjectStream(fake.StreamFault{Drop: 1})
		for _, pod := range pods[:3] {
			pod.Container("app").Exit(1)
		}
		brief := r.AddPod(fake.PodSpec{})
		fakenode.Pass(20 * time.Second)
		lift()
		brief.Remove()
		r.EndStreams(errors.New("broken"))
		fakenode.Pass(20 * time.Second)

		series := r.scrape()
		assertSeries(t, series, map[string]float64{
			"plegkit_health_state/Degraded":                1,
			"plegkit_stuck_containers":                     1,
			"plegkit_problems/StatusStuck":                 1,
			"plegkit_inspect_timeouts_total":               1,
			"plegkit_inspect_in_flight":                    1,
			"plegkit_inspect_errors_total/ContainerStatus": 1,
			"kubelet_evented_pleg_connection_error_count":  1,
			"kubelet_pleg_discard_events":                  1,
		})
		for _, name := range []string{"plegkit_missed_events_total", "plegkit_folded_events_total", "plegkit_subscriber_lag_seconds"} {
			assert.Positive(t, series[name], name)
		}

		r.Inject(fake.Match{Calls: []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus}}, fake.Fault{Delay: time.Second, Queue: true})
		r.AddPods(200, 1)
		fakenode.Pass(2 * time.Second)
		defer pods[2].Container("app").HoldLock()()
		fakenode.Pass(15 * time.Second)
		series = r.scrape()
		for _, name := range []string{"plegkit_inspect_backlog", "plegkit_relist_running_seconds", "plegkit_problems/ListBlocked"} {
			assert.Positive(t, series[name], name)
		}
	})
}

func TestBesideTheKubeletsOwnMetrics(t *testing.T) {
	gen := newRig(t).gen
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "kubelet_running_pods", Help: "The kubelet's."}))

	require.ErrorContains(t, registry.Register(metrics.NewCollector(t.Context(), gen, metrics.Options{})), "kubelet_running_pods")
	require.NoError(t, registry.Register(metrics.NewCollector(t.Context(), gen, metrics.Options{OmitKubeletMetrics: true})))
	count, err := testutil.GatherAndCount(registry, "kubelet_running_pods", "kubelet_pleg_last_seen_seconds", "plegkit_stuck_containers")
	require.NoError(t, err)
	assert.Equal(t, 2, count)
}

func TestOwnMetricsFollowPrometheusConventions(t *testing.T) {
	problems, err := testutil.CollectAndLint(metrics.NewCollector(t.Context(), newRig(t).gen, metrics.Options{OmitKubeletMetrics: true}))
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestDocsNameEveryMetricAndAlert(t *testing.T) {
	docs, err := os.ReadFile("../docs/metrics.md")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.start()
		for name := range r.families() {
			assert.Contains(t, string(docs), "`"+name+"`")
		}
	})

	rules, err := os.ReadFile("../deploy/alerts.yaml")
	require.NoError(t, err)
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, string(docs), "`"+alert[1]+"`")
	}
}
