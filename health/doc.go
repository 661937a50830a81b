// Package health tells others how a [pleg.Generator] is doing, and what is
// wrong if it is not doing well.
//
// A [Checker] serves the verdict of a running generator: as the kubelet's
// check, as a check for controller-runtime and the API server, over HTTP, and
// as a channel of changes. None of these waits on the runtime.
//
// [Diagnose] needs no generator. It calls the runtime once, within a deadline,
// and names the call and the container that hang.
//
// The states and reason codes are in package pleg: see [pleg.HealthState] and
// [pleg.Reason].
package health
