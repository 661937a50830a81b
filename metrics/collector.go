package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plegkit/plegkit/pleg"
)

// Options chooses the metrics. The zero value gives all of them.
type Options struct {
	// OmitKubeletMetrics leaves out those whose names begin with kubelet_. Set
	// it for a registry that has the kubelet's own, which would refuse them.
	OmitKubeletMetrics bool
}

// NewCollector returns gen's metrics as one collector, for the caller to
// register. Call it before gen runs: its histograms count from now until ctx
// ends. Collecting never waits on the runtime. The generator must not be nil.
//
// For several generators on one registry, give each a label of its own with
// [prometheus.WrapRegistererWith].
func NewCollector(ctx context.Context, gen pleg.Generator, options Options) prometheus.Collector {
	c := &collector{gen: gen}
	gen.Observe(ctx, c.addPlegkitMetrics())
	if !options.OmitKubeletMetrics {
		gen.Observe(ctx, c.addKubeletMetrics())
	}
	return c
}

// collector has two kinds of metric: those that an observer feeds, and those
// that are read off one health report at each scrape.
type collector struct {
	gen      pleg.Generator
	observed []prometheus.Collector
	reported []reportedMetric
}

type reportedMetric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(report *pleg.Report, emit emitFunc)
}

type emitFunc func(value float64, labelValues ...string)

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, metric := range c.observed {
		metric.Describe(descs)
	}
	for _, metric := range c.reported {
		descs <- metric.desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	for _, metric := range c.observed {
		metric.Collect(metrics)
	}
	report := c.gen.Health()
	for _, metric := range c.reported {
		metric.read(&report, func(value float64, labelValues ...string) {
			metrics <- prometheus.MustNewConstMetric(metric.desc, metric.kind, value, labelValues...)
		})
	}
}

func observed[Metric prometheus.Collector](c *collector, metric Metric) Metric {
	c.observed = append(c.observed, metric)
	return metric
}

func (c *collector) histogram(name, help string, buckets []float64) prometheus.Histogram {
	return observed(c, prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}))
}

func (c *collector) counter(name, help string, read func(*pleg.Report) uint64) {
	c.reported = append(c.reported, reportedMetric{
		desc: prometheus.NewDesc(name, help, nil, nil),
		kind: prometheus.CounterValue,
		read: func(r *pleg.Report, emit emitFunc) { emit(float64(read(r))) },
	})
}

func (c *collector) gauge(name, help string, read func(*pleg.Report) float64) {
	c.gaugeBy(name, help, nil, func(r *pleg.Report, emit emitFunc) { emit(read(r)) })
}

func (c *collector) gaugeBy(name, help string, labels []string, read func(*pleg.Report, emitFunc)) {
	c.reported = append(c.reported, reportedMetric{
		desc: prometheus.NewDesc(name, help, labels, nil),
		kind: prometheus.GaugeValue,
		read: read,
	})
}
