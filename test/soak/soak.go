package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plegkit/plegkit/pleg"
)

// node is a runtime behind a socket that can be changed and broken.
type node interface {
	endpoint() string
	// change makes one random change and then pauses. A fault may make it fail.
	change(ctx context.Context, random *rand.Rand) error
	// disturb applies a random fault and calls hold. When it returns the fault is
	// fixed, even if ctx has ended.
	disturb(ctx context.Context, random *rand.Rand, hold func()) error
	// concurrentFaults is how many calls of disturb may overlap.
	concurrentFaults() int
	// wedgeUpdates makes a container's updates wait, with its lock held, until release.
	wedgeUpdates(containerID string) (release func() error, err error)
	processWatcher() pleg.ProcessWatcher
	close() error
}

// session is a soak in progress.
type session struct {
	config
	out      io.Writer
	node     node
	oracle   *oracle
	resizer  *resizer
	watchers []*watcher

	changes, failedChanges, faults atomic.Int64
}

func soak(ctx context.Context, config config, out io.Writer) error {
	goroutines := runtime.NumGoroutine()
	if err := (&session{config: config, out: out}).run(ctx); err != nil {
		return err
	}
	return eventually(ctx, config.patience, func() error { return checkGoroutines("after shutdown", goroutines, 0) })
}

func (s *session) run(ctx context.Context) (err error) {
	fmt.Fprintf(s.out, "%d pods for %v, seed %d\n", s.pods, s.duration, s.seed)
	s.node, err = s.startNode(ctx, s.pods)
	if err != nil {
		return fmt.Errorf("start the node: %w", err)
	}
	defer func() { err = errors.Join(err, s.node.close()) }()
	s.oracle, err = newOracle(s.node.endpoint())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.oracle.close()) }()
	s.resizer, err = newResizer(s.node, s.longestFault())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.resizer.close()) }()
	defer func() {
		for _, w := range s.watchers {
			err = errors.Join(err, w.stop())
		}
	}()
	for _, m := range s.modes {
		w, err := startWatcher(ctx, m, s.node, s.resizer.guard)
		if err != nil {
			return err
		}
		s.watchers = append(s.watchers, w)
	}

	if _, err := s.converge(ctx, (*watcher).checkCache); err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	goroutines := runtime.NumGoroutine()
	heap, err := s.storm(ctx)
	if err != nil {
		return err
	}
	err = errors.Join(s.judgeState(ctx), s.judgeGoroutines(ctx, goroutines))
	if s.duration < shortestHeapVerdict {
		fmt.Fprintln(s.out, "heap: not judged, as the run is shorter than", shortestHeapVerdict)
		return err
	}
	return errors.Join(err, heap.judge(s.out))
}

func (c config) longestFault() time.Duration { return min(8*time.Second, c.duration/8) }

// storm churns and breaks the node for the duration, and leaves no fault behind.
func (s *session) storm(parent context.Context) (heapSamples, error) {
	ctx, stop := context.WithCancel(parent)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	var workers uint64
	repeat := func(step func(*rand.Rand) error) {
		workers++
		random := rand.New(rand.NewPCG(s.seed, workers))
		group.Go(func() (err error) {
			for err == nil && ctx.Err() == nil {
				err = step(random)
			}
			return err
		})
	}
	longestFault := s.longestFault()

	repeat(func(random *rand.Rand) error {
		s.changes.Add(1)
		if s.node.change(ctx, random) != nil {
			s.failedChanges.Add(1)
		}
		return nil
	})
	repeat(func(random *rand.Rand) error { return s.resizer.resize(ctx, random, s.watchers[0].generator.Cache()) })
	for range s.node.concurrentFaults() {
		repeat(func(random *rand.Rand) error {
			if !pauseUpTo(ctx, random, 3*longestFault) {
				return nil
			}
			s.faults.Add(1)
			return s.node.disturb(ctx, random, func() { pauseUpTo(ctx, random, longestFault) })
		})
	}
	for _, w := range s.watchers {
		repeat(func(random *rand.Rand) error { return w.use(ctx, random) })
		repeat(func(random *rand.Rand) error {
			pauseUpTo(ctx, random, longestFault)
			w.fitful.stallWhile(func() { pauseUpTo(ctx, random, 2*longestFault) })
			return nil
		})
	}
	heap := s.sample(ctx)
	stop()
	return heap, errors.Join(group.Wait(), parent.Err())
}

