// Package informer gives a node agent what client-go's informers give a controller: a
// table of the node's containers, lookups in constant time, handlers, and HasSynced. It
// works over either generator, and leaves sandboxes out.
//
// A generator sends an event only on the runtime's own answer, as a kubelet needs. An
// informer also tells of an exit that only the event stream, a list or the kernel saw,
// and says which it was.
//
// # Guarantees
//
//   - For each container, a [Handler] hears of at most one start, then of one exit, then
//     of one deletion. Updates come after the first of these calls and before the last.
//     A container that was never seen running has no start, and one that was only ever
//     seen as created has no call at all.
//   - When a handler is called, lookups show that state or a later one.
//   - An exit code that nobody saw is -1, never 0.
//   - An exit that a list shows is told about 20 s later at the latest, even if its
//     status can never be read.
//   - A slow handler holds up neither the generator nor lookups, and its backlog is
//     bounded: see [Informer.Dropped]. Its lag shows in the generator's report.
//   - A lookup never waits for the runtime, and allocates nothing.
//
// # The caller's duties
//
//   - Call [New] before the generator runs, or miss the events that the runtime kept
//     while the agent was down.
//   - Run both the generator and the informer.
//   - Treat every [Container], and all it points to, as read-only.
package informer
