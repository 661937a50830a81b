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
// The package is a module of its own, which compiles with Kubernetes 1.35 to 1.37. The
// folder patches has the change that wires an Adapter into each release's kubelet.
// docs/kubelet.md lists each way in which it differs from the kubelet's own PLEG.
package adapter
