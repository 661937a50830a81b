// Package fake is a stateful CRI runtime for tests. It runs no process, needs no
// privilege, and fails in the ways that real runtimes do.
//
// A [Runtime] is a [pleg.EventRuntime], so a generator can watch it in process,
// in fake time under testing/synctest. [Runtime.Listen] and [Runtime.Serve] also
// serve it over gRPC to any CRI client, the kubelet's included.
//
// A test changes the node with [Runtime.AddPod] and the methods of [Pod],
// [Sandbox] and [Container]. It breaks things with [Runtime.Inject],
// [Runtime.InjectStream], [Container.HoldLock], [Sandbox.StopShim] and
// [Runtime.Down], each of which returns the function that mends them.
// [Runtime.Calls] and [Runtime.Count] show what the runtime was asked, and
// [Runtime.Pods] what is true.
//
// # Profiles
//
//	                            Containerd                CRIO
//	List order                  random                    newest first
//	Streamed lists' batch       5,000 items               3,000 items
//	Cap on a message            16 MiB                    80 MiB
//	A container's lock blocks   it, lists, events, and    it alone
//	                            create, start and remove
//	Empty or ambiguous id       Unknown                   NotFound
//	IPs of a stopped sandbox    gone                      kept
//	PodSandboxStatus            the sandbox alone         with its containers
//	A failed start              exits with code 128       deletes the container
//	A sandbox's events          all four                  started and stopped
//	Removed with its sandbox    a container has an event  it has none
//	An event carries            the sandbox's containers  the pod's containers
//	Events with no subscriber   kept for 5 minutes        1,000 kept for the first
//	A subscriber far behind     stalls the others, and    stalls the others; past
//	                            create, start and remove  1,000, events are dropped
//	No event stream             Unimplemented             a clean end
//
// [Containerd17] and [CRIO127] differ from those in having no streamed lists, and
// in their event stream. Each event goes to one subscriber only, in turn, and one
// that has left still takes the next. Events that nobody takes wait, and past
// 1,000 they are dropped; no call ever waits for a subscriber. containerd 1.7 removes
// a sandbox before it makes the event, which therefore has no sandbox status.
//
// [CRIDockerd] has no event stream and no streamed lists, lists the newest first,
// answers Unknown for an id that it does not have, and can list leftovers: see
// [Sandbox.RemoveLeavingCheckpoint].
//
// A contract suite holds the containerd profiles to the real releases. The others
// follow their runtimes' source and have not been run beside them.
//
// # What it does not model
//
//   - Exec, attach, port forwarding, logs, container checkpoints, the figures in
//     stats, and all of a verbose status but a container's PID and cgroup path.
//   - Pulling and removing images. Any image name will do, and the node's images
//     are those of its containers.
//   - Time. Nothing exits by itself, a call takes no time unless a fault says so,
//     and StopContainer kills at once, with exit code 137.
//   - Half-done work. Each step and each list is atomic, a list and a status never
//     disagree, and an event follows its change, even a sandbox's removal.
//   - CRI-O's exit code of -1 before the real one is known, its rewriting of
//     FinishedAt, and its sandbox status waiting on containers' locks.
//   - The events that containerd 2 loses to a subscriber that left unnoticed, and
//     the exit code that it loses while it is down: the real one reports 255.
//   - Windows containers.
//
// In process there are no messages, so no cap on their size, and replies share
// their labels and other parts with the runtime: treat them as read-only.
package fake
