package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/calls/safely"
	"github.com/plegkit/plegkit/internal/calls/sidebyside"
	"github.com/plegkit/plegkit/internal/diagnose/liveness"
	"github.com/plegkit/plegkit/internal/diagnose/shims"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// This file holds the steps that see past the lists and the statuses.

// timeLeft leaves a step half a tick in which to hand in what it found.
func (d *diagnoser) timeLeft() time.Duration {
	return d.options.Timeout - d.options.Clock.Since(d.result.Start) - d.tickLength()/2
}

// listStats finds the containers of a node whose container list is blocked. Unlike
// askShims it finds those of stopped sandboxes too, but any stuck shim hangs it.
func (d *diagnoser) listStats(ctx context.Context) {
	runtime, ok := extras.Find[extras.StatsLister](d.finder)
	if !ok || !d.traits.LockBlocksLists || d.listedStats {
		return
	}
	d.listedStats = true
	go func() {
		all, _ := safely.Result(func() ([]*runtimeapi.ContainerStats, error) {
			return runtime.ListContainerStats(ctx, &runtimeapi.ContainerStatsFilter{})
		})
		d.report(ctx, func() {
			for _, stats := range all {
				d.statuses.add(containerSubject(stats.GetAttributes()))
			}
		})
	}()
}

// askShims names the shims that do not answer, and finds the containers of the others.
func (d *diagnoser) askShims(ctx context.Context) {
	stats, ok := extras.Find[extras.StatsLister](d.finder)
	if !ok || !d.traits.StatsCallShims || d.askedShims {
		return
	}
	d.askedShims = true
	timeout := d.timeLeft()
	if timeout < d.options.Timeout/2 {
		// A shorter silence would prove nothing.
		d.result.Unchecked = append(d.result.Unchecked, "the shims: the runtime was too slow to leave time for them")
		return
	}
	var sandboxes []shims.Sandbox
	for _, sandbox := range d.sandboxes {
		// Only a running container's statistics come from its shim.
		occupant := d.occupant[sandbox.ref.ID]
		if sandbox.running && (occupant != "" || d.result.ContainerList.Err != nil) {
			sandboxes = append(sandboxes, shims.Sandbox{ID: sandbox.ref.ID, Pod: sandbox.pod, Occupant: occupant, Handler: sandbox.handler})
		}
	}
	d.result.Shims = len(sandboxes)
	found := func(containers []shims.Container) {
		d.report(ctx, func() {
			if d.result.ContainerList.Err == nil {
				return // What the list lacks is newer than the diagnosis.
			}
			for _, container := range containers {
				d.statuses.add(subject{pod: container.Pod, ref: container.Ref, sandboxID: container.SandboxID})
			}
		})
	}
	d.await(ctx, func() func() {
		answers := shims.Ask(ctx, stats, sandboxes, shims.AskOptions{Timeout: timeout, Clock: d.options.Clock, Found: found})
		return func() {
			d.stuckShims = answers.Problems
			if answers.Unjudged > 0 {
				d.result.Unchecked = append(d.result.Unchecked, fmt.Sprintf("%d silent shims: they may be a VM's or gVisor's, which are slow by right", answers.Unjudged))
			}
		}
	})
}

// couldHaveBeenChecked is false for a container that has no process of its own on this host.
func couldHaveBeenChecked(group pleg.UnwatchedReport) bool {
	return group.Reason == pleg.UnwatchedDenied || errors.Is(group.Err, sidebyside.ErrNotSent) || errors.Is(group.Err, pleg.ErrStuck)
}

// checkProcesses asks the kernel about each container whose status said running.
func (d *diagnoser) checkProcesses(ctx context.Context) {
	reader, ok := extras.Find[extras.ProcessReader](d.finder)
	if !ok || !d.options.Processes || d.checkedProcesses {
		return
	}
	d.checkedProcesses = true
	var running []shims.Container
	for _, call := range d.statuses.sent {
		if call.state == pleg.StateRunning && !call.Container.Sandbox {
			running = append(running, shims.Container{Ref: call.Container, Pod: d.podOf(call.subject), SandboxID: call.subject.sandboxID})
		}
	}
	checker := liveness.Checker{Runtime: d.runtime, Processes: reader, Proc: d.proc, Clock: d.options.Clock, Grace: d.options.Timeout / 2}
	timeout := d.timeLeft()
	d.await(ctx, func() func() {
		report, problems := checker.Check(ctx, timeout, running)
		return func() {
			d.result.Processes = report
			d.goneProcesses = problems
			if i := slices.IndexFunc(report.Unwatched, couldHaveBeenChecked); i >= 0 {
				d.result.Unchecked = append(d.result.Unchecked, "some containers' processes: "+view.Unwatched(report.Unwatched[i]))
			}
		}
	})
}
