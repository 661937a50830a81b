package adapter

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/metrics"

	plegmetrics "github.com/plegkit/plegkit/metrics"
	"github.com/plegkit/plegkit/pleg"
)

func newWorkerWait() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "plegkit_pod_worker_wait_seconds",
		Help:    "How long a pod worker waited for its pod's status before a sync.",
		Buckets: []float64{0.001, 0.01, 0.1, 1, 10, 100},
	})
}

// registerMetrics adds the plegkit_ series until ctx ends.
func (a *Adapter) registerMetrics(ctx context.Context) error {
	ofGenerator := plegmetrics.NewCollector(ctx, a.generator, plegmetrics.Options{OmitKubeletMetrics: true})
	for _, collector := range []prometheus.Collector{ofGenerator, a.workerWait} {
		if err := a.registerer.Register(collector); err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { a.registerer.Unregister(collector) })
	}
	return nil
}

// kubeletMetrics feeds the metrics that the kubelet's own PLEGs would.
// pleg_discard_events stays at zero, as no event is discarded.
func (a *Adapter) kubeletMetrics() pleg.Observer {
	return pleg.Observer{
		ListDone:      a.recordList,
		StreamChanged: recordStream,
		HintReceived:  func(age time.Duration) { metrics.EventedPLEGConnLatency.Observe(age.Seconds()) },
	}
}

func (a *Adapter) recordList(list pleg.ListTiming) {
	if list.PodUID != "" {
		if a.podRelistDuration != nil {
			a.podRelistDuration.Observe(list.Duration.Seconds())
		}
		return
	}
	metrics.PLEGRelistDuration.Observe(list.Duration.Seconds())
	if list.Interval > 0 {
		metrics.PLEGRelistInterval.Observe(list.Interval.Seconds())
	}
	if list.Err != nil {
		return
	}
	metrics.PLEGLastSeen.Set(float64(list.Start.Unix()))
	metrics.RunningPodCount.Set(float64(list.Census.RunningPods))
	recordContainers(kubecontainer.ContainerStateCreated, list.Census.CreatedContainers)
	recordContainers(kubecontainer.ContainerStateRunning, list.Census.RunningContainers)
	recordContainers(kubecontainer.ContainerStateExited, list.Census.ExitedContainers)
	recordContainers(kubecontainer.ContainerStateUnknown, list.Census.UnknownContainers)
}

func recordContainers(state kubecontainer.State, count int) {
	metrics.RunningContainerCount.WithLabelValues(string(state)).Set(float64(count))
}

func recordStream(stream pleg.StreamReport) {
	switch {
	case stream.State == pleg.StreamConnected:
		metrics.EventedPLEGConn.Inc()
	case stream.Err != nil && stream.State != pleg.StreamUnsupported && stream.State != pleg.StreamOff:
		metrics.EventedPLEGConnErr.Inc()
	}
}

func recordOperation(operation string, start time.Time, err error) {
	metrics.RuntimeOperations.WithLabelValues(operation).Inc()
	metrics.RuntimeOperationsDuration.WithLabelValues(operation).Observe(time.Since(start).Seconds())
	if err != nil {
		metrics.RuntimeOperationsErrors.WithLabelValues(operation).Inc()
	}
}
