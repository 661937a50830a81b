package suite

import (
	"fmt"

	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/side"
	"github.com/plegkit/plegkit/pleg"
)

// inProcess is the scale scenario for nodes too large for a socket to be fair to the engine.
func inProcess(t *trial) error {
	for _, size := range []size{{result.X10, 10}, {result.X100, 100}} {
		pods := size.factor * t.Pods
		at := result.FormatCount(pods) + " pods in process, "
		took, err := t.startInProcess(pods, side.Config{Period: t.Period})
		if err != nil {
			return err
		}
		t.record(result.InProcessFirstRelist+size.key, at+"first relist", result.Seconds, took)
		if err := t.close(); err != nil {
			return err
		}

		// At the scale scenario's period, lists of the larger node would leave no time to inspect it.
		if _, err := t.startInProcess(pods, side.Config{Period: t.Period / 4, FixedPeriod: true}); err != nil {
			return err
		}
		lists, err := t.awaitQuickRelists()
		if err != nil {
			return err
		}
		t.record(result.InProcessCPU+size.key, at+"CPU of an unchanged relist", result.Seconds, lists.perList(plegCPU))
		if err := t.recordHeap(result.InProcessHeap+size.key, at+"live heap"); err != nil {
			return err
		}
		if err := t.close(); err != nil {
			return err
		}
	}
	return nil
}

// startInProcess runs the PLEG on a runtime in its own process, and returns how
// long it took to report the pods.
func (t *trial) startInProcess(pods int, config side.Config) (result.Value, error) {
	config.InProcessPods = pods
	if err := t.launch(pods, config, nil); err != nil {
		return result.Value{}, err
	}
	ids, err := t.process.InProcessIDs()
	if err != nil {
		return result.Value{}, err
	}
	began, err := t.process.Start()
	if err != nil {
		return result.Value{}, err
	}
	delays, err := t.allDelays(pleg.ContainerStarted, changedAt(ids, began))
	if err != nil {
		return result.Value{}, fmt.Errorf("at %d pods: %w", pods, err)
	}
	return result.Quantile(delays, 1), nil
}
