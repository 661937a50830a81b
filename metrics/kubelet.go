package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plegkit/plegkit/pleg"
)

// addKubeletMetrics adds the metrics that the kubelet's PLEG has, and returns
// the observer that feeds them.
func (c *collector) addKubeletMetrics() pleg.Observer {
	c.gauge("kubelet_pleg_last_seen_seconds", "Unix time at which the last good list of the node began, or 0.",
		func(r *pleg.Report) float64 {
			if r.Lists.LastGood.IsZero() {
				return 0
			}
			return float64(r.Lists.LastGood.Unix())
		})
	c.counter("kubelet_pleg_discard_events", "Containers that came and went unseen by a subscriber that had fallen behind.",
		func(r *pleg.Report) uint64 { return r.Events.Vanished })
	c.counter("kubelet_evented_pleg_connection_success_count", "Times that the event stream has connected.",
		func(r *pleg.Report) uint64 { return r.Stream.Connections })
	c.counter("kubelet_evented_pleg_connection_error_count", "Times that the event stream has ended or failed to open.",
		func(r *pleg.Report) uint64 { return r.Stream.Failures })
	c.gauge("kubelet_running_pods", "Pods with a ready sandbox.",
		func(r *pleg.Report) float64 { return float64(r.Census.RunningPods) })
	c.gaugeBy("kubelet_running_containers", "Containers by listed state.", []string{"container_state"},
		func(r *pleg.Report, emit emitFunc) {
			emit(float64(r.Census.CreatedContainers), string(pleg.StateCreated))
			emit(float64(r.Census.RunningContainers), string(pleg.StateRunning))
			emit(float64(r.Census.ExitedContainers), string(pleg.StateExited))
			emit(float64(r.Census.UnknownContainers), string(pleg.StateUnknown))
		})

	buckets := prometheus.DefBuckets
	nodeList := c.histogram("kubelet_pleg_relist_duration_seconds", "Duration of lists of the node, failed ones included.", buckets)
	interval := c.histogram("kubelet_pleg_relist_interval_seconds", "Time from the start of the last good list of the node to the start of another.", buckets)
	podList := c.histogram("kubelet_pleg_pod_relist_duration_seconds", "Duration of lists of one pod.", buckets)
	hintAge := c.histogram("kubelet_evented_pleg_connection_latency_seconds", "Age of stream events on arrival.", buckets)
	return pleg.Observer{
		ListDone: func(list pleg.ListTiming) {
			if list.PodUID != "" {
				podList.Observe(list.Duration.Seconds())
				return
			}
			nodeList.Observe(list.Duration.Seconds())
			if list.Interval > 0 {
				interval.Observe(list.Interval.Seconds())
			}
		},
		// The age is by the wall clock, which can step back.
		HintReceived: func(age time.Duration) { hintAge.Observe(max(age, 0).Seconds()) },
	}
}
