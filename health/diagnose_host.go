package health

import (
	"context"
	"time"

	"github.com/plegkit/plegkit/internal/diagnose/blame"
	"github.com/plegkit/plegkit/internal/diagnose/evidence"
	"github.com/plegkit/plegkit/internal/view"
	"github.com/plegkit/plegkit/pleg"
)

// Only [Diagnose] gives these, with [DiagnoseOptions.Host]. A generator has what they show as
// the evidence of its own problems.
const (
	// ReasonHelperStuck: runc, crun, a shim's start or a CNI plugin should have ended long ago.
	ReasonHelperStuck = view.ReasonHelperStuck
	// ReasonProcessStuck: a container's process has been killed, and does not end.
	ReasonProcessStuck = view.ReasonProcessStuck
	// ReasonFrozen: a container's cgroup is frozen.
	ReasonFrozen = view.ReasonFrozen
	// ReasonClientStopped: a stopped process does not read its event stream, which hangs containerd.
	ReasonClientStopped = view.ReasonClientStopped
)

const (
	// These divide the timeout. A process is blamed if it stays as it is for the first share,
	// and the last reads of the host may take the second, past the timeout.
	holdShare     = 2
	concludeShare = 4

	// halfStartedAfter is longer than it takes a kubelet to start what it has created.
	halfStartedAfter = 10 * time.Second
)

// watchHost examines the host while the calls go on. The function that it returns is for when
// they have ended, and gives the findings.
func (d *diagnoser) watchHost(ctx context.Context, host *evidence.Host) func(problems []pleg.Problem) *blame.Findings {
	if !d.options.Host {
		return func([]pleg.Problem) *blame.Findings { return &blame.Findings{} }
	}
	timeout := d.options.Timeout
	deadline := d.result.Start.Add(timeout)
	callsEnded := make(chan struct{})
	followed := make(chan *evidence.Examination, 1)
	go func() {
		examination := host.Begin(ctx, timeout/holdShare)
		examination.Follow(ctx, deadline, callsEnded)
		followed <- examination
	}()
	return func(problems []pleg.Problem) *blame.Findings {
		close(callsEnded)
		examination := <-followed
		left := deadline.Add(timeout / concludeShare).Sub(d.options.Clock.Now())
		return examination.Conclude(ctx, left, d.known(problems))
	}
}

func (d *diagnoser) known(problems []pleg.Problem) evidence.Known {
	known := evidence.Known{Problems: problems, SubscriberCanHang: d.traits.SubscriberCanHang}
	hasContainers := map[string]bool{}
	for _, call := range d.statuses.known {
		known.Containers = append(known.Containers, blame.Container{Pod: d.podOf(call.subject), Ref: call.subject.ref})
		hasContainers[call.subject.sandboxID] = true
	}
	for _, call := range d.statuses.known {
		listed := call.subject
		isEmptyPod := listed.ref.Sandbox && listed.running && !hasContainers[listed.ref.ID]
		if (listed.created || isEmptyPod) && d.result.Start.Sub(listed.createdAt) > halfStartedAfter {
			known.HalfStarted = true
		}
	}
	return known
}
