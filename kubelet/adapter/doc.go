// Package adapter puts a plegkit generator inside a kubelet. An [Adapter] is the
// kubelet's PodLifecycleEventGenerator and its pod cache, over the relisting or
// the evented PLEG.
//
// Container statuses go through the kubelet's own conversion, so pod workers
// get what the runtime manager's GetPodStatus would give them. The kubelet's
// PLEG, running-pod and runtime-operation metrics keep being fed.
//
// An Adapter also keeps a locked container from stalling the kubelet
// ([Adapter.WrapRuntimeService]), lets a stuck pod be stopped
// ([Adapter.GetForWorker]), and names the culprit in events ([Options]).
//
// Only release.go depends on the release of Kubernetes. Each release has a patch that
// wires an Adapter into its kubelet, and cmd/build-kubelet builds the result.
// docs/kubelet.md lists each way in which it differs from the kubelet's own PLEG.
package adapter
