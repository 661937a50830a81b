package suite

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/side"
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

// longEnough wants two equal periods, which show that the period has stopped
// growing, or else one of nearly a minute.
func (w window) longEnough(period time.Duration) bool {
	return w.periods() >= 2 && w.span() >= 8*period || w.periods() == 1 && w.span() >= 50*period
}

const idleCPUTitle = "Idle, CPU of PLEG and runtime per second"

func idle(t *trial) error {
	if err := t.open(t.Pods); err != nil {
		return err
	}
	if t.side.Role == result.NoClient {
		return idleWithNoClient(t)
	}
	firstRelist, err := t.start()
	if err != nil {
		return err
	}
	if t.side.Role == result.MinutePeriod {
		// The period takes a minute to grow, and the collection below holds off the next for only two.
		t.sleep(40 * t.Period)
	}
	// One collection in the runtime costs as much as several lists. It must not fall into some windows and miss others.
	if err := t.node.CollectGarbage(t.ctx); err != nil {
		return err
	}
	lists, err := t.process.AwaitLists(giveUp, func(lists []side.List) bool { return steadyWindow(lists).longEnough(t.Period) })
	if err != nil {
		return err
	}

	w := steadyWindow(lists)
	t.record(result.RelistCPU, "Unchanged relist, PLEG's CPU", result.Seconds, w.perList(plegCPU))
	t.record("idle.relist-runtime-cpu", "Unchanged relist, runtime's CPU", result.Seconds, w.perList(runtimeCPU))
	t.record(result.RelistAllocations, "Unchanged relist, allocations", result.Count, w.perList(allocations))
	t.record("idle.relist-bytes", "Unchanged relist, bytes allocated", result.Bytes, w.perList(allocatedBytes))
	t.record("idle.period", "Idle, time between relists", result.Seconds, seconds(w.span()/time.Duration(w.periods())))
	t.record(result.IdleCPU, idleCPUTitle, result.Seconds, w.perSecond(totalCPU))
	// On the fake, the scale scenario measures the first relist and the heap.
	if t.fake != nil || t.side.Role != "" {
		return nil
	}
	t.record("idle.first-relist", "First relist", result.Seconds, firstRelist)
	t.sleep(t.Period / 4) // Until the relist is over, and well before the next.
	return t.recordHeap("idle.heap", "Live heap")
}

func idleWithNoClient(t *trial) error {
	if err := t.node.CollectGarbage(t.ctx); err != nil {
		return err
	}
	t.sleep(t.Period) // The other sides' windows open no sooner, at their next list.
	began, before := time.Now(), t.node.CPU()
	t.sleep(time.Duration(t.FloorPeriods) * t.Period)
	if err := t.ctx.Err(); err != nil {
		return err
	}
	used := t.node.CPU() - before
	t.record(result.IdleCPU, idleCPUTitle, result.Seconds, count(used.Seconds()/time.Since(began).Seconds()))
	return nil
}

// A size is a multiple of the plan's pods.
type size struct {
	key    string
	factor int
}

func scale(t *trial) error {
	for _, size := range []size{{result.X1, 1}, {result.X4, 4}, {result.X10, 10}} {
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

// quickSuccession is for measuring what one relist costs, and not how often it comes.
func (t *trial) quickSuccession() side.Config {
	return side.Config{Period: t.Period / 20, FixedPeriod: true}
}

func (t *trial) awaitQuickRelists() (window, error) {
	const relists = 8
	return t.process.AwaitLists(giveUp, func(lists []side.List) bool { return len(lists) > relists })
}

func unchangedRelistAt(t *trial, sizeKey string, pods int) error {
	if err := t.openWith(pods, t.quickSuccession()); err != nil {
		return err
	}
	if _, err := t.start(); err != nil {
		return err
	}
	lists, err := t.awaitQuickRelists()
	if err != nil {
		return err
	}

	at := result.FormatCount(pods) + " pods, "
	t.record(result.ScaleCPU+sizeKey, at+"CPU of a relist in quick succession", result.Seconds, lists.perList(plegCPU))
	t.record(result.ScaleAllocations+sizeKey, at+"allocations of a relist in quick succession", result.Count, lists.perList(allocations))

	// A list that is half read is not part of what a PLEG keeps.
	ctx, cancel := context.WithTimeout(t.ctx, giveUp)
	defer cancel()
	if err := t.fake.StallNextList(ctx); err != nil {
		return err
	}
	return t.recordHeap(result.ScaleHeap+sizeKey, at+"live heap")
}
