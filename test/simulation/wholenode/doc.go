// Package wholenode is the half of the simulation that needs goroutines. Each seed runs what a
// node does, in fake time: a generator over gRPC, with its lease, a process watcher, an informer
// and the update guard. The seed fixes the history, and Go's scheduler the order within an instant.
package wholenode
