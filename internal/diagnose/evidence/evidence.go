// Package evidence looks on a Linux host for what holds up a runtime or a pod. It reads /proc
// and the cgroup files, and changes nothing. It never touches a mount, and keeps nothing of an
// environment or a command line but a verb that it knows, and the names of the pod.
//
// An examination begins with a look at every process. It follows the few that may be stuck,
// since any process waits now and then, and ends with the evidence for each problem.
package evidence

import (
	"context"
	"slices"
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/procfs"
	"github.com/plegkit/plegkit/internal/times"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// looksPerHold is how often the suspects are looked at within the hold.
	looksPerHold = 10
	// loadLook is the one at which the load is first read. A healthy diagnosis is over by then.
	loadLook = 2
	// describeLook is the first at which a suspect is described. Most have moved by then.
	describeLook = 2
)

// Examination is one run. It is not safe for concurrent use.
type Examination struct {
	host *Host
	// hold is how long a suspect must stay as it is to be blamed.
	hold time.Duration

	first processTable
	// suspects holds those that have not moved from first.time to followedTo.
	suspects   []*suspect
	followedTo time.Time
	// looks counts those since the first, and runtimeRunnable those at which a thread of the runtime was runnable.
	looks           int
	runtimeRunnable int
	// load is nil before loadLook.
	load *load
}

// Begin takes the first look, within the hold.
func (h *Host) Begin(ctx context.Context, hold time.Duration) *Examination {
	table := h.scan(ctx, hold/2)
	found, complete := readEach(ctx, h, hold/2, table.mayBeStuck(), func(p *hostProcess) []*suspect { return h.suspectsIn(table, p) })
	// A read may outlast this call, so the examination changes only its own copy of the table.
	e := &Examination{host: h, hold: hold, first: table}
	e.first.complete = e.first.complete && complete
	e.suspects = slices.Concat(found...)
	e.followedTo = h.Clock.Now()
	e.first.time = e.followedTo
	return e
}

// Follow looks again and again until the deadline. It stops sooner once no suspect is left
// and callsEnded is closed.
func (e *Examination) Follow(ctx context.Context, deadline time.Time, callsEnded <-chan struct{}) {
	clock := e.host.Clock
	pause := e.hold / looksPerHold
	for deadline.Sub(clock.Now()) > pause {
		var enough <-chan struct{}
		if len(e.suspects) == 0 {
			enough = callsEnded
		}
		timer := clock.NewTimer(pause)
		select {
		case <-timer.C():
			e.look(ctx, min(e.hold/2, deadline.Sub(clock.Now())))
			continue
		case <-enough:
		case <-ctx.Done():
		}
		timer.Stop()
		return
	}
}

func (e *Examination) look(ctx context.Context, timeout time.Duration) {
	e.looks++
	if e.looks == loadLook {
		e.load = e.host.readLoad(ctx, timeout, e.first)
	}
	runnable, _ := readEach(ctx, e.host, timeout, e.first.runtimes, e.host.isRunnable)
	if slices.Contains(runnable, true) {
		e.runtimeRunnable++
	}
	e.suspects = e.host.follow(ctx, timeout, e.suspects)
	for _, s := range e.suspects {
		if e.looks >= describeLook {
			e.host.beginDescribing(e.first, s)
		}
	}
	e.followedTo = e.host.Clock.Now()
}

// Known is what the runtime's own answers have shown.
type Known struct {
	Containers []blame.Container
	Problems   []pleg.Problem
	// SubscriberCanHang is that trait of the runtime.
	SubscriberCanHang bool
	// HalfStarted is set if a container or a pod was made a while ago, and has yet to start.
	HalfStarted bool
}

func (k Known) anyHangs() bool {
	return slices.ContainsFunc(k.Problems, func(p pleg.Problem) bool { return blame.Hangs(p.Reason) })
}

// Conclude returns the findings within the timeout, though a read of /proc can wait for good
// on a process that is stuck.
func (e *Examination) Conclude(ctx context.Context, timeout time.Duration, known Known) *blame.Findings {
	h := e.host
	end := h.Clock.Now().Add(timeout)
	// Each of the steps below may use half of what is left.
	share := func() time.Duration { return end.Sub(h.Clock.Now()) / 2 }
	names := newNames(known.Containers)
	findings := &blame.Findings{Unchecked: e.unchecked(), Busy: h.isBusy()}
	stuck := e.stuck(names, findings.Busy)
	if len(stuck) == 0 && len(known.Problems) == 0 {
		return findings
	}

	e.addFaults(findings, stuck, names, known)
	last := h.scan(ctx, share())
	findings.Node = &pleg.Evidence{Time: last.time, Visible: len(e.first.runtimes) > 0, Incomplete: !e.first.complete}
	if known.anyHangs() {
		e.addShortage(ctx, share(), findings, last, names)
	}
	findings.Pods = h.gather(ctx, end.Sub(h.Clock.Now()), last, names, slices.Concat(findings.PodFaults, known.Problems))
	for i := range findings.PodFaults {
		findings.PodFaults[i].Evidence = findings.Pods[findings.PodFaults[i].Container.ID]
	}
	return findings
}

// FollowForHold is Follow for a caller that has no calls of its own to wait for.
func (e *Examination) FollowForHold(ctx context.Context) {
	clock := e.host.Clock
	// On a busy host a look can miss a suspect, so there is time for more.
	for clock.Since(e.first.time) < 2*e.hold && times.Sleep(ctx, clock, e.hold/looksPerHold) {
		e.look(ctx, e.hold/2)
		if e.held() && !e.anyUndecided() {
			return
		}
	}
}

func (e *Examination) anyUndecided() bool {
	return slices.ContainsFunc(e.suspects, func(s *suspect) bool { return !e.hasStayed(s) })
}

// stuck returns the suspects that have been followed for long enough, and are this runtime's.
func (e *Examination) stuck(names names, busy bool) []*suspect {
	return slices.DeleteFunc(slices.Clone(e.suspects), func(s *suspect) bool {
		return !e.hasStayed(s) || !e.isOurs(s, names) || s.isOnlySlow(busy)
	})
}

func (e *Examination) hasStayed(s *suspect) bool { return s.seenAt.Sub(e.first.time) >= e.hold }

func (e *Examination) held() bool { return e.followedTo.Sub(e.first.time) >= e.hold }

// isOurs leaves out what belongs to another runtime on the same host, such as Docker.
func (e *Examination) isOurs(s *suspect, names names) bool {
	if _, listed := names.byID[s.containerID]; listed {
		return true
	}
	return len(e.first.runtimes) > 0 && (s.containerID == "" || s.process.helper.forKubernetes || names.hasPod(s.process.podUID))
}

func (e *Examination) unchecked() (lines []string) {
	switch {
	case !e.first.complete:
		lines = append(lines, "some of the host's processes: not all of /proc could be read in time")
	case len(e.first.runtimes) == 0:
		lines = append(lines, "the host: no runtime's process is in sight, which takes Linux and the host's PIDs")
	case e.first.denied:
		lines = append(lines, "CNI plugins, and what a process waits for: that takes root, with CAP_SYS_PTRACE")
	case slices.ContainsFunc(e.first.runtimes[0].cgroups, func(cgroup procfs.Cgroup) bool { return !inThisNamespace(cgroup) }):
		lines = append(lines, "frozen containers and CPU limits: that takes the host's cgroup namespace")
	}
	if e.anyUndecided() {
		lines = append(lines, "some of the host's processes: there was no time to see whether they move")
	}
	return lines
}
