package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plegkit/plegkit/cri"
	"github.com/plegkit/plegkit/pleg"
	"github.com/plegkit/plegkit/updateguard"
)

// subscriberBuffer is small so that backlogs fold early in a run. Until a stalled
// subscriber's buffer is full, the heap rightly grows.
const subscriberBuffer = 64

// watcher is a generator on a connection of its own, with its users.
type watcher struct {
	name      string
	generator pleg.Generator
	// One subscriber keeps up, one stalls now and then, and one for the whole storm.
	prompt, fitful, stalled *subscriber
	wakeStalled             func()
	agent                   *agent
	kernelExits             atomic.Int64
	stop                    func() error
}

func startWatcher(ctx context.Context, m mode, n node, guard *updateguard.Guard) (*watcher, error) {
	client, err := cri.Dial(n.endpoint())
	if err != nil {
		return nil, err
	}
	generator, err := m.build(client, pleg.Options{SubscriberBuffer: subscriberBuffer, ProcessWatcher: n.processWatcher()})
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	generator = guard.Wrap(generator)
	agent, err := newAgent(generator, client)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	w := &watcher{
		name: m.name, generator: generator, agent: agent,
		prompt: newSubscriber("prompt"), fitful: newSubscriber("fitful"), stalled: newSubscriber("stalled"),
	}
	w.stalled.gate.Lock()
	w.wakeStalled = sync.OnceFunc(w.stalled.gate.Unlock)

	ctx, cancel := context.WithCancel(ctx)
	var group errgroup.Group
	for _, s := range []*subscriber{w.prompt, w.fitful, w.stalled} {
		events := generator.Subscribe(ctx)
		group.Go(func() error {
			s.follow(events)
			return nil
		})
	}
	generator.Observe(ctx, pleg.Observer{ExitSeen: func(notice pleg.ExitNotice) {
		if notice.Source == pleg.ExitSeenByKernel {
			w.kernelExits.Add(1)
		}
	}})
	group.Go(func() error { return generator.Run(ctx) })
	group.Go(func() error { return agent.informer.Run(ctx) })
	w.stop = func() error {
		cancel()
		w.wakeStalled()
		return errors.Join(group.Wait(), client.Close())
	}
	return w, nil
}

// use does one of the things that an embedder does, any of which could leak. It
// is rare enough to leave most of the work to the period and the stream.
func (w *watcher) use(ctx context.Context, random *rand.Rand) error {
	pauseUpTo(ctx, random, time.Second)
	// No fault lasts anywhere near the threshold.
	if healthy, err := w.generator.Healthy(); !healthy && ctx.Err() == nil {
		return fmt.Errorf("%s turned unhealthy: %w", w.name, err)
	}
	uid := fmt.Sprint("no-such-pod-", random.Uint64())
	if pods := w.generator.Cache().List(); len(pods) > 0 && random.IntN(4) > 0 {
		uid = pick(random, pods).UID
	}
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	switch random.IntN(4) {
	case 0:
		w.generator.RequestRelist(uid)
	case 1:
		w.generator.RequestReinspect(uid)
	case 2:
		// Faults make this fail, or give up.
		_, _ = w.generator.Cache().GetNewerThan(ctx, uid, time.Now())
	default:
		w.generator.Observe(ctx, pleg.Observer{})
		<-w.generator.Subscribe(ctx)
	}
	return nil
}

// checkCache makes no request, so the generator must have caught up by itself.
func (w *watcher) checkCache(truth state) error {
	view := state{}
	for _, pod := range w.generator.Cache().List() {
		if _, err := w.generator.Cache().Get(pod.UID); err != nil {
			return err
		}
		if len(pod.Sandboxes)+len(pod.Containers) == 0 {
			return fmt.Errorf("the cache keeps the empty pod %s", pod.UID)
		}
		for _, sandbox := range pod.Sandboxes {
			if sandbox.Status != nil {
				view[sandbox.ID] = item{podUID: pod.UID, state: sandbox.State, sandbox: true}
			}
		}
		for _, container := range pod.Containers {
			if container.Status != nil {
				view[container.ID] = item{podUID: pod.UID, state: container.State, exitCode: container.Status.ExitCode}
			}
		}
	}
	if report := w.generator.Health(); report.State != pleg.HealthHealthy {
		return fmt.Errorf("health is %s: %+v", report.State, report.Problems)
	}
	return compare("cache", view, truth)
}

func (w *watcher) checkAll(truth state) error {
	return errors.Join(w.checkCache(truth), w.prompt.check(truth), w.fitful.check(truth), w.stalled.check(truth), w.agent.check(truth))
}
