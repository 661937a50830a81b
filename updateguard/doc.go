// Package updateguard keeps one container's resize from stalling a node.
//
// containerd holds a container's lock for as long as UpdateContainerResources
// runs. Meanwhile no container can be listed, created, started or removed, for
// any client. Cancelling the call frees the node. A [Guard] does that:
//
//   - When an update has been out for a moment, it sends a container list. While
//     lists answer, the update is left alone, however slow.
//   - If the list hangs too, it cuts the update at its allowance. One that blocks
//     the list and then fails by itself counts as cut too.
//   - That container's updates then fail at once, for a pause. Each retry gets
//     twice the allowance, so a resize that is merely slow succeeds in the end.
//   - Retries go one at a time, and their pauses keep the time for which lists are
//     blocked within a budget.
//
// The caller must repeat an update that failed, as the kubelet does. An update
// that was cut may still take effect, like any call that times out.
//
// A guard needs no generator. Put [Guard.Intercept] on a gRPC connection, or call
// [Guard.Do] from any other client. [Guard.Wrap] shows the cuts in a generator's
// health report and metrics.
package updateguard
