// Package pleg is the vocabulary of plegkit: the [Generator] that watches a
// container runtime, the [Runtime] it watches, and the events, statuses,
// options, errors and health reports that pass between them.
//
// Packages relist and evented build a Generator. Package cri connects to a
// real runtime, and package fake stands in for one.
//
// # The caller's duties
//
//   - Call [Generator.Run] once, and cancel its context to stop.
//   - Cancel a subscription's context when you stop reading it. A subscriber
//     that only falls behind harms nobody.
//   - Treat every [PodStatus], and all it points to, as read-only. The cache,
//     the events and other readers share it.
//   - Pass [Cache.GetNewerThan] a time taken from [Options.Clock] (by default
//     [time.Now]), so that it carries a monotonic reading.
//
// # Compatibility
//
// The interfaces here never gain methods, so they are safe to implement and to
// wrap: a new ability will come as an option or a function. Structs may gain
// fields and sets of constants may gain values: name the fields in literals, and
// give a switch a default case.
package pleg
