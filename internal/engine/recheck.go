package engine

import (
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plegkit/plegkit/internal/fanout"
	"github.com/plegkit/plegkit/internal/reply"
	"github.com/plegkit/plegkit/pleg"
)

const (
	maxBackoff = 30 * time.Second

	// Second looks come after 0.5 s, 1 s, 2 s and so on.
	firstLookAfter = 500 * time.Millisecond
	looksForReason = 3
	looksForValue  = 6
	// An exit that is this old when first read has all the details it will get.
	oldExit = time.Minute

	killedExitCode = 137
	// pendingExitCode is what CRI-O reports until it has read the real one.
	pendingExitCode = -1
	oomKilledReason = "OOMKilled"
)

func (m *Machine) nextBackoff(last time.Duration) time.Duration {
	return max(m.config.Period, min(2*last, maxBackoff))
}

func (p *part) forgetBackoff() {
	p.backoff, p.retryAt = 0, time.Time{}
}

// retryLater inspects the part again after its back-off.
func (m *Machine) retryLater(part *part) {
	part.backoff = m.nextBackoff(part.backoff)
	m.inspectAfter(part, part.backoff, false)
}

// hurryRetries cuts the back-off of a pod that someone is asking about to a period.
func (m *Machine) hurryRetries(pod *pod) {
	for _, part := range pod.parts {
		soonest := part.lastCall.start.Add(part.lastCall.took + m.config.Period)
		if part.trouble != nil && part.retryAt.After(later(soonest, m.now)) {
			m.inspectAfter(part, max(0, soonest.Sub(m.now)), false)
		}
	}
}

func (m *Machine) inspectAfter(part *part, delay time.Duration, mayFail bool) {
	at := m.now.Add(delay)
	part.retryAt = at
	m.timers.at(at, func() {
		if !part.removed && part.retryAt.Equal(at) {
			part.retryAt = time.Time{}
			m.inspect(part, m.critical(part.pod))
			part.mayFail = mayFail
		}
	})
}

// planNextLook decides, after an answer, whether the part needs another.
func (m *Machine) planNextLook(part *part) {
	switch {
	case part.atOdds() && !part.aheadOfList():
		m.retryLater(part)
	case part.looks < looksWorthTaking(part):
		m.inspectAfter(part, firstLookAfter<<part.looks, true)
		part.looks++
	case !part.atOdds():
		part.backoff = 0
	}
}

// recheckIfAtOdds follows a list that still disagrees with the part's status.
// containerd's can for a while, so nothing waits for them to agree.
func (m *Machine) recheckIfAtOdds(part *part) {
	if part.atOdds() && part.wantedFrom == 0 && part.retryAt.IsZero() {
		m.retryLater(part)
	}
}

func (p *part) atOdds() bool {
	return p.notFound || p.state != p.listedState
}

// aheadOfList reports whether the next list can be expected to catch up.
func (p *part) aheadOfList() bool {
	life := []pleg.State{pleg.StateCreated, pleg.StateRunning, pleg.StateExited}
	return !p.notFound && slices.Index(life, p.state) > slices.Index(life, p.listedState)
}

// looksWorthTaking is not zero for a status that may lack what runtimes set
// late, with no change of state and no event to say so.
func looksWorthTaking(part *part) int {
	sandbox, container := part.sandboxStatus, part.containerStatus
	switch {
	case part.ref.Sandbox:
		onHostNetwork := sandbox.GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE
		if part.state == pleg.StateRunning && !onHostNetwork && sandbox.GetNetwork().GetIp() == "" {
			return looksForValue
		}
	case part.state != pleg.StateExited:
	case container.GetExitCode() == pendingExitCode:
		return looksForValue
	case container.GetExitCode() == killedExitCode && container.GetReason() != oomKilledReason:
		return looksForReason
	}
	return 0
}

// exitedLongAgo goes by the runtime's clock. If that is wrong, only looks are lost.
func exitedLongAgo(status *runtimeapi.ContainerStatus, now time.Time) bool {
	return status.GetFinishedAt() > 0 && now.Sub(time.Unix(0, status.GetFinishedAt())) > oldExit
}

// fillsInLateDetail reports whether the answer, in the same state as before,
// has a new exit code or reason, or a ready sandbox's new IPs.
func fillsInLateDetail(part *part, answer *Answer) bool {
	switch {
	case part.state == fanout.Absent:
		return false
	case part.ref.Sandbox:
		ips := reply.SandboxIPs(answer.Sandbox)
		return part.state == pleg.StateRunning && len(ips) > 0 && !slices.Equal(ips, reply.SandboxIPs(part.sandboxStatus))
	default:
		before, after := part.containerStatus, answer.Container
		return part.state == pleg.StateExited && after.GetState() == before.GetState() &&
			(after.GetExitCode() != before.GetExitCode() || after.GetReason() != before.GetReason())
	}
}
