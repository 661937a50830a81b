package suite

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/side"
	"github.com/plegkit/plegkit/pleg"
)

// A window is a run of lists. From the end of its first to the end of its last
// lie whole periods, whatever a side's period is.
type window []side.List

func (w window) periods() int { return len(w) - 1 }

func (w window) span() time.Duration { return w[len(w)-1].Time.Sub(w[0].Time) }

// used is by how much a meter rose over the window.
func (w window) used(meter func(side.List) float64) float64 { return meter(w[len(w)-1]) - meter(w[0]) }

func (w window) perList(meter func(side.List) float64) result.Value {
	return count(w.used(meter) / float64(w.periods()))
}

func (w window) perSecond(meter func(side.List) float64) result.Value {
	return count(w.used(meter) / w.span().Seconds())
}

func plegCPU(list side.List) float64        { return list.Usage.CPU.Seconds() }
func runtimeCPU(list side.List) float64     { return list.RuntimeCPU.Seconds() }
func totalCPU(list side.List) float64       { return plegCPU(list) + runtimeCPU(list) }
func allocations(list side.List) float64    { return float64(list.Usage.Allocations) }
func allocatedBytes(list side.List) float64 { return float64(list.Usage.Bytes) }

// steadyWindow drops the lists from before the period last grew.
func steadyWindow(lists []side.List) window {
	const growth = 1.15
	var longest time.Duration
	first := 0
	for i := 1; i < len(lists); i++ {
		gap := lists[i].Time.Sub(lists[i-1].Time)
		if float64(gap) > growth*float64(longest) {
			first = i - 1
		}
		longest = max(longest, gap)
	}
	return lists[first:]
}

func idle(t *trial) error {
	if err := t.open(t.Pods); err != nil {
		return err
	}
	firstRelist, err := t.start()
	if err != nil {
		return err
	}
	// A PLEG may poll less once it has seen the stream work, as on any node in use.
	change, err := t.node.Exit(t.ctx, t.node.Pods()[0])
	if err != nil {
		return err
	}
	if _, err := t.allDelays(pleg.ContainerDied, []node.Change{change}); err != nil {
		return err
	}
	lists, err := t.process.AwaitLists(giveUp, func(lists []side.List) bool {
		w := steadyWindow(lists)
		return w.periods() >= 2 && w.span() >= 8*t.Period
	})
	if err != nil {
		return err
	}

	w := steadyWindow(lists)
	t.record(result.RelistCPU, "Unchanged relist, PLEG's CPU", result.Seconds, w.perList(plegCPU))
	t.record("idle.relist-runtime-cpu", "Unchanged relist, runtime's CPU", result.Seconds, w.perList(runtimeCPU))
	t.record(result.RelistAllocations, "Unchanged relist, allocations", result.Count, w.perList(allocations))
	t.record("idle.relist-bytes", "Unchanged relist, bytes allocated", result.Bytes, w.perList(allocatedBytes))
	t.record("idle.period", "Idle, time between relists", result.Seconds, seconds(w.span()/time.Duration(w.periods())))
	t.record(result.IdleCPU, "Idle, CPU of PLEG and runtime per second", result.Seconds, w.perSecond(totalCPU))
	if t.fake != nil {
		return nil // On the fake, the scale scenario measures the first relist and the heap.
	}
	t.record("idle.first-relist", "First relist", result.Seconds, firstRelist)
	t.sleep(t.Period / 4) // Until the relist is over, and well before the next.
	return t.recordHeap("idle.heap", "Live heap")
}

func scale(t *trial) error {
	for _, size := range []struct {
		key    string
		factor int
	}{{result.X1, 1}, {result.X4, 4}, {result.X10, 10}} {
		for _, measure := range []func(*trial, string, int) error{firstRelistAt, unchangedRelistAt} {
			if err := measure(t, size.key, size.factor*t.Pods); err != nil {
				return err
			}
			if err := t.close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstRelistAt keeps the usual period. At a shorter one, a PLEG that lists while
// it inspects would be timed for lists that no node asks of it.
func firstRelistAt(t *trial, sizeKey string, pods int) error {
	if err := t.open(pods); err != nil {
		return err
	}
	took, err := t.start()
	if err != nil {
		return err
	}
	t.record(result.ScaleFirstRelist+sizeKey, result.FormatCount(pods)+" pods, first relist", result.Seconds, took)
	return nil
}

func unchangedRelistAt(t *trial, sizeKey string, pods int) error {
	const relists = 8
	defer func(usual time.Duration) { t.Period = usual }(t.Period)
	t.Period /= 20 // What one relist costs is the measure here, not how often it comes.
	if err := t.openAndStart(pods); err != nil {
		return err
	}
	lists, err := t.process.AwaitLists(giveUp, func(lists []side.List) bool { return len(lists) > relists })
	if err != nil {
		return err
	}

	at := result.FormatCount(pods) + " pods, "
	t.record(result.ScaleCPU+sizeKey, at+"CPU of a relist in quick succession", result.Seconds, window(lists).perList(plegCPU))
	t.record(result.ScaleAllocations+sizeKey, at+"allocations of a relist in quick succession", result.Count, window(lists).perList(allocations))

	// A list that is half read is not part of what a PLEG keeps.
	ctx, cancel := context.WithTimeout(t.ctx, giveUp)
	defer cancel()
	if err := t.fake.StallNextList(ctx); err != nil {
		return err
	}
	return t.recordHeap(result.ScaleHeap+sizeKey, at+"live heap")
}
