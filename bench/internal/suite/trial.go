package suite

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/plegkit/plegkit/bench/internal/node"
	"github.com/plegkit/plegkit/bench/internal/result"
	"github.com/plegkit/plegkit/bench/internal/side"
	"github.com/plegkit/plegkit/pleg"
)

// giveUp bounds the waits that no working PLEG comes near, even on a busy machine.
const giveUp = 3 * time.Minute

// A trial is one round of one scenario on one side.
type trial struct {
	Plan
	ctx      context.Context
	runner   *Runner
	run      *result.Run
	scenario Scenario
	side     result.Side
	// round counts from 0 to below rounds.
	round, rounds int
	random        *rand.Rand
	// yield lets the next trial begin. This one must only wait from then on.
	yield func()

	node node.Node
	// fake is the node again, unless that is real.
	fake    *node.Fake
	process *side.Process
	tempDir string
}

func (t *trial) String() string {
	return fmt.Sprintf("%s, round %d, %s", t.scenario.Name, t.round+1, t.side.Name)
}

// open prepares a node with the pods, and a process whose PLEG has yet to start.
func (t *trial) open(pods int) error { return t.openWith(pods, side.Config{Period: t.Period}) }

func (t *trial) openWith(pods int, config side.Config) error {
	if containerd := t.runner.Containerd; containerd != nil {
		lease, err := containerd.Lease(t.scenario.route)
		if err != nil {
			return err
		}
		t.node = lease
	} else {
		fake, err := node.NewFake(pods)
		if err != nil {
			return err
		}
		t.node, t.fake = fake, fake
	}
	config.Endpoint = t.node.Endpoint()
	return t.launch(pods, config, t.node)
}

func (t *trial) launch(pods int, config side.Config, on node.Node) (err error) {
	t.tempDir, err = os.MkdirTemp("", "plegbench")
	if err != nil {
		return err
	}
	config.TempDir, config.WatchesProcesses = t.tempDir, t.side.Role == result.Watcher
	if t.runner.ProfileDir != "" && t.round == 0 {
		config.Profile = filepath.Join(t.runner.ProfileDir, fmt.Sprintf("%s-%d-%s", t.scenario.Name, pods, t.side.Name))
	}
	t.process, err = side.Launch(t.ctx, t.side.Name, config, on)
	return err
}

func (t *trial) close() (err error) {
	if t.process != nil {
		err = t.process.Close()
	}
	if t.node != nil {
		err = errors.Join(err, t.node.Close(t.ctx))
	}
	err = errors.Join(err, os.RemoveAll(t.tempDir))
	t.process, t.node, t.fake, t.tempDir = nil, nil, nil, ""
	return err
}

// start runs the PLEG, and returns how long it took to report the node's pods.
func (t *trial) start() (result.Value, error) {
	began, err := t.process.Start()
	if err != nil {
		return result.Value{}, err
	}
	pods := t.node.Pods()
	if len(pods) == 0 || t.side.Role == result.ListsOnly {
		return result.Value{}, t.awaitList()
	}
	took, err := t.timeToReport(pods, began)
	if err == nil && took.MoreThan {
		err = fmt.Errorf("the node's %d pods were not all reported within %v", len(pods), giveUp)
	}
	if err == nil && t.side.Role == result.Watcher {
		err = t.awaitWatched(len(pods) * len(pods[0].Containers))
	}
	return took, err
}

// awaitWatched keeps a watcher that cannot see the processes from being measured as one that can.
func (t *trial) awaitWatched(containers int) error {
	for deadline := time.Now().Add(giveUp / 6); ; t.sleep(t.Period / 20) {
		watched, err := t.process.Watched()
		if err != nil || watched == containers {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the processes of only %d of %d containers are watched", watched, containers)
		}
	}
}

// openAndStart leaves the PLEG running, and up to date with the pods.
func (t *trial) openAndStart(pods int) error {
	if err := t.open(pods); err != nil {
		return err
	}
	_, err := t.start()
	return err
}

func (t *trial) awaitList() error {
	_, err := t.process.AwaitLists(giveUp, func(lists []side.List) bool { return len(lists) > 0 })
	return err
}

// timeToReport is the time from began to the last ContainerStarted of the pods.
func (t *trial) timeToReport(pods []*node.Pod, began time.Time) (result.Value, error) {
	delays, err := t.delays(pleg.ContainerStarted, changedAt(node.IDs(pods), began), giveUp)
	if err != nil {
		return result.Value{}, err
	}
	return result.Quantile(delays, 1), nil
}

// delays returns the time from each change to its event. Where none has come
// within the limit, that is more than the limit.
func (t *trial) delays(eventType pleg.EventType, changes []node.Change, limit time.Duration) ([]result.Value, error) {
	if _, err := t.process.AwaitEvents(eventType, changedIDs(changes), limit); err != nil {
		return nil, err
	}
	return t.delaysSoFar(eventType, changes, limit), nil
}

func (t *trial) delaysSoFar(eventType pleg.EventType, changes []node.Change, waited time.Duration) []result.Value {
	delays := make([]result.Value, len(changes))
	for i, change := range changes {
		delays[i] = result.Value{Number: waited.Seconds(), MoreThan: true}
		if at, arrived := t.process.Arrival(eventType, change.ID); arrived {
			delays[i] = seconds(at.Sub(change.At))
		}
	}
	return delays
}

// changeEach changes the pods one by one, at random moments that are spread
// evenly over the relist period.
func (t *trial) changeEach(pods []*node.Pod, change func(context.Context, *node.Pod) (node.Change, error)) ([]node.Change, error) {
	return t.changeEvery(t.Spacing, pods, change)
}

func (t *trial) changeEvery(spacing time.Duration, pods []*node.Pod, change func(context.Context, *node.Pod) (node.Change, error)) ([]node.Change, error) {
	changes := make([]node.Change, len(pods))
	began := time.Now()
	for i, pod := range pods {
		// The first half of each slot, so that two changes never come together.
		t.sleep(time.Until(began.Add(time.Duration((float64(i) + t.random.Float64()/2) * float64(spacing)))))
		var err error
		changes[i], err = change(t.ctx, pod)
		if err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// sleepToRandomPhase takes each round's phase from another part of the period,
// so that the median of a few rounds is not left to luck.
func (t *trial) sleepToRandomPhase() {
	t.sleep(time.Duration((float64(t.round) + t.random.Float64()) / float64(t.rounds) * float64(t.Period)))
}

func (t *trial) sleep(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-t.ctx.Done():
	}
}

func (t *trial) record(key, title string, unit result.Unit, value result.Value) {
	t.runner.mu.Lock()
	defer t.runner.mu.Unlock()
	t.run.Add(t.scenario.Name, result.Metric{Key: key, Title: title, Unit: unit}, t.side.Name, value)
}

func (t *trial) recordHeap(key, title string) error {
	heap, err := t.process.Heap()
	if err == nil {
		t.record(key, title, result.Bytes, count(heap))
	}
	return err
}

func changedAt(ids []string, at time.Time) []node.Change {
	changes := make([]node.Change, len(ids))
	for i, id := range ids {
		changes[i] = node.Change{ID: id, At: at}
	}
	return changes
}

func changedIDs(changes []node.Change) []string {
	ids := make([]string, len(changes))
	for i, change := range changes {
		ids[i] = change.ID
	}
	return ids
}

func seconds(duration time.Duration) result.Value { return result.Value{Number: duration.Seconds()} }

func count[N int | int64 | float64](n N) result.Value { return result.Value{Number: float64(n)} }
