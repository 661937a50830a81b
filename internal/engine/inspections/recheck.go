package inspections

import (
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	// Rechecks come after 0.5 s, 1 s, 2 s and so on.
	firstRecheck      = 500 * time.Millisecond
	rechecksForReason = 3
	rechecksForValue  = 6
	// An exit that is this old when first read has all the details it will get.
	oldExit = time.Minute

	killedExitCode = 137
	// pendingExitCode is what CRI-O reports until it has read the real one.
	pendingExitCode = -1
	oomKilledReason = "OOMKilled"
)

// planRecheck decides, after an answer, whether the container needs another.
func (i *Inspections) planRecheck(c *container) {
	life := []pleg.State{pleg.StateCreated, pleg.StateRunning, pleg.StateExited}
	listWillCatchUp := !c.notFound && slices.Index(life, c.known) > slices.Index(life, c.listed)
	switch {
	case c.disagrees() && !listWillCatchUp:
		i.backOff(c)
	case c.rechecks < c.rechecksWorthMaking():
		i.becomeScheduled(c, recheck, i.step.Now.Add(firstRecheck<<c.rechecks))
		c.rechecks++
	case !c.disagrees():
		c.backoff = 0
	}
}

// rechecksWorthMaking is not zero for a status that may lack what runtimes set
// late, with no change of state and no event to say so.
func (c *container) rechecksWorthMaking() int {
	sandbox, status := c.status.Sandbox, c.status.Container
	switch {
	case sandbox != nil:
		onHostNetwork := sandbox.GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE
		if c.known == pleg.StateRunning && !onHostNetwork && sandbox.GetNetwork().GetIp() == "" {
			return rechecksForValue
		}
	case c.known != pleg.StateExited:
	case status.GetExitCode() == pendingExitCode:
		return rechecksForValue
	case status.GetExitCode() == killedExitCode && status.GetReason() != oomKilledReason:
		return rechecksForReason
	}
	return 0
}

// exitedLongAgo goes by the runtime's clock. If that is wrong, only rechecks are lost.
func exitedLongAgo(status *runtimeapi.ContainerStatus, now time.Time) bool {
	return status.GetFinishedAt() > 0 && now.Sub(time.Unix(0, status.GetFinishedAt())) > oldExit
}

// gainsLateDetail reports whether the status, in the same state as before, has a
// new exit code or reason, or a ready sandbox's new IPs.
func (c *container) gainsLateDetail(status reply.Status) bool {
	if status.Sandbox != nil {
		ips := reply.SandboxIPs(status.Sandbox)
		return c.known == pleg.StateRunning && len(ips) > 0 && !slices.Equal(ips, reply.SandboxIPs(c.status.Sandbox))
	}
	before, after := c.status.Container, status.Container
	return c.known == pleg.StateExited && after.GetState() == before.GetState() &&
		(after.GetExitCode() != before.GetExitCode() || after.GetReason() != before.GetReason())
}
