package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/plegkit/plegkit/evented"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// turnEvery is the least time between the starts of two ordinary pods.
	turnEvery = 100 * time.Millisecond
	// resyncEvery is when a worker that has heard nothing rechecks its pod.
	resyncEvery = 10 * time.Second
)

// pod is a pod that should be running.
type pod struct {
	pleg.PodRef
	static, critical bool
}

// kubelet keeps pods running, with one worker for each.
type kubelet struct {
	gen     pleg.Generator
	starter starter
	pods    map[string]pod // by UID
	log     *log.Logger
	turns   chan struct{}
}

func newKubelet(runtime pleg.EventRuntime, starter starter, pods []pod, logger *log.Logger) (k *kubelet, err error) {
	k = &kubelet{starter: starter, pods: map[string]pod{}, log: logger, turns: make(chan struct{})}
	for _, p := range pods {
		k.pods[p.UID] = p
	}
	k.gen, err = evented.New(runtime, pleg.Options{
		// A narrow window makes a slow runtime show as a backlog early.
		Window:   4,
		Critical: func(status *pleg.PodStatus) bool { return k.pods[status.UID].critical },
	})
	return k, err
}

func (k *kubelet) run(ctx context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	wakes := map[string]chan struct{}{}
	for uid, p := range k.pods {
		wake := make(chan struct{}, 1)
		wakes[uid] = wake
		workers.Go(func() { k.podWorker(ctx, p, wake) })
	}
	workers.Go(func() { k.giveTurns(ctx) })
	workers.Go(func() {
		for event := range k.gen.Subscribe(ctx) {
			offer(wakes[event.Pod.UID])
		}
	})
	return k.gen.Run(ctx)
}

// giveTurns lets ordinary pods start one by one, and only while the runtime
// keeps up with the status calls that earlier starts caused.
func (k *kubelet) giveTurns(ctx context.Context) {
	for ticks := time.Tick(turnEvery); ; {
		select {
		case <-ticks:
			if k.gen.Health().Inspections.Backlog == 0 {
				offer(k.turns)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (k *kubelet) podWorker(ctx context.Context, p pod, wake <-chan struct{}) {
	var lastSync time.Time
	for wasRunning := false; ; {
		// A status from before the last sync ended could lack the container that
		// it started, and the worker would start a second one.
		status, err := k.gen.Cache().GetNewerThan(ctx, p.UID, lastSync)
		if err == nil {
			running := isRunning(status)
			if !running {
				err = k.start(ctx, p, status)
			} else if !wasRunning {
				k.log.Printf("%s is running", p.Name)
			}
			wasRunning = running
		}
		lastSync = time.Now()
		if err != nil && ctx.Err() == nil {
			k.log.Printf("%s: %q", p.Name, err)
		}
		select {
		case <-wake:
		case <-time.After(resyncEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (k *kubelet) start(ctx context.Context, p pod, status *pleg.PodStatus) error {
	if !p.static && !p.critical {
		select {
		case <-k.turns:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := k.starter.start(ctx, p, status); err != nil {
		return fmt.Errorf("start: %w", err)
	}
	k.gen.RequestRelist(p.UID)
	return nil
}

func isRunning(status *pleg.PodStatus) bool {
	return len(status.Containers) > 0 && status.Containers[0].State == pleg.StateRunning
}

// offer sends if it can do so at once.
func offer(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
