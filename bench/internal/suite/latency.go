package suite

import (
	"fmt"
	"slices"
	"time"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/side"
	"github.com/plegkit/plegkit/pleg"
)

func latency(t *trial) error {
	if err := t.open(t.Pods); err != nil {
		return err
	}
	pods := t.node.Pods()
	if err := bareCall(t, pods[:t.HungExits]); err != nil {
		return err
	}
	if _, err := t.start(); err != nil {
		return err
	}

	t.sleepToRandomPhase()
	exits, err := t.changeEach(pods[:t.Exits], t.node.Exit)
	if err != nil {
		return err
	}
	exitDelays, err := t.allDelays(pleg.ContainerDied, exits)
	if err != nil {
		return err
	}
	t.record(result.ExitMedian, "Exit to subscriber, median", result.Seconds, result.Quantile(exitDelays, 0.5))
	t.record(result.ExitP99, "Exit to subscriber, p99", result.Seconds, result.Quantile(exitDelays, 0.99))
	// The fake has no processes.
	if t.fake == nil {
		if err := t.recordFromDeath(result.DeathToEvent, "Process's death to subscriber, median", pleg.ContainerDied, exits); err != nil {
			return err
		}
	}
	if t.side.Role == result.Watcher {
		return t.recordFromDeath(result.DeathToNotice, "Process's death to early notice, median", side.ExitNotice, exits)
	}

	starts, err := t.changeEach(pods[:t.Starts], t.node.Restart)
	if err != nil {
		return err
	}
	startDelays, err := t.allDelays(pleg.ContainerStarted, starts)
	if err != nil {
		return err
	}
	t.record(result.StartMedian, "Start to subscriber, median", result.Seconds, result.Quantile(startDelays, 0.5))
	return nil
}

func noStream(t *trial) error {
	if err := t.openAndStart(t.Pods); err != nil {
		return err
	}
	t.sleepToRandomPhase()
	exits, err := t.changeEach(t.node.Pods()[:t.Exits/2], t.node.Exit)
	if err != nil {
		return err
	}
	return t.recordFromDeath(result.NoStreamDeath, "Process's death to subscriber with no stream, median", pleg.ContainerDied, exits)
}

func (t *trial) recordFromDeath(key, title string, eventType pleg.EventType, exits []node.Change) error {
	deaths := make([]node.Change, len(exits))
	for i, exit := range exits {
		deaths[i] = node.Change{ID: exit.ID, At: exit.Died}
	}
	delays, err := t.allDelays(eventType, deaths)
	if err == nil {
		t.record(key, title, result.Seconds, result.Quantile(delays, 0.5))
	}
	return err
}

// bareCall pauses between its calls, so that both processes are asleep, as they are when a container exits.
func bareCall(t *trial, pods []*node.Pod) error {
	ids := make([]string, len(pods))
	for i, pod := range pods {
		ids[i] = pod.Containers[0]
	}
	durations, err := t.process.TimeStatuses(ids, t.Spacing/4)
	if err != nil {
		return err
	}
	values := make([]result.Value, len(durations))
	for i, duration := range durations {
		values[i] = seconds(duration)
	}
	t.record(result.BareCall, "One bare status call, before the PLEG starts", result.Seconds, result.Quantile(values, 0.5))
	return nil
}

// allDelays is delays for a healthy runtime, on which a missing event fails the trial.
func (t *trial) allDelays(eventType pleg.EventType, changes []node.Change) ([]result.Value, error) {
	delays, err := t.delays(eventType, changes, giveUp)
	if err == nil && result.Quantile(delays, 1).MoreThan {
		err = fmt.Errorf("a %s event was still missing after %v", eventType, giveUp)
	}
	return delays, err
}

func hung(t *trial) error {
	const mostHung = 25
	if err := t.openAndStart(t.Pods); err != nil {
		return err
	}
	stages := []struct {
		key, title string
		hung       int
		exits      []node.Change
	}{
		{key: result.HungNone, title: "Another pod's exit, none hung"},
		{key: result.HungOne, title: "Another pod's exit, 1 container hung", hung: 1},
		{key: result.HungMany, title: "Another pod's exit, 25 containers hung", hung: mostHung},
	}

	pods, alreadyHung := t.node.Pods(), 0
	for i := range stages {
		stage := &stages[i]
		if err := hang(t, pods[alreadyHung:stage.hung]); err != nil {
			return err
		}
		alreadyHung = stage.hung
		var err error
		stage.exits, err = t.changeEach(pods[mostHung+i*t.HungExits:][:t.HungExits], t.node.Exit)
		if err != nil {
			return err
		}
		// These exits must be out of the way before the next containers hang.
		limit := t.Period * 3 / 2
		if stage.hung == 0 {
			limit = giveUp
		}
		if _, err := t.process.AwaitEvents(pleg.ContainerDied, changedIDs(stage.exits), limit); err != nil {
			return err
		}
	}

	t.yield()
	lastExit := time.Now()
	for _, stage := range stages {
		if _, err := t.process.AwaitEvents(pleg.ContainerDied, changedIDs(stage.exits), time.Until(lastExit.Add(t.Patience))); err != nil {
			return err
		}
		t.record(stage.key, stage.title, result.Seconds, result.Quantile(t.delaysSoFar(pleg.ContainerDied, stage.exits, t.Patience), 0.5))
	}
	return nil
}

// hang makes the containers exit too, as no PLEG inspects one that has not
// changed, and waits for a relist to run into them.
func hang(t *trial, pods []*node.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	for _, pod := range pods {
		t.node.Hang(pod.Containers[0])
		if _, err := t.node.Exit(t.ctx, pod); err != nil {
			return err
		}
	}
	t.sleep(t.Period * 11 / 10)
	return nil
}

func blocked(t *trial) error {
	if err := t.openAndStart(t.Pods); err != nil {
		return err
	}
	t.sleepToRandomPhase()
	// The pods are picked at random: a PLEG that goes through them in order meets any first.
	pods := slices.Clone(t.node.Pods())
	t.random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	if err := t.node.HoldLock(t.ctx, pods[0].Containers[0]); err != nil {
		return err
	}
	t.yield()
	deaths, err := t.changeEach(pods[1:][:t.HungExits], t.node.Kill)
	if err != nil {
		return err
	}
	delays, err := t.delays(pleg.ContainerDied, deaths, t.LockPatience)
	if err != nil {
		return err
	}
	t.record(result.BlockedExit, "Another pod's exit, lists and stream blocked", result.Seconds, result.Quantile(delays, 0.5))
	t.record(result.BlockedSlowest, "Another pod's exit, lists and stream blocked, slowest", result.Seconds, result.Quantile(delays, 1))
	if t.side.Role == result.Watcher {
		return loneExits(t, pods[1+t.HungExits:][:2*t.HungExits])
	}
	return nil
}

// loneExits gives containerd the time to clean up after each exit, and lasts through
// plegkit's first survey of the shims.
func loneExits(t *trial, pods []*node.Pod) error {
	deaths, err := t.changeEvery(6*t.Spacing, pods, t.node.Kill)
	if err != nil {
		return err
	}
	delays, err := t.delays(pleg.ContainerDied, deaths, t.LockPatience)
	if err != nil {
		return err
	}
	t.record(result.BlockedLone, "A lone exit, lists and stream blocked", result.Seconds, result.Quantile(delays, 0.5))
	t.record(result.BlockedLoneWorst, "A lone exit, lists and stream blocked, slowest", result.Seconds, result.Quantile(delays, 1))
	return nil
}
