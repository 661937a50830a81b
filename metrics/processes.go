package metrics

import (
	"slices"

	"github.com/plegkit/plegkit/pleg"
)

func (c *collector) addProcessMetrics() {
	c.gauge("plegkit_process_watcher_enabled", "1 if the generator has a process watcher, and otherwise 0.",
		func(r *pleg.Report) float64 {
			if r.Processes.Enabled {
				return 1
			}
			return 0
		})
	c.gauge("plegkit_watched_containers", "Running containers whose exit the kernel will tell.",
		func(r *pleg.Report) float64 { return float64(r.Processes.Watched) })

	reasons := []pleg.UnwatchedReason{
		pleg.UnwatchedNoPID, pleg.UnwatchedNotVisible, pleg.UnwatchedDenied, pleg.UnwatchedUnsupported, pleg.UnwatchedNoDescriptors,
	}
	c.gaugeBy("plegkit_unwatched_containers", "Running containers that the process watcher cannot watch, by reason.", []string{"reason"},
		func(r *pleg.Report, emit emitFunc) {
			counts := map[pleg.UnwatchedReason]int{}
			for _, group := range r.Processes.Unwatched {
				// A caller's own watcher may make up reasons, which must not become series.
				if !slices.Contains(reasons, group.Reason) {
					group.Reason = pleg.UnwatchedUnsupported
				}
				counts[group.Reason] += group.Count
			}
			for _, reason := range reasons {
				emit(float64(counts[reason]), string(reason))
			}
		})
}
