// Package fake is a stateful CRI runtime for tests. It runs no process, needs no
// privilege, and fails in the ways that real runtimes do.
//
// A [Runtime] is a [pleg.EventRuntime], so a generator can watch it in process,
// in fake time under testing/synctest. [Runtime.Listen] and [Runtime.Serve] also
// serve it over gRPC to any CRI client, the kubelet's included.
//
// A test changes the node with [Runtime.AddPod] and the methods of [Pod],
// [Sandbox] and [Container]. It breaks things with [Runtime.Inject],
// [Runtime.InjectStream], [Container.HoldLock] and [Runtime.Down], each of which
// returns the function that mends them. [Runtime.Calls] and [Runtime.Count] show
// what the runtime was asked, and [Runtime.Pods] what is true.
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
// The containerd profile is held to a real containerd by a contract suite. The
// CRI-O profile follows CRI-O's source and has not been run beside it.
//
// # What it does not model
//
//   - Images, exec, attach, port forwarding, logs, checkpoints, verbose statuses
//     and the figures in stats. Any image name will do.
//   - Time. Nothing exits by itself, a call takes no time unless a fault says so,
//     and StopContainer kills at once, with exit code 137.
//   - Half-done work. Each step and each list is atomic, a list and a status never
//     disagree, and an event follows its change, even a sandbox's removal.
//   - CRI-O's exit code of -1 before the real one is known, its rewriting of
//     FinishedAt, and its sandbox status waiting on containers' locks.
//   - The events that containerd loses to a subscriber that left unnoticed, and
//     the exit code that it loses while it is down: the real one reports 255.
//   - Windows containers.
//
// In process there are no messages, so no cap on their size, and replies share
// their labels and other parts with the runtime: treat them as read-only.
package fake
