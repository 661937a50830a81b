package main

import (
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

// The heap may grow by this share of itself, plus this many MiB.
const heapGrowthShare, heapGrowthMiB = 0.05, 0.5

// In a shorter run, one outage can keep the connections' buffers freed for a whole quarter.
const shortestHeapVerdict = time.Minute

// heapSamples are evenly spaced readings of the whole process's live heap, in MiB.
type heapSamples []float64

func liveHeap() float64 {
	// The second collection empties the buffer pools.
	runtime.GC()
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return float64(sample[0].Value.Uint64()) / (1 << 20)
}

// judge compares the lowest readings of the second and last quarters. The first
// is a warm-up, and a leak raises the floor where a backlog raises only peaks.
func (h heapSamples) judge(out io.Writer) error {
	quarter := len(h) / 4
	early, late := slices.Min(h[quarter:2*quarter]), slices.Min(h[3*quarter:])
	allowed := early*(1+heapGrowthShare) + heapGrowthMiB
	fmt.Fprintf(out, "heap: floor %.2f MiB in the second quarter, %.2f in the last (%.2f allowed), peak %.2f\n", early, late, allowed, slices.Max(h))
	if late > allowed {
		return fmt.Errorf("the heap grew from %.2f to %.2f MiB", early, late)
	}
	return nil
}

func checkGoroutines(when string, before, slack int) error {
	now := runtime.NumGoroutine()
	if now <= before+slack {
		return nil
	}
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return fmt.Errorf("goroutines grew from %d to %d %s:\n%s", before, now, when, &stacks)
}
