package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/internal/view/printable"
	"github.com/plegkit/plegkit/pleg"
)

// addPlegkitMetrics adds the metrics that the kubelet lacks, and returns the
// observer that feeds them.
func (c *collector) addPlegkitMetrics() pleg.Observer {
	c.addHealthMetrics()
	c.addLoadMetrics()
	c.addProcessMetrics()
	c.addRuntimeInfo()

	// From a quick status call on a local socket to the default CallTimeout.
	buckets := []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2, 5, 10, 30, 120}
	delay := c.histogram("plegkit_event_delay_seconds", "Time from the start of a list, or the arrival of a stream event, to the event it led to.", buckets)
	inspections := observed(c, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "plegkit_inspect_duration_seconds", Help: "Duration of finished status calls.", Buckets: buckets,
	}, []string{"call"}))
	failures := observed(c, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "plegkit_inspect_errors_total", Help: "Status calls that ended in an error other than NotFound.",
	}, []string{"call"}))
	events := observed(c, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "plegkit_events_total", Help: "Pod lifecycle events published.",
	}, []string{"type"}))

	// Series that start at zero let rate() see their first step.
	for _, call := range []pleg.Call{pleg.CallContainerStatus, pleg.CallPodSandboxStatus} {
		inspections.WithLabelValues(string(call))
		failures.WithLabelValues(string(call))
	}
	for _, eventType := range []pleg.EventType{pleg.ContainerStarted, pleg.ContainerDied, pleg.ContainerRemoved, pleg.PodSync} {
		events.WithLabelValues(string(eventType))
	}

	return pleg.Observer{
		InspectDone: func(call pleg.InspectTiming) {
			inspections.WithLabelValues(string(call.Call)).Observe(call.Duration.Seconds())
			if call.Err != nil {
				failures.WithLabelValues(string(call.Call)).Inc()
			}
		},
		EventPublished: func(event pleg.Event, took time.Duration) {
			events.WithLabelValues(string(event.Type)).Inc()
			delay.Observe(took.Seconds())
		},
	}
}

func (c *collector) addHealthMetrics() {
	c.gaugeBy("plegkit_health_state", "1 for the present health state and 0 for the others.", []string{"state"},
		func(r *pleg.Report, emit emitFunc) {
			emitOneOf(emit, r.State, pleg.HealthStarting, pleg.HealthHealthy, pleg.HealthDegraded, pleg.HealthUnhealthy, pleg.HealthStopped)
		})
	c.gaugeBy("plegkit_stream_state", "1 for the present state of the event stream and 0 for the others.", []string{"state"},
		func(r *pleg.Report, emit emitFunc) {
			emitOneOf(emit, r.Stream.State, pleg.StreamOff, pleg.StreamConnecting, pleg.StreamConnected, pleg.StreamUnsupported, pleg.StreamLost)
		})
	c.gaugeBy("plegkit_problems", "Present problems by reason code.", []string{"reason"},
		func(r *pleg.Report, emit emitFunc) {
			for _, reason := range view.Reasons() {
				emit(countProblems(r, reason), string(reason))
			}
		})
	c.gauge("plegkit_stuck_containers", "Containers and sandboxes whose status call hangs.",
		func(r *pleg.Report) float64 { return countProblems(r, pleg.ReasonStatusStuck) })
	c.counter("plegkit_update_cuts_total", "Container updates that the update guard cut because they blocked the lists.",
		func(r *pleg.Report) uint64 { return r.UpdateCuts })
}

func (c *collector) addLoadMetrics() {
	c.gauge("plegkit_relist_period_seconds", "Present pause between lists of the node.",
		func(r *pleg.Report) float64 { return r.Lists.Period.Seconds() })
	c.gauge("plegkit_relist_running_seconds", "Age of the list that is out now, or 0.",
		func(r *pleg.Report) float64 {
			if r.Lists.RunningSince.IsZero() {
				return 0
			}
			return r.Time.Sub(r.Lists.RunningSince).Seconds()
		})
	c.gauge("plegkit_inspect_backlog", "Status calls that wait to be sent.",
		func(r *pleg.Report) float64 { return float64(r.Inspections.Backlog) })
	c.gauge("plegkit_inspect_in_flight", "Status calls that are out, stuck and abandoned ones included.",
		func(r *pleg.Report) float64 { return float64(r.Inspections.InFlight) })
	c.gauge("plegkit_inspect_window", "Status calls that may be sent at once.",
		func(r *pleg.Report) float64 { return float64(r.Inspections.Window) })
	c.gauge("plegkit_abandoned_calls", "Calls that were cancelled and have not returned.",
		func(r *pleg.Report) float64 { return float64(r.Inspections.Abandoned) })
	c.counter("plegkit_inspect_timeouts_total", "Status calls that passed the inspect timeout.",
		func(r *pleg.Report) uint64 { return r.Inspections.Timeouts })
	c.counter("plegkit_missed_events_total", "Changes that the event stream did not announce and a list found.",
		func(r *pleg.Report) uint64 { return r.Stream.Missed })
	c.counter("plegkit_folded_events_total", "Events that were folded for subscribers that had fallen behind.",
		func(r *pleg.Report) uint64 { return r.Events.Folded })
	c.gauge("plegkit_subscriber_lag_seconds", "How long the oldest event not yet read by a subscriber has waited.",
		func(r *pleg.Report) float64 { return view.LongestLag(r.Events).Seconds() })
}

func (c *collector) addRuntimeInfo() {
	// A label must be valid UTF-8, and a scraper may refuse a long one.
	const maxLength = 64
	label := func(text string) string { return printable.Truncate(printable.Text(text), maxLength) }
	c.gaugeBy("plegkit_runtime_info", "1, with the name and version that the runtime has told.", []string{"runtime", "version"},
		func(r *pleg.Report, emit emitFunc) {
			if r.RuntimeName != "" || r.RuntimeVersion != "" {
				emit(1, label(r.RuntimeName), label(r.RuntimeVersion))
			}
		})
}

func emitOneOf[State ~string](emit emitFunc, present State, all ...State) {
	for _, state := range all {
		if state == present {
			emit(1, string(state))
		} else {
			emit(0, string(state))
		}
	}
}

func countProblems(r *pleg.Report, reason pleg.Reason) (count float64) {
	for _, problem := range r.Problems {
		if problem.Reason == reason {
			count++
		}
	}
	return count
}
