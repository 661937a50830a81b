package inspections

import (
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/runtimes/reply"
	"github.com/plegkit/plegkit/internal/times"
)

const (
	// Rechecks come after 0.5 s, 1 s, 2 s and so on: three while an exit settles, and
	// six while a state that ought to be brief lasts.
	firstRecheck = 500 * time.Millisecond
	exitSettles  = 7 * firstRecheck
	briefState   = 63 * firstRecheck
	// Most exits are complete when first read, so a fresh one gets only one recheck.
	soleRecheck = 2 * time.Second
	// An exit that is this old when first read has all the details it will get.
	oldExit = time.Minute

	killedExitCode  = 137
	oomKilledReason = "OOMKilled"
)

// planRecheck decides, after an answer, whether the container needs another.
func (i *Inspections) planRecheck(c *container) {
	listWillCatchUp := !c.notFound() && c.known > c.listed
	switch at := i.nextRecheck(c); {
	case c.disagrees() && !listWillCatchUp:
		i.backOff(c)
	case at.After(i.step.Now):
		i.becomeScheduled(c, recheck, at)
	case !c.disagrees():
		c.backoff = 0
	}
}

// nextRecheck returns when to look for what runtimes set late, with no event to say so
// and often no change in the list. A time that has passed means never.
func (i *Inspections) nextRecheck(c *container) time.Time {
	now := i.step.Now
	doubling := now.Add(now.Sub(c.knownSince) + firstRecheck)
	status := c.status.Container
	switch {
	case c.inBriefState(), c.known == exited && i.Traits().ExitCodeIsPending(status):
		return times.Earlier(doubling, c.knownSince.Add(briefState))
	case status == nil || c.known != exited || status.GetReason() == oomKilledReason:
		return time.Time{}
	case status.GetExitCode() == killedExitCode:
		return times.Earlier(doubling, c.knownSince.Add(exitSettles))
	case exitAge(status, c.knownSince) < exitSettles:
		return c.knownSince.Add(soleRecheck)
	default:
		return time.Time{}
	}
}

// inBriefState reports whether the status is one that a runtime only passes through.
func (c *container) inBriefState() bool {
	if sandbox := c.status.Sandbox; sandbox != nil {
		onHostNetwork := sandbox.GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE
		return c.known == running && !onHostNetwork && sandbox.GetNetwork().GetIp() == ""
	}
	return c.known == created || c.known == unknown
}

// exitAge goes by the runtime's clock. If that is wrong, only rechecks are lost.
func exitAge(status *runtimeapi.ContainerStatus, now time.Time) time.Duration {
	if status.GetFinishedAt() <= 0 {
		return 0
	}
	return now.Sub(time.Unix(0, status.GetFinishedAt()))
}

// gainsLateDetail reports whether the status, in the same state as before, has a
// new exit code, reason or message, or a ready sandbox's new IPs.
func (c *container) gainsLateDetail(status reply.Status) bool {
	if status.Sandbox != nil {
		ips := reply.SandboxIPs(status.Sandbox)
		return c.known == running && len(ips) > 0 && !slices.Equal(ips, reply.SandboxIPs(c.status.Sandbox))
	}
	before := c.status.Container
	after := status.Container
	return before != nil && after.GetState() == before.GetState() &&
		(after.GetExitCode() != before.GetExitCode() || after.GetReason() != before.GetReason() || after.GetMessage() != before.GetMessage())
}