// sample measures the heap through the storm, and prints progress.
func (s *session) sample(ctx context.Context) heapSamples {
	const samples, samplesPerLine = 80, 4
	var heap heapSamples
	for start := time.Now(); len(heap) < samples; {
		due := start.Add(s.duration / samples * time.Duration(len(heap)+1))
		if !pause(ctx, time.Until(due)) {
			break
		}
		heap = append(heap, liveHeap())
		if len(heap)%samplesPerLine != 0 {
			continue
		}
		fmt.Fprintf(s.out, "%7v  changes %d  faults %d  heap %.1f MiB  goroutines %d", time.Since(start).Round(time.Second),
			s.changes.Load(), s.faults.Load(), heap[len(heap)-1], runtime.NumGoroutine())
		for _, w := range s.watchers {
			fmt.Fprintf(s.out, "  %s: %s, %d events", w.name, w.generator.Health().State, w.prompt.count())
		}
		fmt.Fprintln(s.out)
	}
	return heap
}

// converge waits until the check holds for every watcher.
func (s *session) converge(ctx context.Context, check func(*watcher, state) error) (truth state, err error) {
	err = eventually(ctx, s.patience, func() (err error) {
		if truth, err = s.oracle.read(ctx); err != nil {
			return fmt.Errorf("read the runtime's state: %w", err)
		}
		for _, w := range s.watchers {
			if problem := check(w, truth); problem != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", w.name, problem))
			}
		}
		return err
	})
	return truth, err
}

func (s *session) judgeState(ctx context.Context) error {
	changes, failed, faults := s.changes.Load(), s.failedChanges.Load(), s.faults.Load()
	fmt.Fprintf(s.out, "storm: %d changes (%d cut short), %d faults, %d resizes (%d cut by the guard)\n",
		changes, failed, faults, s.resizer.resizes.Load(), s.watchers[0].generator.Health().UpdateCuts)
	if changes == failed || faults == 0 {
		return errors.New("the storm had no change or no fault, and so proves nothing")
	}
	start := time.Now()
	for _, w := range s.watchers {
		w.wakeStalled()
	}
	truth, err := s.converge(ctx, (*watcher).checkAll)
	if err != nil {
		return fmt.Errorf("%v after the last fault: %w", s.patience, err)
	}
	fmt.Fprintf(s.out, "state: caches, subscribers and informers equal the runtime's %d sandboxes and containers, within %v\n",
		len(truth), time.Since(start).Round(100*time.Millisecond))
	for _, w := range s.watchers {
		report := w.generator.Health()
		fmt.Fprintf(s.out, "%s: %d events, %d folded, %d status timeouts, %d stream connections, %d changes missed by the stream\n",
			w.name, w.prompt.count(), report.Events.Folded, report.Inspections.Timeouts, report.Stream.Connections, report.Stream.Missed)
		fmt.Fprintf(s.out, "%s: %d processes watched, %d exits told by the process watcher, %d by the informer\n",
			w.name, report.Processes.Watched, w.kernelExits.Load(), w.agent.exitCount())
	}
	return nil
}

func (s *session) judgeGoroutines(ctx context.Context, before int) error {
	// Each generator may have a list out, and a stream that was still connecting.
	slack := 4 * len(s.watchers)
	err := eventually(ctx, s.patience, func() error { return checkGoroutines("after the storm", before, slack) })
	fmt.Fprintf(s.out, "goroutines: %d before the storm, %d after\n", before, runtime.NumGoroutine())
	return err
}
