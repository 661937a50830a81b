// Package metrics exports a [pleg.Generator]'s work and health to Prometheus.
//
// The kubelet's PLEG metrics keep their names, types and buckets, so dashboards
// and alerts carry over. The rest begin with plegkit_. No label grows with the
// number of pods, and only plegkit_runtime_info has labels from the runtime.
//
// It is the only library package of plegkit that imports Prometheus.
package metrics
