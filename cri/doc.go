// Package cri is a gRPC client for the part of the Container Runtime Interface
// that a PLEG reads. A [Client] is a [pleg.EventRuntime].
//
// [Dial] connects to a runtime's socket and reconnects for as long as the client
// is open. [New] uses a connection that you already have.
//
// # Lists
//
// Lists are streamed, so that a node can outgrow one gRPC message. A runtime
// that cannot stream them is asked the unary way, and is tried again after a
// reconnect or a failed list, as it may have been upgraded. A list is returned
// whole or not at all.
//
// Only new and changed items are decoded. An unchanged one is the same pointer
// as last time, and items and statuses share their equal parts, such as labels,
// annotations and mounts, so everything that a Client returns is read-only. The
// slice that holds a list is the caller's own.
//
// In a string that is not UTF-8, each bad byte is read as a question mark.
//
// # Limits
//
// A reply may have 96 MiB, and a list 100,000 items, 256 MiB and 1,000 empty
// batches; see [Options]. Runtimes have a limit of their own on each message, by
// default 16 MiB in containerd and 80 MiB in CRI-O. They cut a streamed list by
// count and not by size, so a batch of very large items can still pass it.
//
// # Errors
//
// Errors keep their gRPC code, for status.Code. One for a reply past a limit,
// the runtime's included, has the code ResourceExhausted and matches
// [pleg.ErrTooLarge]. One for a list that cannot be decoded, or for a reply
// without its status, has the code Internal and matches [pleg.ErrInvalidReply].
//
// A Client sets no deadlines and does not retry failed calls: the generator does
// both. While the runtime is down, calls fail at once with the code Unavailable,
// except for [Client.GetContainerEvents], which waits.
package cri
