package suite

import (
	"fmt"
	"time"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/pleg"
)

func burst(t *trial) error {
	if err := t.openAndStart(0); err != nil {
		return err
	}
	t.sleepToRandomPhase()
	before, err := t.process.Usage()
	if err != nil {
		return err
	}
	began := time.Now()
	took, err := t.timeToReport(t.fake.AddPods(t.Pods), began)
	if err != nil {
		return err
	}
	after, err := t.process.Usage()
	if err != nil {
		return err
	}
	title := fmt.Sprintf("%d pods arrive at once, ", t.Pods)
	t.record(result.BurstTime, title+"all reported", result.Seconds, took)
	t.record("burst.cpu", title+"PLEG's CPU", result.Seconds, seconds(after.CPU-before.CPU))
	return nil
}

func slow(t *trial) error {
	if err := t.open(t.Pods); err != nil {
		return err
	}
	t.node.DelayStatuses(t.SlowCall)
	began, err := t.process.Start()
	if err != nil {
		return err
	}
	return recordSlow(t, result.SlowTime, "found at start", t.node.Pods(), began)
}

func slowBurst(t *trial) error {
	if err := t.openAndStart(0); err != nil {
		return err
	}
	t.node.DelayStatuses(t.SlowCall)
	t.sleepToRandomPhase()
	began := time.Now()
	return recordSlow(t, result.SlowBurstTime, "arrive at once", t.fake.AddPods(t.Pods), began)
}

// recordSlow yields to the next trial only once that can no longer distort the figure.
func recordSlow(t *trial, key, how string, pods []*node.Pod, began time.Time) error {
	if _, err := t.process.AwaitEvents(pleg.ContainerStarted, node.IDs(pods), 2*t.Period); err != nil {
		return err
	}
	t.yield()
	took, err := t.timeToReport(pods, began)
	if err != nil {
		return err
	}
	title := fmt.Sprintf("%d pods %s, %s a status call", len(pods), how, result.Format(t.SlowCall.Seconds(), result.Seconds))
	t.record(key, title, result.Seconds, took)
	return nil
}

func saturated(t *trial) error {
	if err := t.open(t.Pods); err != nil {
		return err
	}
	t.fake.Saturate(t.QueuedCall)
	began, err := t.process.Start()
	if err != nil {
		return err
	}
	t.yield()
	took, err := t.timeToReport(t.node.Pods(), began)
	if err != nil {
		return err
	}
	calls := count(t.fake.Calls())
	calls.MoreThan = took.MoreThan
	t.record(result.SaturatedTime, "Saturated runtime, all pods reported", result.Seconds, took)
	t.record(result.SaturatedCalls, "Saturated runtime, calls until then", result.Count, calls)
	return nil
}
