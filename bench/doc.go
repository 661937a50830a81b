// Package bench measures PLEGs side by side: plegkit's two, and any that you
// plug in.
//
// A program that calls [Main] with some [Side] values is a complete benchmark
// command. It puts each side through the same scenarios (an idle node, single
// exits and starts, bursts, slow and saturated runtimes, hung containers, a
// blocked list, churn) and writes tables, JSON and charts. Each side runs in a
// process of its own, and reaches the runtime through a Unix socket.
//
// [Relist] and [Evented] are plegkit's sides. [ForGenerator] makes a side of
// any other [pleg.Generator], and a PLEG of another shape needs only a function
// that reports to a [Host]. Some targets also need [Floors] or [EventedVariants].
//
// The package's own Go benchmarks time single operations of plegkit's PLEG:
//
//	go test -run '^$' -bench . github.com/plegkit/plegkit/bench
//
// The suite needs Linux or macOS, for their precise CPU clocks.
package bench
