// Package liveness asks the kernel, once, whether the containers that a runtime
// calls running still have a process.
package liveness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/plegkit/plegkit/internal/calls/sidebyside"
	"github.com/plegkit/plegkit/internal/diagnose/shims"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/internal/runtimes/extras"
	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/pleg"
)

// Checker holds what a check needs. No field may be zero.
type Checker struct {
	Runtime   pleg.Runtime
	Processes extras.ProcessReader
	Proc      procfs.FS
	Clock     clock.Clock
	// Grace is the least time that the runtime gets to hear of an exit. It gets all
	// that is left of the timeout.
	Grace time.Duration
}

// rereads is how often a status is read within the grace.
const rereads = 10

// Check returns a ProcessGone problem for each container whose process has exited and
// whose status says running to the end. It returns within the timeout.
//
// The report counts as watched the containers about which the kernel could tell.
func (c Checker) Check(ctx context.Context, timeout time.Duration, running []shims.Container) (pleg.ProcessReport, []pleg.Problem) {
	end := c.Clock.Now().Add(timeout)
	pause := c.Grace / rereads
	sightings := sidebyside.Call(ctx, c.Clock, timeout-c.Grace-2*pause, running, c.find)
	hostPIDs := slices.ContainsFunc(sightings, func(s outcome) bool { return s.Err == nil && s.Result.state != absent })

	report := pleg.ProcessReport{Enabled: true}
	var suspects []outcome
	for _, s := range sightings {
		switch {
		case s.Err != nil:
			countUnwatched(&report, s.Err)
		case s.Result.state == alive:
			report.Watched++
		default:
			suspects = append(suspects, s)
		}
	}

	// If this process was held up, the grace must not shrink: the time then runs out first.
	wait := max(c.Grace, end.Sub(c.Clock.Now())-2*pause)
	lastRead := c.Clock.Now().Add(wait)
	var problems []pleg.Problem
	for _, judged := range sidebyside.Call(ctx, c.Clock, end.Sub(c.Clock.Now()), suspects, func(ctx context.Context, s outcome) (bool, error) {
		if !hostPIDs && !c.seesSandbox(ctx, s.Item.SandboxID) {
			return false, unwatched(pleg.UnwatchedNotVisible, "there is no PID %d here, which may be another PID namespace", s.Result.pid)
		}
		return c.runsUntil(ctx, s.Item.Ref, lastRead, pause), nil
	}) {
		if judged.Err != nil {
			countUnwatched(&report, judged.Err)
			continue
		}
		report.Watched++
		if s := judged.Item; judged.Result {
			problems = append(problems, pleg.Problem{
				Reason: pleg.ReasonProcessGone, Since: s.Start, Pod: s.Item.Pod, Container: s.Item.Ref,
				Err: &pleg.ProcessGoneError{Pod: s.Item.Pod, Container: s.Item.Ref, Exit: s.Result.exit},
			})
		}
	}
	slices.SortStableFunc(report.Unwatched, func(a, b pleg.UnwatchedReport) int { return cmp.Compare(b.Count, a.Count) })
	return report, problems
}

type state int

const (
	alive state = iota
	// unreaped is a zombie in the container's cgroup, or a process there that waits to become one.
	unreaped
	// absent means that nothing has the PID, which proves an exit only if these are
	// the runtime's PIDs.
	absent
)

// sighting is what /proc shows of a container's first process.
type sighting struct {
	pid   int
	state state
	exit  pleg.ProcessExit
}

type outcome = sidebyside.Outcome[shims.Container, sighting]

func (c Checker) find(ctx context.Context, container shims.Container) (sighting, error) {
	// With hidepid, other users' processes look as if they had gone.
	if _, err := c.Proc.Stat(1); err != nil {
		return sighting{}, unwatched(pleg.UnwatchedDenied, "other users' processes cannot be read: %w", err)
	}
	process, err := c.Processes.ContainerProcess(ctx, container.Ref.ID)
	if err != nil {
		return sighting{}, err
	}
	if reply.UnderAnotherShim(process) {
		return sighting{}, unwatched(pleg.UnwatchedNotVisible, "its PID is told by %q, which may run a VM", process.RuntimeType)
	}
	return c.look(container.Ref.ID, process.PID)
}

func (c Checker) look(id string, pid int) (sighting, error) {
	if pid <= 0 {
		return sighting{}, errors.New("the runtime tells no PID")
	}
	stat, err := c.Proc.FirstProcess(id, pid)
	switch {
	case procfs.IsGone(err):
		return sighting{pid: pid, state: absent}, nil
	case errors.Is(err, fs.ErrPermission):
		return sighting{}, unwatched(pleg.UnwatchedDenied, "%w", err)
	case err != nil:
		return sighting{}, unwatched(pleg.UnwatchedNotVisible, "%w", err)
	case !stat.Exited() && !c.Proc.WaitsToExit(stat):
		return sighting{pid: pid, state: alive}, nil
	}
	code, known := c.Proc.ExitCode(stat)
	return sighting{pid: pid, state: unreaped, exit: pleg.ProcessExit{Code: code, CodeKnown: known}}, nil
}

// seesSandbox proves that these are the runtime's PIDs where no container has.
func (c Checker) seesSandbox(ctx context.Context, sandboxID string) bool {
	reader, ok := c.Processes.(extras.SandboxProcessReader)
	if !ok {
		return false
	}
	// It calls the shim, and a stuck one must not keep a diagnosis that lacks the host's PIDs.
	verbose := sidebyside.Call(ctx, c.Clock, c.Grace/2, []string{sandboxID}, reader.SandboxProcess)[0]
	if verbose.Err != nil {
		return false
	}
	seen, err := c.look(sandboxID, verbose.Result.PID)
	return err == nil && seen.state != absent
}

// runsUntil reports whether the status says running every time, the last at or after end.
func (c Checker) runsUntil(ctx context.Context, container pleg.ContainerRef, end time.Time, pause time.Duration) bool {
	for {
		left := end.Sub(c.Clock.Now())
		status, err := reply.ReadStatus(ctx, c.Runtime, container)
		if err != nil || status.State() != pleg.StateRunning {
			return false
		}
		if left <= 0 {
			return true
		}
		select {
		case <-c.Clock.After(min(pause, end.Sub(c.Clock.Now()))):
		case <-ctx.Done():
			return false
		}
	}
}

func unwatched(reason pleg.UnwatchedReason, format string, args ...any) error {
	return &pleg.UnwatchedError{Reason: reason, Err: fmt.Errorf(format, args...)}
}

// countUnwatched takes an error with no reason for the runtime's.
func countUnwatched(report *pleg.ProcessReport, err error) {
	why := &pleg.UnwatchedError{Reason: pleg.UnwatchedNoPID, Err: err}
	errors.As(err, &why)
	for i, group := range report.Unwatched {
		if group.Reason == why.Reason {
			report.Unwatched[i].Count++
			return
		}
	}
	report.Unwatched = append(report.Unwatched, pleg.UnwatchedReport{Reason: why.Reason, Count: 1, Err: why})
}
