// Package updateguard keeps one container's resize from stalling a node.
//
// containerd holds a container's lock for as long as UpdateContainerResources
// runs. Meanwhile no container can be listed, created, started or removed, for
// any client. Cancelling the call frees the node, but "runc update" lives on and
// may still apply the limits. So a [Guard] holds the caller in the node's place:
//
//   - An update that holds the lock for its allowance is cut, that is, cancelled.
//     Any other is left alone, however slow.
//   - The caller's call stays open. The guard waits for runc to end, and sends the
//     update again with time enough to finish.
//   - Exec and stop calls for that container wait for runc too, as they would
//     have waited for the lock.
//   - The caller gets success, the runtime's own refusal, or [ErrCut] at its deadline.
//   - Retries of updates that never end keep to a budget of blocked time.
//
// A guard needs no generator. Put [Guard.Intercept] on a gRPC connection, or call
// [Guard.Do] from any other client. [Guard.Wrap] shows the cuts in a generator's
// health report and metrics.
package updateguard
